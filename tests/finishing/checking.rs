//! Committing for a worker, `verify`, and repairs.

use super::*;

#[test]
fn failing_output_goes_back_to_the_worker_and_then_to_the_parent() {
    let world = World::new().with(json!({ "maxRepairs": 1 }));
    world.write("repo/draft", "mine");
    let mut pi = world.pi();
    let verify = "echo saw-$(cat n); echo junk > junk; test $(cat n) = 2";
    let mends = [does("echo 1 > n; ls"), does("echo $(($(cat n) + 1)) > n")].concat();
    let started = pi.play([together([
        create("mends", mends, json!({ "worktree": true, "verify": verify })),
        create("stuck", does("echo 7 > n"), json!({ "land": true, "verify": verify })),
        create("here", [say("Done.")], json!({ "verify": "test -f draft" })),
    ])]);
    assert_has(&started[0], "uncommitted changes, which this worker does not see");
    assert!(!started[2].contains("uncommitted"));

    let mends = ended(&world, "mends", "verified");
    let told = world.request_of("mends", 3);
    assert_has(told.heard(), "Repair 1 of 1");
    assert_has(told.heard(), "saw-1");
    assert_has(told.system(), mends.folder().to_str().unwrap());
    assert!(!told.body.to_string().contains(world.repo.to_str().unwrap()), "it is told only its own path");
    assert_eq!(world.git(&["ls-tree", "--name-only", branch(&mends)]), "README.md\nn");
    assert!(!mends.folder().starts_with(&world.repo) && !mends.folder().join("junk").exists());

    let stuck = ended(&world, "stuck", "failed");
    assert_has(world.parent_hears("after 1 repair\nsaw-7"), branch(&stuck));
    ended(&world, "here", "verified");
    assert_eq!(sh(&world, "git log --format=%s; git status --short"), "Start\n?? draft");
}

#[test]
fn verify_is_ended_at_its_time_limit_with_what_it_started() {
    let world = World::new().with(json!({ "maxRepairs": 0, "verifyMinutes": 0.02 }));
    let verify = json!({ "land": true, "verify": "sleep 7171 & sleep 7172" });
    world.print(&script([create("slow", does("touch a"), verify)]));
    world.parent_hears("ran past its limit");
    assert_eq!(world.running("sleep 717"), []);
    assert!(!world.repo.join("a").exists());
}

#[test]
fn an_edit_made_while_verify_runs_is_set_aside_and_not_destroyed() {
    let world = World::new();
    let mut pi = world.pi();
    let verify = "touch ~/began; until test -f ~/edited; do sleep 0.02; done";
    pi.play([create("one", does("touch a"), json!({ "land": true, "verify": verify }))]);
    until("verify", || world.home.join("began").exists());
    for file in ["README.md", "notes"] {
        std::fs::write(world.worker("one", "checking").folder().join(file), "by hand").unwrap();
    }
    world.write("edited", "");
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "ls; cat README.md"), "README.md\na\nstart");
    assert_eq!(sh(&world, "git show kelpie/set-aside:README.md kelpie/set-aside:notes"), "by handby hand");
}

#[test]
fn what_is_verified_is_what_was_committed_whatever_hooks_do() {
    let world = World::new().with(json!({ "maxRepairs": 1 }));
    hook(
        &world,
        "pre-commit",
        "if test -f ugly; then echo LINT-SAYS-NO; exit 1; fi
         if test -f odd; then echo nothing to commit; exit 1; fi
         if test -f format; then echo tidy > format; fi",
    );
    let checked = |verify: &str| json!({ "land": true, "verify": verify });
    world.print(&script([together([
        create("linted", [does("touch ugly"), does("mv ugly neat")].concat(), lands()),
        create("refused", does("echo work > odd"), checked("true")),
        create("formatted", does("echo messy > format"), checked("grep tidy format")),
        create("nested", does("git clone -q . inner"), checked("test -f inner/README.md")),
    ])]));
    assert_has(world.request_of("linted", 3).heard(), "LINT-SAYS-NO");
    assert_eq!(read(ended(&world, "refused", "failed").folder().join("odd")), "work\n");
    assert_has(reason(&ended(&world, "nested", "failed")), "holds other repositories");
    assert_eq!(sh(&world, "git ls-tree --name-only main; git show main:format"), "README.md\nformat\nneat\ntidy");
}

#[test]
fn what_an_interrupted_verify_wrote_is_not_taken_for_the_workers_work() {
    let world = World::new().with(json!({ "maxConcurrentChecks": 2 }));
    let mut pi = world.pi();
    let worker = |name: &str| {
        let verify = format!("touch junk ~/{name}; until test -f ~/go; do sleep 0.02; done");
        create(name, does(&format!("touch {name}")), json!({ "land": true, "verify": verify }))
    };
    pi.play([together([worker("stopped"), worker("crashed")])]);
    until("both verifying", || ["stopped", "crashed"].iter().all(|name| world.home.join(name).exists()));
    world.kelpie(&["stop", "stopped"]).unwrap();
    let stopped = ended(&world, "stopped", "stopped");
    assert_eq!(world.git(&["ls-tree", "--name-only", branch(&stopped)]), "README.md\nstopped");
    kill(world.daemon());
    world.write("go", "");
    ended(&world, "crashed", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\ncrashed");
}

#[test]
fn what_a_worker_leaves_running_is_gone_before_its_work_is_committed_and_verified() {
    let world = World::new().with(json!({ "maxRepairs": 0 }));
    let server = "(while :; do echo x >> server.log; sleep 0.01; done) > /dev/null 2>&1 & echo $! > ~/server";
    let verify = "! ps -o stat= -p $(cat ~/server) | grep -v Z";
    world.print(&script([create("one", does(server), json!({ "land": true, "verify": verify }))]));
    ended(&world, "one", "landed");
}
