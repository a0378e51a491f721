//! The task list, works and todos, and auto-continuation.

mod books;
mod branches;
mod calls;
mod continuation;
mod guidance;
mod switching;

use crate::support::*;

/// RPC has no command for `/tree` or `/reload`.
pub const NAVIGATOR: &str = r#"export default function (pi) {
  pi.registerCommand("goto", { handler: async (id, ctx) => void (await ctx.navigateTree(id)) });
  pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });
}"#;

/// A world whose Pi has `/goto ENTRY` and `/again`, and whose compactions keep as little as they can.
pub fn navigable() -> World {
    let world = World::with_brain(|request, _| request.tools().is_empty().then(|| Reply::text("A summary.")));
    world.write(".pi/agent/extensions/navigator.ts", NAVIGATOR);
    world.configure(json!({ "compaction": { "keepRecentTokens": 1, "reserveTokens": 992_000 } })).unwrap();
    world
}

pub fn leaf(pi: &mut Pi) -> String {
    pi.ask("get_entries", json!({}))["leafId"].as_str().unwrap().into()
}

/// What a slash command tells the user.
pub fn told(pi: &mut Pi, command: &str) -> String {
    let before = pi.notifications().len();
    pi.send(command);
    pi.notifications().split_off(before)
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "{part:?} in:\n{}", text.as_ref());
}

pub fn last_heard(world: &World) -> String {
    world.parent_requests().last().unwrap().heard()
}

pub fn work(name: &str) -> Step {
    call("WorkCreate", json!({ "workName": name, "workInfo": "Why." }))
}

pub fn todo(name: &str) -> Step {
    call("TodoCreate", json!({ "workId": "W1", "taskName": name, "taskInfo": "owner: self" }))
}

/// A write of the task list, from IDs and statuses.
pub fn tasks(list: &[(&str, &str)]) -> Step {
    let task = |(id, status): &(&str, &str)| json!({ "id": id, "content": format!("Do {id}"), "status": status });
    call("task_list", json!({ "tasks": list.iter().map(task).collect::<Vec<_>>() }))
}

/// A command that runs until the file `released` is in the repository.
pub fn held_command() -> Step {
    bash("touch holding; until [ -e released ]; do sleep 0.02; done")
}

pub fn until_holding(world: &World) {
    until("the held command", || world.repo.join("holding").exists());
}
