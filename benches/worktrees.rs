//! Set-up and confinement, in a repository of 5,000 files with 25,000 more in `node_modules`.

use std::time::Duration;

use crate::support::*;
use crate::{header, median, millis, row, stopwatch, time};

const ROUND_COUNT: usize = 5;
const COMMAND_COUNT: usize = 40;
/// How long the parent's model takes to write its call.
const WRITING_TIME: Duration = Duration::from_secs(2);

fn build_world() -> World {
    let world = World::with_brain(|request, _| {
        let name = request.said(&["user"]).pop()?.strip_prefix("START ")?.to_owned();
        let steps = [bash("touch $RANDOM$RANDOM"), say("Done.")];
        let Step::Calls(calls) = create(&name, steps, json!({ "land": true })) else { return None };
        (request.messages().last()?["role"] == "user").then_some(Reply::Typed(WRITING_TIME, calls))
    });
    for index in 0..5000 {
        world.write(&format!("repo/src/{}/{index}.js", index % 100), format!("// File {index}\n").repeat(200));
    }
    world.git(&["config", "gc.auto", "0"]);
    world.commit("Add many files", &[(".gitignore", "node_modules/\n")]).unwrap();
    for index in 0..25_000 {
        let path = format!("repo/node_modules/package-{}/lib-{}/{index}.js", index / 40, index % 4);
        world.write(&path, "module.exports = {};\n".repeat(1 + index % 900));
    }
    world
}

/// The times from the call to the first request, and from that to the result of the first tool call.
fn time_worker(world: &World, pi: &mut Pi, name: &str, mut while_waiting: impl FnMut()) -> (f64, f64) {
    world.run("sync", &[]).unwrap();
    world.model.forget_requests();
    pi.send(&format!("START {name}"));
    until("the worker's second request", || {
        while_waiting();
        std::thread::sleep(Duration::from_millis(100));
        world.requests_of(name).len() >= 2
    });
    let (parent_requests, requests) = (world.parent_requests(), world.requests_of(name));
    let call = parent_requests.iter().find(|request| request.heard().contains("START")).unwrap();
    world.worker_when(name, |worker| worker.state() == "landed" && worker.worktree().is_none());
    (millis(*call.answered.get().unwrap(), requests[0].arrived), millis(requests[0].arrived, requests[1].arrived))
}

fn time_command(world: &World, program: &str, args: &[&str]) -> f64 {
    world.run("sync", &[]).unwrap();
    time(|| world.run(program, args).unwrap())
}

/// The median time of one `bash` call, between two requests of a worker.
fn time_bash_call(world: &World, name: &str, has_worktree: bool) -> f64 {
    let steps = (0..COMMAND_COUNT).map(|index| bash(&format!("echo {index}")));
    world.print(&script([create(name, steps, json!({ "worktree": has_worktree }))]));
    median(world.requests_of(name).array_windows().map(|[a, b]| millis(*a.answered.get().unwrap(), b.arrived)))
}

pub fn run() {
    let world = build_world();
    let (mut pi, mut other) = (world.pi(), stopwatch::start(&world, None));
    let mut rounds = Vec::new();
    for round in 0..ROUND_COUNT {
        // Nothing is deleted, since ext4 is slow to reuse the inodes of files that were just removed.
        let worktree_add = time_command(&world, "git", &["worktree", "add", "--quiet", &format!("../plain-{round}")]);
        let copy = time_command(&world, "cp", &["-a", "node_modules", &format!("../plain-{round}")]);
        if round > 0 {
            std::fs::rename(world.paths.get_dependency_cache().0, world.home.join(format!("cache-{round}"))).unwrap();
        }
        let (first_request, first_ready) = time_worker(&world, &mut pi, &format!("first-{round}"), || ());
        let (_, later_ready) = time_worker(&world, &mut pi, &format!("later-{round}"), || ());
        rounds.push([first_request, worktree_add, first_ready, later_ready, copy]);
    }
    let [first_request, worktree_add, first_ready, later_ready, copy] =
        std::array::from_fn(|index| median(rounds.iter().map(|round| round[index])));
    header(&["25,000 files in node_modules", "Kelpie, ms", "Plain, ms", "Ratio"]);
    row("first request, beside git worktree add", &[first_request, worktree_add, first_request / worktree_add]);
    row("first worker's dependencies, beside cp -a", &[first_ready, copy, first_ready / copy]);
    row("later worker's dependencies, beside cp -a", &[later_ready, copy, later_ready / copy]);
    world.kelpie(&["clean"]).unwrap();
    time_worker(&world, &mut pi, "observed", || drop(other.call("AgentList", json!({}))));
    let slowest_call = stopwatch::samples(&world, "AgentList").into_iter().fold(0.0, f64::max);
    row("another session's slowest tool call during set-up", &[slowest_call, f64::NAN, f64::NAN]);
    for mechanism in if cfg!(target_os = "linux") { &["namespace", "landlock"][..] } else { &["seatbelt"] } {
        let world = World::new().with(json!({ "sandbox": mechanism }));
        let (confined, plain) = (time_bash_call(&world, "confined", true), time_bash_call(&world, "plain", false));
        assert_eq!(world.worker("confined", "done").setup.unconfined_reason, None);
        row(&format!("a bash call under {mechanism}"), &[confined, plain, confined / plain]);
    }
}
