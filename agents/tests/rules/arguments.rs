//! Sloppy arguments: what is unambiguous works, and the rest names its field.

use kelpie_agents::tools::{Call, TOOLS, args};
use serde_json::{Value, json};

use crate::support::{Session, task};

fn read(tool: &str, arguments: &Value) -> Value {
    args::read(TOOLS.iter().find(|own| own.name == tool).unwrap().params, arguments, "").unwrap()
}

#[test]
fn the_unambiguous_is_understood() {
    let in_text = json!([task("a", "In Progress")]).to_string();
    for (tool, given, meant) in [
        ("TodoDelete", json!({ "taskId": "t3" }), json!({ "taskId": "T3" })),
        ("TodoDelete", json!({ "task_id": 3 }), json!({ "taskId": "T3" })),
        ("TodoDelete", json!({ "taskId": " [T3] " }), json!({ "taskId": "T3" })),
        (
            "TodoList",
            json!({ "status": "Canceled", "limit": "2", "workId": "" }),
            json!({ "status": "cancelled", "limit": 2 }),
        ),
        (
            "TodoUpdate",
            json!({ "taskId": "3", "completionPercent": "40%" }),
            json!({ "taskId": "T3", "completionPercent": 40 }),
        ),
        ("task_list", json!({ "tasks": in_text }), json!({ "tasks": [task("a", "in_progress")] })),
        (
            "AgentCreate",
            json!({ "assignment": "Go", "model": "", "role": null, "fast": false }),
            json!({ "assignment": "Go", "fast": false }),
        ),
        (
            "AgentCreate",
            json!({ "assignment": "Go", "land": "True", "after": "a, b" }),
            json!({ "assignment": "Go", "land": true, "after": ["a", "b"] }),
        ),
        ("AgentClose", json!({ "paneId": "w1:p2", "monitorId": "4" }), json!({ "agent": "w1:p2", "monitorId": "4" })),
        ("MonitorStop", json!({ "monitorId": 4 }), json!({ "monitorId": "4" })),
        ("AgentList", json!(null), json!({})),
    ] {
        assert_eq!(read(tool, &given), meant);
        assert_eq!(Call::read(tool, &given).err(), None);
    }
}

#[test]
fn the_rest_is_refused_by_name() {
    let mut session = Session::with_todos(1);
    for (tool, arguments, words) in [
        ("TodoDelete", json!({ "taskId": "W1" }), "taskId must be an ID such as T1"),
        ("TodoDelete", json!([]), "taskId is required"),
        ("task_list", json!({ "tasks": "first, second" }), "tasks must be an array"),
        ("AgentOutput", json!({ "agent": "a", "lines": 201 }), "lines must be a whole number, from 1 to 200"),
        ("AgentSend", json!({ "agent": "a", "message": "x".repeat(100_001) }), "message has 100001"),
        ("Nonesuch", json!({}), "not a tool"),
    ] {
        session.refuses(tool, arguments, &[words]);
    }
    for (field, value, words) in [
        ("land", json!("maybe"), "land must be true or false"),
        ("maxCostUsd", json!("NaN"), "maxCostUsd must be a number above 0"),
        ("thinking", json!("hard"), "thinking must be one of off"),
        ("model", json!("swfit"), "acme/swift"),
        ("role", json!("poet"), "scout, reviewer, builder"),
        ("after", json!(["nobody"]), "after: No worker"),
        ("name", json!("--"), "name needs"),
        ("pane", json!(true), "Herdr"),
        ("taskId", json!("T9"), "T9 does not exist"),
    ] {
        session.refuses("AgentCreate", json!({ "assignment": "Go", field: value }), &[words]);
    }
}

#[test]
fn schemas_hold_no_unions() {
    for tool in TOOLS {
        let schema = args::schema(tool.params).to_string();
        assert!(["anyOf", "oneOf", "\"type\":["].iter().all(|union| !schema.contains(union)), "{schema}");
    }
}
