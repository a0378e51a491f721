//! Workers in Herdr panes, and monitors.

mod branches;
mod failures;
mod monitors;
mod navigation;
mod panes;
mod placements;
mod restarts;
mod typing;

use kelpie_agents::team::Pane;

use crate::support::herdr::{Herdr, Kind};
use crate::support::*;

/// Herdr comes second so that it is dropped first.
fn inside(kind: Kind) -> (World, Herdr) {
    let mut world = World::new();
    let herdr = Herdr::of_kind(&mut world, kind);
    (world, herdr)
}

#[track_caller]
fn pane_of(world: &World, name: &str) -> Pane {
    world.worker_when(name, |worker| worker.pane.is_some() && worker.process.is_some()).pane.clone().unwrap()
}

/// A worker that is in the middle of a request until the gate `go` opens.
fn busy(name: &str) -> Step {
    create(name, [after("go", say("FINISHED"))], json!({}))
}

fn todo(pi: &mut Pi, id: &str) -> String {
    pi.call("TodoList", json!({ "taskId": id }))
}
