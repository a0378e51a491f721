//! Worktrees, verification, ordering, landing, questions, roles and budgets.

mod budgets;
mod checking;
mod habits;
mod hooks;
mod ignored;
mod job;
mod keeping;
mod landing;
mod ordering;
mod questions;
mod repositories;
mod roles;

use std::path::Path;
use std::sync::Arc;

use kelpie_agents::team::Worker;

use crate::support::*;

/// The steps of a worker that runs one command.
pub fn does(command: &str) -> [Step; 2] {
    [bash(command), say("Done.")]
}

/// The same, with its final answer held at a gate.
pub fn does_until(gate: &str, command: &str) -> [Step; 2] {
    [bash(command), after(gate, say("Done."))]
}

pub fn lands() -> Value {
    json!({ "land": true })
}

pub fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref()))
}

pub fn reason(worker: &Worker) -> &str {
    &worker.phase.ending().unwrap().reason
}

fn branch(worker: &Worker) -> &str {
    &worker.checkout.as_ref().unwrap().branch
}

/// A worker once it has ended and its Pi has closed. Any other outcome fails at once.
#[track_caller]
pub fn ended(world: &World, name: &str, state: &str) -> Arc<Worker> {
    let worker = world.worker_when(name, |worker| worker.phase.ending().is_some() && worker.process.is_none());
    assert_eq!(worker.state(), state, "{name}: {}", reason(&worker));
    worker
}

#[track_caller]
pub fn sh(world: &World, script: &str) -> String {
    world.run("bash", &["-ec", script]).unwrap()
}

pub fn hook(world: &World, name: &str, script: &str) {
    world.write(&format!("repo/.git/hooks/{name}"), format!("#!/bin/sh\n{script}\n"));
    sh(world, &format!("chmod +x .git/hooks/{name}"));
}

fn tell(pi: &mut Pi, name: &str, steps: impl IntoIterator<Item = Step>) -> String {
    pi.call("AgentSend", json!({ "agent": name, "message": script(steps) }))
}
