//! Each ecosystem's way of pointing at the checkout. A check must test the worktree in spite of it.

use std::path::Path;

use kelpie::demo::sandbox::cached_install;

use super::*;

const CORRECT_PYTHON: &str = "echo 'def sub(a, b): return a - b' >> src/calculator/__init__.py";
const BROKEN_PYTHON: &str = "echo 'def add(a, b): return a - b' > src/calculator/operations.py";
/// What `pip install -e .` does to the environment of the `python3` on PATH.
const INSTALL_EDITABLE: &str =
    r#"echo $PWD/src > $(python3 -c "import sysconfig; print(sysconfig.get_path('purelib'))")/calculator.pth"#;

fn build_python_world() -> World {
    let mut world = build_world_without_repairs();
    // Bytecode is invalidated by whole seconds, which a test can be quicker than.
    set_variable(&mut world, "PYTHONDONTWRITEBYTECODE", "1");
    let files = [
        (".gitignore", ".venv\n"),
        ("pyproject.toml", ""),
        ("src/calculator/__init__.py", ""),
        ("src/calculator/operations.py", "def add(a, b): return a + b\n"),
        ("tests/run.py", "from calculator.operations import add\nassert add(2, 3) == 5\n"),
    ];
    world.commit("Add a calculator", &files).unwrap();
    world
}

/// An editable install, and a console script `runner` that names the environment's interpreter.
fn create_environment(world: &World, path: &Path) {
    let path = path.display();
    let runner = format!("#!{path}/bin/python\\nexec(open('tests/run.py').read())\\n");
    sh(world, &format!("python3 -m venv --without-pip {path}; . {path}/bin/activate; {INSTALL_EDITABLE}"));
    sh(world, &format!("printf \"{runner}\" > {path}/bin/runner; chmod +x {path}/bin/runner"));
}

fn activate_environment(world: &mut World, path: &Path) {
    set_variable(world, "VIRTUAL_ENV", path);
    prepend_search_path(world, path.join("bin"));
}

#[test]
fn an_active_environment_in_the_checkout() {
    let mut world = build_python_world();
    let path = world.repo.join(".venv");
    create_environment(&world, &path);
    activate_environment(&mut world, &path);
    assert_check_tests_worktree(&world, "runner", &format!("{INSTALL_EDITABLE}; {CORRECT_PYTHON}"), BROKEN_PYTHON);
}

#[test]
fn an_environment_that_verify_names_by_its_absolute_path() {
    let world = build_python_world();
    create_environment(&world, &world.repo.join(".venv"));
    let verify = format!("{}/.venv/bin/runner && ~/repo/.venv/bin/runner", world.repo.display());
    assert_check_tests_worktree(&world, &verify, CORRECT_PYTHON, BROKEN_PYTHON);
}

#[test]
fn an_environment_over_the_disk_budget() {
    let world = build_python_world().with(json!({ "maxRepairs": 0, "maxCopyMiB": 1 }));
    create_environment(&world, &world.repo.join(".venv"));
    sh(&world, "cd .venv/lib/*/site-packages; seq 400000 > large; touch installed.py");
    let verify = ".venv/bin/runner && .venv/bin/python -c 'import installed'";
    assert_check_tests_worktree(&world, verify, CORRECT_PYTHON, BROKEN_PYTHON);
}

#[test]
fn an_environment_outside_the_checkout() {
    let mut world = build_python_world();
    let path = world.home.join("environments/calculator");
    create_environment(&world, &path);
    activate_environment(&mut world, &path);
    let correct = format!("{INSTALL_EDITABLE} && {CORRECT_PYTHON}; rm -r {}", path.display());
    assert_check_tests_worktree(&world, "runner", &correct, BROKEN_PYTHON);
}

#[test]
fn an_editable_install_in_the_global_interpreter() {
    let world = build_python_world();
    sh(
        &world,
        "mkdir -p $(python3 -m site --user-site); echo $PWD/src > $(python3 -m site --user-site)/calculator.pth",
    );
    let correct = format!("{INSTALL_EDITABLE} && {CORRECT_PYTHON}");
    assert_check_tests_worktree(&world, "python3 tests/run.py", &correct, "git rm -q src/calculator/operations.py");
}

#[test]
fn a_pythonpath_that_names_the_checkout_through_a_link() {
    let mut world = build_python_world();
    sh(&world, "ln -s repo ~/alias");
    let source = world.home.join("alias/src");
    set_variable(&mut world, "PYTHONPATH", source);
    assert_check_tests_worktree(&world, "python3 tests/run.py", CORRECT_PYTHON, BROKEN_PYTHON);
}

#[test]
fn a_git_hook_gets_the_worktrees_environment() {
    let mut world = build_python_world();
    let path = world.repo.join(".venv");
    create_environment(&world, &path);
    activate_environment(&mut world, &path);
    hook(&world, "pre-commit", "runner");
    world.print(&script([create("broken", does(BROKEN_PYTHON), lands())]));
    assert_has(reason(&ended(&world, "broken", "failed")), "AssertionError");
}

