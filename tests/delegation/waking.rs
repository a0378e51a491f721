//! How and when results reach the parent.

use crate::lists::{NAVIGATOR, assert_lacks, held_command, last_heard, leaf, navigable, told, until_holding};
use crate::support::*;

#[test]
fn a_result_wakes_the_parent_once_with_its_outcome_time_and_cost() {
    let world = World::new();
    let mut pi = world.pi();
    let started = pi.play([create("one", [after("go", say("FOUND-IT"))], json!({ "onSignal": "then tell the user" }))]);
    assert_has(&started[0], "Started one (T1)");
    world.open("go");
    let heard = world.parent_hears("FOUND-IT");
    for part in ["not from the user", "one (T1): done (", "$0.01)", "Your note: then tell the user"] {
        assert_has(&heard, part);
    }
    pi.play([say("Anything else?")]);
    let requests = world.parent_requests();
    assert_eq!(requests.len(), 4);
    assert_eq!(requests[3].heard().matches("FOUND-IT").count(), 1);
    let total = pi.ask("get_session_stats", json!({}))["cost"].as_f64().unwrap();
    assert!((total - 0.05).abs() < 1e-9, "four answers of the parent and one of the worker cost {total}");
}

#[test]
fn what_ends_during_one_turn_makes_one_notice_without_what_the_parent_read_itself() {
    let world = navigable();
    let mut pi = world.pi();
    let finisher = |n| create(&format!("w{n}"), [after("go", say(&format!("RESULT-{n}")))], json!({}));
    let doomed = create("doomed", [after("go", Step::Refuse(401, "BAD-KEY".into()))], json!({}));
    let monitor = "until [ -e holding ]; do sleep 0.02; done; no-such-program";
    let others = [doomed, call("MonitorCreate", json!({ "command": monitor }))];
    let read = after("read", call("AgentStatus", json!({ "agent": "w0" })));
    pi.send(&script([together((0..5).map(finisher).chain(others)), read]));
    until("the second request", || world.parent_requests().len() == 2);
    world.write("repo/holding", "");
    let notices = || world.teams()[0].letters.iter().filter(|it| it.is_notice()).count();
    until("the monitor ending", || notices() == 1);
    world.open("go");
    until("every ending", || notices() == 7);
    // The ledger has them a moment before the session does.
    until("the session knowing", || {
        let listing = told(&mut pi, "/agents");
        listing.matches("): done").count() == 5 && listing.contains("): failed")
    });
    world.open("read");
    pi.wait_idle();
    assert_eq!(world.parent_requests().len(), 3);
    pi.send("/again");
    pi.play([say("Anything else?")]);
    let heard = last_heard(&world);
    for once in ["[Kelpie notice", "RESULT-0", "RESULT-1", "RESULT-4", "BAD-KEY", "command not found"] {
        assert_eq!(heard.matches(once).count(), 1, "{once} in {heard}");
    }
}

#[test]
fn a_result_waits_out_a_compaction_and_goes_only_to_the_branch_that_asked() {
    let world = World::with_brain(|request, gates| {
        request.tools().is_empty().then(|| gates.pass("summary")).map(|()| Reply::text("A summary."))
    });
    world.write(".pi/agent/extensions/navigator.ts", NAVIGATOR);
    world.configure(json!({ "compaction": { "keepRecentTokens": 1 } })).unwrap();
    let mut pi = world.pi();
    pi.play([say("Hello.")]);
    let before = leaf(&mut pi);
    pi.play(["a", "b"].map(|name| create(name, [after(name, say(&format!("FROM-{name}")))], json!({}))));
    pi.write(&json!({ "type": "compact" }));
    until("the compaction", || world.parent_requests().iter().any(|it| it.tools().is_empty()));
    world.open("a");
    world.worker("a", "done");
    world.open("summary");
    assert_eq!(world.parent_hears("FROM-a").matches("FROM-a").count(), 1);
    pi.wait_idle();

    let asking = leaf(&mut pi);
    pi.send(&format!("/goto {before}"));
    world.open("b");
    world.worker("b", "done");
    pi.play([say("Elsewhere.")]);
    assert_lacks(last_heard(&world), "FROM-b");
    pi.send(&format!("/goto {asking}"));
    assert_eq!(world.parent_hears("FROM-b").matches("FROM-b").count(), 1);
}

#[test]
fn print_and_json_modes_wait_for_their_workers() {
    let world = World::with_brain(|request, _| {
        let is_told = !request.is_worker() && request.heard().contains("LATE-RESULT");
        is_told.then(|| Reply::text("ALL-IN"))
    });
    let prompt = script([create("one", [bash("true"), say("LATE-RESULT")], json!({})), say("Waiting.")]);
    assert_eq!(world.print(&prompt), "ALL-IN");
    let lines = world.run("pi", &["--mode", "json", &prompt]).unwrap();
    assert!(lines.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{lines}");
    assert_has(lines, "ALL-IN");
    assert!(world.parent_requests().len() <= 6, "waiting costs no request");
}

#[test]
fn a_compaction_that_cuts_a_run_short_holds_no_result_back_but_one_after_an_abort_does() {
    let world = navigable();
    let mut pi = world.pi();
    let workers = ["a", "b"].map(|name| create(name, [after(name, say(&format!("FROM-{name}")))], json!({})));
    pi.send(&script(workers.into_iter().chain([held_command()])));
    until_holding(&world);
    world.open("a");
    world.worker("a", "done");
    pi.ask("compact", json!({}));
    until("the result", || {
        world.parent_requests().iter().any(|it| !it.tools().is_empty() && it.heard().contains("FROM-a"))
    });
    pi.wait_idle();

    std::fs::remove_file(world.repo.join("holding")).unwrap();
    pi.send(&script([held_command()]));
    until_holding(&world);
    pi.ask("abort", json!({}));
    world.open("b");
    world.worker("b", "done");
    pi.ask("compact", json!({}));
    pi.send("/again");
    let before = world.parent_requests().len();
    assert!(world.parent_requests()[before - 1].tools().is_empty(), "the summary is the last request");
    pi.play([say("Back.")]);
    assert_eq!(world.parent_requests().len(), before + 1);
    assert_eq!(last_heard(&world).matches("FROM-b").count(), 1);
}

#[test]
fn print_mode_waits_for_its_workers_after_a_request_of_its_own_has_failed() {
    let world = World::with_brain(|request, _| {
        let is_told = !request.is_worker() && request.heard().contains("LATE-RESULT");
        is_told.then(|| Reply::text("ALL-IN"))
    });
    let worker = create("one", [after("go", say("LATE-RESULT"))], json!({}));
    let prompt = script([worker, Step::Refuse(400, "BAD-REQUEST".into())]);
    std::thread::scope(|scope| {
        let printed = scope.spawn(|| world.print(&prompt));
        until("the failing request", || world.parent_requests().len() == 2);
        world.request_of("one", 1);
        world.open("go");
        assert_eq!(printed.join().unwrap(), "ALL-IN");
    });
    assert_eq!(world.parent_requests().len(), 3);
}
