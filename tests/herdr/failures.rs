//! Herdr absent, hung or refusing, and panes that never come to life.

use super::*;
use crate::support::herdr::Fault;

#[track_caller]
fn refusal(pi: &mut Pi, step: Step) -> String {
    let result = pi.results_of([step]).remove(0);
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap().into()
}

#[test]
fn outside_herdr_panes_are_refused_with_the_cause() {
    let world = World::new();
    let mut pi = world.pi();
    let cause = "needs this Pi to run in a Herdr pane";
    assert_has(refusal(&mut pi, create("one", [], json!({ "pane": true }))), cause);
    assert_has(refusal(&mut pi, call("MonitorCreate", json!({ "herdrPaneId": "w1:p1" }))), cause);
    assert!(world.workers().is_empty());
}

#[test]
fn a_hung_or_absent_herdr_is_an_error_and_frees_the_slot() {
    let (world, mut herdr) = inside(Kind::Replaying.or_real());
    let world = world.with(json!({ "maxWorkers": 1 }));
    let mut pi = world.pi();
    herdr.hang(true);
    let focus = || call("AgentFocus", json!({ "paneId": "w1:p1" }));
    for result in pi.play([together([busy("one"), focus(), call("AgentList", json!({}))])]) {
        assert_has(result, "Herdr did not answer");
    }
    herdr.hang(false);
    herdr.stop();
    assert_has(refusal(&mut pi, busy("two")), "Herdr is not reachable");
    assert_has(refusal(&mut pi, focus()), "Herdr is not reachable");
    pi.play([create("three", [say("HEADLESS")], json!({ "pane": false }))]);
    world.parent_hears("HEADLESS");
}

#[test]
fn a_half_made_pane_is_reported_starts_no_pi_and_can_be_tried_again() {
    let (world, herdr) = inside(Kind::Lossy);
    let world = world.with(json!({ "maxWorkers": 1 }));
    let mut pi = world.pi();
    let cases = [
        ("a", "layout.apply", Fault::Refuse, "out of order (internal_error)"),
        ("b", "layout.apply", Fault::Drop, "Herdr closed the connection"),
        ("c", "pane.get", Fault::Hang, "it got as far as paneId w1:p3 and tabId w1:t3"),
    ];
    for (name, method, fault, words) in cases {
        herdr.stand_in().fault(method, Some(fault));
        assert_has(refusal(&mut pi, create(name, [say("AT-LAST")], json!({}))), words);
        herdr.stand_in().fault(method, None);
        until("no pane left over", || herdr.panes().len() == 1);
        assert!(world.requests_of(name).is_empty());
    }
    pi.call("AgentSend", json!({ "agent": "c", "message": "Try again" }));
    world.worker("c", "done");
    assert_has(world.request_of("c", 1).heard(), "Job c");

    let pane = pane_of(&world, "c");
    pi.call("AgentFocus", json!({ "agent": "c" }));
    let requests = herdr.stand_in().requests();
    let focusing = requests.iter().filter(|it| it["method"].as_str().unwrap().ends_with(".focus"));
    let focusing: Vec<_> = focusing.map(|it| it["params"].clone()).collect();
    assert_eq!(focusing, [json!({ "pane_id": pane.id }), json!({ "tab_id": pane.tab })]);
    herdr.stand_in().fault("tab.focus", Some(Fault::Refuse));
    assert_has(refusal(&mut pi, call("AgentFocus", json!({ "agent": "c" }))), "Herdr refused tab.focus");
}

#[test]
fn a_pi_that_cannot_start_fails_at_once_with_its_last_words() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let broken = "export default () => { console.error('NO-LICENCE'); process.exit(3); }";
    world.write(".pi/agent/extensions/broken.ts", broken);
    pi.play([together([busy("one"), create("two", [], json!({ "send": false }))])]);
    for name in ["one", "two"] {
        let worker = world.worker(name, "failed");
        assert_has(&worker.phase.ending().unwrap().reason, "exited with status 3");
        assert_has(&worker.phase.ending().unwrap().reason, "NO-LICENCE");
        assert_eq!(worker.restarts, 0);
    }
    until("no pane left over", || herdr.panes().len() == 1);
}

#[test]
fn a_killed_launcher_is_a_restart_even_before_its_pi_connects() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let launcher = || until_some("the launcher", || world.running(" launch ").pop());
    let stall = "export default () => new Promise(() => { console.log('STALLED'); setInterval(() => {}, 999); })";
    let stall = world.write(".pi/agent/extensions/stall.ts", stall);
    let started = pi.results_of([busy("one")]).remove(0);
    herdr.shows(started["details"]["paneId"].as_str().unwrap(), "STALLED");
    std::fs::remove_file(stall).unwrap();
    kill(launcher());
    world.request_of("one", 1);

    let second = world.worker("one", "working").process.unwrap();
    kill(launcher());
    world.request_of("one", 2);
    assert!(!kelpie_monitor::process::is_alive(second));

    world.open("go");
    assert_has(world.parent_hears("FINISHED"), "restarted: 2 times");
    assert_eq!(herdr.panes().len(), 2);
}
