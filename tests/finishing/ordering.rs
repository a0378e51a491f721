//! `after`.

use super::*;

#[test]
fn a_failed_predecessor_holds_its_dependent_until_it_is_mended() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    let mut pi = world.pi();
    let first = [bash("touch half"), after("go", say("FIRST-TRY"))];
    let results = pi.play([together([
        create("first", first, json!({ "worktree": true, "verify": "test -f whole" })),
        create("second", [bash("cp whole copy"), say("SECOND-DONE")], json!({ "after": ["first"], "land": true })),
        create("typo", [], json!({ "after": ["frist"] })),
        create("blind", [], json!({ "after": ["first"], "worktree": false })),
    ])]);
    assert_has(&results[1], "held: after first");
    assert_has(&results[2], "after: No worker of yours is called \"frist\". Your workers: ");
    assert_has(&results[3], "on a branch of its own");
    world.open("go");
    world.parent_hears("Held until it succeeds: second");
    assert!(world.requests_of("second").is_empty());

    tell(&mut pi, "first", [bash("touch whole"), after("mend", say("MENDED-NOW"))]);
    let before = world.parent_requests().len();
    world.open("mend");
    let heard = world.parent_hears("SECOND-DONE");
    assert_has(&heard, "MENDED-NOW");
    assert_eq!(heard.matches("Held until it succeeds").count(), 1);
    assert_eq!(world.parent_requests().len(), before + 1, "a success that only feeds another wakes nobody");
    assert_has(world.request_of("second", 1).heard(), "MENDED-NOW");
    assert_eq!(sh(&world, "ls"), "README.md\ncopy\nhalf\nwhole");
}

#[test]
fn conflicting_predecessors_are_combined_while_the_parent_is_closed() {
    let world = World::new();
    let mut pi = world.pi();
    let part = |name: &str, command: &str| create(name, does_until("go", command), json!({ "worktree": true }));
    pi.play([together([
        part("a", "echo a > README.md"),
        part("b", "echo b > README.md"),
        part("c", "touch c"),
        create("all", does("echo ab > README.md"), json!({ "after": ["a", "b", "c"], "land": true })),
    ])]);
    let session = pi.session_file();
    pi.quit();
    world.open("go");
    ended(&world, "all", "landed");
    assert_has(world.request_of("all", 1).heard(), "First finish merging your predecessors' changes");
    assert_eq!(sh(&world, "ls; cat README.md"), "README.md\nc\nab");
    assert!(!world.kelpie(&["clean"]).unwrap().contains("kept"), "their work has landed with it");

    let mut pi = Pi::start(&world, &["--session", &session]);
    pi.play([say("What happened?")]);
    assert_eq!(world.parent_hears("Landed on main").matches("): done (").count(), 3);
}

#[test]
fn a_dependent_gets_neither_less_nor_more_than_the_code_that_succeeded() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    world.write("repo/clash", "mine");
    let mut pi = world.pi();
    pi.play([together([
        create("blocked", does_until("made", "echo theirs > clash"), lands()),
        create("here", does("cp clash ~/seen"), json!({ "after": ["blocked"], "worktree": false })),
        create("base", does("touch good"), json!({ "worktree": true, "verify": "test ! -f bad" })),
        create("top", does_until("go", "touch top"), json!({ "after": ["base"], "land": true })),
    ])]);
    world.open("made");
    ended(&world, "blocked", "not landed");
    assert_has(world.parent_hears("is in the way"), "Held until it lands: here");
    sh(&world, "rm clash");
    world.kelpie(&["land", "blocked"]).unwrap();
    ended(&world, "here", "done");
    assert_eq!(read(world.home.join("seen")), "theirs\n");

    world.request_of("top", 2);
    tell(&mut pi, "base", does("touch bad"));
    ended(&world, "base", "failed");
    world.open("go");
    ended(&world, "top", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\nclash\ngood\ntop");
}

#[test]
fn a_predecessor_never_brings_back_a_commit_that_the_user_dropped() {
    let world = World::new();
    world.commit("Oops", &[("password", "x")]).unwrap();
    let mut pi = world.pi();
    pi.play([together([
        create("first", does_until("go", "touch first"), json!({ "worktree": true })),
        create("second", does("cp first second"), json!({ "after": ["first"], "land": true })),
    ])]);
    world.request_of("first", 2);
    world.git(&["reset", "--hard", "HEAD~1"]);
    world.open("go");
    world.parent_hears("main was rewritten after first started. Land first first");
    assert!(!world.git(&["branch"]).contains("second"));
    world.kelpie(&["land", "first"]).unwrap();
    tell(&mut pi, "second", does("cp first second"));
    ended(&world, "second", "landed");
    assert_eq!(sh(&world, "ls; git log --format=%s -- password"), "README.md\nfirst\nsecond");
}

