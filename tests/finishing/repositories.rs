//! Unusual repositories, folders and names.

use super::*;

#[test]
fn a_worktree_that_cannot_be_made_is_refused_with_the_cause() {
    let world = World::new();
    sh(&world, "mkdir ../plain; git init -q ../empty; git clone -q --bare . ../bare; git clone -q . '../a\nb'");
    world.git(&["checkout", "--detach"]);
    let mut pi = world.pi();
    let cases = [
        ("../plain", "is not in a Git work tree"),
        ("../bare", "is not in a Git work tree"),
        ("../empty", "has no commit yet"),
        ("../absent", "is not a folder"),
        ("../a\nb", "holds a line break"),
        (".", "HEAD is detached"),
    ];
    let refusals = pi.play([together(cases.map(|(cwd, _)| create("one", [], json!({ "cwd": cwd, "land": true }))))]);
    refusals.iter().zip(cases).for_each(|(refusal, (_, cause))| assert_has(refusal, cause));
    assert!(world.workers().is_empty());

    pi.play([create("detached", does("touch made"), json!({ "worktree": true }))]);
    ended(&world, "detached", "done");
    assert_has(pi.call("AgentLand", json!({ "agent": "detached" })), "HEAD is detached");
    world.git(&["switch", "main"]);
    assert_has(world.kelpie(&["land", "detached"]).unwrap(), "Landed on main");
    assert!(world.repo.join("made").exists());
}

#[test]
fn a_parent_in_a_subfolder_of_an_oddly_named_worktree_lands_oddly_named_workers() {
    let mut world = World::new();
    world.commit("Deep", &[("sub dir/file", "x")]).unwrap();
    let linked = world.home.join("-it's \"a\" $(tree) 木");
    world.git(&["worktree", "add", "-b", "topic/$x;é", linked.to_str().unwrap()]);
    world.sandbox.repo = linked.join("sub dir");
    let names = ["--force", "$(touch ~/pwned)", "../../x.lock", "木 @{1}"];
    let workers = names.iter().enumerate().map(|(index, name)| {
        create(name, does(&format!("touch ./-{index}")), json!({ "land": true, "verify": "test -f file" }))
    });
    world.print(&script([together(workers)]));
    assert_eq!(world.workers().iter().map(|worker| worker.state()).collect::<Vec<_>>(), ["landed"; 4]);
    assert_eq!(sh(&world, "ls; git status --short; ls ~/repo/sub*"), "-0\n-1\n-2\n-3\nfile\nfile");
    assert!(!world.home.join("pwned").exists());
}

/// A repository with the submodule `lib`, and no repairs.
fn with_submodule() -> World {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    sh(&world, "git config --global protocol.file.allow always");
    sh(&world, "git clone -q . ../lib; git submodule -q add ../lib lib");
    world.commit("Add lib", &[]).unwrap();
    world
}

#[test]
fn submodules_are_left_alone_and_can_be_worked_in() {
    let world = with_submodule();
    world.print(&script([together([
        create("outside", does("touch outside"), lands()),
        create("inside", does("touch inside"), json!({ "cwd": "lib", "land": true })),
        create("astray", does("echo work > lib/astray"), lands()),
    ])]));
    ended(&world, "outside", "landed");
    ended(&world, "inside", "landed");
    assert_eq!(sh(&world, "ls outside lib; git -C lib status --short"), "outside\n\nlib:\nREADME.md\ninside");
    let astray = ended(&world, "astray", "failed");
    assert_has(reason(&astray), "it wrote into a submodule");
    assert_has(world.kelpie(&["clean"]).unwrap(), "kept     astray");
    assert_eq!(read(astray.folder().join("lib/astray")), "work\n");
}

#[test]
fn a_workers_own_worker_lands_on_its_branch_and_from_there_on_the_users() {
    let world = World::new();
    let inner = create("inner", does("touch inner"), lands());
    let checked = json!({ "land": true, "verify": "test -f inner" });
    world.print(&script([create("outer", [bash("touch outer"), inner], checked)]));
    assert_eq!(ended(&world, "inner", "landed").land_on.as_deref(), Some(branch(&ended(&world, "outer", "landed"))));
    assert_eq!(sh(&world, "ls"), "README.md\ninner\nouter");
}

