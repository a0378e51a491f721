//! A worker's tab, its handles and links, and what the user does to it.

use nix::sys::signal;
use nix::unistd::Pid;

use super::*;

#[test]
fn a_prepared_worker_has_a_tab_handles_and_links_until_it_is_closed() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let prepared = pi.results_of([create("one", [say("FOUND-IT")], json!({ "send": false }))]).remove(0);
    let (details, pane) = (&prepared["details"], pane_of(&world, "one"));
    assert_eq!((&details["paneId"], &details["tabId"]), (&json!(pane.id), &json!(pane.tab)));
    assert_eq!((&details["monitorId"], &details["assignmentSent"]), (&json!("agent-one"), &json!(false)));
    assert_eq!(herdr.call("tab.get", json!({ "tab_id": pane.tab }))["tab"]["label"], "T1");
    assert_eq!(herdr.focused(), herdr.parent);
    assert_has(pi.call("MonitorList", json!({})), "monitor agent-one (worker, prepared): subscription ready");
    assert!(world.requests_of("one").is_empty());

    let sent = pi.call("AgentSend", json!({ "paneId": pane.id, "message": details["assignment"] }));
    assert_has(sent, "delivered");
    world.parent_hears("FOUND-IT");
    assert_eq!(world.request_of("one", 1).heard().matches("Job one").count(), 1);
    herdr.shows(&pane.id, "FOUND-IT");

    let links = format!("herdr-pane: {}\nherdr-monitor: agent-one", pane.id);
    let is_linked = |pi: &mut Pi| links.lines().all(|line| todo(pi, "T1").contains(line));
    let edit = |pi: &mut Pi, info: &str| pi.call("TodoUpdate", json!({ "taskId": "T1", "taskInfo": info }));
    assert!(is_linked(&mut pi));
    edit(&mut pi, "owner: delegate\nHalf way");
    assert!(is_linked(&mut pi));
    for unlinking in ["owner: delegate\nherdr-pane: none", "owner: self"] {
        edit(&mut pi, unlinking);
        assert!(!todo(&mut pi, "T1").contains(&pane.id));
        edit(&mut pi, &format!("owner: delegate\n{links}"));
        assert!(is_linked(&mut pi));
    }

    assert_has(pi.call("AgentFocus", json!({ "paneId": pane.id })), "on view");
    assert_eq!(herdr.focused(), pane.id);
    let closed = pi.call("AgentClose", json!({ "paneId": pane.id, "monitorId": "agent-one" }));
    assert_has(closed, "Closed one");
    assert!(!todo(&mut pi, "T1").contains("herdr-"));
    until("only the parent's pane", || herdr.panes().len() == 1);
    assert_has(pi.call("AgentFocus", json!({ "agent": "one" })), "has no pane");
    assert_has(pi.call("AgentFocus", json!({ "paneId": "w9:p9" })), "not found");
}

#[test]
fn the_sidebar_and_the_list_tell_ours_from_others() {
    let (world, herdr) = inside(Kind::Lossy.or_real());
    herdr.integrate(&world);
    let stranger = herdr.open(&["sh"]);
    let report = json!({ "pane_id": stranger, "source": "test", "agent": "codex", "state": "working" });
    herdr.call("pane.report_agent", report);
    let mut pi = world.pi();
    let tasks = json!({ "tasks": [
        { "id": "a", "content": "First", "status": "completed" },
        { "id": "b", "content": "Second", "status": "in_progress" },
    ] });
    let where_am_i = || bash("echo \"pane=[$HERDR_PANE_ID]\"");
    let lead = [where_am_i(), call("task_list", tasks), busy("inner"), after("go", say("Over"))];
    pi.play([together([
        create("lead", lead, json!({})),
        create("hidden", [where_am_i(), say("Over")], json!({ "pane": false })),
    ])]);
    let (pane, inner) = (pane_of(&world, "lead"), pane_of(&world, "inner"));
    assert_has(world.request_of("lead", 2).heard(), &format!("pane=[{}]", pane.id));
    assert_has(world.request_of("hidden", 2).heard(), "pane=[]");
    world.parent_hears("hidden (T2): done");

    until("its progress", || herdr.pane(&pane.id)["tokens"]["progress"] == "50%");
    assert_eq!(herdr.pane(&pane.id)["title"], "lead Job lead");
    until("a busy parent", || herdr.pane(&herdr.parent)["state_labels"]["done"] == "1 worker running");
    assert!(herdr.pane(&herdr.parent)["title"].is_null());

    until("Herdr seeing an agent", || herdr.pane(&inner.id)["agent"] == "pi");
    let listing = pi.call("AgentList", json!({}));
    assert_has(&listing, &format!("Not ours: codex in pane {stranger}, working"));
    assert_eq!(listing.matches("Not ours").count(), 1, "{listing}");
    assert_has(pi.call("AgentClose", json!({ "paneId": stranger })), "No worker of yours");
    pi.call("AgentClose", json!({ "agent": "lead" }));
    until("the user's panes alone", || herdr.panes().len() == 2);
    assert!(!herdr.pane(&stranger).is_null());
    until("a parent at rest", || herdr.pane(&herdr.parent)["state_labels"].is_null());
}

