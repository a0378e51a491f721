//! The user's rules hold for all that Kelpie runs, and no outage or crash ends a job.

mod access;
mod daemon;
mod git;
mod processes;
mod providers;
mod rules;

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::support::*;

fn write_script(world: &World, path: &str, body: &str) -> PathBuf {
    let path = world.write(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path
}

fn create_landing_worker(name: &str) -> Step {
    create(name, [bash(&format!("echo {name} > {name}.txt")), say("done")], json!({ "land": true, "verify": "true" }))
}

/// The text of `kelpie doctor`, which must have found something to fix.
fn get_doctor_faults(world: &World) -> String {
    world.kelpie(&["doctor"]).unwrap_err().to_string()
}
