//! What the automatic commit takes, and what becomes of the rest.

use super::*;

const GENERATE_FILES: &str = "mkdir -p env/lib cache source; touch env/pyvenv.cfg env/lib/a.py cache/CACHEDIR.TAG
    head -c 9 /dev/zero > core.12; head -c 11000000 /dev/zero > 'large [1].bin'; ln -s /usr outside
    echo text > source/core; ln -s core source/link";

#[test]
fn only_source_is_committed_and_the_rest_is_named() {
    let world = World::new();
    world.print(&script([create("one", does(GENERATE_FILES), lands())]));
    let checkout = wait_for_removal(&world, "one").checkout.clone().unwrap();
    assert_eq!(sh(&world, "git ls-files"), "README.md\nsource/core\nsource/link");
    world.parent_hears(
        "Left out of the commit: cache (a cache), core.12 (a core dump), env (installed dependencies), \
         large [1].bin (larger than 10 MiB), outside (a link to files outside the repository).",
    );
    let backup = checkout.attic.unwrap();
    assert_eq!(sh(&world, &format!("ls {}", backup.display())), "core.12\nlarge [1].bin\noutside");
}

#[test]
fn the_workers_own_git_add_skips_the_same_files_unless_forced() {
    let world = World::new();
    let command = format!("{GENERATE_FILES}; git add -A; git add -f core.12; git commit -qm Own");
    world.print(&script([create("one", does(&command), lands())]));
    ended(&world, "one", "landed");
    assert_eq!(sh(&world, "git ls-files"), "README.md\ncore.12\nsource/core\nsource/link");
}

#[test]
fn a_dependency_directory_that_the_repository_tracks_is_source() {
    let world = World::new();
    world.commit("Vendor", &[("fixtures/node_modules/a.js", "")]).unwrap();
    world.print(&script([create("one", does("touch fixtures/node_modules/b.js"), lands())]));
    assert!(world.repo.join("fixtures/node_modules/b.js").exists());
}

#[test]
fn output_files_are_saved_without_copies_caches_or_credentials() {
    let world = World::new();
    world.commit("Ignore", &[(".gitignore", "data\n.env*\nnode_modules\ncoverage\n")]).unwrap();
    sh(
        &world,
        "mkdir data node_modules; echo user > data/input; echo API_KEY=abc123def456 > .env; echo PIN=77 >> .env",
    );
    let work = "touch feature node_modules/new; seq 500000 > data/results; echo notes > data/notes
        mkdir data/__pycache__; touch data/__pycache__/a data/input; echo DEBUG=1 >> .env; grep API .env > data/log";
    world.print(&script([create("one", does(work), build_land_arguments("mkdir coverage; touch coverage/report"))]));
    let backup = wait_for_removal(&world, "one").checkout.clone().unwrap().attic.unwrap();
    assert_eq!(world.parent_hears("never land: .env, data.").matches("never land").count(), 1);
    let saved = sh(&world, &format!("cd {}; find . -type f | sort; cat .env data/log", backup.display()));
    assert_eq!(saved, "./.env\n./data/log\n./data/notes\n./data/results\nDEBUG=1\nAPI_KEY=[redacted]");
    assert_has(world.kelpie(&["clean"]).unwrap(), &format!("MiB, in {}", backup.display()));
}

#[test]
fn a_copied_credential_does_not_land_under_another_name() {
    let world = build_world_without_repairs();
    world.commit("Ignore", &[(".gitignore", ".env\n"), (".env.example", "DB_PASSWORD=example\n")]).unwrap();
    world.write("repo/.env", "DB_PASSWORD=example\nAPI_KEY=abc123def456\n");
    world.print(&script([together([
        create("leaks", does("cp .env .env.example"), lands()),
        create("public", does("grep DB_ .env > README.md"), lands()),
    ])]));
    let worker = ended(&world, "leaks", "failed");
    assert_has(reason(&worker), "the value of API_KEY from .env, in .env.example");
    assert!(!reason(&worker).contains("abc123"));
    ended(&world, "public", "landed");
}

#[test]
fn a_credential_is_found_in_any_copied_configuration_file() {
    let world = build_world_without_repairs();
    world.commit("Ignore", &[(".gitignore", "database.yml\n"), ("config/app.yml", "")]).unwrap();
    world.write("repo/config/database.yml", "production:\n  password: s3cr3tP4ssw0rd99\n");
    world.print(&script([create("one", does("cp config/database.yml example.yml"), lands())]));
    assert_has(reason(&ended(&world, "one", "failed")), "the value of password from config/database.yml");
}

#[test]
fn a_directory_that_ignores_itself_is_no_cache() {
    let world = World::new();
    world.print(&script([create(
        "one",
        does("mkdir .runs; echo '*' > .runs/.gitignore; touch .runs/result a"),
        lands(),
    )]));
    assert!(wait_for_removal(&world, "one").checkout.clone().unwrap().attic.unwrap().join(".runs/result").exists());
}
