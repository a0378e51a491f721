//! A worker's status is what was observed, and its words arrive whatever they hold.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::lists::{held_command, until_holding};
use crate::support::*;

fn is_of(request: &Request, name: &str) -> bool {
    request.is_worker() && request.heard().contains(&format!("Job {name}\n"))
}

#[test]
fn a_retry_a_refusal_a_cut_answer_and_a_silent_command_are_told_apart() {
    let was_limited = AtomicBool::new(false);
    let world = World::with_brain(move |request, _| {
        let is_first = is_of(request, "limited") && !was_limited.swap(true, Ordering::Relaxed);
        is_first.then(|| Reply::Refuse(429, "Too many requests".into()))
    });
    let mut pi = world.pi();
    pi.play([together([
        create("limited", [say("SECOND-TRY")], json!({})),
        create("refused", [Step::Refuse(401, "BAD-KEY".into())], json!({})),
        create("cut", [Step::Cut("HALF-A-SENT".into())], json!({})),
        create("silent", [held_command()], json!({})),
    ])]);
    assert_has(world.parent_hears("SECOND-TRY"), "limited (T1): done");
    assert_has(world.parent_hears("BAD-KEY"), "refused (T2): failed");
    assert_has(world.parent_hears("HALF-A-SENT"), "cut (T3): incomplete");
    until_holding(&world);
    assert_has(pi.call("AgentStatus", json!({ "agent": "silent" })), "silent (T4): working");
}

#[test]
fn awkward_and_huge_results_arrive_with_a_path_to_the_rest() {
    const HUGE: usize = 20_000_000;
    let world = World::with_brain(|request, _| match () {
        () if is_of(request, "odd") => Some(Reply::Literal(r#""LEFT\u2028MIDDLE\ud83dRIGHT""#.into())),
        () if is_of(request, "huge") => Some(Reply::Text("x".repeat(HUGE) + "END")),
        () => None,
    });
    // Pi's own estimate of the answer's size must not bring a compaction.
    world.configure(json!({ "compaction": { "enabled": false } })).unwrap();
    let mut pi = world.pi();
    pi.play([together(["odd", "huge"].map(|name| create(name, [], json!({}))))]);
    assert_has(world.parent_hears("RIGHT"), "LEFT\u{2028}MIDDLE\u{fffd}RIGHT");
    let heard = world.parent_hears("The whole text is in ");
    assert!(heard.len() < 20_000, "{} bytes reached the parent", heard.len());
    let path = heard.split("The whole text is in ").nth(1).unwrap().split(']').next().unwrap();
    assert_eq!(std::fs::read(path).unwrap().len(), HUGE + 3);
}
