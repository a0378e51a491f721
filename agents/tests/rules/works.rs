//! The Work and Todo tools.

use kelpie_agents::works::info;
use serde_json::{Value, json};

use crate::support::{Session, says, select_arguments};

fn todo(work: &str) -> Value {
    json!({ "workId": work, "taskName": "Step", "taskInfo": "Details" })
}

fn work() -> Value {
    json!({ "workName": "Goal", "workInfo": "Details" })
}

fn patch(session: &mut Session, id: &str, mut changes: Value) -> Value {
    changes["taskId"] = id.into();
    session.ok("TodoUpdate", changes).details["todo"].take()
}

#[test]
fn deleting_cascades_and_frees_no_id() {
    let mut session = Session::with_todos(2);
    session.ok("TodoDelete", json!({ "taskId": "T2" }));
    assert_eq!(session.ok("TodoCreate", todo("W1")).text, "Created [T3] [unassigned] Step · active · —");
    session.ok("WorkDelete", json!({ "workId": "W1" }));
    assert_eq!((session.branch.works.todos.len(), session.entries.len()), (0, 6));
    assert_eq!(session.ok("WorkCreate", work()).text, "Created [W2] Goal · active · —");
    says(&session.ok("TodoCreate", todo("W2")).text, &["[T4]"]);
}

#[test]
fn missing_records_and_empty_changes_are_refused() {
    let mut session = Session::with_todos(1);
    for (tool, arguments, words) in [
        ("TodoCreate", todo("W7"), "W7 does not exist. Works: W1"),
        ("WorkUpdate", json!({ "workId": "W7", "status": "blocked" }), "W7"),
        ("WorkDelete", json!({ "workId": "W7" }), "W7"),
        ("TodoUpdate", json!({ "taskId": "T7", "status": "blocked" }), "Todos: T1"),
        ("TodoDelete", json!({ "taskId": "T7" }), "T7"),
        ("WorkUpdate", json!({ "workId": "W1", "workInfo": " " }), "Nothing to change"),
        ("TodoUpdate", json!({ "taskId": "T1" }), "Nothing to change"),
        ("WorkCreate", json!({ "workName": "Goal", "workInfo": "\n" }), "workInfo"),
        ("WorkUpdate", json!({ "workId": "W1", "status": "planned" }), "active, blocked, completed, cancelled"),
        ("TodoUpdate", json!({ "taskId": "T1", "status": "pending" }), "active, blocked, completed, cancelled"),
        ("TodoList", json!({ "limit": 0 }), "limit"),
        ("WorkList", json!({ "limit": 1.5 }), "limit"),
    ] {
        session.refuses(tool, arguments, &[words]);
    }
}

#[test]
fn a_branch_holds_100_works_and_500_todos() {
    let mut session = Session::with_todos(500);
    (1..100).for_each(|_| drop(session.ok("WorkCreate", work())));
    session.refuses("WorkCreate", work(), &["100 works"]);
    session.refuses("TodoCreate", todo("W2"), &["500 todos"]);
    session.ok("AgentCreate", json!({ "assignment": "Go" }));
    assert_eq!(session.team.workers[0].todo, None);
    session.ok("WorkDelete", json!({ "workId": "W1" }));
    says(&session.ok("WorkCreate", work()).text, &["W101"]);
}

#[test]
fn names_and_info_are_bounded_and_tidied() {
    let mut session = Session::with_todos(1);
    for (tool, field, limit) in [
        ("WorkCreate", "workName", 240),
        ("WorkUpdate", "workName", 240),
        ("WorkCreate", "workInfo", 10_000),
        ("WorkUpdate", "workInfo", 10_000),
        ("TodoCreate", "taskName", 240),
        ("TodoUpdate", "taskName", 240),
        ("TodoCreate", "taskInfo", 10_000),
        ("TodoUpdate", "taskInfo", 10_000),
    ] {
        let all =
            json!({ "workId": 1, "taskId": 1, "workName": "x", "workInfo": "x", "taskName": "x", "taskInfo": "x" });
        let mut all = select_arguments(tool, all);
        all[field] = "é".repeat(limit).into();
        session.ok(tool, all.clone());
        all[field] = "é".repeat(limit + 1).into();
        session.refuses(tool, all, &[field, &limit.to_string()]);
    }
    let tidy = patch(&mut session, "T1", json!({ "taskName": " a\nb\tc\u{1b} ", "taskInfo": " x\ny " }));
    assert_eq!((&tidy["taskName"], &tidy["taskInfo"]), (&json!("a b c\\u001b"), &json!("x\ny")));
}

#[test]
fn lists_filter_then_keep_the_newest() {
    let mut session = Session::with_todos(4);
    session.ok("WorkCreate", json!({ "workName": "Later", "workInfo": "x", "status": "blocked" }));
    session.ok("TodoCreate", todo("W2"));
    patch(&mut session, "T4", json!({ "status": "blocked" }));
    for (tool, filter, ids, returned, total) in [
        ("TodoList", json!({}), "T1 T2 T3 T4 T5", 5, 5),
        ("TodoList", json!({ "workId": "W1", "status": "active", "limit": 2 }), "T2 T3", 2, 3),
        ("TodoList", json!({ "taskId": "T5", "limit": 9 }), "T5", 1, 1),
        ("TodoList", json!({ "workId": "W9" }), "", 0, 0),
        ("WorkList", json!({ "limit": 1 }), "W2 T5", 1, 2),
        ("WorkList", json!({ "status": "active", "limit": 1 }), "W1 T1 T2 T3 T4", 1, 1),
        ("WorkList", json!({ "workId": "W2" }), "W2 T5", 1, 1),
    ] {
        let result = session.ok(tool, filter);
        let shown: Vec<_> = result.text.lines().filter_map(|line| line.split(['[', ']']).nth(1)).collect();
        assert_eq!(shown.join(" "), ids);
        assert_eq!(result.details, json!({ "returned": returned, "total": total }));
        says(&result.text, &[&format!("{returned} of {total}")]);
    }
}