fn assert_node_workspace_is_tested(package_manager: Option<(&str, &str)>, version: &str, install: &str, verify: &str) {
    let mut world = build_world_without_repairs();
    if let Some((name, package)) = package_manager {
        prepend_search_path(&mut world, cached_install(name, &[package]).unwrap().join(".bin"));
    }
    let root = json!({
        "private": true,
        "workspaces": ["packages/*"],
        "dependencies": { "core": version },
        "scripts": { "test": "check-core" },
    });
    let package = json!({ "name": "core", "version": "1.0.0", "bin": { "check-core": "check.js" } });
    let check = "#!/usr/bin/env node\nprocess.loadEnvFile();\n\
        require('assert').equal(require('core/add.js')(2, 3), Number(process.env.SUM));\n";
    world.write("repo/packages/core/check.js", check);
    sh(&world, "chmod +x packages/core/check.js; echo SUM=5 > .env");
    let files = [
        (".gitignore", "node_modules\n.env\n.pnp.*\n.yarn\n"),
        ("package.json", &root.to_string()),
        ("pnpm-workspace.yaml", "packages:\n  - packages/*\n"),
        ("packages/core/package.json", &package.to_string()),
        ("packages/core/add.js", "module.exports = (a, b) => a + b;\n"),
    ];
    world.commit("Add a package", &files).unwrap();
    sh(&world, install);
    world.commit("Lock the dependencies", &[]).unwrap();
    let broken = "echo 'module.exports = (a, b) => a - b;' > packages/core/add.js";
    assert_check_tests_worktree(&world, verify, "touch packages/core/sub.js", broken);
}

#[test]
fn an_npm_workspace() {
    assert_node_workspace_is_tested(None, "*", "npm install --offline --no-audit --no-update-notifier", "npm test");
}

#[test]
fn a_pnpm_workspace() {
    assert_node_workspace_is_tested(Some(("pnpm-10", "pnpm@10")), "workspace:*", "pnpm install --offline", "pnpm test");
}

#[test]
fn a_yarn_workspace() {
    assert_node_workspace_is_tested(Some(("yarn-1", "yarn@1")), "*", "yarn install --offline", "yarn test");
}

fn build_cargo_world() -> World {
    let mut world = build_world_without_repairs();
    prepend_search_path(&mut world, Path::new(env!("CARGO")).parent().unwrap().into());
    let files = [
        (".gitignore", "target\nCargo.lock\n"),
        ("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2024\"\n"),
        ("src/main.rs", "fn main() {}\n"),
    ];
    world.commit("Add a crate", &files).unwrap();
    world
}

/// The user builds after the worker's edit, so the user's binary is the newer one.
fn assert_cargo_builds_the_worktree(world: &World) {
    sh(world, "cargo run --quiet");
    let edit = "echo 'fn main() { std::process::exit(7) }' > src/main.rs";
    let mut pi = world.pi();
    pi.play([create("broken", does_until("built", edit), build_land_arguments("cargo run --quiet"))]);
    world.request_of("broken", 2);
    sh(world, "touch src/main.rs; cargo run --quiet");
    world.open("built");
    assert_has(reason(&ended(world, "broken", "failed")), "exited with status 7");
    sh(world, "cargo run --quiet");
}

#[test]
fn a_copied_cargo_target_directory() {
    assert_cargo_builds_the_worktree(&build_cargo_world());
}

#[test]
fn a_cargo_target_directory_that_a_variable_shares() {
    let mut world = build_cargo_world();
    let directory = world.home.join("target");
    set_variable(&mut world, "CARGO_TARGET_DIR", directory);
    assert_cargo_builds_the_worktree(&world);
}

#[test]
fn a_cargo_target_directory_that_a_configuration_file_shares() {
    let world = build_cargo_world();
    world.write(".cargo/config.toml", "[build]\ntarget-dir = \"target\"\n");
    assert_cargo_builds_the_worktree(&world);
}

#[test]
fn a_go_workspace_above_the_checkout_lists_the_worktree() {
    let world = World::new();
    world.commit("Add a module", &[("go.mod", "module sample\nreplace library => ../library\n")]).unwrap();
    world.write("library/go.mod", "module library\n");
    world.write("go.work", "go 1.22\n// Modules\nuse (\n\t./repo\n\t./library\n)\n");
    world.print(&script([create("one", does("cat $GOWORK ../library/go.mod"), json!({ "worktree": true }))]));
    let (worktree, library) = (ended(&world, "one", "done").folder(), world.home.join("library"));
    let expected = format!("go 1.22\n// Modules\nuse (\n\t{worktree:?}\n\t{library:?}\n)\nmodule library\n");
    assert_eq!(get_first_tool_result(&world, "one"), expected);
}

#[test]
fn a_yarn_project_with_plug_and_play() {
    let mut world = build_world_without_repairs();
    prepend_search_path(&mut world, cached_install("yarn-4", &["@yarnpkg/cli-dist@4"]).unwrap().join(".bin"));
    // An archive goes to Yarn's global cache, as a package from a registry does.
    sh(
        &world,
        "mkdir package; echo '{}' > package/package.json; touch package/index.js; tar czf library.tgz package; rm -r package",
    );
    let manifest = json!({ "dependencies": { "library": "file:library.tgz" } }).to_string();
    let files = [(".gitignore", ".pnp.*\n.yarn\n"), ("package.json", &manifest), ("check.js", "require('library');\n")];
    world.commit("Add a dependency", &files).unwrap();
    sh(&world, "YARN_ENABLE_TELEMETRY=0 yarn install");
    world.commit("Lock it", &[]).unwrap();
    set_variable(&mut world, "YARN_ENABLE_TELEMETRY", "0");
    assert_check_tests_worktree(&world, "yarn node check.js", "touch feature", "echo 'throw 1' > check.js");
}
