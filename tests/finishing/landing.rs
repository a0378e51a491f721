//! Landing while the user, and other sessions, use the repository.

use super::*;

/// Starts workers that land, and returns when each has run its command and waits at the gate of its name.
fn poised(world: &World, pi: &mut Pi, jobs: &[(&str, &str)]) {
    pi.play([together(jobs.iter().map(|(name, command)| create(name, does_until(name, command), lands())))]);
    jobs.iter().for_each(|(name, _)| drop(world.request_of(name, 2)));
}

#[track_caller]
fn release(world: &World, name: &str, state: &str) -> Arc<Worker> {
    world.open(name);
    ended(world, name, state)
}

#[test]
fn the_users_edits_are_never_overwritten() {
    let world = World::new();
    world.commit("More", &[("staged", "old\n")]).unwrap();
    let mut pi = world.pi();
    let jobs = [
        ("edited", "echo theirs > README.md"),
        ("untracked", "echo theirs > new"),
        ("ignored", "echo theirs > secret"),
        ("beside", "touch beside"),
    ];
    poised(&world, &mut pi, &jobs);
    sh(&world, "echo mine | tee README.md new secret staged; git add staged");
    sh(&world, "git config merge.autoStash true; git config branch.main.mergeOptions --squash");
    for name in ["edited", "untracked"] {
        assert_has(reason(&release(&world, name, "not landed")), "is in the way");
    }
    world.open("ignored");
    ended(&world, "ignored", "not landed");
    sh(&world, "echo secret > .git/info/exclude");
    assert_has(world.kelpie(&["land", "ignored"]).unwrap_err().to_string(), "is in the way");
    let lock = world.write("repo/.git/index.lock", "");
    assert_has(reason(&release(&world, "beside", "not landed")), "index.lock");
    std::fs::remove_file(lock).unwrap();
    world.kelpie(&["land", "beside"]).unwrap();
    assert_eq!(sh(&world, "cat README.md new secret staged"), "mine\nmine\nmine\nmine");
    assert_eq!(world.git(&["status", "--short"]), " M README.md\nM  staged\n?? new");
    world.git(&["cat-file", "-e", "main:beside"]);
    world.parent_hears("AgentLand merges it");

    sh(&world, "git config --unset branch.main.mergeOptions; git checkout README.md");
    world.kelpie(&["land", "edited"]).unwrap();
    assert_eq!(read(world.repo.join("README.md")), "theirs\n");
}

#[test]
fn a_moved_amended_switched_rebasing_or_deleted_branch_is_handled_safely() {
    let world = World::new();
    world.commit("Oops", &[("password", "x\n")]).unwrap();
    let mut pi = world.pi();
    let names = ["moved", "amended", "rebasing", "switched", "deleted"];
    let commands = names.map(|name| format!("touch {name}"));
    poised(&world, &mut pi, &names.into_iter().zip(commands.iter().map(String::as_str)).collect::<Vec<_>>());

    world.commit("Meanwhile", &[("mine", "x\n")]).unwrap();
    release(&world, "moved", "landed");
    assert_eq!(world.git(&["log", "-1", "--format=%s", "main^"]), "Meanwhile");

    sh(&world, "git reset -q --hard main~2; git rm -q password; git commit -q --amend --allow-empty -m Mended");
    release(&world, "amended", "landed");
    assert_eq!(sh(&world, "ls; git log --format=%s -- password"), "README.md\namended");

    sh(&world, "git rebase -q --exec false HEAD~1 || true");
    let tip = world.git(&["rev-parse", "main"]);
    assert_has(reason(&release(&world, "rebasing", "not landed")), "a rebase is under way on main");
    assert_eq!(world.git(&["rev-parse", "main"]), tip);

    sh(&world, "git rebase --abort; git switch -qc other");
    release(&world, "switched", "landed");
    assert_eq!(sh(&world, "git status --short --branch; git diff --name-only other main"), "## other\nswitched");

    world.git(&["branch", "-D", "main"]);
    let deleted = release(&world, "deleted", "not landed");
    assert_has(reason(&deleted), "main no longer exists");
    world.git(&["cat-file", "-e", &format!("{}:deleted", branch(&deleted))]);
}

