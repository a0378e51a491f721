//! `includeUncommitted`.

use super::*;

const LIST_STATE: &str = "git status --short; git log --format=%s; git stash list";

fn build_options(verify: &str) -> Value {
    json!({ "includeUncommitted": true, "land": true, "verify": verify })
}

#[test]
fn the_change_arrives_in_the_working_files_and_can_be_undone() {
    let world = World::new();
    world.commit("More", &[("deleted", ""), ("obsolete", "old\n")]).unwrap();
    sh(
        &world,
        "echo staged >> README.md; git add README.md; echo unstaged >> README.md; echo first > draft; rm deleted",
    );
    let original_state = sh(&world, &format!("{LIST_STATE}; cat README.md draft obsolete"));
    let edit = "ls; cat README.md; echo second >> draft; git rm -q obsolete; printf '\\0' > binary";
    world.print(&script([create("one", does(edit), build_options("grep first draft"))]));
    assert_eq!(get_first_tool_result(&world, "one"), "README.md\ndraft\nobsolete\nstart\nstaged\nunstaged\n");
    wait_for_removal(&world, "one");
    let expected = "MM README.md\n D deleted\n D obsolete\n?? binary\n?? draft\nMore\nStart\nfirst\nsecond";
    assert_eq!(sh(&world, &format!("{LIST_STATE}; cat draft")), expected);
    let notice = world.parent_hears("Applied to the working files");
    sh(&world, notice.split_once("repository's root: ").unwrap().1.lines().next().unwrap());
    assert_eq!(sh(&world, &format!("{LIST_STATE}; cat README.md draft obsolete")), original_state);
}

#[test]
fn the_users_later_edits_are_merged_and_checked() {
    let world = World::new();
    sh(&world, "seq 9 > draft");
    let mut pi = world.pi();
    pi.play([create("one", does_until("go", "echo worker >> draft"), build_options("head -1 draft >> ~/checked"))]);
    world.request_of("one", 2);
    sh(&world, "(echo user; seq 9) > draft");
    world.open("go");
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "cat draft ~/checked | xargs"), "user 1 2 3 4 5 6 7 8 9 worker 1 user");
}

#[test]
fn a_conflict_with_the_users_later_edit_goes_to_the_worker() {
    let world = World::new();
    world.write("repo/draft", "first\n");
    let steps = [does_until("go", "echo worker > draft"), does("grep -v '^[<=>]' draft > new; mv new draft")];
    let mut pi = world.pi();
    pi.play([create("one", steps.concat(), build_options("true"))]);
    world.request_of("one", 2);
    world.write("repo/draft", "user\n");
    world.open("go");
    assert_eq!(ended(&world, "one", "landed").repairs, 1);
    assert_eq!(read(world.repo.join("draft")), "worker\nuser\n");
}

#[test]
fn a_file_that_the_user_edits_during_the_check_is_not_overwritten() {
    let world = World::new();
    let verify = "test ! -f trigger || { touch ~/started; until test -f ~/release; do sleep 0.02; done; }";
    let mut pi = world.pi();
    pi.play([create("one", does_until("go", "echo worker > README.md"), build_options(verify))]);
    world.request_of("one", 2);
    world.write("repo/trigger", "");
    world.open("go");
    until("the second check", || world.home.join("started").exists());
    sh(&world, "echo user > README.md; touch ~/release");
    assert_has(reason(&ended(&world, "one", "not landed")), "README.md");
    assert_eq!(read(world.repo.join("README.md")), "user\n");
}

#[test]
fn a_dependent_does_not_commit_the_users_uncommitted_changes() {
    let world = World::new();
    world.write("repo/draft", "user\n");
    world.print(&script([together([
        create("first", does("echo first >> draft"), json!({ "includeUncommitted": true })),
        create("second", does("echo second >> draft"), json!({ "after": ["first"], "land": true })),
    ])]));
    ended(&world, "second", "landed");
    assert_eq!(sh(&world, &format!("{LIST_STATE}; cat draft")), "?? draft\nStart\nuser\nfirst\nsecond");
}

#[test]
fn no_ignored_or_untracked_file_of_the_users_is_destroyed() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "*.local\nout\n"), ("conf/a", "")]).unwrap();
    sh(&world, "echo user | tee conf/mine.local out > notes");
    let edits = [
        ("directory", "rm -r conf; touch conf"),
        ("file", "rm out; mkdir out; touch out/x; git add -f out"),
        ("untracked", "git rm -q --cached notes; echo notes >> .gitignore"),
    ];
    world.print(&script([together(edits.map(|(name, edit)| create(name, does(edit), build_options("true"))))]));
    assert_has(reason(&ended(&world, "directory", "not landed")), "conf/mine.local");
    assert_has(reason(&ended(&world, "file", "not landed")), "overwritten: out");
    ended(&world, "untracked", "landed");
    assert_eq!(sh(&world, "cat conf/mine.local out notes | xargs"), "user user user");
}
