//! Whatever can spend ends by itself, and says why. One answer of the model costs a cent.

use super::*;

fn busywork() -> Vec<Step> {
    (0..12).map(|count| bash(&format!("echo {count} >> log"))).collect()
}

#[test]
fn cost_time_and_repetition_stop_a_worker_resumably() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([together([
        create("costly", busywork(), json!({ "maxCostUsd": 0.025, "worktree": true })),
        create("slow", [bash("sleep 7373")], json!({ "maxMinutes": 0.05 })),
        create("stuck", vec![bash("echo same"); 12], json!({})),
        create("polling", vec![bash("echo x >> ticks; cat ticks"); 8], json!({})),
    ])]);
    let costly = ended(&world, "costly", "stopped");
    assert_eq!(world.requests_of("costly").len(), 3);
    assert_eq!(world.git(&["show", &format!("{}:log", branch(&costly))]), "0\n1\n2");
    world.parent_hears("reached its maxCostUsd");
    world.parent_hears("reached its limit of 0.05 minutes");
    assert_eq!(world.running("sleep 7373"), []);
    world.parent_hears("repeated one call with one result 6 times");
    assert_eq!(world.requests_of("stuck").len(), 6);
    ended(&world, "polling", "done");

    tell(&mut pi, "costly", does("echo more >> log"));
    assert_eq!(read(ended(&world, "costly", "done").folder().join("log")), "0\n1\n2\nmore\n");
}

#[test]
fn the_sessions_budget_counts_nested_workers_and_no_message_refills_it() {
    let world = World::new().with(json!({ "maxCostUsd": 0.055 }));
    let mut pi = world.pi();
    pi.play([create("outer", [create("inner", busywork(), json!({}))], json!({}))]);
    assert_has(reason(&ended(&world, "inner", "stopped")), "kelpie.maxCostUsd");
    world.parent_hears("have spent kelpie.maxCostUsd");
    let spent = world.model.requests().iter().filter(|request| request.is_worker()).count();
    assert!((6..=7).contains(&spent), "{spent} requests; each of two workers may have one under way");
    assert_has(tell(&mut pi, "outer", []), "Only the user can raise it");
    assert_has(&pi.play([create("another", [], json!({}))])[0], "Only the user can raise it");
}

#[test]
fn a_workers_budget_covers_its_own_workers() {
    let world = World::new();
    let inner = create("inner", busywork(), json!({ "maxCostUsd": 100 }));
    world.print(&script([create("outer", [inner], json!({ "maxCostUsd": 0.045 }))]));
    assert_has(reason(&ended(&world, "outer", "stopped")), "reached its maxCostUsd");
    ended(&world, "inner", "stopped");
    assert!(world.requests_of("inner").len() <= 4);
}

#[test]
fn models_that_always_delegate_or_always_fail_come_to_an_end() {
    let world = World::with_brain(|request, _| {
        let heard = request.heard();
        Some(if request.is_worker() && heard.contains("Doomed") {
            Reply::Refuse(400, "always down".into())
        } else if request.is_worker() {
            Reply::call("AgentCreate", json!({ "assignment": "Pass it on" }))
        } else if request.turn() == 0 {
            let create = |job: &str| ("AgentCreate".into(), json!({ "assignment": job }));
            Reply::Calls(vec![create("Doomed"), create("Pass it on")])
        } else {
            Reply::text("Noted.")
        })
    })
    .with(json!({ "maxSpawns": 4 }));
    world.print("Go");
    world.parent_hears("always down");
    world.parent_hears("repeated one call");
    let workers = world.workers();
    assert_eq!((workers.len(), workers.iter().map(|worker| worker.depth).max()), (4, Some(2)));
    assert!(world.model.requests().iter().any(|request| request.heard().contains("kelpie.maxSpawns allows 4")));
    assert!(workers.iter().all(|worker| !worker.has_succeeded()));
}

#[test]
fn a_stop_that_cuts_a_repair_short_says_that_the_check_had_failed() {
    let world = World::new();
    let limited = json!({ "maxCostUsd": 0.005, "verify": "echo THREE | tr E A; false" });
    world.print(&script([create("one", [say("All tests pass.")], limited)]));
    assert_has(world.parent_hears("reached its maxCostUsd"), "had not finished the repair:\nTHRAA");
}

#[test]
fn a_repair_that_passed_is_not_reported_as_unfinished_when_the_work_is_discarded() {
    let world = World::new();
    hook(&world, "pre-commit", "test ! -e bad");
    let mut pi = world.pi();
    pi.play([create("one", [does("touch bad"), does("mv bad good")].concat(), json!({ "worktree": true }))]);
    assert_eq!(ended(&world, "one", "done").repairs, 1);
    pi.call("AgentClose", json!({ "agent": "one", "discard": true }));
    ended(&world, "one", "closed");
    let status = pi.call("AgentStatus", json!({ "agent": "one" }));
    assert_has(&status, "discarded");
    assert!(!status.contains("Its last check failed"), "{status}");
}
