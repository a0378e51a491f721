//! The daemon loses its socket, its temporary directory, its ledger or its life.

use std::process::Stdio;

use kelpie_monitor::process;

use super::{create_landing_worker, get_doctor_faults};
use crate::support::*;

#[test]
fn the_daemon_outlives_the_temporary_directory_of_the_session_that_started_it() {
    let mut world = World::new();
    let directory = world.write("first-tmp/file", "").parent().unwrap().to_owned();
    world.sandbox.env.push(("TMPDIR".into(), directory.clone().into()));
    let _first = world.pi();
    world.daemon();
    world.sandbox.env.pop();
    std::fs::remove_dir_all(directory).unwrap();
    let mut second = world.pi();
    second.play([create_landing_worker("one")]);
    world.worker("one", "landed");
}

#[test]
fn a_relative_state_directory_keeps_reports() {
    let world = World::new();
    world.configure(json!({ "packages": [] })).unwrap();
    world.kelpie(&["--home", "../state", "install"]).unwrap();
    world.print(&script([create("one", [say("RESULT-one")], json!({}))]));
    world.parent_hears("RESULT-one");
    assert!(world.home.join("state/ledger.sqlite").exists());
}

#[test]
fn the_daemon_listens_again_when_its_socket_is_removed() {
    let world = World::new();
    let _pi = world.pi();
    let daemon = world.daemon();
    std::fs::remove_file(world.paths.socket()).unwrap();
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn the_land_command_starts_a_new_daemon_when_one_dies() {
    let world = World::new();
    world.print(&script([create("one", [bash("echo 1 > one.txt"), say("done")], json!({ "worktree": true }))]));
    let verify = "if mkdir ~/checked; then sleep 300; fi";
    let mut land =
        world.command(KELPIE).args(["land", "one", "--verify", verify]).stdout(Stdio::null()).spawn().unwrap();
    until("the check", || world.home.join("checked").exists());
    kill(world.daemon());
    assert!(until_some("the command's end", || land.try_wait().unwrap()).success());
    assert_eq!(world.git(&["show", "main:one.txt"]), "1");
}

#[test]
fn work_is_not_shown_as_cut_short_while_its_parent_can_restart_the_daemon() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([create("one", [after("never", say("done"))], json!({}))]);
    world.request_of("one", 1);
    let parent = nix::unistd::Pid::from_raw(pi.process.id() as i32);
    nix::sys::signal::kill(parent, nix::sys::signal::SIGSTOP).unwrap();
    let kill_others =
        || world.processes().into_iter().filter(|it| it.pid != pi.process.id()).map(process::kill_if_same).count();
    until("the other processes to die", || kill_others() == 0);
    assert!(!world.kelpie(&["ls"]).unwrap().contains("incomplete"));
    pi.kill();
    assert_has(world.kelpie(&["ls"]).unwrap(), "incomplete");
}

#[test]
fn stops_and_time_limits_work_while_the_ledger_cannot_be_written() {
    let world = World::new();
    let mut pi = world.pi();
    let create_sleeper = |name: &str, command, options| create(name, [bash(command), say("done")], options);
    pi.play([together([
        create_sleeper("stopped", "sleep 301", json!({})),
        create_sleeper("limited", "sleep 302", json!({ "maxMinutes": 0.15 })),
    ])]);
    until("both commands", || !world.running("sleep 301").is_empty() && !world.running("sleep 302").is_empty());
    let ledger = rusqlite::Connection::open(world.paths.ledger()).unwrap();
    ledger
        .execute_batch("CREATE TRIGGER failure BEFORE UPDATE ON teams BEGIN SELECT raise(FAIL, 'full'); END")
        .unwrap();
    assert_has(world.kelpie(&["stop", "stopped"]).unwrap(), "The ledger cannot be written");
    until("both commands to end", || world.running("sleep 30").is_empty());
    ledger.execute_batch("DROP TRIGGER failure").unwrap();
    world.worker("stopped", "stopped");
    world.worker("limited", "stopped");
}

#[test]
fn an_unreadable_row_is_named_and_hides_no_other() {
    let world = World::new();
    world.print(&script([together(["good", "bad"].map(|name| create(name, [say("done")], json!({}))))]));
    let ledger = rusqlite::Connection::open(world.paths.ledger()).unwrap();
    ledger.execute("UPDATE workers SET data = '{' WHERE name = 'bad'", []).unwrap();
    assert_has(world.kelpie(&["ls"]).unwrap(), "good");
    assert_has(get_doctor_faults(&world), "cannot be read and is skipped");
}

#[test]
fn the_worktrees_of_a_replaced_ledger_are_listed_and_kept() {
    let world = World::new();
    world.print(&script([create("one", [bash("echo 1 > one.txt"), say("done")], json!({ "worktree": true }))]));
    let worktree = world.worker("one", "done").folder();
    until("every process to die", || world.processes().into_iter().map(process::kill_if_same).count() == 0);
    for extension in ["sqlite", "sqlite-wal", "sqlite-shm"] {
        std::fs::remove_file(world.paths.ledger().with_extension(extension)).unwrap_or_default();
    }
    assert_has(world.kelpie(&["clean"]).unwrap(), &format!("kept     {}", worktree.display()));
    assert_has(get_doctor_faults(&world), "is not in the ledger");
    assert!(worktree.join("one.txt").exists());
}

#[test]
fn a_call_that_waits_is_not_repeated_in_a_busy_loop() {
    let world = World::new();
    let extension = "import { Socket } from 'node:net'; import { appendFileSync } from 'node:fs';
        export default () => {
          const { write } = Socket.prototype;
          Socket.prototype.write = function (line, ...rest) {
            const [, waited] = /\"name\":\"AgentAsk\".*\"waited\":(\\d+)/.exec(line) ?? [];
            if (waited) appendFileSync(process.env.HOME + '/requests', waited + '\\n');
            return write.call(this, line, ...rest);
          };
        };";
    world.write(".pi/agent/extensions/count.js", extension);
    let mut pi = world.pi();
    pi.play([create("one", [call("AgentAsk", json!({ "question": "Which?" }))], json!({}))]);
    let read_requests = || std::fs::read_to_string(world.home.join("requests")).unwrap_or_default();
    until("a wait of several polls", || read_requests().lines().any(|waited| waited.parse().unwrap_or(0) > 2000));
    assert!(read_requests().lines().count() < 20, "{}", read_requests());
}
