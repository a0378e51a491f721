//! Starting a worker in a Herdr pane, and watching many panes. It needs the real `herdr` on PATH.

use std::time::{Duration, Instant};

use crate::support::herdr::{Herdr, Kind};
use crate::support::*;
use crate::{header, median, millis, row};

const ROUNDS: usize = 5;

/// What pi-tasks does: make a tab, name it, start Pi in its shell, and type the prompt.
fn by_commands(world: &World, round: usize) -> f64 {
    let (start, name) = (Instant::now(), format!("typed-{round}"));
    let herdr = |args: &[&str]| world.run("herdr", args).unwrap();
    let tab: Value =
        serde_json::from_str(&herdr(&["tab", "create", "--no-focus", "--cwd", world.repo.to_str().unwrap()])).unwrap();
    let pane = tab["result"]["root_pane"]["pane_id"].as_str().unwrap();
    herdr(&["pane", "rename", pane, &name]);
    herdr(&["agent", "start", &name, "--kind", "pi", "--pane", pane]);
    herdr(&["agent", "prompt", pane, &name]);
    let request =
        until_some("its request", || world.model.requests().into_iter().find(|it| it.heard().contains(&name)));
    herdr(&["pane", "close", pane]);
    millis(start, request.arrived)
}

fn by_kelpie(world: &World, pi: &mut Pi, round: usize) -> f64 {
    let name = format!("pane-{round}");
    world.model.forget_requests();
    pi.send(&script([create(&name, [say("done")], json!({}))]));
    let arrived = world.request_of(&name, 1).arrived;
    world.worker(&name, "done");
    pi.call("AgentClose", json!({ "agent": name }));
    millis(*world.parent_requests()[0].answered.get().unwrap(), arrived)
}

pub fn run() {
    if Kind::Replaying.or_real() != Kind::Real {
        return println!("Skipped: `herdr` is not on PATH.");
    }
    let mut world = World::new();
    let herdr = Herdr::around(&mut world);
    herdr.integrate(&world);
    let mut pi = world.pi();
    let rounds: Vec<_> =
        (0..ROUNDS).map(|round| (by_commands(&world, round), by_kelpie(&world, &mut pi, round))).collect();
    let (typed, kelpie) = (median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1)));
    header(&["To a pane worker's first request", "figure"]);
    row("tab create, pane rename, agent start and agent prompt, ms", &[typed]);
    row("AgentCreate, ms", &[kelpie]);
    row("ratio", &[kelpie / typed]);

    let panes: Vec<String> = (0..64).map(|_| herdr.open(&["sleep", "600"])).collect();
    std::thread::sleep(Duration::from_secs(1));
    let before = world.processes().len();
    let results = pi.play([together(panes.iter().map(|pane| call("MonitorCreate", json!({ "herdrPaneId": pane }))))]);
    assert!(results.iter().all(|result| result.starts_with("Started")), "{results:?}");
    std::thread::sleep(Duration::from_secs(3));
    row("processes added by watching 64 panes", &[world.processes().len() as f64 - before as f64]);
}
