//! Stored events: their form, what replay forgives, and that replay equals the live state.

use fastrand::Rng;
use kelpie_agents::branch::{Branch, Entry};
use kelpie_agents::tasks::Edit;
use kelpie_agents::team::{By, Stop};
use serde_json::{Value, json};

use crate::support::{Session, costing, event, message, reopened, replayed, rest, task, wind_up};

fn stored(kind: &str, mut fields: Value) -> Value {
    (fields["version"], fields["type"], fields["at"]) = (json!(1), json!(kind), json!(7));
    fields
}

fn work(id: &str, status: &str) -> Value {
    let work =
        json!({ "workId": id, "workName": "Goal", "workInfo": "x", "status": status, "createdAt": 7, "updatedAt": 7 });
    stored("work-created", json!({ "work": work }))
}

fn todo(id: &str, work: &str, status: &str, percent: Value) -> Value {
    let todo = json!({
        "taskId": id, "workId": work, "taskName": "Step", "taskInfo": "x", "status": status,
        "completionPercent": percent, "createdAt": 7, "updatedAt": 7,
    });
    stored("todo-created", json!({ "todo": todo }))
}

fn patched(patch: Value) -> Value {
    stored("todo-updated", json!({ "taskId": "T1", "patch": patch }))
}

fn with(mut event: Value, key: &str, value: Value) -> Value {
    event[key] = value;
    event
}

/// W1 and its T1 at 30%, and then `events`.
fn after(events: &[Value]) -> Branch {
    let start = [work("W1", "planned"), todo("T1", "W1", "pending", json!(30))];
    replayed(start.iter().chain(events).map(event))
}

#[test]
fn events_are_written_as_pi_tasks_reads_them() {
    let mut session = Session::new();
    for (tool, arguments, data) in [
        ("WorkCreate", json!({ "workName": "Goal", "workInfo": "x" }), work("W1", "active")),
        (
            "TodoCreate",
            json!({ "workId": 1, "taskName": "Step", "taskInfo": "x" }),
            todo("T1", "W1", "active", json!(null)),
        ),
        (
            "TodoUpdate",
            json!({ "taskId": 1, "completionPercent": null }),
            patched(json!({ "completionPercent": null })),
        ),
        (
            "WorkUpdate",
            json!({ "workId": 1, "status": "blocked" }),
            stored("work-updated", json!({ "workId": "W1", "patch": { "status": "blocked" } })),
        ),
        ("TodoDelete", json!({ "taskId": 1 }), stored("todo-deleted", json!({ "taskId": "T1" }))),
        ("WorkDelete", json!({ "workId": 1 }), stored("work-deleted", json!({ "workId": "W1" }))),
    ] {
        session.now = 6;
        session.ok(tool, arguments);
        assert_eq!(session.entries.pop(), Some(Entry::Custom { custom_type: "pi-tasks-state".into(), data }));
    }
}

#[test]
fn what_cannot_be_applied_is_skipped() {
    for skipped in [
        json!(null),
        json!([1]),
        with(work("W2", "active"), "version", json!(2)),
        stored("todo-time", json!({ "taskId": "T1", "elapsedMs": 5 })),
        stored("work-created", json!({ "work": "W2" })),
        stored("todo-updated", json!({ "taskId": "T9", "patch": { "status": "blocked" } })),
        work("W2", "someday"),
        work("T2", "active"),
        work("W0", "active"),
        work("W02", "active"),
        work("W+2", "active"),
        todo("T2", "W1", "someday", json!(null)),
        todo("T1", "W9", "active", json!(null)),
    ] {
        assert_eq!(after(std::slice::from_ref(&skipped)), after(&[]), "{skipped}");
    }
}

#[test]
fn one_bad_field_does_not_lose_the_record() {
    for (event, headline) in [
        (patched(json!({})), "Step · active · 30%"),
        (patched(json!({ "status": "planned", "elapsedMs": 4, "blockedReason": "x" })), "Step · active · 30%"),
        (patched(json!({ "status": "someday", "taskName": "a\nb" })), "a b · active · 30%"),
        (patched(json!({ "status": "blocked", "taskName": 5, "taskInfo": [] })), "Step · blocked · 30%"),
        (patched(json!({ "status": "completed" })), "Step · completed · 100%"),
        (patched(json!({ "completionPercent": "most" })), "Step · active · —"),
        (todo("T2", "W1", "completed", json!(5)), "Step · completed · 100%"),
        (todo("T2", "W1", "active", json!(100)), "Step · active · —"),
        (todo("T2", "W1", "active", json!(-3.5)), "Step · active · —"),
    ] {
        let shown = after(&[event]).works.todos.last().unwrap().headline();
        assert!(shown.ends_with(headline), "{shown}");
    }
    let mut newer = work("W2", "");
    newer["work"].as_object_mut().unwrap().remove("status");
    assert_eq!(after(&[newer]).works.works[1].status.name(), "active");
    assert_eq!(after(&[with(patched(json!({})), "at", json!(99))]).works.todos[0].updated_at, 99);
}

