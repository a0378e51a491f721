//! A worker that blocks or exhausts its host, and the processes that a stop ends or spares.

use crate::support::*;

/// Returns the world after `code` has run in a tool of the worker `culprit`, beside two other workers.
fn run_culprit(code: &str) -> (World, Pi) {
    let mut world = World::new();
    world.sandbox.env.push(("NODE_OPTIONS".into(), "--max-old-space-size=300".into()));
    let extension = format!(
        "import {{ writeFileSync }} from 'node:fs';
         export default (pi) => pi.registerTool({{ name: 'misbehave', label: 'misbehave', description: 'misbehave',
           parameters: {{ type: 'object', properties: {{}} }},
           execute: () => new Promise(() => setTimeout(() => {{ writeFileSync(process.env.HOME + '/began', ''); {code} }}, 50)) }});"
    );
    world.write(".pi/agent/extensions/misbehave.js", extension);
    let mut pi = world.pi();
    pi.play([together([
        create(
            "running",
            [bash("touch ~/waiting; until test -e ~/began; do sleep 0.1; done"), after("end", say("done"))],
            json!({}),
        ),
        create("thinking", [after("end", say("done"))], json!({})),
        create("culprit", [after("go", call("misbehave", json!({}))), after("end", say("done"))], json!({})),
    ])]);
    until("the command", || world.home.join("waiting").exists());
    world.request_of("thinking", 1);
    world.open("go");
    let [running, thinking, culprit] = ["running", "thinking", "culprit"]
        .map(|name| world.worker_when(name, |worker| worker.restarts == 1 && worker.process.is_some()));
    assert_eq!([running.alone, thinking.alone, culprit.alone], [false, false, true]);
    assert_eq!(running.process, thinking.process);
    assert_ne!(running.process, culprit.process);
    (world, pi)
}

#[test]
fn a_worker_that_blocks_the_shared_host_is_isolated_and_a_completed_command_is_not_called_killed() {
    let (world, _pi) = run_culprit("for (;;);");
    assert_has(world.request_of("running", 2).heard(), "Do not repeat it");
}

#[test]
fn a_worker_that_exhausts_the_memory_of_the_shared_host_is_isolated() {
    let (world, _pi) = run_culprit("for (const kept = []; ; ) kept.push(new Array(1e6).fill(1.5));");
    world.open("end");
    world.worker("thinking", "done");
}

#[test]
fn a_stop_ends_processes_without_an_environment_and_spares_a_shared_server() {
    let world = World::new();
    let command = r#"cp "$(command -v sleep)" ~/tmux; (setsid ~/tmux 304 > /dev/null 2>&1 &)
        (env -i HOME="$HOME" sleep 301 > /dev/null 2>&1 &)"#;
    let mut pi = world.pi();
    pi.play([create("one", [bash(command), bash(r#"setsid env -i HOME="$HOME" sleep 302 & sleep 303"#)], json!({}))]);
    until("the commands", || !world.running("sleep 301").is_empty() && world.running("sleep 302").len() > 1);
    world.kelpie(&["stop", "one"]).unwrap();
    assert!(world.running("sleep 30").is_empty());
    assert_eq!(world.running("tmux 304").len(), 1);
}
