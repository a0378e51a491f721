//! Sessions pass between Kelpie and the real pi-tasks.

use kelpie::demo::sandbox::cached_install;

use super::*;

#[test]
fn each_opens_the_others_session_and_both_together_say_which_to_remove() {
    let modules = cached_install("pi-tasks-0.3.0", &["@abhishek944/pi-tasks@0.3.0"]).unwrap();
    let (world, theirs) = (World::new(), modules.join("@abhishek944/pi-tasks"));
    let ours = world.paths.extension();
    let open = |packages: Value| {
        world.configure(json!({ "packages": packages })).unwrap();
        Pi::start(&world, &["--continue"])
    };
    let mut pi = open(json!([theirs]));
    let complete = call("TodoUpdate", json!({ "taskId": "T1", "status": "completed" }));
    let scrap = call("WorkDelete", json!({ "workId": "W2" }));
    let made = pi.play([work("Größe 日本"), todo("Done"), todo("Open"), complete, work("Scrap"), scrap]);
    assert_has(&made[0], "[planned]");
    let file = pi.session_file();
    pi.quit();

    // One event of theirs, damaged.
    let session = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, session.replacen(r#""work":{"workId":"W2""#, r#""work":{"workId":[]"#, 1)).unwrap();
    let mut pi = open(json!([ours]));
    assert_eq!(
        told(&mut pi, "/works"),
        "1 work, 2 todos\n[W1] Größe 日本 · active · —\n  [T1] [self] Done · completed · 100%\n  [T2] [self] Open · active · —\n"
    );
    let block = call("TodoUpdate", json!({ "taskId": "T2", "status": "blocked", "completionPercent": 30 }));
    pi.play([block, tasks(&[("a", "in_progress")]), create("one", [after("one", say("ONE"))], json!({}))]);
    world.open("one");
    world.parent_hears("one (T3): done");
    pi.wait_idle();
    pi.quit();

    // Pi Task List may have kept a snapshot in a tool result alone.
    let session = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, session.replace("task-list-state", "something-else")).unwrap();
    let mut pi = open(json!([ours, theirs]));
    assert_has(told(&mut pi, "/tasks"), "- a [in_progress, medium] Do a");
    assert_has(pi.notifications(), &format!("pi remove {}", theirs.display()));
    let listed = pi.results_of([call("WorkList", json!({}))]).remove(0);
    assert_eq!(listed["details"]["action"], "work-list", "their tool answers");
    let listed = listed["content"][0]["text"].as_str().unwrap();
    let line = |name| listed.lines().find(|line| line.contains(name)).unwrap_or_default();
    for (name, status) in [("Open", "blocked"), ("Delegated work", "completed"), ("Job one", "completed")] {
        assert!(line(name).contains(status), "{name} is not {status} in {listed}");
    }
    pi.play([create("two", [work("Own"), say("TWO")], json!({}))]);
    world.parent_hears("two: done");
    assert_has(world.kelpie(&["doctor"]).unwrap_err().to_string(), "FIX  packages");
}
