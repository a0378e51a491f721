//! Delegated todos follow their workers, with no model call.

use super::*;

fn until_booked(pi: &mut Pi, words: &str) {
    until(words, || told(pi, "/works").contains(words));
}

#[test]
fn a_todo_follows_its_worker_even_while_the_parent_is_closed() {
    let world = World::new();
    let mut pi = world.pi();
    let half = tasks(&[("a", "completed"), ("b", "in_progress")]);
    pi.play([
        work("Port"),
        todo("Parse"),
        together([
            create("parser", [half, after("go", say("PARSED"))], json!({ "taskId": "T1" })),
            create("doomed", [after("go", Step::Refuse(401, "BAD-KEY".into()))], json!({})),
        ]),
    ]);
    until_booked(&mut pi, "[T1] [delegate] Parse · active · 50%");
    until_booked(&mut pi, "[W2] Delegated work · active · —\n  [T2] [delegate] Job doomed · active");
    assert_has(told(&mut pi, "/tasks status"), "empty");
    let (file, calls) = (pi.session_file(), world.parent_requests().len());

    // A copy of the session has the todos, but the workers stay with the original.
    pi.ask("clone", json!({}));
    until_booked(&mut pi, "[T1] [delegate] Parse · blocked · 50%");
    pi.quit();

    world.open("go");
    world.worker("parser", "done");
    world.worker("doomed", "failed");
    let mut pi = Pi::start(&world, &["--session", &file]);
    until_booked(&mut pi, "[W1] Port · active · 100%\n  [T1] [delegate] Parse · completed · 100%");
    until_booked(&mut pi, "Job doomed · blocked");
    assert_eq!(world.parent_requests().len(), calls);
    assert_has(pi.call("TodoList", json!({ "taskId": "T2" })), "BAD-KEY");
    assert_eq!(last_heard(&world).matches("PARSED").count(), 1);
}

#[test]
fn of_eight_calls_for_one_todo_one_wins_and_a_neighbours_edit_survives() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([work("Port"), todo("Contested"), todo("Neighbour")]);
    let claim = |n| create(&format!("w{n}"), [after("go", say("Done."))], json!({ "taskId": "T1" }));
    let mut calls: Vec<_> = (0..8).map(claim).collect();
    calls.insert(4, call("TodoUpdate", json!({ "taskId": "T2", "taskName": "Edited" })));
    let results = pi.play([together(calls)]);
    let workers = world.workers();
    assert_eq!(workers.len(), 1);
    let held = format!("T1 is held by the worker {}", workers[0].name);
    assert_eq!(results.iter().filter(|result| result.contains(&held)).count(), 7, "{results:?}");
    kill(world.daemon());
    until_booked(&mut pi, "[T1] [delegate] Contested · active · —\n  [T2] [self] Edited");
}

#[test]
fn the_models_edits_keep_a_running_todo_delegated_and_can_take_back_a_failed_one() {
    let world = World::new();
    let mut pi = world.pi();
    let edit = |mut change: Value| {
        change["taskId"] = "T1".into();
        call("TodoUpdate", change)
    };
    let doomed = create("doomed", [after("go", Step::Refuse(401, "BAD-KEY".into()))], json!({}));
    let results = pi.play([doomed, edit(json!({ "taskInfo": "More detail." })), call("TodoList", json!({}))]);
    assert_has(&results[2], "[T1] [delegate] Job doomed · active");
    assert_has(&results[2], "More detail.");
    world.open("go");
    world.parent_hears("BAD-KEY");
    let take_back = edit(json!({ "taskInfo": "owner: self. It failed.", "status": "active" }));
    pi.play([take_back, call("AgentClose", json!({ "agent": "doomed" }))]);
    assert_has(told(&mut pi, "/works"), "Delegated work · active · —\n  [T1] [self] Job doomed · active");
    pi.play([edit(json!({ "status": "completed" }))]);
    assert_has(told(&mut pi, "/works"), "Delegated work · completed");
}

#[test]
fn a_copy_of_a_session_says_of_each_unfinished_todo_that_its_worker_is_elsewhere() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([together([
        create("works", [after("never", say(""))], json!({})),
        create("asks", [call("AgentAsk", json!({ "question": "WHICH?" }))], json!({})),
    ])]);
    world.parent_hears("WHICH?");
    pi.wait_idle();
    pi.ask("clone", json!({}));
    for id in ["T1", "T2"] {
        assert_has(pi.call("TodoList", json!({ "taskId": id })), "its worker belongs to another session");
    }
}
