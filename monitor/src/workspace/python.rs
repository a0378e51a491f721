//! Python environments that are not copied: those outside the checkout, and those too large for the budget.
//!
//! Such an environment gets an overlay: an empty virtual environment that imports the original's packages. Its
//! editable installs point at the worktree, and `pip install` writes into it, while the original is read-only.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kelpie_agents::text;
use kelpie_agents::workspace::file_names;
use kelpie_agents::workspace::path_map::PathMap;
use kelpie_agents::workspace::policy::CommandPolicy;
use serde::Deserialize;

use super::classify::is_virtual_environment;
use super::toolchains::Project;
use crate::files::{delete_tree, list_directory, run_blocking};

pub const PYTHON_MANIFESTS: [&str; 6] =
    ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "poetry.lock", "Pipfile"];
/// Tools that keep a project's environment elsewhere, with the manifest and the arguments that print its path.
const ENVIRONMENT_MANAGERS: [(&str, &str, &[&str]); 2] =
    [("poetry", "poetry.lock", &["env", "info", "--path"]), ("pipenv", "Pipfile", &["--venv"])];
const MAX_SCRIPT_BYTES: u64 = 256 << 10;

/// Creates the overlay named by its argument, and describes the interpreter that runs it.
const CREATE_OVERLAY_SCRIPT: &str = r#"
import sys
sys.path = [path for path in sys.path if path]
import json, os, site, sysconfig, venv
venv.create(sys.argv[1], symlinks=True)
is_package_directory = lambda path: os.path.basename(path) in ("site-packages", "dist-packages")
print(json.dumps({
    "executable": sys.executable,
    "site_directories": [path for path in sys.path if is_package_directory(path)],
    "script_directories": [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), site.getuserbase() + "/bin"],
}))
"#;

#[derive(Deserialize)]
struct Interpreter {
    executable: PathBuf,
    site_directories: Vec<PathBuf>,
    script_directories: Vec<PathBuf>,
}

impl Project<'_> {
    /// `uncopied_environments` are paths in the checkout. `commands` may name further ones.
    pub async fn create_python_overlays(
        &self,
        policy: &mut CommandPolicy,
        uncopied_environments: &[String],
        commands: &str,
    ) -> Result<()> {
        for path in uncopied_environments {
            self.overlay_virtual_environment(&self.checkout.join(path), policy.worktree.join(path), policy).await?;
        }
        let managed_environment = self.find_managed_environment().await;
        let env = policy.map_environment(self.env);
        let variables = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"].into_iter().filter_map(|name| env.get(name));
        let commands = policy.path_map.map_text(&env.expand_home_references(commands));
        let words = commands.split(|it: char| it.is_whitespace() || "\"';=".contains(it));
        let named_paths = variables.chain(env.get("PATH").unwrap_or_default().split(':')).chain(words).map(Path::new);
        let mut environments: Vec<PathBuf> = managed_environment.iter().cloned().collect();
        for path in named_paths.filter(|path| path.is_absolute() && !path.starts_with(&policy.worktree)) {
            let environment = path.ancestors().take(3).find(|path| is_virtual_environment(path));
            environments.extend(environment.map(Path::to_owned).filter(|it| !environments.contains(it)));
        }
        for environment in &environments {
            let overlay = self.state_directory.join(&format!("venv-{:.8}", text::digest(environment)));
            // Poetry and Pipenv choose an environment by the project's path, unless one is active.
            if Some(environment) == managed_environment.as_ref() {
                policy.variables.insert("VIRTUAL_ENV".into(), overlay.to_string_lossy().into());
            }
            self.overlay_virtual_environment(environment, overlay, policy).await?;
        }
        self.overlay_global_interpreter(policy).await
    }

    async fn find_managed_environment(&self) -> Option<PathBuf> {
        let (program, manifest, args) = ENVIRONMENT_MANAGERS
            .into_iter()
            .find_map(|(program, name, args)| Some((program, self.checkout.join(self.find_manifest(name)?), args)))?;
        if self.env.get("VIRTUAL_ENV").is_some() || manifest.with_file_name(".venv").exists() {
            return None;
        }
        let path = self.query_program(program.as_ref(), args, manifest.parent()?, self.env).await.ok()?;
        Some(PathBuf::from(path)).filter(|path| is_virtual_environment(path))
    }

    async fn overlay_virtual_environment(
        &self,
        environment: &Path,
        overlay: PathBuf,
        policy: &mut CommandPolicy,
    ) -> Result<()> {
        let python = environment.join("bin/python");
        // Its base interpreter has been uninstalled, so it is of no use in the checkout either.
        if !python.exists() {
            return Ok(());
        }
        let interpreter = self.create_overlay(&python, &overlay).await?;
        let canonical_environment = environment.canonicalize()?;
        for alias in [environment, &canonical_environment] {
            policy.path_map.add_mapping(alias, &overlay, &[]);
        }
        policy.read_only_paths.push(canonical_environment);
        policy.readable_paths.push(environment.into());
        let (environment, path_map) = (environment.to_owned(), policy.path_map.clone());
        run_blocking(move || {
            expose_packages(&interpreter, &overlay, &path_map)?;
            for path in list_directory(&environment.join("bin")) {
                copy_script(&path, &overlay, |script| Some(path_map.map_text(script)))?;
            }
            // Binaries and data files are found relative to the environment.
            for path in [list_directory(&environment), list_directory(&environment.join("bin"))].concat() {
                let link = overlay.join(path.strip_prefix(&environment)?);
                if link.symlink_metadata().is_err() {
                    symlink(path, link)?;
                }
            }
            Ok(())
        })
        .await
    }

    /// For Conda, pyenv or the system's Python, where `pip install -e .` would redirect the user's imports.
    async fn overlay_global_interpreter(&self, policy: &mut CommandPolicy) -> Result<()> {
        let env = policy.map_environment(self.env);
        let mut candidates = std::env::split_paths(env.get("PATH").unwrap_or_default())
            .flat_map(|directory| ["python3", "python"].map(|name| directory.join(name)));
        let is_global = |python: &PathBuf| !python.ancestors().nth(2).is_some_and(is_virtual_environment);
        let Some(python) = candidates.find(|python| python.is_file()).filter(is_global) else { return Ok(()) };
        if !PYTHON_MANIFESTS.iter().any(|name| self.find_manifest(name).is_some()) {
            return Ok(());
        }
        let overlay = self.state_directory.join("python");
        let interpreter = match self.create_overlay(&python, &overlay).await {
            Ok(interpreter) => interpreter,
            // As with a pyenv shim whose version is not installed. Then no command can use it either.
            Err(error) => {
                tracing::warn!("no overlay for {}: {error:#}", python.display());
                return Ok(());
            }
        };
        policy.path_prefix.insert(0, overlay.join("bin"));
        policy.read_only_paths.extend(interpreter.site_directories.clone());
        policy.read_only_paths.extend(self.env.get("CONDA_PREFIX").map(PathBuf::from));
        let path_map = policy.path_map.clone();
        run_blocking(move || {
            expose_packages(&interpreter, &overlay, &path_map)?;
            let executable = interpreter.executable.canonicalize()?;
            // A shebang cannot name a path with spaces, but the overlay is also first on PATH.
            let own_program = Some(overlay.join("bin/python3").display().to_string()).filter(|it| !it.contains(' '));
            let own_program = own_program.unwrap_or("/usr/bin/env python3".into());
            let replace_interpreter = |script: &str| {
                let (shebang, body) = script.strip_prefix("#!")?.split_once('\n')?;
                let program = Path::new(shebang.split_whitespace().next()?).canonicalize().ok()?;
                (program == executable).then(|| format!("#!{own_program}\n{body}"))
            };
            let mut directories = interpreter.script_directories.clone();
            directories.dedup();
            let mut scripts = directories.iter().flat_map(|directory| list_directory(directory));
            scripts.try_for_each(|path| copy_script(&path, &overlay, replace_interpreter))
        })
        .await
    }

    async fn create_overlay(&self, python: &Path, overlay: &Path) -> Result<Interpreter> {
        delete_tree(overlay).await?;
        let args = ["-B", "-c", CREATE_OVERLAY_SCRIPT, &overlay.to_string_lossy()];
        let output = self.query_program(python, &args, &self.checkout.join(self.prefix), self.env).await?;
        serde_json::from_str(output.lines().last().unwrap_or_default())
            .with_context(|| format!("{} did not describe itself", python.display()))
    }
}

