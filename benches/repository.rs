//! Starting and landing a worker in a repository of 20,000 files, beside the same steps in plain Git.

use std::time::Duration;

use crate::support::*;
use crate::{header, median, millis, row, stopwatch, time};

const ROUNDS: usize = 5;

fn plain_git(world: &World, round: usize) -> f64 {
    let (branch, folder) = (format!("plain-{round}"), world.home.join("plain"));
    let folder = folder.to_str().unwrap();
    let took = time(|| {
        world.git(&["worktree", "add", "--quiet", "-b", &branch, folder]);
        world.write(&format!("plain/{branch}.txt"), "new\n");
        world.git(&["-C", folder, "add", "--all"]);
        world.git(&["-C", folder, "commit", "--quiet", "-m", "Add a file"]);
        world.git(&["merge", "--quiet", "--ff-only", &branch]);
    });
    world.git(&["worktree", "remove", folder]);
    took
}

pub fn run() {
    let world = World::new();
    for index in 0..20_000 {
        world.write(&format!("repo/src/{}/{index}.txt", index % 200), format!("File {index}\n").repeat(40));
    }
    world.git(&["config", "gc.auto", "0"]);
    world.commit("Add many files", &[]).unwrap();
    let (mut pi, mut other) = (world.pi(), stopwatch::start(&world, None));
    let (mut plain, mut kelpie) = (Vec::new(), Vec::new());
    // The last round is not timed: it only shows how another session fares meanwhile.
    for round in 0..=ROUNDS {
        plain.push(plain_git(&world, round));
        let (name, result) = (format!("w{round}"), format!("RESULT-{round}"));
        let steps = [call("write", json!({ "path": format!("{name}.txt"), "content": "new\n" })), say(&result)];
        world.model.forget_requests();
        pi.send(&script([create(&name, steps, json!({ "land": true }))]));
        let told = until_some("the landing", || {
            if round == ROUNDS {
                other.call("AgentList", json!({}));
            }
            std::thread::sleep(Duration::from_millis(100));
            world.parent_requests().into_iter().find(|request| request.heard().contains(&result))
        });
        assert_has(told.heard(), &format!("{name} (T{}): landed", round + 1));
        kelpie.extend(
            (round < ROUNDS).then(|| millis(*world.parent_requests()[0].answered.get().unwrap(), told.arrived)),
        );
        world.worker_when(&name, |worker| worker.worktree().is_none());
    }
    let (plain, kelpie) = (median(plain), median(kelpie));
    header(&["20,000 files", "figure"]);
    row("worktree add, add, commit and merge in plain Git, ms", &[plain]);
    row("from AgentCreate to the parent's wake-up, ms", &[kelpie]);
    row("ratio", &[kelpie / plain]);
    row(
        "another session's slowest tool call meanwhile, ms",
        &[stopwatch::samples(&world, "AgentList").into_iter().fold(0.0, f64::max)],
    );
}
