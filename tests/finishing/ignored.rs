//! Files that Git ignores: the user's configuration of Pi, and what a worker makes.

use super::*;

#[test]
fn the_projects_ignored_rules_skills_and_extensions_apply_in_a_worktree_and_never_land() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "AGENTS.md\n.pi/\n")]).unwrap();
    world.write("repo/AGENTS.md", "HOUSE-RULES");
    world.write("repo/.pi/skills/ship/SKILL.md", "---\nname: ship\ndescription: HOW-TO-SHIP\n---\nSo.");
    let guard = r#"export default (pi) => pi.on("tool_call", ({ input }) =>
        input.command === "touch deployed" ? { block: true, reason: "GUARDED" } : undefined);"#;
    world.write("repo/.pi/extensions/guard.js", guard);
    // Only an uncommitted rule ignores this one.
    world.write("repo/.agents/draft", "");
    world.write("repo/.gitignore", "AGENTS.md\n.pi/\n.agents/\n");
    let mut pi = Pi::start(&world, &["--approve"]);
    pi.play([together([
        create("one", [bash("touch deployed"), bash("touch one")], lands()),
        create("idle", [], lands()),
    ])]);
    let request = world.request_of("one", 2).body.to_string();
    for part in ["HOUSE-RULES", "HOW-TO-SHIP", "GUARDED"] {
        assert_has(&request, part);
    }
    for name in ["one", "idle"] {
        world.worker_when(name, |worker| worker.has_succeeded() && worker.worktree().is_none());
    }
    assert_eq!(world.git(&["ls-tree", "-r", "--name-only", "main"]), ".gitignore\nREADME.md\none");
    assert_eq!(read(world.repo.join(".pi/extensions/guard.js")), guard);
    assert!(!world.parent_hears("one (T1): landed").contains("Git ignores"));
}

#[test]
fn a_source_file_that_git_ignores_is_named_and_outlives_the_worktree() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "lib/\nbuild/\n")]).unwrap();
    let work = "mkdir -p web/lib build; echo x=1 > web/lib/util.sh; touch web/main.sh; seq 300000 > build/out";
    let mut pi = world.pi();
    pi.play([create("one", does(work), lands())]);
    let one = world.worker_when("one", |worker| worker.state() == "landed" && worker.worktree().is_none());
    let attic = one.checkout.as_ref().unwrap().attic.as_ref().unwrap();
    let heard = world.parent_hears("Git ignores these, so they never land: build, web/lib.");
    assert_has(heard, attic.to_str().unwrap());
    assert_eq!(read(attic.join("web/lib/util.sh")), "x=1\n");
    assert!(attic.join("build/out").exists());
}

#[test]
fn nothing_that_a_worker_does_to_its_copies_reaches_the_users_or_lands() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "AGENTS.md\n.pi/\n")]).unwrap();
    let own = ["AGENTS.md", ".pi/skills/ship/notes", ".pi/keys", ".pi/npm/node_modules/tool/run"];
    own.iter().for_each(|path| drop(world.write(&format!("repo/{path}"), "mine")));
    sh(&world, "ln -s tool .pi/npm/node_modules/alias; seq 300000 > .pi/history.log");
    let edits = "cat .pi/npm/node_modules/alias/run; ls .pi; echo theirs > AGENTS.md; rm -r .pi/skills/ship; touch a";
    let mut pi = world.pi();
    pi.play([create("edits", does(edits), lands())]);
    world.parent_hears("so they never land: AGENTS.md.");
    assert_eq!(world.request_of("edits", 2).said(&["tool"]), ["minekeys\nnpm\nskills\n"]);

    pi.play([create("scaffolds", does("echo dist > .gitignore"), lands())]);
    ended(&world, "scaffolds", "landed");
    assert_eq!(world.git(&["ls-tree", "-r", "--name-only", "main"]), ".gitignore\nREADME.md\na");
    assert_eq!(own.map(|path| read(world.repo.join(path))), ["mine"; 4]);
}

#[test]
fn copies_that_a_worker_stages_or_commits_stay_out_of_the_history() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", ".pi/\n")]).unwrap();
    sh(&world, "mkdir .pi; echo secret > .pi/keys; touch .pi/unreadable; chmod 0 .pi/unreadable");
    let steps = [
        does("echo dist > .gitignore; git add -Af; git commit -qm Scaffold"),
        does("git rm -rq --cached .pi; git commit -qm Untrack"),
        does("git reset -q main; git add -Af"),
    ];
    world.print(&script([create("one", steps.concat(), lands())]));
    for request in [3, 5] {
        assert_has(world.request_of("one", request).heard(), "none of them has these:\n.pi/keys");
    }
    assert_eq!(ended(&world, "one", "landed").repairs, 2);
    assert_eq!(world.git(&["log", "--format=%s", "main", "--", ".pi"]), "");
    assert_eq!(sh(&world, "cat .gitignore .pi/keys"), "dist\nsecret");
}
