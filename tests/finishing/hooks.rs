//! The user's Git hooks, in a worker's worktree.

use super::*;

#[test]
fn a_rule_for_commit_messages_costs_no_repair_once_the_worker_has_met_it() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    hook(&world, "commit-msg", r#"head -1 "$1" | grep -q '^feat: '"#);
    let part = |name: &str, more| {
        let work = format!("touch {name}; git add .; git commit -qm 'feat: {name}'; touch {name}.rest");
        create(name, does(&work), more)
    };
    let last = json!({ "land": true, "after": ["a", "b", "c"] });
    let apart = json!({ "worktree": true });
    world.print(&script([together([part("a", lands()), part("b", lands()), part("c", apart), part("d", last)])]));
    ended(&world, "d", "landed");
    assert_eq!(sh(&world, "ls | xargs"), "README.md a a.rest b b.rest c c.rest d d.rest");
    assert_eq!(sh(&world, "git log --format=%s | grep -v '^feat: '"), "Start");
}

#[test]
fn a_merge_that_a_hook_refuses_is_the_workers_to_finish() {
    let world = World::new();
    hook(&world, "pre-merge-commit", "echo NOT-INSTALLED >&2; exit 1");
    let mut pi = world.pi();
    pi.play([create("one", [does_until("go", "touch one"), does("git commit -q --no-edit")].concat(), lands())]);
    world.request_of("one", 2);
    world.commit("Meanwhile", &[("mine", "")]).unwrap();
    world.open("go");
    let repair = world.request_of("one", 3).heard();
    assert_has(&repair, "merging main was refused by a hook");
    assert_has(&repair, "NOT-INSTALLED");
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\nmine\none");
}

#[test]
fn hooks_in_an_ignored_folder_bind_the_workers_own_commits_too() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    world.write("repo/.husky/_/.gitignore", "*");
    world.write("repo/.husky/_/pre-commit", "#!/bin/sh\necho NOT-LINTED; exit 1\n");
    sh(&world, "chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_");
    world.print(&script([create("one", does("touch one; git add .; git commit -qm Mine"), lands())]));
    assert_has(world.request_of("one", 2).heard(), "NOT-LINTED");
    assert_has(reason(&ended(&world, "one", "failed")), "NOT-LINTED");
}

#[test]
fn a_worktree_whose_hooks_were_installed_anew_goes_once_it_has_landed() {
    let world = World::new();
    world.write("repo/.husky/_/.gitignore", "*");
    world.write("repo/.husky/_/husky.sh", "old");
    world.git(&["config", "core.hooksPath", ".husky/_"]);
    let mut pi = world.pi();
    pi.play([create("one", does("echo new > .husky/_/husky.sh; touch one"), lands())]);
    world.worker_when("one", |worker| worker.state() == "landed" && worker.worktree().is_none());
    assert!(!world.parent_hears("one (T1): landed").contains("Git ignores"));
    assert_eq!(read(world.repo.join(".husky/_/husky.sh")), "old");
}