#[test]
fn long_lists_are_cut_and_still_counted_whole() {
    for info in ["é".repeat(9000), "x\n".repeat(900)] {
        let mut session = Session::with_todos(4);
        (1..=4).for_each(|n| drop(patch(&mut session, &format!("T{n}"), json!({ "taskInfo": info }))));
        for (tool, counts) in [("TodoList", "4 of 4"), ("WorkList", "1 of 1")] {
            let text = session.ok(tool, json!({})).text;
            assert!(text.len() <= 50 * 1024 && text.lines().count() <= 2000);
            says(&text, &[counts, "Truncated"]);
        }
    }
}

#[test]
fn a_todos_percent_agrees_with_its_status() {
    let mut session = Session::with_todos(1);
    for (changes, percent) in [
        (json!({ "completionPercent": 0 }), Some(0)),
        (json!({ "completionPercent": 60 }), Some(60)),
        (json!({ "taskName": "Renamed" }), Some(60)),
        (json!({ "status": "blocked" }), Some(60)),
        (json!({ "completionPercent": null }), None),
        (json!({ "status": "completed" }), Some(100)),
        (json!({ "status": "active" }), None),
        (json!({ "status": "completed", "completionPercent": 100 }), Some(100)),
        (json!({ "status": "active", "completionPercent": 80 }), Some(80)),
    ] {
        assert_eq!(patch(&mut session, "T1", changes)["completionPercent"], json!(percent));
    }
    for (status, percent) in
        [("completed", 99.0), ("active", 100.0), ("active", 101.0), ("active", -1.0), ("active", 1.5)]
    {
        let all = json!({ "workId": 1, "taskId": 1, "taskName": "x", "taskInfo": "x", "status": status, "completionPercent": percent });
        session.refuses("TodoUpdate", all.clone(), &["completionPercent"]);
        session.refuses("TodoCreate", all, &["completionPercent"]);
    }
}

#[test]
fn a_works_progress_is_the_mean_of_what_counts() {
    let (done, dropped) = (("completed", None), ("cancelled", None));
    for (status, todos, shown) in [
        ("active", vec![done, ("active", Some(25)), ("blocked", Some(0))], "41%"),
        ("active", vec![done, ("active", None)], "—"),
        ("active", vec![done, dropped], "100%"),
        ("active", vec![done, done, ("active", Some(99))], "99%"),
        ("active", vec![dropped], "—"),
        ("completed", vec![], "100%"),
        ("completed", vec![("active", Some(10))], "10%"),
        ("completed", vec![("active", None)], "—"),
    ] {
        let mut session = Session::with_todos(todos.len());
        session.ok("WorkUpdate", json!({ "workId": "W1", "status": status }));
        for (at, (status, percent)) in todos.into_iter().enumerate() {
            patch(&mut session, &format!("T{}", at + 1), json!({ "status": status, "completionPercent": percent }));
        }
        let (headline, works) = (format!("[W1] Port · {status} · {shown}"), session.branch.works.clone());
        for text in [session.ok("WorkList", json!({})).text, works.summary(), works.markdown()] {
            says(&text, &[&headline]);
        }
    }
}

#[test]
fn an_owner_is_declared_at_a_lines_start_without_conflict() {
    for (text, owner) in [
        ("owner: self", "self"),
        ("Intro\n \tOWNER:Delegate. It is large", "delegate"),
        ("owner: self; small\r\nowner: self", "self"),
        ("owner: self\nowner: nobody", "self"),
        ("owner: self\nowner: delegate", "unassigned"),
        ("owner: self-made", "unassigned"),
        ("the owner: self", "unassigned"),
        ("owner: 日本語", "unassigned"),
    ] {
        assert_eq!(info::owner(text).name(), owner, "{text}");
    }
}

#[test]
fn links_survive_only_a_delegates_plain_edits() {
    let linked = "owner: delegate\nherdr-pane: w1:p2\nherdr-monitor: 5";
    for (edit, pane, has_monitor) in [
        ("owner: delegate, half done", Some("w1:p2"), true),
        ("owner: delegate\nherdr-pane: wA:p9", Some("wA:p9"), false),
        ("owner: delegate\nherdr-pane: none", None, false),
        ("owner: delegate\nherdr-pane: w1:p2\nherdr-pane: w1:p3", None, false),
        ("owner: delegate\nherdr-pane: w1:p", None, false),
        ("owner: self", None, false),
        ("owner: self\nherdr-pane: w1:p2", None, false),
    ] {
        let mut session = Session::with_todos(1);
        patch(&mut session, "T1", json!({ "taskInfo": linked }));
        patch(&mut session, "T1", json!({ "taskInfo": edit }));
        let text = &session.branch.works.todos[0].task_info;
        assert_eq!((info::pane(text), text.ends_with("herdr-monitor: 5")), (pane, has_monitor), "{edit}");
    }
}
