//! Full lists, and long histories.

use crate::support::*;
use crate::{header, row, stopwatch};

fn full_task_list(round: usize) -> Value {
    let task = |index| json!({ "id": format!("t{index}"), "content": format!("Step {index} of round {round}"), "status": "in_progress" });
    (0..64).map(task).collect()
}

/// A session with 99 works, 499 todos and 64 tasks, made by `events` events, beside `filler` bytes of old conversation.
pub fn session(world: &World, events: usize, filler: usize) -> String {
    let event = |index: usize| {
        let mut data = match index {
            0..99 => {
                json!({ "type": "work-created", "work": { "workId": format!("W{}", index + 1), "workName": format!("Goal {index}"), "workInfo": "Why it matters.", "status": "active", "createdAt": 1, "updatedAt": 1 } })
            }
            99..598 => {
                json!({ "type": "todo-created", "todo": { "taskId": format!("T{}", index - 98), "workId": format!("W{}", index % 99 + 1), "taskName": format!("Part {index}"), "taskInfo": "owner: self. What is to be done.", "status": "active", "createdAt": 1, "updatedAt": 1 } })
            }
            _ => {
                json!({ "type": "todo-updated", "taskId": format!("T{}", index * 7 % 499 + 1), "patch": { "completionPercent": index % 100, "taskInfo": format!("owner: self. Evidence {index}.") } })
            }
        };
        (data["version"], data["at"]) = (json!(1), json!(index));
        json!({ "type": "custom", "customType": "pi-tasks-state", "data": data })
    };
    let old = |_| json!({ "type": "message", "message": { "role": "user", "content": "word ".repeat(1000), "timestamp": 1 } });
    let compaction =
        json!({ "type": "compaction", "summary": "Earlier talk.", "firstKeptEntryId": "none", "tokensBefore": 1 });
    let tasks = json!({ "type": "custom", "customType": "task-list-state", "data": { "state": { "revision": 1, "tasks": full_task_list(0), "updatedAt": 1 } } });
    let entries = (0..filler / 5000)
        .map(old)
        .chain((filler > 0).then_some(compaction))
        .chain((0..events).map(event))
        .chain([tasks]);
    let timestamp = "2027-01-01T00:00:00.000Z";
    let mut lines = format!(
        "{}\n",
        json!({ "type": "session", "version": 3, "id": "long", "timestamp": timestamp, "cwd": world.repo })
    );
    for (index, mut entry) in entries.enumerate() {
        (entry["id"], entry["timestamp"]) = (json!(index.to_string()), json!(timestamp));
        entry["parentId"] = json!(index.checked_sub(1).map(|parent| parent.to_string()));
        lines += &format!("{entry}\n");
    }
    world.write("long.jsonl", lines).to_str().unwrap().into()
}

pub fn run() {
    let world = World::new();
    let mut pi = stopwatch::start(&world, Some(&session(&world, 598, 0)));
    let calls = |round: usize| {
        [
            ("nothing", json!({})),
            ("task_list", json!({ "tasks": full_task_list(round) })),
            ("WorkCreate", json!({ "workName": "One more", "workInfo": "To the limit." })),
            ("TodoCreate", json!({ "workId": 100 + round, "taskName": "One more", "taskInfo": "owner: self" })),
            ("WorkUpdate", json!({ "workId": 50, "workInfo": format!("Round {round}") })),
            ("TodoUpdate", json!({ "taskId": 400, "completionPercent": round })),
            ("WorkList", json!({})),
            ("TodoList", json!({})),
            ("TodoDelete", json!({ "taskId": 500 + round })),
            ("WorkDelete", json!({ "workId": 100 + round })),
        ]
    };
    for round in 0..15 {
        pi.play(calls(round).map(|(tool, arguments)| call(tool, arguments)));
    }
    header(&["Tool, with the lists full", "ms", "over a no-op"]);
    for (tool, _) in calls(0) {
        let took = stopwatch::reading(&world, tool);
        row(tool, &[took, took - stopwatch::reading(&world, "nothing")]);
    }
    println!();
    header(&["Attaching", "ms"]);
    let sizes = [
        ("598 events", 598, 0),
        ("10,000 events", 10_000, 0),
        ("100,000 events", 100_000, 0),
        ("a 50 MB session", 598, 50 << 20),
    ];
    for (label, events, filler) in sizes {
        let world = World::new();
        let session = session(&world, events, filler);
        (0..5).for_each(|_| stopwatch::start(&world, Some(&session)).quit());
        row(label, &[stopwatch::reading(&world, "attach")]);
    }
}
