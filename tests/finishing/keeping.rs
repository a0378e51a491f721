//! Work is never destroyed: closing, `kelpie diff`, `kelpie land` and `kelpie clean`.

use super::*;

#[test]
fn a_commit_an_edit_and_a_new_file_survive_failed_signing_closing_and_cleaning() {
    let world = World::new();
    sh(&world, "git switch -qc feature; git config commit.gpgSign true; git config gpg.program false");
    let mut pi = world.pi();
    let work = "echo 1 > kept; git add kept; git commit -q --no-gpg-sign -m Kept; echo 2 >> README.md; echo 3 > new";
    pi.play([create("one", does(work), lands())]);
    let one = ended(&world, "one", "incomplete");
    assert_has(reason(&one), "its commit could not be signed");
    let folder = one.folder();
    assert_has(pi.call("AgentClose", json!({ "agent": "one" })), folder.to_str().unwrap());
    let cleaned = world.kelpie(&["clean"]).unwrap();
    assert_has(&cleaned, "kept     one: it has uncommitted changes");
    assert_has(&cleaned, folder.to_str().unwrap());
    assert_eq!(world.git(&["show", &format!("{}:kept", branch(&one))]), "1");
    assert_eq!(read(folder.join("README.md")) + &read(folder.join("new")), "start\n2\n3\n");
    assert_eq!(sh(&world, "git log --format=%s; git status --short --branch"), "Start\n## feature");

    assert_has(world.kelpie(&["land", "one"]).unwrap_err().to_string(), "kelpie land one");
    sh(&world, "git config commit.gpgSign false");
    assert_has(world.kelpie(&["land", "one"]).unwrap(), "Landed on feature");
    assert_eq!(sh(&world, "cat kept README.md new"), "1\nstart\n2\n3");
}

#[test]
fn clean_removes_only_what_is_landed_or_unchanged() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "*.log\n")]).unwrap();
    let mut pi = world.pi();
    let apart = || json!({ "worktree": true });
    pi.play([together([
        create("idle", [say("Nothing to do.")], apart()),
        create("unlanded", does(r"printf 'a\tb\r\n' > tabs"), apart()),
        create("merged", does("touch merged"), apart()),
        create("doomed", does("touch doomed"), apart()),
        create("ignored", does("echo findings > report.log"), lands()),
        create("busy", does_until("go", "echo so-far > draft"), apart()),
    ])]);
    let [_, unlanded, merged, doomed] = ["idle", "unlanded", "merged", "doomed"].map(|it| ended(&world, it, "done"));
    let ignored = ended(&world, "ignored", "unchanged");
    let told = pi.call("AgentStatus", json!({ "agent": "ignored" }));
    assert_has(&told, "changed no file that Git tracks");
    assert_has(&told, ignored.folder().to_str().unwrap());
    assert!(!told.contains("Landed"), "{told}");
    assert!(!pi.call("AgentStatus", json!({ "agent": "idle" })).contains("AgentLand"));
    world.request_of("busy", 2);
    assert_has(world.kelpie(&["diff", "busy"]).unwrap(), "+so-far");
    sh(&world, &format!("'{KELPIE}' diff unlanded | git apply; printf 'a\\tb\\r\\n' | cmp - tabs; rm tabs"));
    world.git(&["merge", branch(&merged)]);
    std::fs::remove_dir_all(unlanded.folder()).unwrap();

    let rows: Vec<Value> = serde_json::from_str(&world.kelpie(&["clean", "--json"]).unwrap()).unwrap();
    let kept = |name: &str| rows.iter().find(|row| row["name"] == name).unwrap()["kept"].to_string();
    for (name, why) in [
        ("idle", "null"),
        ("merged", "null"),
        ("unlanded", "have not landed"),
        ("doomed", "have not landed"),
        ("ignored", "ignored files"),
        ("busy", "has not finished"),
    ] {
        assert_has(kept(name), why);
    }
    assert!(!merged.folder().exists());
    assert_eq!(read(ignored.folder().join("report.log")), "findings\n");
    assert_has(world.kelpie(&["land", "busy"]).unwrap_err().to_string(), "Only a finished worker");

    world.kelpie(&["clean", "--discard", "doomed"]).unwrap();
    assert_has(world.kelpie(&["ls", "--all"]).unwrap(), "(stopped) Job doomed");
    assert_has(pi.call("TodoList", json!({ "taskId": doomed.todo.as_ref().unwrap().id })), "cancelled");
    assert!(!doomed.folder().exists() && !world.git(&["branch"]).contains("doomed"));
    // Its folder is gone, and comes back from its branch.
    assert_has(world.kelpie(&["diff", "unlanded"]).unwrap(), "+a\tb");
    pi.call("AgentLand", json!({ "agent": "unlanded" }));
    world.worker_when("unlanded", |worker| worker.state() == "landed" && worker.worktree().is_none());
    assert_eq!(sh(&world, "ls"), "README.md\nmerged\ntabs");
    assert_has(world.kelpie(&["land", "unlanded"]).unwrap_err().to_string(), "already landed");

    tell(&mut pi, "unlanded", does("cp tabs again"));
    ended(&world, "unlanded", "done");
    assert!(!world.repo.join("again").exists(), "an order to land does not cover later work");
    world.kelpie(&["land", "unlanded"]).unwrap();
    assert!(world.repo.join("again").exists());
}

#[test]
fn a_name_that_two_worktrees_share_lands_and_discards_neither() {
    let world = World::new();
    for file in ["earlier", "later"] {
        world.print(&script([create("twin", does(&format!("touch {file}")), json!({ "worktree": true }))]));
    }
    for order in [&["land", "twin"][..], &["clean", "--discard", "twin"]] {
        assert_has(world.kelpie(order).unwrap_err().to_string(), "Name one by its ID");
    }
    let workers = world.workers();
    let later = workers.iter().find(|worker| worker.folder().join("later").exists()).unwrap();
    world.kelpie(&["clean", "--discard", &later.id[..8]]).unwrap();
    // The name still means the later one, as it does to `kelpie diff`.
    assert_has(world.kelpie(&["clean", "--discard", "twin"]).unwrap_err().to_string(), "Name one by its ID");
    let earlier = workers.iter().find(|worker| worker.id != later.id).unwrap();
    world.kelpie(&["land", &earlier.id[..8]]).unwrap();
    assert_eq!(sh(&world, "ls"), "README.md\nearlier");
}

#[test]
fn a_piped_diff_is_a_whole_patch_however_large_or_binary() {
    let world = World::new();
    let edits = "seq 900000 > large.txt; printf 'a\\0\\377' > binary; for n in $(seq 60); do echo $n > new$n; done";
    let mut pi = world.pi();
    pi.play([create("one", [bash(edits), after("never", say("no"))], json!({ "worktree": true }))]);
    world.request_of("one", 2);
    let folder = world.worker("one", "working").folder();
    world.run("sh", &["-c", &format!("'{KELPIE}' diff one | git apply")]).unwrap();
    world.run("diff", &["-r", "-x", ".git", ".", folder.to_str().unwrap()]).unwrap();
    assert_has(world.git(&["-C", folder.to_str().unwrap(), "status", "--short"]), "?? binary");
}
