//! Delegated todos follow their workers.

use std::sync::Arc;

use kelpie_agents::books::own_progress;
use kelpie_agents::branch::Entry;
use kelpie_agents::team::{By, Pane, Stop};
use kelpie_agents::works::{MAX_INFO, info};
use serde_json::json;

use crate::support::{Session, costing, message, reopened, rest, says, task, wind_up};

fn booked(session: &mut Session) -> String {
    session.reconcile();
    session.branch.works.summary()
}

#[test]
fn a_worker_gets_a_todo_that_follows_it() {
    let mut session = Session::new();
    session.ok("AgentCreate", json!({ "assignment": "Parse dates\nin all zones" }));
    says(&booked(&mut session), &["Delegated work · active", "[T1] [delegate] Parse dates · active · —"]);
    assert_eq!(session.team.workers[0].name, "T1");
    session.team.progressed("w1", Some(100));
    says(&booked(&mut session), &["dates · active · 99%"]);
    rest(&mut session.team, "w1", Stop::Error);
    wind_up(&mut session.team, "w1");
    says(&booked(&mut session), &["work · blocked", "dates · blocked"]);
    session.team.send("w1", message("again", By::Parent), 0).unwrap();
    says(&booked(&mut session), &["work · active", "dates · active"]);
    rest(&mut session.team, "w1", Stop::Stop);
    session.branch = reopened(&session.entries);
    says(&booked(&mut session), &["work · completed · 100%", "dates · completed · 100%"]);
}

#[test]
fn one_worker_holds_a_todo_and_the_models_edit_stands() {
    let mut session = Session::with_todos(1);
    let delegate = json!({ "assignment": "Go", "taskId": "T1", "name": "first" });
    session.ok("AgentCreate", delegate.clone());
    session.refuses("AgentCreate", delegate, &["held by the worker first"]);
    session.ok("TodoUpdate", json!({ "taskId": "T1", "status": "blocked" }));
    says(&booked(&mut session), &["[delegate] Step · blocked"]);
    session.ok("TodoDelete", json!({ "taskId": "T1" }));
    rest(&mut session.team, "w1", Stop::Stop);
    says(&booked(&mut session), &["0 todos", "Port · active"]);
}

#[test]
fn closing_a_worker_unlinks_its_pane() {
    let mut session = Session::new();
    session.ok("AgentCreate", json!({ "assignment": "Go" }));
    session.team.placed("w1", Some(Pane { id: "w1:p4".into(), ..Pane::default() }));
    session.reconcile();
    assert!(session.branch.works.todos[0].task_info.ends_with("\nherdr-pane: w1:p4\nherdr-monitor: agent-T1"));
    session.team.close("w1", false, By::Parent, 0).unwrap();
    says(&booked(&mut session), &["Go · cancelled"]);
    assert!(!session.branch.works.todos[0].task_info.contains("herdr"));
}

#[test]
fn a_full_info_keeps_its_owner_and_its_limit() {
    let full = format!("{}\nowner: delegate", "x".repeat(MAX_INFO - 16));
    let kept = info::delegated(&full, "parser", Some(("w1:p1", "agent-parser")));
    assert_eq!((kept.chars().count(), info::pane(&kept)), (MAX_INFO, Some("w1:p1")));
}

#[test]
fn a_branch_without_the_call_gets_no_todo() {
    let mut session = Session::new();
    session.ok("AgentCreate", json!({ "assignment": "Go" }));
    Arc::make_mut(&mut session.team.workers[0]).anchors = vec!["elsewhere".into()];
    session.branch = reopened(&[]);
    assert_eq!(session.reconcile(), 0);
}

#[test]
fn spending_is_billed_once() {
    let mut session = Session::new();
    session.ok("AgentCreate", json!({ "assignment": "Go" }));
    rest(&mut session.team, "w1", Stop::Stop);
    for total in [0.5, 0.5, 0.75] {
        session.team.spent("w1", costing(total));
        session.branch = reopened(&session.entries);
        session.reconcile();
    }
    let bill = |entry: &Entry| if let Entry::Usage { usage, .. } = entry { Some(usage.cost) } else { None };
    assert_eq!(session.entries.iter().filter_map(bill).collect::<Vec<_>>(), [0.5, 0.25]);
}

#[test]
fn a_workers_progress_is_that_of_its_own_list() {
    assert_eq!(own_progress(&Session::new().branch), None);
    let mut session = Session::with_todos(2);
    session.ok("TodoUpdate", json!({ "taskId": "T1", "completionPercent": 40 }));
    assert_eq!(own_progress(&session.branch), Some(20));
    session.ok("task_list", json!({ "tasks": [task("a", "completed"), task("b", "blocked"), task("c", "cancelled")] }));
    assert_eq!(own_progress(&session.branch), Some(50));
}