#[test]
fn ids_go_on_from_the_highest_ever_created() {
    let mut session = Session::new();
    session.branch = after(&[todo("T8", "W9", "active", json!(null)), work("W4294967295", "active")]);
    assert_eq!((session.branch.works.todos.len(), session.branch.works.next_todo_id()), (1, "T9".into()));
    session.refuses("WorkCreate", json!({ "workName": "Goal", "workInfo": "x" }), &["every W ID"]);
}

fn random_call(rng: &mut Rng) -> (&'static str, Value) {
    const TOOLS: [&str; 10] = [
        "task_list",
        "WorkCreate",
        "WorkUpdate",
        "WorkDelete",
        "TodoCreate",
        "TodoCreate",
        "TodoUpdate",
        "TodoUpdate",
        "TodoDelete",
        "AgentCreate",
    ];
    const TEXTS: [&str; 5] =
        ["Plain", "a\n\u{1}é\t", "owner: self", "owner: delegate\nherdr-pane: w1:p1", "owner: delegate"];
    let text = |rng: &mut Rng| rng.choice(TEXTS);
    let steps =
        (0..rng.u8(..4)).map(|n| task(&format!("t{n}"), ["in_progress", "pending", "completed"][rng.usize(..3)]));
    let steps: Value = steps.collect();
    let mut arguments = json!({
        "tasks": steps, "explanation": text(rng), "assignment": text(rng),
        "workId": rng.u8(1..4), "workName": text(rng), "workInfo": text(rng),
        "taskId": rng.u8(1..6), "taskName": text(rng), "taskInfo": text(rng),
        "status": rng.choice(["active", "blocked", "completed", "cancelled"]),
        "completionPercent": rng.choice([None, Some(0), Some(50), Some(100)]),
    });
    arguments.as_object_mut().unwrap().retain(|_, _| rng.u8(..4) > 0);
    (TOOLS[rng.usize(..TOOLS.len())], arguments)
}

fn move_a_worker(session: &mut Session, rng: &mut Rng) {
    let Some(worker) = rng.choice(&session.team.workers).cloned() else { return };
    let (team, id) = (&mut session.team, worker.id.as_str());
    match rng.u8(..7) {
        0 => rest(team, id, Stop::Stop),
        1 => rest(team, id, Stop::Error),
        2 => team.progressed(id, Some(rng.u8(..=100))),
        3 => team.spent(id, costing(worker.usage.cost + 0.25)),
        4 => team.close(id, false, By::Parent, 0).unwrap(),
        5 => drop(team.send(id, message(&rng.u64(..).to_string(), By::User), 0)),
        _ => wind_up(team, id),
    }
}

#[test]
fn replay_equals_the_live_state_on_every_branch() {
    for seed in 0..150 {
        let (mut rng, mut session) = (Rng::with_seed(seed), Session::with_todos(1));
        let mut points = vec![Session::new()];
        for _ in 0..50 {
            match rng.u8(..12) {
                0 => {
                    let point = &points[rng.usize(..points.len())];
                    (session.entries, session.branch) = (point.entries.clone(), point.branch.clone());
                }
                1 => {
                    let edit = if rng.bool() { Edit::Add("Mine".into()) } else { Edit::Advance("t0".into()) };
                    let list = session.branch.tasks.edited(edit, session.now);
                    session.entries.extend(list.map(|list| session.branch.record_tasks(list)));
                }
                2..5 => move_a_worker(&mut session, &mut rng),
                _ => {
                    let (tool, arguments) = random_call(&mut rng);
                    let _ = session.call(tool, arguments);
                }
            }
            session.reconcile();
            assert_eq!(session.reconcile(), 0, "seed {seed}: the books never settle");
            assert_eq!(reopened(&session.entries), session.branch, "seed {seed}");
            points.push(session.clone());
        }
    }
}
