//! `ls`, `log`, `send` and `stop`.

use std::process::Stdio;

use crate::support::*;

#[test]
fn workers_are_listed_read_stopped_and_resumed_from_a_shell() {
    let world = World::new();
    let kelpie = |args: &[&str]| world.kelpie(args).unwrap();
    assert_eq!([kelpie(&["ls"]), kelpie(&["ls", "--json"])], ["No workers.", "[]"]);
    assert_has(kelpie(&["stop", "--all"]), "No worker is unfinished");
    let mut pi = world.pi();
    let steps = || [bash("echo FIRST-STEP"), after("never", say("Late."))];
    pi.play([together(["one", "two"].map(|name| create(name, steps(), json!({}))))]);
    world.request_of("one", 2);
    assert_has(kelpie(&["ls"]), "working");
    let rows: Value = serde_json::from_str(&kelpie(&["ls", "--json"])).unwrap();
    assert_eq!([&rows[0]["name"], &rows[0]["state"], &rows[1]["name"]], ["one", "working", "two"]);
    assert_has(kelpie(&["log", "one"]), "FIRST-STEP");
    assert_has(kelpie(&["log", "ONE"]), "-- one (T1): working");
    assert_has(kelpie(&["log"]), "serving");
    assert_has(world.kelpie(&["send", "once", "x"]).unwrap_err().to_string(), "Recent workers: one, two");
    assert_has(world.kelpie(&["send", "one", " "]).unwrap_err().to_string(), "empty");

    assert_has(kelpie(&["stop", "one"]), "one (T1): stopped");
    world.parent_hears("Leave it stopped");
    assert_has(kelpie(&["stop", "--all"]), "two (T2): stopped");
    pi.wait_idle();
    pi.quit();
    assert_has(kelpie(&["send", "one", &script([after("go", say("BY-HAND"))])]), "Sent to one");
    let follower = world.command(KELPIE).args(["log", "-f", "one"]).stdout(Stdio::piped()).spawn().unwrap();
    world.open("go");
    let followed = String::from_utf8(follower.wait_with_output().unwrap().stdout).unwrap();
    assert_has(&followed, "BY-HAND");
    assert_has(&followed, "-- one (T1): done");
    let session = world.run("cat", &[rows[0]["sessionFile"].as_str().unwrap()]).unwrap();
    assert_has(session.lines().next().unwrap(), r#""type":"session""#);
}

#[test]
fn a_monitor_that_outlives_its_pi_is_named_and_can_be_stopped() {
    let world = World::new();
    let mut pi = world.pi();
    pi.call("MonitorCreate", json!({ "command": "sleep 661", "description": "server" }));
    until("its command", || !world.running("sleep 661").is_empty());
    pi.quit();
    assert_has(std::fs::read_to_string(world.home.join("pi.stderr")).unwrap(), "1 monitor still running");
    assert_has(world.kelpie(&["stop", "--all"]).unwrap(), "monitor 1 (server): stopped");
    until("its end", || world.running("sleep 661").is_empty());
}
