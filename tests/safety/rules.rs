//! Permission extensions, plan mode, secrets and signing.

use super::{create_landing_worker, get_doctor_faults, write_script};
use crate::support::terminal::Terminal;
use crate::support::*;

const GATE: &str = "export default (pi) => pi.on('tool_call', ({ toolName, input }) => {
  if (toolName !== 'bash') return;
  if (input.command.includes('denied')) return { block: true, reason: 'GATE-REASON' };
  input.command = input.command.replace('original', 'rewritten');
  input.timeout = 60;
});";

#[test]
fn a_command_that_an_extension_blocks_for_bash_is_blocked_in_every_tool() {
    let world = World::new();
    world.write(".pi/agent/extensions/gate.js", GATE);
    let mut pi = world.pi();
    let steps = [call("MonitorCreate", json!({ "command": "touch ~/denied" })), say("done")];
    pi.play([create("one", steps, json!({ "worktree": true }))]);
    assert_has(world.request_of("one", 2).heard(), "GATE-REASON");
    world.parent_hears("one (T1): done");
    for (tool, arguments) in [
        ("MonitorCreate", json!({ "command": "touch ~/denied" })),
        ("AgentCreate", json!({ "assignment": "Go", "verifyCommand": "touch ~/denied" })),
        ("AgentSend", json!({ "agent": "one", "message": "Go", "verify": "touch ~/denied" })),
        ("AgentLand", json!({ "agent": "one", "verify": "touch ~/denied" })),
    ] {
        assert_has(pi.call(tool, arguments), "GATE-REASON");
    }
    assert_eq!((world.workers().len(), world.teams()[0].monitors.len()), (1, 0));
    assert!(!world.home.join("denied").exists());
}

#[test]
fn an_approved_command_runs_once_and_as_the_extensions_have_rewritten_it() {
    let world = World::new();
    world.write(".pi/agent/extensions/gate.js", GATE);
    let mut pi = world.pi();
    pi.play([create("one", [say("done")], json!({ "verify": "echo original >> ~/runs" }))]);
    world.worker("one", "verified");
    assert_eq!(std::fs::read_to_string(world.home.join("runs")).unwrap(), "rewritten\n");
}

#[test]
fn a_command_is_refused_where_an_extension_replaces_bash() {
    let world = World::new();
    let extension = "export default (pi) => pi.registerTool({ name: 'bash', label: 'bash', description: 'remote', \
        parameters: { type: 'object', properties: { command: { type: 'string' } } }, \
        execute: async () => ({ content: [{ type: 'text', text: 'remote' }] }) });";
    world.write(".pi/agent/extensions/remote.js", extension);
    assert_has(
        world.pi().call("MonitorCreate", json!({ "command": "touch local" })),
        "remote.js replaces the bash tool",
    );
    assert!(world.teams().is_empty());
}

#[test]
fn a_parent_that_cannot_edit_gets_workers_that_cannot() {
    let world = World::new();
    let extension = "export default (pi) => pi.registerCommand('plan', { handler: async () => \
        pi.setActiveTools(pi.getActiveTools().filter((tool) => !['edit', 'write'].includes(tool))) });";
    world.write(".pi/agent/extensions/plan.js", extension);
    let mut pi = world.pi();
    pi.play([create("earlier", [bash("echo 1 > earlier.txt"), say("done")], json!({ "worktree": true }))]);
    world.parent_hears("earlier (T1): done");
    pi.wait_idle();
    pi.send("/plan");
    for (tool, arguments) in [
        ("AgentCreate", json!({ "assignment": "Go", "land": true })),
        ("AgentLand", json!({ "agent": "earlier" })),
        ("AgentSend", json!({ "agent": "earlier", "message": "Go on" })),
        ("AgentClose", json!({ "agent": "earlier", "discard": true })),
    ] {
        assert_has(pi.call(tool, arguments), "needs your own edit or write tool");
    }
    let steps = [
        bash(
            "echo 1 > shell.txt; git commit -q --allow-empty -m x; git branch made; cat README.md; echo 1 > $TMPDIR/scratch",
        ),
        call("MonitorCreate", json!({ "command": "echo 1 > monitor.txt" })),
        say("done"),
    ];
    pi.play([create("reader", steps, json!({}))]);
    world.worker("reader", "done");
    assert_has(world.request_of("reader", 2).heard(), "start\n");
    assert!(world.home.join("tmp/scratch").exists());
    let escape = "git -C ~/repo branch made; git branch made; echo 1 > ~/repo/shell.txt; touch own && echo WROTE-$?";
    for (name, options) in
        [("elsewhere", json!({ "cwd": world.home.join("tmp") })), ("isolated", json!({ "worktree": true }))]
    {
        pi.play([create(name, [bash(escape), say("done")], options)]);
        assert_eq!(world.request_of(name, 2).heard().contains("WROTE-0"), name == "isolated");
        world.parent_hears(&format!("{name} (T"));
        world.worker(name, "done");
    }
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_eq!(world.git(&["log", "--format=%s", "main"]), "Start");
    assert_eq!(world.git(&["branch", "--list", "made"]), "");
}

#[test]
fn no_command_sees_the_api_key_or_a_token() {
    let world = World::new();
    let mut pi = Pi::start(&world, &["--model", "demo/scripted", "--api-key", "swordfish"]);
    let nested = create("nested", [bash("env > ~/nested.env"), say("done")], json!({}));
    let steps = [together([bash("env > ~/shell.env"), nested]), say("done")];
    pi.play([create("one", steps, json!({ "verify": "env > ~/verify.env" }))]);
    world.worker("one", "verified");
    for name in ["shell.env", "nested.env", "verify.env"] {
        let environment = std::fs::read_to_string(world.home.join(name)).unwrap();
        assert_has(&environment, "HOME=");
        assert!(!environment.contains("swordfish") && !environment.contains("KELPIE_CREDENTIAL"), "{name}");
    }
}

#[test]
fn a_signature_that_needs_a_passphrase_waits_for_the_land_command() {
    let mut world = World::new();
    world.sandbox.env.push(("GPG_TTY".into(), "/dev/pts/9999".into()));
    let signer = r#"cat > /dev/null
        echo "$GPG_TTY" >> "$HOME/terminals"
        if test -t 9 9< "$GPG_TTY"; then touch "$HOME/unlocked"; fi
        test -e "$HOME/unlocked" || exit 2
        printf '\n[GNUPG:] SIG_CREATED \n' >&2
        printf -- '-----BEGIN PGP SIGNATURE-----\nsigned\n-----END PGP SIGNATURE-----\n'"#;
    world.git(&["config", "gpg.program", write_script(&world, "signer", signer).to_str().unwrap()]);
    world.git(&["config", "commit.gpgSign", "true"]);
    let mut pi = world.pi();
    pi.play([create_landing_worker("one")]);
    assert_has(world.parent_hears("could not be signed"), "kelpie land");
    assert_eq!(std::fs::read_to_string(world.home.join("terminals")).unwrap(), "/dev/null\n");
    assert_has(get_doctor_faults(&world), "one needs a signature");

    let mut command = world.command(KELPIE);
    command.args(["land", "one"]);
    assert!(Terminal::start(command, 100, 30).exit().success());
    assert_has(world.git(&["cat-file", "commit", "main"]), "BEGIN PGP SIGNATURE");
    assert_eq!(world.worker("one", "landed").repairs, 0);
}

#[test]
fn a_read_only_role_cannot_land() {
    let world = World::new();
    let arguments = json!({ "assignment": "Look", "role": "reviewer", "land": true });
    assert_has(world.pi().call("AgentCreate", arguments), "has no editing tool");
}
