//! `install`, `uninstall`, `doctor`, `completions` and `demo`.

use std::os::unix::fs::PermissionsExt;

use kelpie_monitor::process;

use crate::lists::{assert_lacks, navigable};
use crate::support::*;

fn packages(world: &World) -> usize {
    let settings = std::fs::read(world.agent_dir.join("settings.json")).unwrap();
    serde_json::from_slice::<Value>(&settings).unwrap()["packages"].as_array().map_or(0, Vec::len)
}

#[test]
fn installing_is_repeatable_an_upgrade_leaves_nothing_stale_and_uninstalling_undoes_it() {
    let world = navigable();
    world.configure(json!({ "packages": [] })).unwrap();
    std::fs::remove_dir_all(&world.paths.home).unwrap();
    let (binary, next) = (world.home.join("my bin kelpie"), world.home.join("next"));
    let upgrade = || {
        // By `cp`, since a file that this process has open for writing could leak into another test's child.
        world.run("cp", &[KELPIE, next.to_str().unwrap()]).unwrap();
        std::fs::rename(&next, &binary).unwrap();
    };
    upgrade();
    for _ in 0..2 {
        assert_has(world.run(&binary, &["install"]).unwrap(), "installed");
    }
    assert_eq!(packages(&world), 1);
    assert!(!world.run(&binary, &["doctor"]).unwrap().contains("FIX"));

    // The old build's extension, which has a command that the new one lacks.
    let commands = world.paths.extension().join("commands.ts");
    let source = std::fs::read_to_string(&commands).unwrap();
    std::fs::write(commands, source.replace("registerCommand(name,", "registerCommand(`stale-${name}`,")).unwrap();
    let mut pi = world.pi();
    assert_has(pi.ask("get_commands", json!({})).to_string(), "stale-works");
    let old = world.daemon();
    upgrade();
    pi.send("/again");
    assert_lacks(pi.ask("get_commands", json!({})).to_string(), "stale-works");
    pi.play([create("one", [say("UPGRADED")], json!({}))]);
    world.parent_hears("UPGRADED");
    assert!(!process::is_alive(old));
    pi.wait_idle();
    pi.quit();

    assert_has(world.run(&binary, &["uninstall"]).unwrap(), "removed");
    assert_eq!(packages(&world), 0);
    until("no process left", || world.processes().is_empty());
    assert_has(world.run(&binary, &["uninstall"]).unwrap(), "not installed");
    assert_has(world.run(&binary, &["ls"]).unwrap(), "one");
}

#[test]
fn doctor_names_each_fault_and_its_fix() {
    let world = World::new().with(json!({ "maxDepth": -1 }));
    world.configure(json!({ "packages": [] })).unwrap();
    let old_pi = world.write("bin/pi", "#!/bin/sh\necho 0.74.0\n");
    std::fs::set_permissions(old_pi, PermissionsExt::from_mode(0o755)).unwrap();
    let doctor = || {
        let mut command = world.command(KELPIE);
        let output = command.args(["doctor", "--json"]).env("PATH", world.home.join("bin")).output().unwrap();
        assert!(!output.status.success());
        let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        let faults = rows.iter().filter(|row| row["ok"] == false);
        faults.map(|row| format!("{}: {}\n", row["piece"].as_str().unwrap(), row["detail"])).collect::<String>()
    };
    let install = world.command(KELPIE).arg("install").env("PATH", world.home.join("bin")).output().unwrap();
    assert_has(String::from_utf8_lossy(&install.stderr), "0.74.0 is older than 1.11");
    let faults = doctor();
    for part in ["0.74.0 is older than 1.11", "npm install -g", "git: \"not on PATH", "kelpie install", "maxDepth"] {
        assert_has(&faults, part);
    }
    // Pi reads bytes that are not UTF-8 as U+FFFD, and an empty file as no settings.
    world.write(".pi/agent/settings.json", b"{\"theme\": \"caf\xe9\", \"kelpie\": {\"maxDepth\": -1}}");
    assert_has(doctor(), "maxDepth");
    world.write(".pi/agent/settings.json", "");
    assert!(!doctor().contains("settings"));
    world.write("repo/.pi/settings.json", r#"{"kelpie": {"maxWorker": 2}}"#);
    assert_has(doctor(), "kelpie.maxWorker is not a setting");
}

#[test]
fn completions_name_the_commands() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(world.kelpie(&["completions", shell]).unwrap(), "uninstall");
    }
}

#[test]
fn the_demo_runs_its_job_and_leaves_nothing_behind() {
    let world = World::new();
    let settings = || std::fs::read(world.agent_dir.join("settings.json")).unwrap();
    let before = settings();
    let run = world.kelpie(&["demo"]).unwrap();
    for part in ["Only the model is scripted", "landed", "shout dog\nGOD!"] {
        assert_has(&run, part);
    }
    assert_eq!(settings(), before);
    assert!(!world.paths.ledger().exists());
    let left = std::fs::read_dir(world.home.join("tmp")).unwrap().map(|it| it.unwrap().file_name());
    assert_eq!(left.filter(|name| name.to_string_lossy().starts_with("kelpie")).count(), 0);
}

#[test]
fn a_folder_of_the_users_that_has_the_extensions_name_is_neither_written_nor_removed() {
    let world = World::new();
    let own = world.write("src/kelpie/package.json", "mine");
    for verb in ["install", "uninstall"] {
        let refusal = world.kelpie(&["--home", world.home.join("src").to_str().unwrap(), verb]).unwrap_err();
        assert_has(refusal.to_string(), "holds files that are not Kelpie's");
    }
    assert_eq!(std::fs::read_to_string(own).unwrap(), "mine");
}
