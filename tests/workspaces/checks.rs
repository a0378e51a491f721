//! What a check may see, when it may run, and how it is chosen and replaced.

use super::*;

#[test]
fn a_check_that_reads_the_users_source_is_an_error_and_costs_no_repair() {
    for mechanism in super::sandbox::list_available_mechanisms() {
        let world = World::new().with(json!({ "sandbox": mechanism.to_string() }));
        let check = format!("cat {}/README.md || true\n", world.repo.display());
        world.commit("Add a check", &[("check.sh", &check)]).unwrap();
        world.print(&script([create("one", does("touch feature"), build_land_arguments("sh check.sh"))]));
        let worker = ended(&world, "one", "failed");
        assert_has(reason(&worker), &format!("It tried to access {}/README.md", world.repo.display()));
        assert_eq!(worker.repairs, 0);
    }
}

#[test]
fn a_check_does_not_see_an_ignored_source_file_that_would_not_land() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "lib/\n")]).unwrap();
    let steps = [does("mkdir lib; echo true > lib/util.sh; echo '. lib/util.sh' > main.sh"), does("git add -f lib")];
    world.print(&script([create("one", steps.concat(), build_land_arguments("bash main.sh"))]));
    assert_has(world.request_of("one", 3).heard(), "would not land: lib.");
    assert_eq!(ended(&world, "one", "landed").repairs, 1);
    sh(&world, "bash main.sh");
}

#[test]
fn files_that_a_check_hid_come_back_after_the_daemons_death() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "notes\n")]).unwrap();
    let verify = "touch ~/started; until test -f ~/release; do sleep 0.02; done";
    let mut pi = world.pi();
    pi.play([create("one", does("echo findings > notes; touch a"), json!({ "worktree": true, "verify": verify }))]);
    until("the check", || world.home.join("started").exists());
    kill(world.daemon());
    world.write("release", "");
    assert_eq!(read(ended(&world, "one", "verified").folder().join("notes")), "findings\n");
}

#[test]
fn checks_of_one_repository_run_one_at_a_time_across_sessions() {
    let world = World::new();
    let verify = "mkdir ~/running && until test -f ~/release; do sleep 0.02; done && rmdir ~/running";
    let (mut first, mut second) = (world.pi(), world.pi());
    first.play([create("first", does("touch a"), json!({ "worktree": true, "verify": verify }))]);
    until("the first check", || world.home.join("running").exists());
    second.play([create("second", [say("Done.")], json!({ "verify": verify }))]);
    world.worker_when("second", |worker| worker.wait_reason.is_some());
    world.write("release", "");
    assert_eq!(["first", "second"].map(|name| ended(&world, name, "verified").repairs), [0, 0]);
}

#[test]
fn concurrent_checks_get_different_ports() {
    let world = World::new().with(json!({ "maxConcurrentChecks": 2 }));
    let verify = "mkdir -p ~/ports/$KELPIE_PORT; until test $(ls ~/ports | wc -l) = 2; do sleep 0.02; done";
    let options = json!({ "worktree": true, "verify": verify });
    world.print(&script([together(["a", "b"].map(|name| create(name, does("echo $KELPIE_PORT"), options.clone())))]));
    let [a, b] = ["a", "b"].map(|name| get_first_tool_result(&world, name).trim().parse::<u16>().unwrap());
    assert!(a.abs_diff(b) >= 10, "{a} and {b}");
    assert_eq!(sh(&world, "ls ~/ports"), format!("{}\n{}", a.min(b), a.max(b)));
}

#[test]
fn the_default_check_applies_to_a_landing_that_names_none() {
    let world = World::new().with(json!({ "maxRepairs": 0, "verify": "test ! -f broken" }));
    world.print(&script([together([
        create("default", does("touch broken"), lands()),
        create("own", does("touch own"), build_land_arguments("true")),
        create("later", does("touch broken"), json!({ "worktree": true })),
    ])]));
    assert_has(reason(&ended(&world, "default", "failed")), "test ! -f broken");
    assert_eq!(ended(&world, "own", "landed").spec.verify.as_deref(), Some("true"));
    ended(&world, "later", "done");
    assert_has(world.kelpie(&["land", "later"]).unwrap_err().to_string(), "test ! -f broken");
}

#[test]
fn a_wrong_check_can_be_replaced() {
    let world = build_world_without_repairs();
    let names = ["sent", "landed", "commanded"];
    let mut pi = world.pi();
    pi.play([together(
        names.map(|name| create(name, does(&format!("touch {name}")), build_land_arguments("no-such-tool"))),
    )]);
    names.iter().for_each(|name| drop(ended(&world, name, "failed")));
    let refused = pi.call("AgentLand", json!({ "agent": "landed", "verify": "ls ~/repo/README.md" }));
    assert_has(refused, "would check your checkout");
    pi.call("AgentSend", json!({ "agent": "sent", "message": script([say("Done.")]), "verify": "test -f sent" }));
    pi.call("AgentLand", json!({ "agent": "landed", "verify": "test -f landed" }));
    world.kelpie(&["land", "commanded", "--verify", "test -f commanded"]).unwrap();
    for name in names {
        assert_eq!(world.worker(name, "landed").spec.verify, Some(format!("test -f {name}")));
    }
}

#[test]
fn replacing_a_running_check_ends_it() {
    let world = build_world_without_repairs();
    let mut pi = world.pi();
    pi.play([create("one", does("touch feature"), build_land_arguments("touch residue; sleep 7413"))]);
    until("the check", || !world.running("sleep 7413").is_empty());
    pi.call("AgentSend", json!({ "agent": "one", "message": script([say("Done.")]), "verify": "true" }));
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "ls"), "README.md\nfeature");
}

#[test]
fn a_check_sees_the_users_version_of_copied_files_and_dependencies() {
    let world = build_world_without_repairs();
    world.commit("Ignore", &[(".gitignore", "generated\nnode_modules\n"), ("check.sh", "")]).unwrap();
    sh(&world, "mkdir generated node_modules; echo false | tee generated/old.sh > node_modules/old.sh");
    let build_worker = |name: &str, path: &str, other_edit: &str| {
        let edit = format!("echo true > {path}; echo '. {path}' > {name}.sh; {other_edit}");
        create(name, does(&edit), build_land_arguments(&format!("bash {name}.sh")))
    };
    let cases = [("new", "generated/new.sh"), ("edited", "generated/old.sh"), ("patched", "node_modules/old.sh")];
    let installed = build_worker("installed", "node_modules/new.sh", "touch package.json");
    world.print(&script([together(
        cases.map(|(name, path)| build_worker(name, path, "")).into_iter().chain([installed]),
    )]));
    for (name, path) in cases {
        let worker = ended(&world, name, "failed");
        assert_has(reason(&worker), &format!("would not land: {}", path.trim_end_matches("/old.sh")));
        assert_eq!(read(worker.folder().join(path)), if name == "patched" { "false\n" } else { "true\n" });
    }
    ended(&world, "installed", "landed");
}
