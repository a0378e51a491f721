//! Both lists follow Pi's active branch.

use super::*;

fn lists(pi: &mut Pi) -> String {
    told(pi, "/works") + &told(pi, "/tasks status")
}

#[test]
fn lists_follow_tree_moves_reloads_resumes_and_forks() {
    let world = navigable();
    let mut pi = world.pi();
    pi.play([work("Early"), todo("First"), tasks(&[("a", "in_progress")])]);
    let (early, early_lists) = (leaf(&mut pi), lists(&mut pi));
    assert_has(&early_lists, "1 work, 1 todo\n[W1] Early · active · —\n  [T1] [self] First · active · —");
    assert_has(&early_lists, "- a [in_progress, medium] Do a");
    pi.play([todo("Second"), tasks(&[("a", "completed"), ("b", "in_progress")])]);
    let (late, late_lists) = (leaf(&mut pi), lists(&mut pi));
    assert_has(&late_lists, "[T2] [self] Second");

    pi.send(&format!("/goto {early}"));
    assert_eq!(lists(&mut pi), early_lists);
    pi.send(&format!("/goto {late}"));
    assert_eq!(lists(&mut pi), late_lists, "forwards along the same line");
    pi.send(&format!("/goto {early}"));
    assert_has(&pi.play([todo("Aside")])[0], "Created [T2] [self] Aside");
    pi.send(&format!("/goto {late}"));
    pi.send("/again");
    assert_eq!(lists(&mut pi), late_lists);
    pi.play([say("Here.")]);

    let file = pi.session_file();
    pi.ask("new_session", json!({}));
    assert_eq!(lists(&mut pi), "0 works, 0 todos\nThe task list is empty.\n");
    pi.ask("switch_session", json!({ "sessionPath": file }));
    assert_eq!(lists(&mut pi), late_lists);
    let prompts = pi.ask("get_fork_messages", json!({}));
    pi.ask("fork", json!({ "entryId": prompts["messages"][1]["entryId"] }));
    assert_eq!(lists(&mut pi), early_lists);
}

#[test]
fn an_edit_by_the_user_outlives_an_older_tool_result_that_is_saved_after_it() {
    let world = navigable();
    let mut pi = world.pi();
    pi.send(&script([together([held_command(), tasks(&[("a", "in_progress")])])]));
    until("the write", || !pi.events("tool_execution_end").is_empty());
    assert_has(told(&mut pi, "/tasks clear --yes"), "cleared");
    world.write("repo/released", "");
    pi.wait_idle();
    assert_has(last_heard(&world), "Open: nothing");
    pi.send("/again");
    assert_has(told(&mut pi, "/tasks status"), "The task list is empty.");
}

#[test]
fn after_a_compaction_the_model_is_told_its_open_tasks_and_its_workers_once() {
    let world = navigable();
    let mut pi = world.pi();
    let list = tasks(&[("finished", "completed"), ("open", "in_progress")]);
    pi.play([list, create("slow", [after("go", say("SLOW-RESULT"))], json!({})), say("Going.")]);
    pi.play([say("Still going.")]);
    assert_lacks(last_heard(&world), "Your task_list");
    let is_told_once = |heard: String| {
        assert_eq!(heard.matches("1 completed and 0 cancelled").count(), 1, "{heard}");
        assert_has(&heard, "- open [in_progress, medium] Do open");
        assert_has(&heard, "- slow (T1): working");
        assert_lacks(&heard, "Do finished");
    };
    pi.ask("compact", json!({}));
    pi.play([bash("true"), say("Yes.")]);
    is_told_once(last_heard(&world));

    let before = world.parent_requests().len();
    pi.play([bash("seq 100000 107000 | xargs")]);
    assert_eq!(pi.events("compaction_end").len(), 2, "the long output brings a compaction in mid-run");
    let answered: Vec<_> =
        world.parent_requests().split_off(before).into_iter().filter(|it| !it.tools().is_empty()).collect();
    assert_eq!(answered.len(), 2);
    is_told_once(answered[1].heard());

    world.open("go");
    assert_has(world.parent_hears("SLOW-RESULT"), "slow (T1): done");
    assert_has(told(&mut pi, "/works"), "[T1] [delegate] Job slow · completed");
}

#[test]
fn without_a_session_file_lists_and_workers_survive_the_daemon() {
    let world = World::new();
    let mut pi = Pi::start(&world, &["--no-session"]);
    pi.play([work("Kept"), tasks(&[("a", "in_progress")]), create("one", [after("go", say("ONE"))], json!({}))]);
    let before = lists(&mut pi);
    kill(world.daemon());
    assert_eq!(lists(&mut pi), before);
    world.open("go");
    world.parent_hears("one (T1): done");
    assert_has(&pi.play([work("Next")])[0], "[W3] Next");
}