/// Adds the original's packages as plain paths, so that its own `.pth` files, which name the checkout, do not run.
fn expose_packages(interpreter: &Interpreter, overlay: &Path, path_map: &PathMap) -> Result<()> {
    let library = list_directory(&overlay.join("lib")).pop().context("the overlay has no lib directory")?;
    let own_directory = library.join("site-packages");
    let mut search_path = String::new();
    for directory in &interpreter.site_directories {
        search_path += &format!("{}\n", directory.display());
        for path in list_directory(directory).into_iter().filter(|path| path.is_file()) {
            let copy = own_directory.join(path.strip_prefix(directory)?);
            let is_path_file = path.extension().is_some_and(|extension| extension == "pth");
            if copy.exists() || !(is_path_file || file_names::has_installation_paths(&path)) {
                continue;
            }
            let Ok(contents) = fs::read_to_string(&path) else { continue };
            let map_line = |line: &str| match is_path_file && !line.is_empty() && directory.join(line).exists() {
                true if !line.starts_with('/') => format!("{}\n", directory.join(line).display()),
                _ => path_map.map_text(line) + "\n",
            };
            fs::write(copy, contents.lines().map(map_line).collect::<String>())?;
        }
    }
    // The name sorts first, because other `.pth` files import packages.
    Ok(fs::write(own_directory.join("00-kelpie-overlay.pth"), search_path)?)
}

/// Writes the script at `path` into the overlay's `bin`, if `rewrite` gives a new text for it.
fn copy_script(path: &Path, overlay: &Path, rewrite: impl Fn(&str) -> Option<String>) -> Result<()> {
    let copy = overlay.join("bin").join(path.file_name().unwrap_or_default());
    let is_small_file = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT_BYTES);
    if copy.symlink_metadata().is_ok() || !is_small_file {
        return Ok(());
    }
    let mut magic = [0; 2];
    if fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"#!"
        && let Some(script) = fs::read_to_string(path).ok().and_then(|script| rewrite(&script))
    {
        fs::write(&copy, script)?;
        fs::set_permissions(copy, PermissionsExt::from_mode(0o755))?;
    }
    Ok(())
}
