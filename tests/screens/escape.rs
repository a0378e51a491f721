//! Esc in a terminal drops Pi's queued messages, which an abort over RPC does not.

use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

/// Speaks, and gives all that the parent then heard. Its being the next request shows that nothing woke it.
fn speak(world: &World, pi: &Terminal, requests_before: usize) -> String {
    pi.submit("Carry on.");
    let next = until_some("a request", || world.parent_requests().get(requests_before).cloned());
    assert_has(next.heard(), "Carry on.");
    next.heard()
}

#[test]
fn outcomes_that_arrive_during_a_tool_call_survive_esc_and_wait_for_the_next_prompt() {
    let world = World::new();
    let pi = Terminal::pi(&world, &[], 120, 40);
    let until_told = "while [ ! -e go ]; do sleep 0.02; done";
    pi.play([
        together([
            create("quick", [after("go", say("Quickly done."))], json!({})),
            create("doomed", [after("go", Step::Refuse(401, "No such key.".into()))], json!({})),
            call("MonitorCreate", json!({ "command": format!("{until_told}; no-such-program") })),
        ]),
        bash("touch go; sleep 300"),
    ]);
    until("the long call", || world.repo.join("go").exists());
    world.open("go");
    let all_wait = |text: &str| text.matches("not yet delivered").count() == 3;
    pi.when("three outcomes waiting", all_wait);
    pi.press(ESC);
    pi.sees("aborted");
    pi.rests();
    pi.when("three outcomes still waiting", all_wait);

    let heard = speak(&world, &pi, 2);
    for outcome in ["Quickly done.", "doomed (T2): failed", "status 127"] {
        assert_eq!(heard.matches(outcome).count(), 1, "{outcome} in:\n{heard}");
    }
    pi.sees_no("not yet delivered");
}

#[test]
fn esc_stops_continuation_but_not_the_worker_whose_result_is_kept() {
    let world = World::new();
    world.configure(json!({ "pi-tasks": { "autoContinue": { "enabled": true } } })).unwrap();
    let pi = Terminal::pi(&world, &[], 120, 40);
    let slow = create("slow", [after("finish", say("Slowly done."))], json!({}));
    pi.play([work("Harvest"), together([todo("Reap", "owner: self"), slow]), after("never", say("Unsaid."))]);
    until("the third request", || world.parent_requests().len() == 3);
    world.request_of("slow", 1);
    pi.press(ESC);
    pi.sees("aborted");
    pi.rests();
    world.open("finish");
    row(&pi, &["✓ slow", "not yet delivered"]);
    assert_eq!(speak(&world, &pi, 3).matches("Slowly done.").count(), 1);
}
