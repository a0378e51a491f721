//! Parents in linked worktrees, bare layouts, encrypted repositories and the home directory.

use super::*;

#[test]
fn a_parent_in_a_linked_worktree_passes_on_its_cone_and_identity() {
    let mut world = World::new();
    world.commit("Parts", &[("a/file", ""), ("b/file", "")]).unwrap();
    world.write("identity", "[user]\nemail = topic@example.com\n");
    sh(
        &world,
        "git sparse-checkout set a; git config --global includeIf.onbranch:topic.path ~/identity
         git worktree add -q ../linked -b topic; cd ../linked; git sparse-checkout set b
         git config --worktree user.name Linked",
    );
    world.sandbox.repo = world.home.join("linked");
    let work = "ls; touch b/own; git add b; git commit -qm Own; touch b/rest; touch ~/repo/escaped 2> /dev/null; true";
    world.print(&script([create("one", does(work), lands())]));
    assert_eq!(get_first_tool_result(&world, "one"), "README.md\nb\n");
    assert_eq!(sh(&world, "git log -2 --format='%an %ae' | uniq"), "Linked topic@example.com");
    assert!(!world.home.join("repo/escaped").exists());
}

#[test]
fn a_bare_layout_works_from_a_worktree_and_names_those_elsewhere() {
    let mut world = World::new();
    sh(&world, "git clone -q --bare . ../project.git; git -C ../project.git worktree add -q main main");
    world.sandbox.repo = world.home.join("project.git/main");
    let mut pi = world.pi();
    let refusal = pi.play([create("outside", [], json!({ "cwd": "..", "land": true }))]);
    assert_has(&refusal[0], &format!("Set cwd to one of the repository's worktrees: {}", world.repo.display()));
    pi.play([create("one", does("touch feature $KELPIE_CHECKOUT/escaped"), build_land_arguments("git status"))]);
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\nfeature");
}

#[test]
fn a_filter_finds_git_crypts_key_in_the_worktrees_git_directory() {
    let world = World::new();
    let filter = "test -f $(git rev-parse --git-dir)/git-crypt/keys/default && tr a-z n-za-m";
    world.write("repo/.git/git-crypt/keys/default", "");
    for (key, value) in [("smudge", filter), ("clean", filter), ("required", "true")] {
        world.git(&["config", &format!("filter.git-crypt.{key}"), value]);
    }
    world.commit("Encrypt", &[(".gitattributes", "private filter=git-crypt\n"), ("private", "plain\n")]).unwrap();
    world.print(&script([create("one", does("cat private; echo more >> private"), lands())]));
    assert_eq!(get_first_tool_result(&world, "one"), "plain\n");
    wait_for_removal(&world, "one");
    assert_eq!(sh(&world, "cat private; git show main:private"), "plain\nmore\ncynva\nzber");
}

#[test]
fn a_repository_of_dotfiles_protects_only_its_tracked_files() {
    let mut world = World::new();
    sh(
        &world,
        "cd; echo '*' > .gitignore; echo user > .profile; git init -qb main; git add -f .profile .gitignore; git commit -qm Start",
    );
    world.sandbox.repo = world.home.clone();
    let work = "ls -A; echo escaped > ~/.profile; touch ~/tmp/cache; echo worker >> .profile";
    world.print(&script([create("one", does(work), build_land_arguments("git status"))]));
    assert!(!get_first_tool_result(&world, "one").contains("repo"));
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "cat .profile tmp/cache"), "user\nworker");
}
