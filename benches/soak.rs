//! 2,000 delegations through one daemon.

use crate::support::*;
use crate::{header, mebibytes, row};

const BATCH: usize = 50;

pub fn run() {
    let world = World::new().with(json!({ "maxWorkers": 16 }));
    let mut pi = world.pi();
    let daemon = world.daemon();
    header(&["Delegations", "daemon's resident MiB", "its open files"]);
    for batch in 1..=2000 / BATCH {
        let worker =
            |index| create(&format!("w{batch}-{index}"), [bash("true"), say(&format!("RESULT-{batch}-"))], json!({}));
        pi.play([together((0..BATCH).map(worker))]);
        let count = |request: &Request| request.heard().matches(&format!("RESULT-{batch}-")).count();
        until("the batch", || world.parent_requests().last().is_some_and(|request| count(request) == BATCH));
        pi.wait_idle();
        world.model.forget_requests();
        // A session has 200 workers in all, and each figure is taken at the same point of a session.
        if batch % 4 == 0 {
            let files = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid)).map_or(0, Iterator::count);
            row(&(batch * BATCH).to_string(), &[mebibytes(daemon.pid, "status", "VmRSS:"), files as f64]);
            pi.ask("new_session", json!({}));
        }
    }
    assert_eq!(world.daemon(), daemon);
}