#[test]
fn a_submodule_that_a_worker_checks_out_neither_loses_work_nor_holds_its_worktree() {
    let world = with_submodule();
    let mut pi = world.pi();
    let init = "git submodule -q update --init";
    let inside = format!("{init}; cd lib; git commit -q --allow-empty -m Private");
    pi.play([together([
        create("builder", does_until("go", &format!("{init}; touch built")), lands()),
        create("astray", does(&inside), lands()),
    ])]);
    assert_has(reason(&ended(&world, "astray", "failed")), "it wrote into a submodule");
    assert_has(world.kelpie(&["clean"]).unwrap(), "kept     astray");

    world.request_of("builder", 2);
    sh(&world, "git -C lib commit -q --allow-empty -m Unpushed; git commit -qam Update");
    let updated = world.git(&["rev-parse", "main:lib"]);
    world.open("go");
    world.worker_when("builder", |worker| worker.state() == "landed" && worker.worktree().is_none());
    assert_eq!(world.git(&["rev-parse", "main:lib"]), updated);
}

#[test]
fn a_sparse_checkout_takes_new_files_outside_its_cone() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    sh(&world, "mkdir a b; touch a/f b/f; git add .; git commit -qm Parts; git sparse-checkout set --cone a");
    let residue = json!({ "land": true, "verify": "test -f new/f && mkdir -p out && touch out/log" });
    let mut pi = world.pi();
    pi.play([create("one", does_until("go", "mkdir new; touch new/f"), residue)]);
    world.request_of("one", 2);
    world.commit("Meanwhile", &[("a/f", "changed\n")]).unwrap();
    world.open("go");
    ended(&world, "one", "landed");
    assert_eq!(world.git(&["ls-tree", "-r", "--name-only", "main"]), "README.md\na/f\nb/f\nnew/f");
}

#[test]
fn context_above_the_checkout_and_hooks_that_a_worktree_lacks_reach_it() {
    let mut world = World::new().with(json!({ "maxRepairs": 0 }));
    world.write("code/AGENTS.md", "HOUSE-RULES");
    sh(&world, "git clone -q . ../code/project");
    world.sandbox.repo = world.home.join("code/project");
    world.write("code/project/.git/hooks/pre-commit", "#!/bin/sh\necho NOT-LINTED; exit 1\n");
    sh(&world, "chmod +x .git/hooks/pre-commit; git config core.hooksPath .git/hooks");
    world.print(&script([create("one", does("touch one"), lands())]));
    assert_has(reason(&ended(&world, "one", "failed")), "NOT-LINTED");
    assert_eq!(world.request_of("one", 2).body.to_string().matches("HOUSE-RULES").count(), 1);
}

#[test]
fn a_submodule_may_be_moved_to_a_published_tag_that_no_branch_holds() {
    let world = with_submodule();
    let tagged = sh(&world, "cd ../lib; git tag v2 $(git commit-tree -p HEAD -m Two 'HEAD^{tree}'); git rev-parse v2");
    let bump = "git submodule -q update --init; cd lib; git fetch -q origin tag v2; git checkout -q v2";
    world.print(&script([create("one", does(bump), lands())]));
    ended(&world, "one", "landed");
    assert_eq!(world.git(&["rev-parse", "main:lib"]), tagged);
}

#[test]
fn a_daemon_that_git_leaves_behind_holds_up_no_later_order() {
    let world = World::new();
    hook(&world, "post-commit", "git credential-cache--daemon ~/run/cache/socket > /dev/null 2>&1 &");
    world.print(&script([create("one", does("touch one"), json!({ "worktree": true }))]));
    ended(&world, "one", "done");
    until("Git's daemon", || !world.running("credential-cache--daemon").is_empty());
    world.kelpie(&["land", "one"]).unwrap();
    assert!(!world.running("credential-cache--daemon").is_empty(), "the landing waited for it to end");
}