#[test]
fn a_conflict_lands_only_once_the_worker_has_resolved_it() {
    let world = World::new();
    world.commit("Files", &[("image", "\0old"), ("gone", "old\n"), ("text", "old\n")]).unwrap();
    let mut pi = world.pi();
    let worker =
        |name: &str, edit: &str, repair: &str| create(name, [does_until("go", edit), does(repair)].concat(), lands());
    pi.play([together([
        worker("binary", r"printf '\0theirs' > image", "true"),
        worker("deleted", "echo theirs > gone", "true"),
        worker("staged", "echo theirs > text", "git add text"),
        worker("committed", "echo theirs > text", "git commit -qam Resolved"),
        worker("decides", "echo theirs > gone; touch decided", "git rm -q gone"),
    ])]);
    ["binary", "deleted", "staged", "committed", "decides"].iter().for_each(|it| drop(world.request_of(it, 2)));
    sh(&world, r"printf '\0mine' > image; rm gone; echo mine > text; git commit -qam Mine");
    world.open("go");
    for name in ["binary", "deleted", "staged", "committed"] {
        assert_has(reason(&ended(&world, name, "failed")), "a merge conflict is unresolved");
    }
    ended(&world, "decides", "landed");
    assert_eq!(sh(&world, "git status --short; git diff --name-only main^ main"), "decided");
}

#[test]
fn edits_made_in_a_merge_survive_a_rewritten_target() {
    let world = World::new();
    let mut pi = world.pi();
    let repair = "git checkout -q --ours README.md; echo repaired > extra";
    let steps = [does_until("first", "echo theirs > README.md"), does_until("second", repair)].concat();
    pi.play([create("one", steps, lands())]);
    world.request_of("one", 2);
    world.commit("Mine", &[("README.md", "mine\n"), ("password", "x")]).unwrap();
    world.open("first");
    world.request_of("one", 4);
    sh(&world, "git rm -q password; git commit -q --amend -m Mended");
    world.open("second");
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "ls; cat README.md extra"), "README.md\nextra\ntheirs\nrepaired");
}

#[test]
fn two_sessions_take_turns_and_the_merged_tree_is_verified() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    let verify = "test $(ls *.part | wc -l) = 1 || { echo TOO-MANY; false; }";
    let _sessions = ["left", "right"].map(|name| {
        let mut pi = world.pi();
        let steps = does_until("go", &format!("touch {name}.part"));
        pi.play([create(name, steps, json!({ "land": true, "verify": verify }))]);
        world.request_of(name, 2);
        pi
    });
    world.open("go");
    let mut workers = ["left", "right"].map(|name| world.worker_when(name, |it| it.outcome().is_some()));
    workers.sort_by_key(|worker| worker.state());
    assert_eq!([workers[0].state(), workers[1].state()], ["failed", "landed"]);
    assert_has(reason(&workers[0]), "with main merged in");
    assert_has(reason(&workers[0]), "TOO-MANY");
    assert_eq!(sh(&world, "ls *.part"), format!("{}.part", workers[1].name));
}

#[test]
fn workers_that_all_edit_one_spot_each_resolve_one_conflict() {
    let resolve = "sed -e '/^[<=>]\\{7\\}/d' README.md > merged; mv merged README.md";
    let world = World::with_brain(move |request, _| {
        let is_repair = request.messages().last()?["content"].to_string().contains("[Kelpie] Repair");
        (is_repair && request.is_worker()).then(|| Reply::bash(resolve))
    });
    let mut pi = world.pi();
    let names = ["a", "b", "c", "d", "e", "f"];
    let commands = names.map(|name| format!("echo {name} >> README.md"));
    poised(&world, &mut pi, &names.into_iter().zip(commands.iter().map(String::as_str)).collect::<Vec<_>>());
    world.open("*");
    assert_eq!(names.map(|name| ended(&world, name, "landed").repairs).iter().sum::<u32>(), 5);
    assert_eq!(sh(&world, "sort README.md"), "a\nb\nc\nd\ne\nf\nstart");
}

#[test]
fn an_order_to_land_goes_to_the_current_branch_unless_another_was_promised_and_exists() {
    let world = World::new();
    let mut pi = world.pi();
    pi.play([create("reviewed", does("touch reviewed"), json!({ "worktree": true }))]);
    poised(&world, &mut pi, &[("promised", "touch promised")]);
    ended(&world, "reviewed", "done");
    sh(&world, "git switch -qc pr");
    assert_has(world.kelpie(&["land", "reviewed"]).unwrap(), "Landed on pr");
    assert_eq!(world.git(&["ls-tree", "--name-only", "main"]), "README.md");

    sh(&world, "git branch -qD main");
    release(&world, "promised", "not landed");
    assert_has(world.kelpie(&["land", "promised"]).unwrap(), "Landed on pr");
    assert_eq!(sh(&world, "ls"), "README.md\npromised\nreviewed");

    tell(&mut pi, "promised", [say("IT-IS-EMPTY")]);
    assert_has(world.parent_hears("IT-IS-EMPTY"), "Its earlier work has landed");
    ended(&world, "promised", "done");
}
