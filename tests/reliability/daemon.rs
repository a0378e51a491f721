//! The daemon is killed, one of its actors panics, or the machine restarts.

use kelpie::client::Client;
use kelpie::ledger::Ledger;
use kelpie::protocol::Request as Wire;
use kelpie_monitor::process;
use nix::sys::signal::{self, SIGCONT, SIGSTOP};
use nix::unistd::Pid;

use super::{times_told, wait_for_file};
use crate::support::*;

#[test]
fn workers_questions_and_lists_go_on_through_a_killed_daemon() {
    let world = World::new().with(json!({ "maxWorkers": 1 }));
    let mut pi = world.pi();
    pi.play([together([
        create("asker", [call("AgentAsk", json!({ "question": "Which?" })), say("RESULT-asker")], json!({})),
        create("busy", [bash(&wait_for_file("go")), say("RESULT-busy")], json!({})),
        create("queued", [say("RESULT-queued")], json!({})),
    ])]);
    world.parent_hears("asker asks: Which?");
    let host = world.worker_when("busy", |worker| worker.has_acted).process.unwrap();
    kill(world.daemon());

    assert_has(pi.call("TodoList", json!({})), "3 of 3");
    pi.call("AgentSend", json!({ "agent": "asker", "message": "THE-LEFT" }));
    kill(world.daemon());
    world.write("go", "");
    let session = pi.session_file();
    until("all results", || times_told(&session, "RESULT-") == 3);
    assert!(process::is_alive(host));
    assert!(world.workers().iter().all(|worker| worker.restarts == 0));
    assert_eq!(world.request_of("asker", 2).heard().matches("THE-LEFT").count(), 1);
    assert_eq!(["asker", "busy", "queued"].map(|name| world.requests_of(name).len()), [2, 2, 1]);
}

#[test]
fn a_host_brings_the_daemon_back_and_an_interrupted_verify_is_redone_before_landing() {
    let world = World::new();
    let mut pi = world.pi();
    let verify = format!("echo run >> ~/runs; {}; test -f new.txt", wait_for_file("go"));
    pi.play([create(
        "one",
        [bash("echo new > new.txt"), say("RESULT-one")],
        json!({ "land": true, "verify": verify }),
    )]);
    let runs = || std::fs::read_to_string(world.home.join("runs")).unwrap_or_default().lines().count();
    until("verify", || runs() == 1);
    let first = world.running("echo run");
    pi.kill();
    kill(world.daemon());

    until("verify again", || runs() == 2);
    assert!(!first.is_empty() && !first.into_iter().any(process::is_alive));
    world.write("go", "");
    world.worker("one", "landed");
    assert_eq!(world.git(&["log", "--format=%s", "main"]), "Job one\nStart");
    assert_eq!(world.requests_of("one").len(), 2);
}

#[test]
fn a_panicking_actor_is_rebuilt_while_the_others_serve() {
    let world = World::new();
    let (mut pi, mut other) = (world.pi(), world.pi());
    pi.play([create("one", [after("go", say("RESULT-one"))], json!({}))]);
    let worker = world.worker_when("one", |worker| worker.process.is_some());
    let daemon = world.daemon();
    let panics = || world.kelpie(&["log"]).unwrap().matches("on request").count();
    let targets = [
        ("worker", &worker.id),
        ("session", &worker.id),
        ("session", &worker.parent),
        ("hosts", &worker.id),
        ("team", &worker.id),
    ];
    for (count, (actor, session)) in targets.into_iter().enumerate() {
        let panic = || Wire::Panic { actor: actor.into(), session: session.clone() };
        until("the panic to be taken", || Client::connect(&world.paths).unwrap().request::<()>(panic()).is_ok());
        until("the panic", || panics() > count);
        assert_has(other.call("AgentList", json!({})), "0 workers");
        assert_has(pi.call("AgentStatus", json!({ "agent": "one" })), "working");
    }
    world.open("go");
    assert_eq!(world.parent_hears("RESULT-one").matches("RESULT-one").count(), 1);
    assert_eq!((world.daemon(), world.requests_of("one").len()), (daemon, 1));
}

#[test]
fn after_a_reboot_work_resumes_with_its_session_and_a_reused_process_id_is_left_alone() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([create("one", [after("never", say("RESULT-one"))], json!({}))]);
    world.request_of("one", 1);
    let session = pi.session_file();
    // As in a power cut, nobody gets to act on another's death. A stopped daemon also keeps others from starting.
    let daemon = world.daemon();
    signal::kill(Pid::from_raw(daemon.pid as i32), SIGSTOP).unwrap();
    let others = || world.processes().into_iter().filter(|process| *process != daemon);
    until("every process dead", || others().map(process::kill_if_same).count() == 0);
    kill(daemon);

    let mut stranger = world.command("sleep").arg("300").spawn().unwrap();
    let old = world.teams().remove(0);
    let mut team = old.clone();
    let recorded = old.workers[0].process.unwrap();
    let reused = kelpie_agents::team::Process { pid: stranger.id(), started: recorded.started - 3600, start_id: None };
    team.runs_in(&old.workers[0].id, Some(reused));
    Ledger::open(&world.paths.ledger()).unwrap().save(&old, &team, old.workers[0].created).unwrap();

    assert_has(world.pi().call("AgentList", json!({})), "0 workers");
    assert_has(world.kelpie(&["clean"]).unwrap(), "no worktrees");
    assert_eq!(world.requests_of("one").len(), 1, "another session resumes nothing");
    assert_has(world.kelpie(&["ls"]).unwrap(), "cut short; open its session or message it");
    assert_has(world.kelpie(&["log", "-f", "one"]).unwrap(), "one (T1): incomplete");

    let _pi = Pi::start(&world, &["--session", &session]);
    assert_has(world.request_of("one", 2).heard(), "has been restarted");
    assert_has(world.kelpie(&["ls"]).unwrap(), "working");
    world.open("never");
    world.parent_hears("RESULT-one");
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[test]
fn a_frozen_daemon_does_not_hang_pi() {
    let world = World::new();
    let mut pi = world.pi();
    let daemon = Pid::from_raw(world.daemon().pid as i32);
    signal::kill(daemon, SIGSTOP).unwrap();
    assert_has(&pi.play([bash("echo still here")])[0], "still here");
    signal::kill(daemon, SIGCONT).unwrap();
    assert_has(pi.call("AgentList", json!({})), "0 workers");
}

#[test]
fn deadlines_that_fall_among_other_changes_lose_none_of_them() {
    let world = World::new().with(json!({ "maxWorkers": 4, "maxSpawns": 200 }));
    let mut pi = world.pi();
    let hasty = |index: u32| json!({ "assignment": "Hurry.", "maxMinutes": f64::from(1 + index % 7) / 60_000.0 });
    let results = pi.play([together((0..200).map(|index| call("AgentCreate", hasty(index))))]);
    assert_eq!(results.iter().find(|result| !result.contains("Its result will come")), None);
    until("all to end", || world.workers().iter().filter(|worker| worker.outcome().is_some()).count() == 200);
    assert!(!world.kelpie(&["log"]).unwrap().contains("panicked"));
}
