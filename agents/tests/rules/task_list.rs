//! `task_list`, its snapshots, and the user's edits.

use kelpie_agents::branch::Entry;
use kelpie_agents::tasks::Edit;
use serde_json::{Value, json};

use crate::support::{Session, replayed, says, snapshot, task};

fn with(mut task: Value, key: &str, value: impl Into<Value>) -> Value {
    task[key] = value.into();
    task
}

#[test]
fn a_write_replaces_the_list_and_stores_a_snapshot_and_a_read_stores_nothing() {
    let mut session = Session::new();
    assert_eq!(session.ok("task_list", json!({})).text, "The task list is empty.");
    session.ok("task_list", json!({ "tasks": [task("old", "in_progress")] }));
    let written = session.ok("task_list", json!({ "tasks": [task("new", "blocked")], "explanation": "Why" }));
    let stored = json!({ "id": "new", "content": "Do new", "status": "blocked", "priority": "medium", "updatedAt": 3 });
    let state = json!({ "revision": 2, "tasks": [stored], "explanation": "Why", "updatedAt": 3 });
    let counts = json!({ "total": 1, "pending": 0, "inProgress": 0, "completed": 0, "blocked": 1, "cancelled": 0 });
    assert_eq!(written.details, json!({ "action": "update", "state": state, "counts": counts }));
    let read = session.ok("task_list", json!({ "tasks": null }));
    assert_eq!(read.details, json!({ "action": "read", "state": state, "counts": counts }));
    let entry = Entry::Custom { custom_type: "task-list-state".into(), data: json!({ "state": state }) };
    assert_eq!(session.entries[1..], [entry]);
    assert_eq!(read.text, "Tasks: 0/1 completed\n- new [blocked, medium] Do new");
    assert_eq!(session.ok("task_list", json!({ "tasks": [] })).details["state"]["tasks"], json!([]));
}

#[test]
fn an_omitted_priority_stays_and_an_omitted_note_goes() {
    let mut session = Session::new();
    let first = with(with(task("a", "completed"), "priority", "high"), "note", "Seen");
    session.ok("task_list", json!({ "tasks": [first] }));
    session.ok("task_list", json!({ "tasks": [task("a", "completed")] }));
    let task = &session.branch.tasks.tasks[0];
    assert_eq!((task.priority.name(), &task.note), ("high", &None));
}

#[test]
fn commands_are_kept_exactly() {
    let mut session = Session::new();
    let content = "run ｍａｋｅ  ﬁle²";
    session.ok("task_list", json!({ "tasks": [with(task("a.B_1-2", "completed"), "content", content)] }));
    assert_eq!(session.branch.tasks.tasks[0].content, content);
}

#[test]
fn limits_count_code_points_and_are_named() {
    let mut session = Session::new();
    for (field, letter, limit) in [("id", "a", 80), ("content", "🐕", 500), ("note", "🐕", 1000)] {
        let list = |length| json!({ "tasks": [with(task("a", "completed"), field, letter.repeat(length))] });
        session.ok("task_list", list(limit));
        session.refuses("task_list", list(limit + 1), &[&format!("tasks[0].{field}"), &limit.to_string()]);
    }
    let explained = |length| json!({ "tasks": [], "explanation": "🐕".repeat(length) });
    session.ok("task_list", explained(1000));
    session.refuses("task_list", explained(1001), &["explanation", "1000"]);
    let many = |count| json!({ "tasks": (0..count).map(|n| task(&format!("t{n}"), "in_progress")).collect::<Value>() });
    session.ok("task_list", many(64));
    session.refuses("task_list", many(65), &["tasks", "64"]);
}

#[test]
fn invalid_lists_are_refused() {
    let mut session = Session::new();
    for (tasks, words) in [
        (json!([task("a b", "completed")]), "tasks[0].id"),
        (json!([task("a", "completed"), task("a", "blocked")]), "unique"),
        (json!([with(task("a", "completed"), "content", " ")]), "tasks[0].content"),
        (json!([task("a", "active")]), "pending, in_progress, completed, blocked, cancelled"),
        (json!([with(task("a", "completed"), "priority", "urgent")]), "high, medium, low"),
        (json!([task("a", "pending"), task("b", "blocked")]), "in_progress"),
    ] {
        session.refuses("task_list", json!({ "tasks": tasks }), &[words]);
    }
}

#[test]
fn the_last_valid_snapshot_is_restored() {
    let state = |revision: u64, tasks: Value| snapshot(&json!({ "revision": revision, "tasks": tasks }));
    let branch = replayed([
        state(1, json!([])),
        state(2, json!([with(task("a", "pending"), "priority", "urgent")])),
        state(3, json!([task("a", "completed"), task("b", "someday")])),
        state(4, json!([task("a", "completed"), task("a", "completed")])),
        state(u64::MAX, json!([])),
        snapshot(&json!(null)),
    ]);
    assert_eq!(branch.tasks.revision, 2);
    says(&branch.tasks.summary(), &["a [pending, medium]"]);
}

#[test]
fn user_edits_change_one_task_and_promote_the_next() {
    let mut session = Session::new();
    session.ok("task_list", json!({ "tasks": [task("a", "in_progress"), task("b", "pending")] }));
    let (a, b) = (|| "a".to_owned(), || "b".to_owned());
    for (edits, statuses) in [
        (vec![Edit::Advance(a())], "a:completed b:in_progress"),
        (vec![Edit::Advance(b())], "a:in_progress b:in_progress"),
        (vec![Edit::ToggleBlocked(a())], "a:blocked b:in_progress"),
        (vec![Edit::ToggleBlocked(a()); 2], "a:pending b:in_progress"),
        (vec![Edit::ToggleCancelled(b())], "a:in_progress b:cancelled"),
        (vec![Edit::ToggleCancelled(b()); 2], "a:in_progress b:pending"),
        (vec![Edit::Delete(a())], "b:in_progress"),
        (vec![Edit::Clear], ""),
        (
            vec![Edit::Clear, Edit::Add("Fix CI!".into()), Edit::Add("fix ci".into())],
            "fix-ci:in_progress fix-ci-2:pending",
        ),
        (vec![Edit::Clear, Edit::Add("日本".into())], "task:in_progress"),
    ] {
        let list = edits.into_iter().fold((*session.branch.tasks).clone(), |list, edit| list.edited(edit, 9).unwrap());
        let shown: Vec<_> = list.tasks.iter().map(|task| format!("{}:{}", task.id, task.status.name())).collect();
        assert_eq!(shown.join(" "), statuses);
    }
    let edit = |edit| session.branch.tasks.edited(edit, 9);
    says(&edit(Edit::CyclePriority(a())).unwrap().summary(), &["a [in_progress, low]"]);
    says(&edit(Edit::Reword(a(), " Other ".into())).unwrap().summary(), &["] Other\n"]);
    says(&edit(Edit::Reword(a(), " ".into())).unwrap_err(), &["empty"]);
    says(&edit(Edit::Advance("gone".into())).unwrap_err(), &["no longer"]);
}
