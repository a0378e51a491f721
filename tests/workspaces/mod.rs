//! Ready worktrees, checks that test the worker's code, and the protection of the user's checkout.

mod checks;
mod commits;
mod confinement;
mod layouts;
mod sandbox;
mod setup;
mod toolchains;
mod uncommitted;

use std::path::PathBuf;

use kelpie_agents::team::Worker;

use crate::finishing::{does, does_until, ended, hook, lands, read, reason, sh};
use crate::support::*;

/// In it, a failed check ends the worker at once.
fn build_world_without_repairs() -> World {
    World::new().with(json!({ "maxRepairs": 0 }))
}

fn build_land_arguments(verify: &str) -> Value {
    json!({ "land": true, "verify": verify })
}

fn set_variable(world: &mut World, name: &str, value: impl Into<std::ffi::OsString>) {
    world.sandbox.env.retain(|(existing, _)| existing != name);
    world.sandbox.env.push((name.into(), value.into()));
}

fn prepend_search_path(world: &mut World, directory: PathBuf) {
    let search_path = format!("{}:{}", directory.display(), sh(world, "echo $PATH"));
    set_variable(world, "PATH", search_path);
}

/// The result of a worker's first tool call.
#[track_caller]
fn get_first_tool_result(world: &World, name: &str) -> String {
    world.request_of(name, 2).said(&["tool"]).remove(0)
}

#[track_caller]
fn wait_for_removal(world: &World, name: &str) -> std::sync::Arc<Worker> {
    ended(world, name, "landed");
    world.worker_when(name, |worker| worker.worktree().is_none())
}

/// Runs a worker for each edit, and expects `verify` to land the first and to reject the second.
#[track_caller]
fn assert_check_tests_worktree(world: &World, verify: &str, correct_edit: &str, broken_edit: &str) {
    sh(world, verify);
    world.print(&script([together([
        create("correct", does(correct_edit), build_land_arguments(verify)),
        create("broken", does(broken_edit), build_land_arguments(verify)),
    ])]));
    ended(world, "correct", "landed");
    assert_has(reason(&ended(world, "broken", "failed")), "exited with status");
    sh(world, verify);
}
