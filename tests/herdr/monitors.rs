//! MonitorCreate, MonitorList and MonitorStop, for commands and for panes.

use kelpie::ledger::Ledger;
use kelpie_agents::team::Monitor;

use super::*;

const SIGNAL: &str = r#"{"monitorOutcome":{"status":"ok","message":"SERVING"}}"#;
const PROGRESS: &str = r#"{"progress":{"current":1,"total":4,"message":"warming"}}"#;

fn watch(description: &str, command: &str) -> Step {
    call("MonitorCreate", json!({ "command": command, "description": description }))
}

fn wait_for(file: &str) -> String {
    format!("until [ -e ~/{file} ]; do sleep 0.05; done")
}

#[track_caller]
fn monitor_when(world: &World, session: &str, id: &str, condition: impl Fn(&Monitor) -> bool) {
    until("the monitor as expected", || {
        let team = Ledger::read(&world.paths.ledger()).and_then(|ledger| ledger.load(session));
        team.is_ok_and(|team| team.monitor(id).is_some_and(|monitor| condition(monitor)))
    });
}

fn start(world: &World) -> (Pi, String) {
    let mut pi = world.pi();
    let session = pi.ask("get_state", json!({}))["sessionId"].as_str().unwrap().into();
    (pi, session)
}

#[test]
fn a_command_wakes_its_owner_on_a_signal_on_silence_and_on_exit() {
    let world = World::new();
    let (mut pi, session) = start(&world);
    let command =
        format!("echo '{PROGRESS}'; {}; echo '{SIGNAL}'; {}; printf bye; exit 7", wait_for("a"), wait_for("b"));
    let request = json!({ "command": command, "description": "server", "onSignal": "open it", "onDone": "mourn it" });
    assert_eq!(pi.results_of([call("MonitorCreate", request)])[0]["details"]["monitorId"], "1");
    monitor_when(&world, &session, "1", |monitor| monitor.progress.is_some());
    assert_has(pi.call("MonitorList", json!({})), "monitor 1 (server): ready, running 25% warming");
    assert_eq!(world.parent_requests().len(), 4, "progress wakes nobody");

    world.write("a", "");
    let heard = world.parent_hears("monitor 1 (server) signalled: ok: SERVING.\nYour note: open it");
    assert_has(heard, "not from the user");
    world.write("b", "");
    assert_has(world.parent_hears("monitor 1 (server) exited with status 7"), "bye\nYour note: mourn it");

    pi.call("MonitorCreate", json!({ "command": "sleep 621", "timeout": 50 }));
    world.parent_hears("monitor 2 (sleep 621) has printed nothing");
    assert_has(pi.call("MonitorStop", json!({ "monitorId": "9" })), "Your running monitors: 2");
    assert_has(pi.call("MonitorCreate", json!({})), "exactly one of");
    assert_has(pi.call("MonitorCreate", json!({ "command": "true", "herdrPaneId": "w1:p1" })), "exactly one");

    kill(world.daemon());
    let heard = world.parent_hears("was cut short when Kelpie's daemon restarted");
    assert_eq!(world.running("sleep 621"), []);
    for once in ["has printed nothing", "signalled", "exited with status 7"] {
        assert_eq!(heard.matches(once).count(), 1, "{heard}");
    }
}

#[test]
fn stopping_asks_then_kills_the_whole_tree() {
    let world = World::new();
    let (mut pi, session) = start(&world);
    let stubborn = "(trap '' TERM; exec sleep 631) & perl -MPOSIX -e 'setsid; exec qw(sleep 632)' & \
                    (env -i sleep 633 &); trap ': > ~/asked' TERM; echo up; wait";
    let unmarked = "exec env -i sh -c 'sleep 634 & echo up; wait'";
    // Some of them cannot be told by their environment, so their arguments are this run's own.
    let own = format!("sleep 300.{}", std::process::id());
    let [stubborn, unmarked] = [stubborn, unmarked].map(|command| command.replace("sleep 63", &own));
    pi.play([together([watch("stubborn", &stubborn), watch("unmarked", &unmarked)])]);
    let sleepers = || {
        let all = world.run("ps", &["-A", "-o", "args="]).unwrap();
        all.lines().filter(|line| line.starts_with(&own)).count()
    };
    until("all four", || sleepers() == 4);
    for id in ["1", "2"] {
        monitor_when(&world, &session, id, |monitor| monitor.output == "up");
        assert_has(pi.call("MonitorStop", json!({ "monitorId": id })), "Stopped monitor");
    }
    until("none", || sleepers() == 0);
    assert!(world.home.join("asked").exists());
    assert_has(pi.call("MonitorList", json!({})), "(stubborn): was stopped");
    assert!(!world.parent_requests().last().unwrap().heard().contains("[Kelpie notice"));
}

