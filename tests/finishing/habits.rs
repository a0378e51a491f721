//! What models and users do out of habit, with Git and in `verify`.

use super::*;

#[test]
fn a_worker_starts_and_lands_after_the_calls_before_it_in_the_same_message() {
    let world = World::new();
    let mut pi = world.pi();
    let branch_off = bash("git switch -qc feature; touch plan; git add plan; git commit -qm Plan");
    pi.play([together([branch_off, create("one", does("cp plan one"), lands())])]);
    assert_eq!(ended(&world, "one", "landed").land_on.as_deref(), Some("feature"));

    pi.play([create("two", does("touch two"), json!({ "worktree": true }))]);
    ended(&world, "two", "done");
    pi.play([together([bash("git switch -qc review"), call("AgentLand", json!({ "agent": "two" }))])]);
    assert_eq!(world.worker("two", "landed").land_on.as_deref(), Some("review"));
}

#[test]
fn verify_may_name_the_parents_checkout_only_for_what_is_ignored_there() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", ".venv\n")]).unwrap();
    world.write("venv/check", "test -f made");
    sh(&world, "ln -s ../venv .venv");
    world.write("repo-tools/check", "true");
    let (mut pi, top) = (world.pi(), world.repo.canonicalize().unwrap().display().to_string());
    let checked = |verify: &str| create("one", does("touch made"), json!({ "land": true, "verify": verify }));
    for verify in [format!("cd {top} && make"), format!("sh '{top}/new test.sh'"), "make -C ~/repo/".into()] {
        assert_has(&pi.play([checked(&verify)])[0], "would check your checkout and not the worker's");
    }
    pi.play([checked(&format!("sh {top}/.venv/check && sh {top}-tools/check"))]);
    ended(&world, "one", "landed");
}

#[test]
fn verify_and_monitors_run_in_the_shell_that_the_bash_tool_has() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    world.write("shell", "#!/bin/sh\nOWN=shell exec bash \"$@\"\n");
    world.write(".pi/agent/bin/fetched", "#!/bin/sh\necho \"$OWN-$1-program\"\n");
    sh(&world, "chmod +x ~/shell ~/.pi/agent/bin/fetched");
    world.configure(json!({ "shellPath": "~/shell", "shellCommandPrefix": "mine() { fetched prefix; }" })).unwrap();
    let mut pi = world.pi();
    pi.play([create("one", [], json!({ "verify": "mine" }))]);
    assert_eq!(&*ended(&world, "one", "verified").verify_output, "shell-prefix-program");
    pi.call("MonitorCreate", json!({ "command": "mine" }));
    world.parent_hears("shell-prefix-program");
}

#[test]
fn a_worker_in_a_worktree_cannot_take_the_users_stash() {
    let world = World::new();
    sh(&world, "echo private > README.md; git stash -q");
    let refused = [
        "git stash; true; git stash pop",
        "cd . && git -C . stash apply",
        "if true; then git stash; fi",
        "# Let's see the baseline\ngit stash pop; echo 'done'",
        "echo it\\'s $#; git stash pop; echo 'done'",
        "echo \"a\\\nb\"; git stash pop; echo \"done\"",
    ];
    let allowed =
        ["git stash list", "echo \"a|git stash\" 'b; git stash'", "cat <<'END'\ngit stash\nEND", "true # ; git stash"];
    world.print(&script([create("one", [together(refused.map(bash)), together(allowed.map(bash))], lands())]));
    ended(&world, "one", "unchanged");
    let results = world.request_of("one", 3).said(&["tool"]);
    let refusals: Vec<_> = results.iter().map(|result| result.contains("The stash is shared")).collect();
    assert_eq!(refusals, [refused.map(|_| true).as_slice(), &allowed.map(|_| false)].concat());
    assert_has(&results[refused.len()], "stash@{0}");
}

#[test]
fn commits_that_a_worker_drops_go_back_to_it_and_do_not_pass_for_landed() {
    for undo in ["git reset -q --hard HEAD~1", "git rm -q bad; git commit -q --amend --allow-empty -m Mended"] {
        let world = World::new();
        world.commit("Bad", &[("bad", "")]).unwrap();
        let steps = [does(undo), does("git reset -q --hard main; git revert --no-edit HEAD")].concat();
        world.print(&script([create("one", steps, lands())]));
        assert_has(world.request_of("one", 3).heard(), "has dropped commits of main");
        ended(&world, "one", "landed");
        assert_eq!(sh(&world, "ls"), "README.md");
    }
}

#[test]
fn a_branch_of_the_workers_own_is_neither_a_landing_nor_a_target() {
    let world = World::new();
    let mut pi = world.pi();
    let apart = || json!({ "worktree": true });
    pi.play([together([
        create("branches", does("git switch -qc feature; touch bad; git add .; git commit -qm Bad"), apart()),
        create("tried", does("touch tried"), apart()),
    ])]);
    ended(&world, "branches", "done");
    pi.call("AgentClose", json!({ "agent": "branches", "discard": true }));
    assert_has(reason(&ended(&world, "branches", "closed")), "discarded");

    world.git(&["switch", "--ignore-other-worktrees", branch(&ended(&world, "tried", "done"))]);
    assert_has(pi.call("AgentLand", json!({ "agent": "tried" })), "is the branch of tried itself");
    world.git(&["switch", "main"]);
    assert_has(world.kelpie(&["land", "tried"]).unwrap(), "Landed on main");
}

#[test]
fn conflict_markers_are_found_in_a_file_that_git_does_not_diff() {
    let world = World::new().with(json!({ "maxRepairs": 1 }));
    world.commit("Lock", &[(".gitattributes", "lock -diff\n"), ("lock", "old\n")]).unwrap();
    let mut pi = world.pi();
    pi.play([create("one", [does_until("go", "echo theirs > lock"), does("git add -A")].concat(), lands())]);
    world.request_of("one", 2);
    world.commit("Mine", &[("lock", "mine\n")]).unwrap();
    world.open("go");
    assert_has(reason(&ended(&world, "one", "failed")), "a merge conflict is unresolved");
    assert_eq!(read(world.repo.join("lock")), "mine\n");
}

#[test]
fn a_revert_under_way_holds_a_landing_however_git_stores_its_references() {
    let world = World::new();
    // A Git that is too old for this format uses its own.
    sh(&world, "rm -rf .git; GIT_DEFAULT_REF_FORMAT=reftable git init -qb main");
    world.commit("Start", &[]).unwrap();
    world.commit("Mistake", &[("README.md", "wrong\n")]).unwrap();
    world.git(&["revert", "--no-commit", "HEAD"]);
    world.print(&script([create("one", does("touch one"), lands())]));
    assert_has(reason(&ended(&world, "one", "not landed")), "a revert is under way on main");
}

#[test]
fn a_checkout_that_fails_leaves_no_worktree_and_no_branch() {
    let world = World::new();
    world.commit("Large", &[(".gitattributes", "*.bin filter=far\n"), ("model.bin", "x")]).unwrap();
    for (key, value) in [("clean", "cat"), ("smudge", "echo NO-SERVER >&2; false"), ("required", "true")] {
        world.git(&["config", &format!("filter.far.{key}"), value]);
    }
    world.print(&script([create("one", [], lands())]));
    assert_has(reason(&ended(&world, "one", "failed")), "git reset failed: NO-SERVER");
    assert_eq!(sh(&world, "git branch; git worktree list | grep -c ."), "* main\n1");
}
