//! How many workers run, how deep, and in which processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kelpie_monitor::process;

use crate::support::*;

#[test]
fn ten_workers_under_a_cap_of_two_all_run_and_a_prompt_renews_max_spawns() {
    let (running, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most);
    let world = World::with_brain(move |request, gates| {
        request.is_worker().then(|| {
            seen.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            gates.pass("go");
            running.fetch_sub(1, Ordering::SeqCst);
            Reply::text("Done.")
        })
    });
    let world = world.with(json!({ "maxWorkers": 2, "maxSpawns": 10 }));
    let mut pi = world.pi();
    let results = pi.play([together((0..11).map(|n| create(&format!("w{n}"), [], json!({}))))]);
    assert_eq!(results.iter().filter(|result| result.contains("queued")).count(), 8, "{results:?}");
    assert_has(&results[10], "kelpie.maxSpawns allows 10");
    until("two at work", || most.load(Ordering::SeqCst) == 2);
    let processes: Vec<_> = ["w0", "w1"].map(|name| world.worker_when(name, |it| it.process.is_some()).process).into();
    assert_eq!(processes[0], processes[1], "they share a host");
    world.open("go");
    (0..10).for_each(|n| drop(world.parent_hears(&format!("w{n} (T{}): done", n + 1))));
    assert_eq!(most.load(Ordering::SeqCst), 2);
    assert_has(&pi.play([create("w10", [], json!({}))])[0], "Started");
}

#[test]
fn workers_delegate_down_to_max_depth_and_their_cost_reaches_the_top_once() {
    let world = World::new().with(json!({ "maxWorkers": 1 }));
    let mut pi = world.pi();
    let low = create("low", [create("lowest", [], json!({})), after("go", say("FROM-LOW"))], json!({}));
    pi.play([create("mid", [low, say("Waiting."), say("FROM-MID")], json!({}))]);
    world.worker("mid", "waiting");
    assert_has(world.request_of("low", 2).heard(), "kelpie.maxDepth allows 2");
    assert_has(pi.call("AgentList", json!({})), "\n  - low");
    assert_has(pi.call("AgentInterrupt", json!({ "agent": "low" })), "mid");
    world.open("go");
    assert!(!world.parent_hears("FROM-MID").contains("FROM-LOW"));
    assert_has(world.request_of("mid", 3).heard(), "FROM-LOW");
    pi.wait_idle();
    let total = pi.ask("get_session_stats", json!({}))["cost"].as_f64().unwrap();
    assert_eq!((total * 100.0).round() as usize, world.model.requests().len());
}

#[test]
fn isolated_workers_have_a_process_each_and_a_stop_ends_only_its_own_descendants() {
    let world = World::new().with(json!({ "isolation": "process" }));
    let mut pi = world.pi();
    let detach = |name: &str| {
        let child = "require('child_process').spawn('sleep', ['300'], { detached: true, stdio: 'ignore' })";
        let command = format!("node -e \"const c = {child}; c.unref(); console.log(String(c.pid))\" > {name}.pid");
        create(name, [bash(&command), after("never", say("Late."))], json!({}))
    };
    pi.play([together(["target", "bystander"].map(detach))]);
    let [target, bystander] = ["target", "bystander"].map(|name| {
        world.request_of(name, 2);
        let pid = std::fs::read_to_string(world.repo.join(format!("{name}.pid"))).unwrap();
        [world.worker(name, "working").process.unwrap(), process::identify(pid.trim().parse().unwrap()).unwrap()]
    });
    assert_ne!(target[0], bystander[0]);
    assert_has(pi.call("AgentInterrupt", json!({ "agent": "target" })), "stopped");
    until("the end of its descendant", || !process::is_alive(target[1]));
    assert!(bystander.into_iter().all(process::is_alive));
}

#[test]
fn a_host_warms_up_without_the_users_model_extensions_or_ledger() {
    let world = World::new();
    let witness = r#"import { appendFileSync } from "node:fs";
        const note = (word) => process.env.KELPIE_HOST && appendFileSync(`${process.env.HOME}/seen`, `${word} `);
        note("imported");
        export default (pi) => pi.on("session_start", () => void note("started"));"#;
    world.write(".pi/agent/extensions/witness.js", witness);
    world.write("repo/AGENTS.md", "HOUSE-RULES");
    let mut pi = world.pi();
    pi.play([create("one", [], json!({ "send": false }))]);
    let files = || std::fs::read_dir(world.paths.hosts()).unwrap().flatten().map(|entry| entry.path());
    let is_answered = |session: &String| session.contains(r#""role":"assistant""#);
    let rehearsal =
        until_some("a warm-up", || files().filter_map(|path| std::fs::read_to_string(path).ok()).find(is_answered));
    assert!(rehearsal.contains("<kelpie>") && !rehearsal.contains("HOUSE-RULES"), "{rehearsal}");

    pi.play([create("two", [], json!({})), create("three", [], json!({}))]);
    world.worker("two", "done");
    world.worker("three", "done");
    assert_eq!(std::fs::read_to_string(world.home.join("seen")).unwrap(), "imported started started ");
    assert!(world.model.requests().iter().all(|request| !request.heard().contains("Warm up")));
    assert_eq!(world.teams().len(), 1);
    pi.quit();
    until("its files going", || files().count() == 0);
}