#[test]
fn discarded_work_does_not_land_by_way_of_a_dependent() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([together([
        create("bad", does("touch bad"), json!({ "worktree": true })),
        create("slow", does_until("go", "touch slow"), json!({ "worktree": true })),
        create("last", does("touch last"), json!({ "after": ["bad", "slow"], "land": true })),
    ])]);
    ended(&world, "bad", "done");
    assert_has(pi.call("AgentClose", json!({ "agent": "bad", "discard": true })), "its work was discarded");
    world.open("go");
    assert_has(reason(&ended(&world, "last", "failed")), "it came after bad");
    assert_eq!(sh(&world, "ls"), "README.md");
}

#[test]
fn a_todo_that_is_tried_again_means_its_new_worker() {
    let world = World::new();
    let mut pi = world.pi();
    pi.call("AgentCreate", json!({ "assignment": script([Step::Refuse(400, "No.".into())]) }));
    world.parent_hears("T1: failed");
    assert_has(&pi.play([create("early", [], json!({ "after": ["T1"] }))])[0], "will not start unless you resume");
    let again = json!({ "assignment": script([after("go", say("SECOND-TRY"))]), "taskId": "T1" });
    pi.call("AgentCreate", again);
    assert_has(pi.call("AgentStatus", json!({ "agent": "T1" })), "Its todo has gone to T1-2");
    assert_has(tell(&mut pi, "T1", []), "T1-2 has taken over");
    pi.play([create("next", [], json!({ "after": ["T1"] }))]);
    world.open("go");
    assert_has(world.request_of("next", 1).heard(), "SECOND-TRY");
}

#[test]
fn a_dependent_may_name_a_fork_of_the_same_message() {
    let world = World::new();
    world.print(&script([together([
        create("a", [say("FROM-A")], json!({ "fork": true })),
        create("b", [say("FROM-B")], json!({ "fork": true, "after": ["a"] })),
        create("c", [], json!({ "after": ["b"] })),
    ])]));
    assert_has(world.request_of("c", 1).heard(), "FROM-B");
}

#[test]
fn discarding_a_branch_that_has_landed_with_a_dependent_takes_nothing_back() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([together([
        create("first", does("touch first"), json!({ "worktree": true })),
        create("second", does("touch second"), json!({ "after": ["first"], "land": true })),
    ])]);
    world.parent_hears("second (T2): landed");
    assert_has(pi.call("AgentClose", json!({ "agent": "first", "discard": true })), "first (T1): landed");
    assert_has(pi.call("TodoList", json!({ "taskId": "T1" })), "completed");
}

#[test]
fn work_that_is_discarded_during_a_dependents_checkout_does_not_land() {
    let world = World::new();
    world.commit("Filter", &[(".gitattributes", "README.md filter=slow\n")]).unwrap();
    let mut pi = world.pi();
    pi.play([create("bad", does("touch bad"), json!({ "worktree": true }))]);
    ended(&world, "bad", "done");
    world.git(&["config", "filter.slow.smudge", "touch ~/filling; until test -e ~/go; do sleep 0.02; done; cat"]);
    pi.play([create("last", does("touch last"), json!({ "after": ["bad"], "land": true }))]);
    until("its checkout", || world.home.join("filling").exists());
    pi.call("AgentClose", json!({ "agent": "bad", "discard": true }));
    world.write("go", "");
    assert_has(reason(&ended(&world, "last", "failed")), "the work of bad was discarded");
    assert_eq!(sh(&world, "ls"), "README.md");
}

#[test]
fn a_held_worker_follows_whoever_takes_the_todo_or_the_name_of_its_failed_predecessor() {
    let world = World::new();
    let mut pi = world.pi();
    let failing = |name| create(name, [after("fail", Step::Refuse(400, "No.".into()))], json!({}));
    let behind = |name, earlier: &str| create(name, [], json!({ "after": [earlier] }));
    pi.play([together([failing("a"), failing("b"), behind("after-a", "a"), behind("after-b", "b")])]);
    world.open("fail");
    ["a", "b"].iter().for_each(|name| drop(ended(&world, name, "failed")));
    pi.play([create("again", [say("A-AGAIN")], json!({ "taskId": "T1" }))]);
    assert_has(world.request_of("after-a", 1).heard(), "A-AGAIN");

    pi.call("AgentClose", json!({ "agent": "b" }));
    world.parent_hears("It can never start: create it anew");
    assert_has(tell(&mut pi, "after-b", []), "can never start");
    pi.play([create("b", [say("B-AGAIN")], json!({}))]);
    tell(&mut pi, "after-b", []);
    assert_has(world.request_of("after-b", 1).heard(), "B-AGAIN");
}

#[test]
fn a_held_worker_goes_back_to_its_predecessor_when_that_is_mended_after_its_replacement_failed() {
    let world = World::new();
    let mut pi = world.pi();
    let refusal = || Step::Refuse(400, "No.".into());
    pi.play([together([
        create("first", [after("fail", refusal())], json!({})),
        create("held", [], json!({ "after": ["first"] })),
    ])]);
    world.open("fail");
    world.parent_hears("first (T1): failed");
    pi.play([create("again", [after("fail again", refusal())], json!({ "taskId": "T1" }))]);
    world.open("fail again");
    world.parent_hears("again (T1): failed");
    tell(&mut pi, "first", [say("FIRST-MENDED")]);
    assert_has(world.request_of("held", 1).heard(), "FIRST-MENDED");
}
