//! Kelpie's own Git commands are killed, meet a full disk, or race with the user's.

use kelpie_monitor::process;

use super::{create_landing_worker, write_script};
use crate::support::*;

/// Runs `hook` before each of Kelpie's own Git commands, with its verb in `$verb` and the real program in `$git`.
fn intercept_git(world: &mut World, hook: &str) {
    let git = world.run("sh", &["-c", "command -v git"]).unwrap();
    let script = format!(
        r#"git='{git}'
        for verb; do case $verb in -*|*=*) ;; *) break;; esac; done
        run_once() {{ mkdir "$HOME/seen-$1" 2> /dev/null; }}
        case $KELPIE_MARK in git-*) {hook};; esac
        exec "$git" "$@""#
    );
    write_script(world, "bin/git", &script);
    let directory = world.home.join("bin");
    let (_, search_path) = world.sandbox.env.iter_mut().find(|(name, _)| name == "PATH").unwrap();
    *search_path = std::env::join_paths([directory].into_iter().chain(std::env::split_paths(search_path))).unwrap();
}

fn assert_landed_cleanly(world: &World, name: &str) {
    let worker = world.worker_when(name, |worker| worker.phase.ending().is_some());
    assert_eq!((worker.state(), worker.repairs), ("landed", 0), "{:?}", worker.phase);
    world.worker_when(name, |worker| worker.worktree().is_none());
    assert_eq!(world.git(&["show", &format!("main:{name}.txt")]), name);
    assert_eq!(world.git(&["status", "--porcelain"]), "");
    assert_eq!(world.run("find", &[".git", "-name", "*.lock"]).unwrap(), "");
}

#[test]
fn each_killed_git_command_is_retried() {
    for kill in ["kill -9 $$", r#""$git" "$@"; kill -9 $$"#] {
        let mut world = World::new();
        intercept_git(&mut world, &format!(r#"if run_once "$verb"; then {kill}; fi"#));
        let mut pi = world.pi();
        let steps = [bash("echo one > one.txt"), after("go", say("done"))];
        pi.play([create("one", steps, json!({ "land": true, "verify": "true" }))]);
        world.request_of("one", 2);
        world.commit("The user's", &[("user.txt", "user\n")]).unwrap();
        world.open("go");
        assert_landed_cleanly(&world, "one");
        for verb in ["worktree", "commit", "merge", "read-tree", "update-ref"] {
            assert!(world.home.join(format!("seen-{verb}")).exists(), "{verb}");
        }
    }
}

#[test]
fn a_power_cut_during_an_operation_costs_no_repair() {
    for (condition, lock) in [
        (r#"test "$verb" = worktree && "$git" "$@""#, "packed-refs.lock"),
        (r#"test "$verb" = commit"#, "worktrees/repo/index.lock"),
        (r#"echo "$*" | grep -q 'kelpie: land'"#, "refs/heads/main.lock"),
    ] {
        let mut world = World::new();
        intercept_git(
            &mut world,
            &format!("if ! test -e ~/seen-cut && {condition} && run_once cut; then sleep 300; fi"),
        );
        let mut pi = world.pi();
        pi.play([create_landing_worker("one")]);
        let session = pi.session_file();
        until("the operation", || world.home.join("seen-cut").exists());
        until("every process to die", || world.processes().into_iter().map(process::kill_if_same).count() == 0);
        world.write(&format!("repo/.git/{lock}"), "");
        let _pi = Pi::start(&world, &["--session", &session]);
        assert_landed_cleanly(&world, "one");
    }
}

#[test]
fn a_switch_of_branch_during_a_landing_moves_only_the_target() {
    for condition in [r#"test "$verb" = read-tree -a "$PWD" = ~/repo"#, r#"echo "$*" | grep -q ORIG_HEAD"#] {
        let mut world = World::new();
        intercept_git(
            &mut world,
            &format!(r#"if {condition} && run_once switch; then "$git" -C ~/repo switch -qc other; fi"#),
        );
        let mut pi = world.pi();
        pi.play([create_landing_worker("one")]);
        assert_landed_cleanly(&world, "one");
        assert_eq!(world.git(&["branch", "--show-current"]), "other");
        assert_eq!(world.git(&["log", "--format=%s", "other"]), "Start");
    }
}

#[test]
fn a_worker_continues_by_itself_after_a_full_disk() {
    let mut world = World::new();
    let fail = r#"echo 'fatal: write error: No space left on device' >&2; exit 128"#;
    intercept_git(
        &mut world,
        &format!(r#"case $verb in worktree|add|commit) if run_once "$verb"; then {fail}; fi;; esac"#),
    );
    let mut pi = world.pi();
    pi.play([create_landing_worker("one")]);
    assert_landed_cleanly(&world, "one");
    assert!(world.home.join("seen-commit").exists());
}

#[test]
fn a_failed_discard_is_logged() {
    let mut world = World::new();
    intercept_git(&mut world, "if test -e ~/broken; then echo 'fatal: GIT-IS-BROKEN' >&2; exit 128; fi");
    let mut pi = world.pi();
    pi.play([create("one", [bash("echo 1 > one.txt"), say("done")], json!({ "worktree": true }))]);
    world.worker("one", "done");
    world.write("broken", "");
    assert_has(world.kelpie(&["clean", "--discard", "one"]).unwrap_err().to_string(), "could not be removed");
    assert_has(world.kelpie(&["log"]).unwrap(), "its worktree stays");
}