fn moved_and_closed_panes_are_followed(kind: Kind) {
    let (world, herdr) = inside(kind);
    let mut pi = world.pi();
    pi.play([together([busy("one"), busy("two")])]);
    let (one, two) = (pane_of(&world, "one"), pane_of(&world, "two"));
    world.request_of("one", 1);
    world.request_of("two", 1);
    if kind == Kind::Lossy {
        herdr.stand_in().lose_events();
    }
    let moving = json!({ "pane_id": one.id, "destination": { "type": "new_workspace" } });
    let moved = herdr.call("pane.move", moving)["move_result"]["pane"]["pane_id"].take();
    let moved = moved.as_str().unwrap();
    assert_ne!(moved, one.id);
    until("the new pane ID", || pane_of(&world, "one").id == moved);
    assert_has(todo(&mut pi, "T1"), &format!("herdr-pane: {moved}"));
    // The model may know only the ID that it was given.
    pi.call("AgentFocus", json!({ "paneId": one.id }));
    assert_eq!(herdr.focused(), moved);
    assert_has(pi.call("AgentStatus", json!({ "paneId": one.id })), "one (T1): working");

    herdr.call("pane.close", json!({ "pane_id": moved }));
    herdr.call("tab.close", json!({ "tab_id": two.tab }));
    for (name, id) in [("one", "T1"), ("two", "T2")] {
        let worker = world.worker(name, "stopped");
        assert_eq!((&worker.phase.ending().unwrap().reason[..], worker.restarts), ("by the user", 0));
        world.parent_hears(&format!("{name} ({id}): stopped"));
        assert!(!todo(&mut pi, id).contains("herdr-"));
    }
    assert_eq!(herdr.panes().len(), 1);
}

#[test]
fn a_moved_pane_is_followed_and_a_closed_one_stops_its_worker() {
    moved_and_closed_panes_are_followed(Kind::Replaying.or_real());
}

#[test]
fn panes_are_followed_when_events_are_lost() {
    moved_and_closed_panes_are_followed(Kind::Lossy);
}

#[test]
fn a_close_is_the_users_stop_even_if_the_pane_is_too_slow_to_say_so() {
    for kind in [Kind::Replaying.or_real(), Kind::Lossy] {
        let (world, herdr) = inside(kind);
        let mut pi = world.pi();
        pi.play([together([busy("one"), busy("two")])]);
        let (one, two) = (pane_of(&world, "one"), pane_of(&world, "two"));
        let frozen = ["one", "two"].map(|name| {
            world.request_of(name, 1);
            let worker = world.worker(name, "working");
            [world.running(&format!("launch {}", worker.id))[0], worker.process.unwrap()]
        });
        for process in frozen.as_flattened() {
            signal::kill(Pid::from_raw(process.pid as i32), signal::SIGSTOP).unwrap();
        }
        herdr.call("pane.close", json!({ "pane_id": one.id }));
        herdr.call("tab.close", json!({ "tab_id": two.tab }));
        for name in ["one", "two"] {
            let worker = world.worker_when(name, |worker| worker.phase.ending().is_some() || worker.restarts > 0);
            assert_eq!((worker.state(), worker.restarts), ("stopped", 0));
        }
    }
}