#[test]
fn floods_are_cut_and_keep_their_status() {
    let world = World::new();
    let (mut pi, session) = start(&world);
    pi.play([watch("count", "seq 10000; exit 4")]);
    let heard = world.parent_hears("(count) exited with status 4");
    assert_has(&heard, "earlier bytes cut]");
    assert_has(&heard, "9999\n10000");
    assert!(heard.len() < 8000, "{}", heard.len());

    pi.play([watch("bytes", r"head -c 20000000 /dev/zero | tr '\0' x; printf '\033[2J\377\342\200\250END'")]);
    let heard = world.parent_hears("(bytes) exited with status 0");
    assert!(heard.contains("END") && !heard.contains('\x1b') && heard.len() < 16_000);

    pi.play([watch("endless", &format!("yes '{SIGNAL}'"))]);
    world.parent_hears("it will wake you no more");
    let cut = |output: &str| output.strip_prefix('[')?.split_once(' ')?.0.parse::<u64>().ok();
    monitor_when(&world, &session, "3", |monitor| cut(&monitor.output) > Some(20_000_000));
    let kilobytes = |args: &[&str]| {
        world.run(args[0], &args[1..]).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    assert!(kilobytes(&["ps", "-o", "rss=", "-p", &world.daemon().pid.to_string()]) < 60_000);
    assert!(kilobytes(&["du", "-sk", world.paths.home.to_str().unwrap()]) < 10_000);
    pi.call("MonitorStop", json!({ "monitorId": "3" }));
    until("its end", || world.running("yes {").is_empty());
    assert_eq!(world.parent_requests().last().unwrap().heard().matches("signalled").count(), 20);
}

#[test]
fn an_end_is_told_once_after_a_long_call_a_reload_or_a_compaction_and_in_print_mode() {
    let is_summary = |request: &Request| request.body["tools"].is_null();
    let world = World::with_brain(move |request, _| is_summary(request).then(|| Reply::text("So far")));
    world.configure(json!({ "compaction": { "keepRecentTokens": 1 } })).unwrap();
    let reload = "export default (pi) => pi.registerCommand('again', { handler: (_, ctx) => ctx.reload() })";
    world.write(".pi/agent/extensions/again.ts", reload);
    let (mut pi, session) = start(&world);
    let missing = format!("{}; no-such-program", wait_for("a"));
    pi.send(&script([watch("missing", &missing), bash(&format!("touch ~/a; {}", wait_for("b")))]));
    monitor_when(&world, &session, "1", |monitor| monitor.end.is_some());
    world.write("b", "");
    assert_has(world.parent_hears("(missing) exited with status 127"), "no-such-program: command not found");

    pi.play([watch("later", &wait_for("c"))]);
    pi.send("/again");
    world.write("c", "");
    world.parent_hears("(later) exited with status 0");
    pi.play([say("Anything else?")]);
    assert_eq!(world.parent_requests().last().unwrap().heard().matches("exited with status").count(), 2);

    pi.play([watch("last", &wait_for("d"))]);
    pi.ask("compact", json!({}));
    world.write("d", "");
    assert_eq!(world.parent_hears("(last) exited").matches("(last) exited with status 0").count(), 1);

    let printed = world.print(&script([watch("brief", "sleep 0.3; no-such-program")]));
    assert_eq!(printed, "Noted.");
    assert_eq!(world.parent_hears("(brief) exited").matches("exited with status 127").count(), 1);
}

#[test]
fn a_workers_monitor_holds_its_result_and_ends_with_it() {
    let world = World::new();
    let mut pi = world.pi();
    let server = format!("{}; echo '{SIGNAL}'; exec sleep 641", wait_for("a"));
    pi.play([create("one", [watch("server", &server), say("Waiting"), say("IT-SERVES")], json!({}))]);
    world.worker("one", "waiting");
    assert_has(pi.call("MonitorStop", json!({ "monitorId": "1" })), "is not yours");
    world.write("a", "");
    world.parent_hears("IT-SERVES");
    until("its server's end", || world.running("sleep 641").is_empty());
}

#[test]
fn a_pane_is_watched_as_it_moves_and_is_never_closed() {
    let (world, herdr) = inside(Kind::Lossy.or_real());
    let (mut pi, session) = start(&world);
    let pane = herdr.open(&["sh", "-c", "stty -echo; echo up; cat"]);
    herdr.shows(&pane, "up");
    herdr.type_in(&pane, &format!("{}\r", SIGNAL.replace("SERVING", "STALE")));
    herdr.shows(&pane, "STALE");
    assert_has(pi.call("MonitorCreate", json!({ "herdrPaneId": "w9:p9" })), "not found");
    pi.call("MonitorCreate", json!({ "herdrPaneId": pane, "description": "log", "onSignal": "look" }));
    herdr.type_in(&pane, &format!("{SIGNAL}\r"));
    assert!(!world.parent_hears("(log) signalled: ok: SERVING.\nYour note: look").contains("STALE"));

    pi.call("MonitorCreate", json!({ "herdrPaneId": pane, "description": "quiet", "timeout": 50 }));
    world.parent_hears("(quiet) has printed nothing");
    pi.call("MonitorStop", json!({ "monitorId": "2" }));

    let moving = json!({ "pane_id": pane, "destination": { "type": "new_workspace" } });
    let moved = herdr.call("pane.move", moving)["move_result"]["pane"]["pane_id"].take();
    herdr.type_in(moved.as_str().unwrap(), &format!("{PROGRESS}\r"));
    monitor_when(&world, &session, "1", |monitor| monitor.progress.is_some());
    herdr.call("pane.close", json!({ "pane_id": moved }));
    assert_eq!(world.parent_hears("(log) ended: its pane has closed").matches("signalled").count(), 1);
}

#[test]
fn many_panes_are_watched_without_a_process_for_any() {
    let (world, herdr) = inside(Kind::Replaying.or_real());
    let mut pi = world.pi();
    let panes: Vec<_> = (0..64).map(|_| herdr.open(&["cat"])).collect();
    let before = world.processes();
    let watch = |pane: &String| call("MonitorCreate", json!({ "herdrPaneId": pane }));
    let started = pi.play([together(panes.iter().map(watch)), watch(&herdr.parent)]);
    started[..64].iter().for_each(|result| assert_has(result, "Started monitor"));
    assert_has(&started[64], "64 monitors are running");
    herdr.type_in(&panes[63], &format!("{SIGNAL}\r"));
    world.parent_hears(&format!("({}) signalled", panes[63]));
    assert!(world.processes().iter().all(|process| before.contains(process)));
}
