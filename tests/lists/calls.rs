//! The list tools and commands, as a model and a user reach them.

use super::*;

#[test]
fn what_is_unambiguous_works_and_the_rest_is_refused_without_a_change() {
    let world = World::new();
    let mut pi = world.pi();
    let sloppy_tasks = r#"[{"id": 1, "content": "rm ｆ.txt", "status": "In Progress", "note": null}]"#;
    let accepted = [
        ("WorkCreate", json!({ "workName": " Port\nit ", "workInfo": "x", "status": null }), "[W1] Port it · active"),
        ("TodoCreate", json!({ "workId": 1, "taskName": "A", "taskInfo": "x", "status": "" }), "[T1] [unassigned]"),
        ("TodoUpdate", json!({ "taskId": "t1", "completionPercent": "40%" }), "active · 40%"),
        ("TodoUpdate", json!({ "taskId": "1", "status": "Blocked" }), "blocked · 40%"),
        ("WorkList", json!({ "limit": "1", "workId": "" }), "1 of 1 work matching\n[W1] Port it · active · 40%"),
        ("TodoUpdate", json!({ "taskId": "T1", "completionPercent": null }), "blocked · —"),
        ("WorkUpdate", json!({ "work_id": "w1", "status": "canceled" }), "Port it · cancelled"),
        ("TodoList", json!({ "status": "active", "limit": null }), "0 of 0 todos"),
        ("task_list", json!({ "tasks": sloppy_tasks }), "- 1 [in_progress, medium] rm ｆ.txt"),
        ("task_list", json!({ "tasks": null }), "- 1 [in_progress, medium]"),
    ];
    let task = |status| json!({ "tasks": [{ "id": "a", "content": "x", "status": status }] });
    let refused = [
        ("TodoUpdate", json!({ "taskId": "T1", "status": "soon" }), "status must be one of active, blocked,"),
        ("TodoUpdate", json!({ "taskId": "T9", "status": "active" }), "T9 does not exist. Todos: T1"),
        ("TodoUpdate", json!({ "taskId": "T1", "completionPercent": 101 }), "from 0 to 100"),
        ("TodoUpdate", json!({ "taskId": "T1", "completionPercent": 100 }), "only when status is completed"),
        ("TodoCreate", json!({ "workId": "W1", "taskInfo": "x" }), "taskName is required"),
        ("WorkCreate", json!({ "workName": "n".repeat(241), "workInfo": "x" }), "workName has 241 characters"),
        ("WorkList", json!({ "limit": 0 }), "limit must be a whole number, 1 or more"),
        ("task_list", task("soon"), "tasks[0].status must be one of pending, in_progress,"),
        ("task_list", task("pending"), "in_progress"),
        ("task_list", json!({ "tasks": "soon" }), "tasks must be an array"),
    ];
    let mut check = |cases: &[(&str, Value, &str)], is_error: bool| {
        let results = pi.results_of(cases.iter().map(|(tool, arguments, _)| call(tool, arguments.clone())));
        assert_eq!(results.len(), cases.len());
        for (result, (_, _, words)) in results.iter().zip(cases) {
            assert_has(result["content"][0]["text"].as_str().unwrap(), words);
            assert_eq!(result["isError"], is_error, "{result}");
        }
        let entries = pi.ask("get_entries", json!({}));
        entries["entries"].as_array().unwrap().iter().filter(|entry| entry["type"] == "custom").count()
    };
    assert_eq!(check(&accepted, false), 7);
    assert_eq!(check(&refused, true), 7);
    let gone = pi.play([
        call("TodoDelete", json!({ "taskId": "T1" })),
        todo("B"),
        call("WorkDelete", json!({ "workId": "W1" })),
        call("TodoList", json!({})),
    ]);
    assert_has(&gone[1], "[T2]");
    assert_has(&gone[3], "0 of 0 todos");
}

#[test]
fn commands_answer_in_text_and_clearing_asks_first() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([work("Port"), tasks(&[("a", "in_progress")])]);
    assert_has(told(&mut pi, "/tasks sideways"), "/tasks takes status or clear");
    assert_has(told(&mut pi, "/works-panel widget"), "needs Pi's terminal");
    assert_has(told(&mut pi, "/agents"), "0 workers");
    let file = pi.session_file();
    pi.quit();

    let output = |mode: &[&str], command: &str| {
        let output = world.command("pi").args(["--session", &file]).args(mode).arg(command).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let printed = output(&["-p", "/tasks clear", "/tasks status"], "/works");
    for part in ["Run /tasks clear --yes", "- a [in_progress, medium] Do a", "[W1] Port"] {
        assert_has(&printed, part);
    }
    let lines = output(&["--mode", "json"], "/works");
    let events: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_has(events.iter().find(|it| it["type"] == "kelpie_output").unwrap().to_string(), "[W1] Port");

    let mut pi = Pi::start(&world, &["--session", &file]);
    for (asked, (confirmed, left)) in [(false, "Do a"), (true, "is empty")].into_iter().enumerate() {
        pi.write(&json!({ "type": "prompt", "message": "/tasks clear" }));
        let dialog = until_some("the question", || {
            pi.events("extension_ui_request").into_iter().filter(|it| it["method"] == "confirm").nth(asked)
        });
        pi.write(&json!({ "type": "extension_ui_response", "id": dialog["id"], "confirmed": confirmed }));
        until("the list as expected", || told(&mut pi, "/tasks status").contains(left));
    }
    assert_eq!(world.parent_requests().len(), 3, "no command calls the model");
}