#[test]
fn a_message_passes_a_draft_and_never_reaches_a_shell() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let witness = r#"export default (pi) => pi.on("session_start", (_, ctx) => {
        process.once("SIGCONT", () => setImmediate(() => ctx.ui.notify("RESUMED")));
    });"#;
    world.write(".pi/agent/extensions/witness.js", witness);
    let mut pi = world.pi();
    pi.play([create("one", [say("READY")], json!({}))]);
    world.parent_hears("READY");
    let pane = pane_of(&world, "one");
    // Ctrl+Z has no shell to return to, and must not leave the pane dead.
    herdr.type_in(&pane.id, "\x1a");
    // Until then the terminal itself echoes and edits what is typed.
    herdr.shows(&pane.id, "RESUMED");
    herdr.type_in(&pane.id, "my own draft");
    herdr.shows(&pane.id, "my own draft");

    let lines: Vec<_> = (1..=120).map(|n| format!("{n}: 牧羊犬 🐕 `é` $HOME")).collect();
    let message = lines.join("\n");
    assert_has(pi.call("AgentSend", json!({ "agent": "one", "message": message })), "delivered");
    let heard = world.request_of("one", 2).heard();
    assert_eq!(heard.matches(&message).count(), 1);
    assert!(!heard.contains("my own draft"));
    world.worker("one", "done");
    herdr.type_in(&pane.id, "\r");
    assert_eq!(world.request_of("one", 3).said(&["user"]).last().unwrap(), "my own draft");
    world.worker_when("one", |worker| worker.state() == "done" && worker.usage.cost > 0.025);

    pi.call("AgentSend", json!({ "agent": "one", "message": script([after("never", say(""))]) }));
    world.request_of("one", 4);
    herdr.type_in(&pane.id, terminal::ESC);
    assert_has(world.parent_hears("Leave it stopped"), "The user spoke to it directly: a prompt in its pane");

    herdr.type_in(&pane.id, "\x04");
    world.worker_when("one", |worker| worker.process.is_none() && worker.pane.is_none());
    assert_has(pi.call("AgentSend", json!({ "agent": "one", "message": "touch marker" })), "delivered");
    assert_has(world.request_of("one", 5).heard(), "touch marker");
    assert!(!world.repo.join("marker").exists());
    assert_has(pi.call("AgentSend", json!({ "agent": "onr", "message": "Hello" })), "Your workers: one");
}

#[test]
fn a_slow_shell_a_long_assignment_and_an_odd_folder_do_not_hinder_a_launch() {
    let (mut world, herdr) = inside(Kind::Lossy.or_real());
    world.sandbox.env.push(("SECRET".into(), "only-the-parent-has-this".into()));
    for profile in [".profile", ".bashrc", ".zshrc"] {
        world.write(profile, "sleep 600; cat > /dev/null\n");
    }
    let folder = world.write("it's a \"folder\"/file", "").with_file_name("");
    let filler = "Many words. ".repeat(1700);
    let steps = [bash("pwd; echo $SECRET"), say(&format!("A\u{2028}B {}", "long ".repeat(1500)))];
    let assignment = format!("Job one\n{filler}\n{}", script(steps));
    let mut pi = world.pi();
    pi.call("AgentCreate", json!({ "name": "one", "assignment": assignment, "cwd": folder }));
    let heard = world.request_of("one", 2).heard();
    assert_has(&heard, &assignment);
    assert_has(&heard, "it's a \"folder\"\nonly-the-parent-has-this");
    world.parent_hears("one (T1): done");
    assert_eq!(herdr.panes().len(), 2);
    assert_eq!(world.running("only-the-parent-has-this"), []);
}

#[test]
fn a_pane_that_the_user_gives_to_another_session_is_theirs() {
    let (world, herdr) = inside(Kind::Lossy.or_real());
    let mut pi = world.pi();
    pi.play([busy("one")]);
    world.request_of("one", 1);
    let taken = pane_of(&world, "one");
    herdr.type_in(&taken.id, "\x1b[200~/new\x1b[201~\r");
    assert_has(world.parent_hears("one (T1): stopped"), "by the user");
    pi.call("AgentSend", json!({ "agent": "one", "message": script([say("RESUMED")]) }));
    world.parent_hears("RESUMED");
    assert_ne!(pane_of(&world, "one").id, taken.id);
    pi.call("AgentClose", json!({ "agent": "one" }));
    until("its new pane closing", || herdr.panes().len() == 2);
    assert_eq!(herdr.pane(&taken.id)["terminal_id"], taken.terminal);
}

#[test]
fn a_huge_result_from_a_pane_is_cut_with_a_path_to_the_rest() {
    let huge = "word ".repeat(40) + "\n\n";
    let mut world = World::with_brain(move |request, _| {
        request
            .is_worker()
            .then(|| Reply::Literal(format!("\"HEAD \\ud800 {}\"", huge.replace('\n', "\\n").repeat(2000))))
    });
    let _herdr = Herdr::around(&mut world);
    let mut pi = world.pi();
    pi.play([create("one", [], json!({}))]);
    let heard = world.parent_hears("HEAD");
    let path = heard.split_once("The whole text is in ").unwrap().1.split_once(']').unwrap().0;
    assert!(heard.len() < 100_000 && std::fs::metadata(path).unwrap().len() > 400_000);
}

#[test]
fn what_the_user_types_in_an_asking_workers_pane_is_the_answer() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    pi.play([create("one", [call("AgentAsk", json!({ "question": "Which port?" }))], json!({}))]);
    world.worker("one", "asking");
    let pane = pane_of(&world, "one");
    herdr.type_in(&pane.id, "Take 8080");
    herdr.shows(&pane.id, "Take 8080");
    herdr.type_in(&pane.id, "\r");
    assert_eq!(world.request_of("one", 2).said(&["tool"]), ["From the user: Take 8080"]);
    world.parent_hears("The user spoke to it directly: \"Take 8080\"");
}
