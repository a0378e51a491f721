//! Every way in which a worker's tools could reach the user's checkout.

use super::*;

fn assert_checkout_is_unchanged(world: &World) {
    assert_eq!(sh(world, "git status --short --ignored --branch; git log --format=%s"), "## main\nStart");
}

#[test]
fn write_and_edit_are_refused_with_the_path_to_use() {
    let world = World::new();
    let write = |path: &str| call("write", json!({ "path": path, "content": "worker" }));
    let edits = json!([{ "oldText": "start", "newText": "worker" }]);
    let calls = together([
        write(&format!("{}/new/file", world.repo.display())),
        call("edit", json!({ "path": "~/repo/README.md", "edits": edits })),
        write("link"),
        write("~/repo/.git/config"),
    ]);
    world.print(&script([create("one", [bash("ln -s ~/repo/absent link"), calls], json!({ "worktree": true }))]));
    let (worktree, results) = (ended(&world, "one", "done").folder(), world.request_of("one", 3).said(&["tool"]));
    for (result, path) in results[1..].iter().zip(["new/file", "README.md", "absent"]) {
        assert_has(result, &format!("Use {} instead", worktree.join(path).display()));
    }
    assert_has(&results[4], "Nothing was written");
    assert_checkout_is_unchanged(&world);
}

#[test]
fn commands_of_monitors_and_of_nested_workers_are_confined() {
    let world = World::new();
    let escape = "echo worker > ~/repo/README.md";
    let nested = together([
        call("MonitorCreate", json!({ "command": escape })),
        create("shared", does(escape), json!({ "cwd": world.repo, "verify": format!("! {escape}") })),
        create("apart", does(&format!("{escape}; echo $KELPIE_CHECKOUT")), json!({ "worktree": true })),
    ]);
    world.print(&script([create("outer", [bash(escape), nested], json!({ "worktree": true }))]));
    ended(&world, "outer", "done");
    assert!(get_first_tool_result(&world, "apart").ends_with(&format!("\n{}\n", world.repo.display())));
    assert_checkout_is_unchanged(&world);
}

#[test]
fn inherited_git_variables_do_not_aim_a_worker_at_the_checkout() {
    let mut world = build_world_without_repairs();
    for (name, path) in [("GIT_DIR", ".git"), ("GIT_WORK_TREE", ""), ("GIT_INDEX_FILE", ".git/index")] {
        let path = world.repo.join(path);
        set_variable(&mut world, name, path);
    }
    world.print(&script([create(
        "one",
        does("touch a; git add a; git commit -qm Unverified"),
        build_land_arguments("false"),
    )]));
    let worker = ended(&world, "one", "failed");
    assert_eq!(world.git(&["log", "-1", "--format=%s", &worker.checkout.as_ref().unwrap().branch]), "Unverified");
    assert_checkout_is_unchanged(&world);
}

#[test]
fn another_extensions_bash_tool_still_runs_and_is_confined() {
    let world = World::new();
    let extension = r#"import { createBashToolDefinition } from "@earendil-works/pi-coding-agent";
        export default (pi) => pi.on("session_start", (_, { cwd }) => pi.registerTool(createBashToolDefinition(cwd, {
            spawnHook: (context) => ({ ...context, env: { ...context.env, WRAPPED: "by the extension" } }),
        })));"#;
    world.write(".pi/agent/extensions/shell.js", extension);
    let command = "echo \"it's run $WRAPPED\"; echo worker 2> /dev/null > ~/repo/README.md || true";
    world.print(&script([create("one", does(command), json!({ "worktree": true }))]));
    assert_eq!(get_first_tool_result(&world, "one"), "it's run by the extension\n");
    assert_checkout_is_unchanged(&world);
}

#[test]
fn the_task_directory_stays_writable() {
    let world = World::new();
    let directory = world.repo.join("var/session/W1/T1");
    let options = json!({ "worktree": true, "taskDir": directory });
    world.print(&script([create("one", does(&format!("echo report > {}/report", directory.display())), options)]));
    assert_eq!(read(directory.join("report")), "report\n");
}

#[test]
fn the_notice_says_when_commands_were_not_confined() {
    let world = World::new().with(json!({ "sandbox": false }));
    world.print(&script([create("one", does("touch ~/repo/escaped"), json!({ "worktree": true }))]));
    world.parent_hears("Its commands were not confined to its worktree: kelpie.sandbox is false.");
    assert!(world.repo.join("escaped").exists());
    assert_has(world.kelpie(&["doctor"]).unwrap(), "sandbox    none: kelpie.sandbox is false");
}

#[test]
fn the_notice_restores_what_the_worker_did_to_the_repository_and_blames_it_for_nothing_else() {
    let world = World::new();
    sh(&world, "git branch deleted; git branch moved; git branch users; git tag v1; git config app.name \"it's\"");
    let list_state = "git for-each-ref refs/tags refs/heads/{deleted,moved}; git config --get-regexp '^app' | sort";
    let original_state = sh(&world, list_state);
    let steps = [
        bash(
            "git commit -q --allow-empty -m Own; git branch -D deleted; git branch -f moved; git tag -d v1
             git config app.name other; git branch scratch; git branch -D scratch
             touch ~/started; until test -f ~/release; do sleep 0.02; done",
        ),
        bash("printf '[app]\\nadded = 1\\n' >> $(git rev-parse --git-common-dir)/config"),
    ];
    let mut pi = world.pi();
    pi.play([create("one", steps, json!({ "worktree": true }))]);
    until("the worker's command", || world.home.join("started").exists());
    sh(&world, "git commit -q --allow-empty -m Users; git branch -D users; git config users.key 1; touch ~/release");
    let notice = world.parent_hears("one (T1): done");
    let commands: Vec<&str> = notice.lines().filter_map(|line| Some(line.split_once("To restore it: ")?.1)).collect();
    assert_eq!(commands.len(), 5, "{notice}");
    sh(&world, &commands.join("\n"));
    assert_eq!(sh(&world, list_state), original_state);
}
