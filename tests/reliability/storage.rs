//! The ledger: a full disk, damage, privacy, retention, and files that a release has written.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use kelpie::ledger::Ledger;
use kelpie_agents::team::Team;

use super::times_told;
use crate::support::*;

#[test]
fn a_damaged_ledger_is_named_and_left_as_it_is() {
    let world = World::new();
    let damage = b"not a database, but it was somebody's work ".repeat(100);
    std::fs::write(world.paths.ledger(), &damage).unwrap();
    let mut pi = world.pi();
    let results = pi.play([bash("echo fine"), create("one", [], json!({}))]);
    assert_has(&results[0], "fine");
    for complaint in [
        results[1].clone(),
        world.kelpie(&["ls"]).unwrap_err().to_string(),
        world.kelpie(&["doctor"]).unwrap_err().to_string(),
    ] {
        assert_has(&complaint, "ledger.sqlite and has deleted nothing");
    }
    assert_eq!(std::fs::read(world.paths.ledger()).unwrap(), damage);
}

#[test]
fn a_full_disk_refuses_new_work_and_loses_no_result() {
    let world = World::new();
    // A limit on file sizes makes writes fail as a full disk does.
    let limited = format!("trap '' XFSZ; ulimit -f 1024; exec '{KELPIE}' serve");
    let mut limited = world.command("bash").args(["-c", &limited]).stdin(Stdio::null()).spawn().unwrap();
    let daemon = world.daemon();
    let mut pi = world.pi();
    pi.play([create("one", [after("go", say(&"RESULT-one ".repeat(1000)))], json!({}))]);
    world.request_of("one", 1);
    let mut length = 50_000;
    while length > 0 {
        let result = pi.call("AgentCreate", json!({ "assignment": "x".repeat(length), "send": false }));
        if !result.starts_with("Prepared") {
            assert_has(result, "If the disk is full, free some space");
            length /= 100;
        }
    }
    let made = world.workers().len();
    assert_has(pi.call("AgentList", json!({})), &format!("{made} workers"));
    world.open("go");
    let answered =
        || std::fs::read_to_string(world.paths.session(&world.teams()[0].id, &world.workers()[0].id)).unwrap();
    until("its answer", || answered().contains("RESULT-one"));
    assert_has(pi.notifications(), "has deleted nothing");

    kill(daemon);
    limited.wait().unwrap();
    world.parent_hears("RESULT-one");
    assert_eq!(times_told(&pi.session_file(), "one (T1): done"), 1);
}

#[test]
fn nothing_stored_holds_the_environment_or_is_readable_by_others() {
    let mut world = World::new();
    world.sandbox.env.push(("SECRET".into(), "swordfish".into()));
    let uses = r#"test "${#SECRET}" = 9"#;
    let job = create("one", [bash(&format!("{uses} && echo HAS-IT")), say("done")], json!({ "verify": uses }));
    let mut pi = world.pi();
    pi.play([together([job, call("MonitorCreate", json!({ "command": uses }))])]);
    world.worker("one", "verified");
    assert_has(world.request_of("one", 2).heard(), "HAS-IT\n");
    assert!(world.running("swordfish").is_empty());
    assert!(world.run("grep", &["-rl", "swordfish", world.paths.home.to_str().unwrap()]).is_err());
    for file in [world.paths.ledger(), world.paths.ledger().with_extension("sqlite-wal"), world.paths.log()] {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", file.display());
    }
}

fn released() -> (World, Team, String) {
    let world = World::new();
    std::fs::write(world.paths.ledger(), include_bytes!("../fixtures/0.1.0/ledger.sqlite")).unwrap();
    let session =
        include_str!("../fixtures/0.1.0/session.jsonl").replace("/tmp/kelpie/repo", world.repo.to_str().unwrap());
    let (team, session) = (world.teams().remove(0), world.write("session.jsonl", session));
    (world, team, session.to_str().unwrap().into())
}

#[test]
fn a_ledger_and_a_session_of_the_first_release_open_whole() {
    let (world, team, session) = released();
    let states: Vec<_> = team.workers.iter().map(|worker| (worker.name.as_str(), worker.state())).collect();
    assert_eq!(
        states,
        [("landed", "landed"), ("failed", "failed"), ("held", "held"), ("prepared", "prepared"), ("unheard", "done")]
    );
    assert_eq!((team.letters.len(), team.monitors.len()), (1, 1));

    let mut pi = Pi::start(&world, &["--session", &session]);
    until("the undelivered result", || times_told(&session, "RESULT-unheard") == 1);
    let results =
        pi.play([together([call("task_list", json!({})), call("WorkList", json!({})), call("AgentList", json!({}))])]);
    assert_has(&results[0], "review [in_progress, high] Review the export");
    assert_has(&results[1], "[T1] [self] Write the notes · active · 40%");
    assert_has(&results[1], "[T6] [delegate] Job unheard · completed");
    assert_has(&results[2], "5 workers");
    assert_eq!(times_told(&session, "RESULT-landed"), 1);
}

#[test]
fn old_records_expire_unless_they_hold_unfinished_or_unlanded_work_or_an_undelivered_result() {
    let (world, released, _) = released();
    let mut ledger = Ledger::open(&world.paths.ledger()).unwrap();
    let mut store = |id: &str, worker: usize, has_letter: bool, updated: u64| {
        let mut worker = (*released.workers[worker]).clone();
        (worker.id, worker.parent) = (format!("{id}-worker"), id.into());
        let letter = kelpie_agents::team::Letter { to: id.into(), ..(*released.letters[0]).clone() };
        let letters = has_letter.then(|| letter.into()).into_iter().collect();
        let team = Team { id: id.into(), workers: vec![worker.into()], letters, ..Team::default() };
        ledger.save(&Team::default(), &team, updated).unwrap();
        std::fs::create_dir_all(world.paths.sessions(id)).unwrap();
    };
    store("old", 0, false, 1);
    store("unlanded", 1, false, 1);
    store("unfinished", 2, false, 1);
    store("undelivered", 4, true, 1);
    store("recent", 0, false, std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - 29 * 86_400_000);
    let _pi = world.pi();
    until("the old team's sessions to go", || !world.paths.sessions("old").exists());
    let mut kept: Vec<_> = world.teams().into_iter().map(|team| team.id).filter(|id| *id != released.id).collect();
    kept.sort();
    assert_eq!(kept, ["recent", "undelivered", "unfinished", "unlanded"]);
    assert!(kept.iter().all(|id| world.paths.sessions(id).exists()));
}
