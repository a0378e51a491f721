//! Nothing that restricts a worker is dropped, and spending has a bound.

use kelpie_agents::MINUTE;
use kelpie_agents::roles::Roles;
use kelpie_agents::team::{By, Process, ProcessExit, Responsibility, Spec, Team, Turn};
use kelpie_agents::tools::{TOOLS, args};
use serde_json::{Value, json};

use crate::support::{ROOT, Session, costing, message, read_mail, says, wind_up, worker};

fn start_worker() -> Team {
    let mut team = Team::default();
    team.create(worker("a", ROOT, Spec::default()), 0).unwrap();
    team.advance(0);
    read_mail(&mut team, "a");
    team
}

fn record_turn(team: &mut Team, digest: &str, cost: f64) {
    team.turned("a", Turn { usage: costing(cost), digest: Some(digest.into()) }, 0);
    team.advance(0);
}

#[test]
fn a_synonym_means_its_parameter() {
    for (tool, name, value, expected_name, expected_value) in [
        ("AgentCreate", "verifyCommand", json!("false"), "verify", json!("false")),
        ("AgentCreate", "isolation", json!("worktree"), "worktree", json!(true)),
        ("AgentCreate", "subagent_type", json!("scout"), "role", json!("scout")),
        ("AgentCreate", "dependsOn", json!(["a"]), "after", json!(["a"])),
        ("TodoUpdate", "info", json!("Half"), "taskInfo", json!("Half")),
        ("TodoUpdate", "percent", json!(50), "completionPercent", json!(50)),
    ] {
        let mut arguments = json!({ "taskId": "T1", name: value });
        if tool == "AgentCreate" {
            arguments["assignment"] = "Go".into();
        }
        let parameters = TOOLS.iter().find(|own| own.name == tool).unwrap().params;
        let parsed: Value = args::read(parameters, &arguments, "").unwrap();
        assert_eq!(parsed[expected_name].to_string().trim_end_matches(".0"), expected_value.to_string(), "{name}");
    }
    let task = json!({ "id": "a", "content": "Stored", "status": "in_progress" });
    says(&Session::new().ok("task_list", json!({ "todos": [task] })).text, &["Stored"]);
}

#[test]
fn an_unknown_or_contradictory_argument_is_refused() {
    let mut session = Session::new();
    for tool in TOOLS {
        session.refuses(tool.name, json!({ "sandboxed": true }), &["Unknown parameters: sandboxed"]);
    }
    session.refuses("AgentCreate", json!({ "assignment": "Go", "gate": "make" }), &["gate", "Valid ones", "verify"]);
    session.refuses("AgentCreate", json!({ "assignment": "Go", "verify": "a", "check": "b" }), &["both mean verify"]);
}

#[test]
fn each_form_of_a_role_restriction_takes_effect() {
    for source in [
        "---\ndisallowedTools: write edit bash\n---\nLook.",
        "---\nallowed-tools: Read, Grep\n---\nLook.",
        "<!-- Licence -->\n---\ntools: read grep\n---\nLook.",
        "# Auditor\n\n---\ntools: [read]\n---\nLook.",
        "---\ntools:\n  write: false\n  edit: false\n---\nLook.",
        "---\npermission:\n  edit: deny\n---\nLook.",
        "---\ntools: {allow: [read, grep]}\n---\nLook.",
        "---\ntools: {exclude: [write, edit]}\n---\nLook.",
        "---\npermissions: {allow: [Read, Grep]}\n---\nLook.",
        "---\npermissions: read-only\n---\nLook.",
        "---\nmode: read-only\n---\nLook.",
        "---\ntools: read-only\n---\nLook.",
        "---\ndisallowed: write, edit\n---\nLook.",
        "---\ntools: read_file, grep_search\n---\nLook.",
        "---\nreadOnly: true\n---\nLook.",
        "---\ndisallowedTools: Write(src/**), MultiEdit\n---\nLook.",
    ] {
        let roles = Roles::new([("auditor.md".into(), Ok(source.into()))]);
        let restrictions = &roles.get("auditor").unwrap().restrictions;
        assert_eq!(
            ["read", "write", "edit"].map(|tool| restrictions.allows_tool(tool)),
            [true, false, false],
            "{source}"
        );
    }
}

#[test]
fn a_role_whose_restriction_is_not_understood_is_refused() {
    for source in [
        "---\ndisalowedTools: write\n---\nLook.",
        "---\ntools: 3\n---\nLook.",
        "tools: read\nLook.",
        "---\npermission: deny\n---\n",
        "---\npermissions: [read]\n---\n",
        "---\ntools: {without: [edit]}\n---\n",
    ] {
        let roles = Roles::new([("auditor.md".into(), Ok(source.into()))]);
        says(&roles.get("auditor").unwrap_err(), &["auditor.md"]);
    }
    let roles = Roles::new([("auditor.md".into(), Ok("---\ndisallowedTools: wirte\n---\nLook.".into()))]);
    says(&roles.get("auditor").unwrap().restrictions.check_denied_names([]).unwrap_err(), &["wirte", "write"]);
}

#[test]
fn a_short_cycle_is_stopped_and_a_poll_of_a_changing_result_is_not() {
    for (cycle_length, expected) in [(2, "stopping"), (5, "stopping"), (usize::MAX, "working")] {
        let mut team = start_worker();
        for index in 0..60 {
            let phase = index % cycle_length;
            record_turn(&mut team, &if phase % 2 == 0 { format!("poll{phase}") } else { "sleep".into() }, 0.0);
        }
        assert_eq!(team.workers[0].state(), expected, "{cycle_length}");
    }
}

#[test]
fn the_cost_limit_of_a_prompt_stops_work_until_the_next_prompt() {
    let mut team = start_worker();
    record_turn(&mut team, "first", 24.0);
    assert_eq!(team.workers[0].state(), "working");
    record_turn(&mut team, "second", 25.0);
    wind_up(&mut team, "a");
    says(&team.letters[0].text, &["stopped", "kelpie.maxPromptCostUsd", "next prompt", "AgentSend"]);
    says(&team.clone().send("a", message("early", By::Parent), 0).unwrap_err(), &["kelpie.maxPromptCostUsd"]);
    team.prompted();
    team.send("a", message("later", By::Parent), 0).unwrap();
    team.advance(0);
    record_turn(&mut team, "third", 40.0);
    assert_eq!(team.workers[0].state(), "working");
}

#[test]
fn a_suspended_machine_uses_no_working_time() {
    let mut team = start_worker();
    team.shift_clock(600 * MINUTE as i64);
    team.advance(601 * MINUTE);
    assert_eq!((team.workers[0].state(), team.workers[0].worked_at(601 * MINUTE)), ("working", MINUTE));
}

#[test]
fn only_the_worker_that_ends_a_host_is_isolated_and_counted() {
    for (responsibility, expected) in
        [(Responsibility::Own, (true, "stopping")), (Responsibility::Other, (false, "working"))]
    {
        let mut team = start_worker();
        for index in 0..8 {
            team.attached("a", Some(Process { pid: index, started: 0, start_id: None }), 0);
            team.record_process_exit("a", ProcessExit { responsibility, ..ProcessExit::new("it blocked") }, 0);
            team.advance(MINUTE);
        }
        assert_eq!((team.workers[0].alone, team.workers[0].state()), expected);
    }
}

#[test]
fn a_clock_step_does_not_change_the_identity_of_a_process() {
    let process = Process { pid: 7, started: 1000, start_id: Some(1) };
    assert_eq!(process, Process { started: 4600, ..process });
    assert_ne!(process, Process { start_id: Some(2), ..process });
}
