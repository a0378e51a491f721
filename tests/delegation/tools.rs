//! The Agent tools, on headless workers.

use crate::lists::{assert_lacks, held_command, last_heard, told, until_holding};
use crate::support::*;

#[test]
fn a_worker_is_prepared_steered_read_interrupted_resumed_and_closed() {
    let world = World::new();
    let mut pi = world.pi();
    let agent = || json!({ "agent": "one" });
    let send = |agent: &str, steps: Vec<Step>| call("AgentSend", json!({ "agent": agent, "message": script(steps) }));
    let prepared = pi.results_of([create("one", [], json!({ "send": false }))]).remove(0);
    assert_eq!(prepared["details"]["assignmentSent"], false);
    assert_has(pi.call("AgentList", json!({})), "one (T1): prepared");
    assert!(world.requests_of("one").is_empty());

    assert_has(&pi.play([send("t1", vec![bash("echo FIRST-STEP"), held_command()])])[0], "delivered to one");
    until_holding(&world);
    world.worker_when("one", |worker| worker.activity.contains("holding"));
    assert_has(pi.call("AgentStatus", agent()), "working");
    assert_has(pi.call("AgentOutput", json!({ "paneId": "one" })), "echo FIRST-STEP");
    assert_lacks(pi.call("AgentOutput", json!({ "agent": "one", "lines": 1 })), "FIRST-STEP");
    assert_has(&pi.play([send("one", vec![after("never", say("Late."))])])[0], "has not read it yet");
    world.write("repo/released", "");
    world.request_of("one", 3);

    assert_has(pi.call("AgentInterrupt", agent()), "stopped");
    let ask = call("AgentAsk", json!({ "question": "WHICH-ONE?" }));
    pi.play([send("one", vec![after("ask", ask), after("end", say("RESUMED"))])]);
    assert_has(world.request_of("one", 4).heard(), "FIRST-STEP");
    world.open("ask");
    world.parent_hears("one asks: WHICH-ONE?");
    pi.call("AgentSend", json!({ "agent": "one", "message": "THE-LEFT" }));
    assert_has(world.request_of("one", 5).heard(), "THE-LEFT");
    world.open("end");
    world.parent_hears("one (T1): done");

    assert_has(pi.call("AgentClose", agent()), "Closed one");
    assert_has(&pi.play([send("one", vec![])])[0], "one is closed");
    assert_has(pi.call("AgentList", json!({})), "0 workers");
    assert_eq!(last_heard(&world).matches("[Kelpie notice").count(), 2, "its own interrupt wakes nobody");
    let sessions = std::fs::read_dir(world.agent_dir.join("sessions")).unwrap();
    let resumable = sessions.flat_map(|folder| std::fs::read_dir(folder.unwrap().path()).unwrap());
    assert_eq!(resumable.count(), 1, "only the parent is in /resume");
}

#[test]
fn bad_input_gets_one_error_with_its_cause_and_starts_nothing() {
    let world = World::new();
    let mut pi = world.pi();
    let refused = [
        (json!({ "assignment": " " }), "assignment is required"),
        (json!({}), "assignment is required"),
        (json!({ "assignment": "x".repeat(100_001) }), "100001 characters; the limit is 100000"),
        (json!({ "assignment": "x", "model": "scriptid" }), "The nearest: demo/scripted"),
        (json!({ "assignment": "x", "provider": "nobody" }), "demo/scripted"),
        (json!({ "assignment": "x", "cwd": "missing" }), "missing is not a folder"),
        (json!({ "assignment": "x", "thinking": "hard" }), "thinking must be one of off,"),
        (json!({ "assignment": "x", "taskId": "T7" }), "T7 does not exist"),
        (json!({ "assignment": "x", "pane": true }), "Leave out pane"),
    ];
    let results = pi.results_of([together(refused.iter().map(|(it, _)| call("AgentCreate", it.clone())))]);
    assert_eq!(results.len(), refused.len());
    for (result, (_, words)) in results.iter().zip(refused) {
        assert_has(result["content"][0]["text"].as_str().unwrap(), words);
        assert_eq!(result["isError"], true);
    }
    assert!(world.workers().is_empty());
    assert_has(pi.call("TodoList", json!({})), "0 of 0");

    let blanks = json!({ "model": "", "provider": null, "cwd": "", "taskId": null, "after": "[]", "send": "true" });
    assert_has(&pi.play([create("parser", [after("go", say("Done."))], blanks)])[0], "Started parser");
    assert_has(pi.call("AgentSend", json!({ "agent": "praser", "message": "x" })), "parser");
    assert_has(pi.call("AgentStatus", json!({ "agent": 1 })), "parser (T1)");

    world.configure(json!({ "kelpie": { "maxWorkers": "many" } })).unwrap();
    pi.ask("new_session", json!({}));
    assert_has(pi.call("AgentCreate", json!({ "assignment": "x" })), "kelpie.maxWorkers must be a whole number");
    assert_eq!(pi.notifications().matches("Delegation is off").count(), 1);
    assert_eq!(world.workers().len(), 1);
}

#[test]
fn without_a_daemon_pi_works_and_the_tools_say_why_until_it_is_mended() {
    let world = World::new();
    std::fs::create_dir(world.paths.ledger()).unwrap();
    let mut pi = world.pi();
    let results = pi.play([bash("echo STILL-WORKS"), call("AgentList", json!({}))]);
    assert_has(&results[0], "STILL-WORKS");
    assert_has(&results[1], "Kelpie is unavailable");
    assert_has(&results[1], "ledger.sqlite");
    std::fs::remove_dir(world.paths.ledger()).unwrap();
    until("the daemon", || told(&mut pi, "/agents").contains("0 workers"));
    pi.play([create("one", [say("MENDED")], json!({}))]);
    world.parent_hears("MENDED");
}

#[test]
fn a_script_can_call_the_tools_and_an_assignment_is_never_taken_for_a_command() {
    let world = World::new();
    let mut pi = Pi::start(&world, &["--tools", "codemode,AgentCreate,WorkCreate,TodoList"]);
    let code = r#"await tools.WorkCreate({ workName: "Port", workInfo: "x" });
        const assignments = ["/works", "@T1 hello", "!touch marker"];
        await Promise.all(assignments.map((assignment) => tools.AgentCreate({ assignment, workId: "W1" })));
        return await tools.TodoList({});"#;
    assert_has(pi.results_of([call("codemode", json!({ "code": code }))])[0].to_string(), "3 of 3 todos");
    for name in ["T1", "T2", "T3"] {
        world.parent_hears(&format!("{name}: done"));
    }
    let briefs = world.model.requests().into_iter().filter(|it| it.is_worker()).map(|it| it.heard());
    let mut briefs: Vec<_> = briefs.collect();
    briefs.sort();
    assert_eq!(briefs, ["!touch marker", "/works", "@T1 hello"]);
}
