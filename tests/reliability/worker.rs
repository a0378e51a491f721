//! A worker or its host dies.

use kelpie_monitor::process;

use crate::support::*;

/// An extension whose tool `crash` runs `code`.
fn crasher(world: &World, code: &str) {
    let tool = format!(
        "export default (pi) => pi.registerTool({{ name: 'crash', label: 'crash', description: 'crash', \
         parameters: {{ type: 'object', properties: {{ how: {{ type: 'string' }} }} }}, \
         execute: (_, {{ how }}) => new Promise(() => {{ {code} }}) }});"
    );
    world.write(".pi/agent/extensions/crash.js", tool);
}

#[test]
fn a_killed_worker_loses_its_commands_is_told_and_goes_on_unless_the_user_had_stopped_it() {
    let world = World::new();
    let mut pi = world.pi();
    let steps = [bash("(setsid sleep 301 &); touch ~/began; sleep 302"), say("RESULT-one")];
    pi.play([together([create("one", steps, json!({})), create("stopped", [after("never", say("no"))], json!({}))])]);
    world.request_of("stopped", 1);
    world.kelpie(&["stop", "stopped"]).unwrap();
    until("its commands", || world.home.join("began").exists());
    let commands = world.running("sleep 30");
    kill(world.worker("one", "working").process.unwrap());

    let resumed = world.request_of("one", 2);
    assert!(!commands.is_empty() && !commands.into_iter().any(process::is_alive));
    assert_has(resumed.heard(), "Commands that were running have been killed");
    assert_eq!(resumed.turn(), 1, "it keeps its context");
    assert_has(world.parent_hears("RESULT-one"), "restarted: 1 time");
    assert_eq!(world.requests_of("stopped").len(), 1);
    world.worker("stopped", "stopped");
}

#[test]
fn a_worker_that_kills_its_host_moves_out_and_fails_while_its_sibling_finishes() {
    let world = World::with_brain(|request, gates| {
        request.is_worker().then(|| {
            if request.heard().contains("Job killer") {
                return Reply::call("crash", json!({}));
            }
            gates.pass("go");
            Reply::text("RESULT-sibling")
        })
    });
    crasher(&world, "process.kill(process.pid, 'SIGKILL')");
    let mut pi = world.pi();
    pi.play([together([create("sibling", [], json!({})), create("killer", [], json!({}))])]);
    let heard = world.parent_hears("killer (T2): failed");
    assert_has(heard, "its process died 6 times");
    world.open("go");
    world.parent_hears("RESULT-sibling");
    assert!(world.worker("sibling", "done").restarts <= 2);
}

#[test]
fn an_extension_that_throws_or_exits_takes_only_its_own_worker_along() {
    let world = World::new();
    crasher(&world, "setTimeout(() => { if (how === 'exit') process.exit(3); throw new Error('boom'); })");
    let mut pi = world.pi();
    let crashes =
        |how: &str| create(how, [call("crash", json!({ "how": how })), after("go", say("RECOVERED"))], json!({}));
    pi.play([together([
        create("sibling", [after("go", say("RESULT-sibling"))], json!({})),
        crashes("exit"),
        crashes("throw"),
    ])]);
    for name in ["exit", "throw"] {
        let moved = world.worker_when(name, |worker| worker.restarts == 1 && worker.process.is_some());
        assert_ne!(moved.process, world.worker("sibling", "working").process);
    }
    world.open("go");
    assert_eq!(["sibling", "exit", "throw"].map(|name| world.worker(name, "done").restarts), [0, 1, 1]);
}
