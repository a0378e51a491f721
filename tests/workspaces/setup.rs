//! Copies of ignored files, `post-checkout` and `kelpie.setup`.

use std::os::unix::fs::MetadataExt;

use super::*;

const WAIT_FOR_RELEASE: &str = "until test -f ~/release; do sleep 0.02; done";

#[test]
fn copies_come_first_then_post_checkout_then_the_setup_command() {
    let world = World::new().with(json!({ "setup": ["cat .env hook.log > setup.log", "echo changed > README.md"] }));
    world.commit("Ignore", &[(".gitignore", ".env\nhook.log\n")]).unwrap();
    world.write("repo/.env", "MODE=test\n");
    hook(&world, "post-checkout", "test -f .env && echo $1 $3 > hook.log");
    world.print(&script([create(
        "one",
        does("cat setup.log; touch feature"),
        build_land_arguments("test -f setup.log"),
    )]));
    assert_eq!(get_first_tool_result(&world, "one"), format!("MODE=test\n{} 1\n", "0".repeat(40)));
    let worker = wait_for_removal(&world, "one");
    assert_eq!(sh(&world, "git ls-files; cat README.md"), ".gitignore\nREADME.md\nfeature\nstart");
    let checkout = worker.checkout.as_ref().unwrap();
    assert_eq!((&checkout.ignored, &checkout.excluded_paths), (&vec![], &vec![]));
}

#[test]
fn only_the_first_tool_call_waits_for_setup() {
    let world = World::new().with(json!({ "setup": format!("{WAIT_FOR_RELEASE}; touch ready") }));
    let mut pi = world.pi();
    pi.play([create("one", does("ls ready"), json!({ "worktree": true }))]);
    world.worker_when("one", |worker| worker.has_acted && worker.setup.activity == "running kelpie.setup");
    assert_has(pi.call("AgentList", json!({})), "setting up");
    assert_eq!(world.requests_of("one").len(), 1);
    world.write("release", "");
    assert_eq!(get_first_tool_result(&world, "one"), "ready\n");
}

#[test]
fn a_stop_cancels_setup_and_a_message_restarts_it() {
    let world = World::new().with(json!({ "setup": "test -f ~/release || sleep 7411" }));
    let mut pi = world.pi();
    pi.play([create("one", does("touch too-early"), lands())]);
    until("the set-up command", || !world.running("sleep 7411").is_empty());
    world.kelpie(&["stop", "one"]).unwrap();
    assert_eq!(world.running("sleep 7411"), []);
    world.write("release", "");
    pi.call("AgentSend", json!({ "agent": "one", "message": script(does("touch feature")) }));
    world.worker("one", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\nfeature");
}

#[test]
fn setup_survives_the_daemons_death() {
    let world = World::new().with(json!({ "setup": format!("touch ~/started; {WAIT_FOR_RELEASE}; touch made") }));
    let mut pi = world.pi();
    pi.play([create("one", does("cp made feature"), lands())]);
    until("the set-up command", || world.home.join("started").exists());
    kill(world.daemon());
    world.write("release", "");
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\nfeature");
}

#[test]
fn a_failed_setup_is_reported_with_its_log_and_costs_no_repair() {
    let world = World::new().with(json!({ "setup": "echo NO-REGISTRY; exit 3" }));
    world.print(&script([create("one", does("touch feature"), build_land_arguments("true"))]));
    let worker = ended(&world, "one", "failed");
    assert_has(reason(&worker), "the set-up of its worktree failed: kelpie.setup exited with status 3");
    assert_has(read(world.paths.get_setup_log(&world.teams()[0].id, &worker.id)), "NO-REGISTRY");
    assert_eq!(worker.repairs, 0);
    assert!(!worker.folder().join("feature").exists());
}

#[test]
fn setup_has_its_own_timeout() {
    let world = World::new().with(json!({ "setup": "sleep 7412", "setupMinutes": 0.01 }));
    world.print(&script([create("one", does("true"), lands())]));
    assert_has(reason(&ended(&world, "one", "failed")), "kelpie.setup ran past its limit");
}

#[test]
fn the_worker_is_told_what_was_not_copied_and_can_read_it() {
    let world = World::new().with(json!({ "maxCopyMiB": 1 }));
    world.commit("Ignore", &[(".gitignore", "data/\n.env\n")]).unwrap();
    sh(&world, "mkdir data; seq 400000 > data/rows; touch .env");
    let options = build_land_arguments("test -s $KELPIE_CHECKOUT/data/rows");
    world.print(&script([create("one", does("ls -A; touch feature"), options)]));
    let result = get_first_tool_result(&world, "one");
    assert!(result.starts_with(".env\n.git\n.gitignore\nREADME.md\n"), "{result}");
    assert_has(result, "data (over the disk budget of 1.0 MiB)");
    ended(&world, "one", "landed");
}

#[test]
fn a_malformed_worktreeinclude_line_is_named_in_the_notice() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "*.local\n"), (".worktreeinclude", "a.local\n[b.local\n")]).unwrap();
    sh(&world, "touch a.local b.local");
    world.print(&script([create("one", does("ls *.local"), json!({ "worktree": true }))]));
    assert!(get_first_tool_result(&world, "one").starts_with("a.local\n\n"));
    world.parent_hears("Line 2 of .worktreeinclude selects nothing");
}

#[test]
fn a_later_worker_reuses_dependencies_without_the_earlier_workers_changes() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "node_modules/\n")]).unwrap();
    sh(&world, "mkdir node_modules; for n in $(seq 120); do echo original > node_modules/$n; done");
    let first = "echo tampered > node_modules/1; rm node_modules/2; touch node_modules/extra a; ln node_modules/9 ~/link; ls -i node_modules/3";
    world.print(&script([create("first", does(first), lands())]));
    wait_for_removal(&world, "first");
    world.write("repo/node_modules/4", "upgraded\n");
    world.print(&script([create("second", does("true"), json!({ "worktree": true }))]));
    let dependencies = ended(&world, "second", "done").folder().join("node_modules");
    world.run("diff", &["-r", "node_modules", dependencies.to_str().unwrap()]).unwrap();
    let get_inode = |path: PathBuf| path.metadata().unwrap().ino();
    assert_has(get_first_tool_result(&world, "first"), &format!("{} ", get_inode(dependencies.join("3"))));
    assert_ne!(get_inode(dependencies.join("9")), get_inode(world.home.join("link")));
}

#[test]
fn a_project_extension_can_import_the_projects_dependencies() {
    let world = World::new();
    let extension = r#"import { reason } from "guard";
        export default (pi) => pi.on("tool_call", ({ toolName }) => (toolName === "bash" ? { block: true, reason } : undefined));"#;
    world.commit("Add a guard", &[(".gitignore", "node_modules/\n"), (".pi/extensions/guard.js", extension)]).unwrap();
    world.write("repo/node_modules/guard/index.js", "exports.reason = 'GUARDED';");
    let mut pi = Pi::start(&world, &["--approve"]);
    pi.play([create("one", does("true"), json!({ "worktree": true }))]);
    assert_eq!(get_first_tool_result(&world, "one"), "GUARDED");
}
