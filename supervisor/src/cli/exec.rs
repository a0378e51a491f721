//! The hidden commands through which a worktree's commands run: `exec`, `-c` and `git`.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Checkout, Repo};
use kelpie_agents::text;
use kelpie_agents::workspace::git_command::{AuditScope, GitCommand};
use kelpie_agents::workspace::policy::CommandPolicy;
use kelpie_monitor::command::get_shell;
use kelpie_monitor::git::{Git, Worktree, get_git_options};
use kelpie_monitor::sandbox::{self, Launcher, Purpose, to_exit_code};
use kelpie_monitor::workspace::StateDirectory;

use super::{block_on, own_env};

/// A script with one of these may edit the repository's files without running Git.
const GIT_DIRECTORY_REFERENCES: [&str; 3] = [".git/", "--git-common-dir", "--git-path"];

/// What [`Launcher::get_variables`] has passed to this process.
struct Workspace {
    launcher: Launcher,
    policy: CommandPolicy,
    env: Env,
}

impl Workspace {
    fn load() -> Result<Self> {
        let env = own_env();
        let launcher = Launcher::from_variables(&env)?;
        Ok(Self { policy: launcher.load_policy()?, launcher, env })
    }

    /// A read-only worker in the user's checkout has none.
    fn get_state_directory(&self) -> Result<&StateDirectory> {
        self.launcher.state_directory.as_ref().context("this command needs a worktree")
    }

    fn get_shim_directory(&self) -> Result<PathBuf> {
        Ok(self.get_state_directory()?.join("bin"))
    }

    /// Makes `git` mean [`run_git`]. It is checked each time, because the binary may have moved.
    fn write_git_shim(&self) -> Result<()> {
        let [state_directory, binary] = [self.get_state_directory()?.path(), &std::env::current_exe()?]
            .map(|path| text::quote_for_shell(&path.to_string_lossy()));
        let script = format!("#!/bin/sh\n{}={state_directory} exec {binary} git -- \"$@\"\n", Launcher::STATE_VARIABLE);
        let path = self.get_shim_directory()?.join("git");
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&script) {
            let draft = path.with_extension(std::process::id().to_string());
            std::fs::create_dir_all(self.get_shim_directory()?)?;
            std::fs::write(&draft, script)?;
            std::fs::set_permissions(&draft, PermissionsExt::from_mode(0o755))?;
            std::fs::rename(draft, path)?;
        }
        Ok(())
    }

    /// Only differences are applied, so that a variable which is not UTF-8 stays as it is.
    fn build_command(&self, program: &OsStr, mut env: Env) -> Command {
        env.0.retain(|name, _| !Launcher::VARIABLES.contains(&name.as_str()));
        let mut command = Command::new(program);
        command.envs(env.0.iter().filter(|(name, value)| self.env.0.get(*name) != Some(value)));
        for name in self.env.0.keys().filter(|name| !env.0.contains_key(*name)) {
            command.env_remove(name);
        }
        command
    }

    fn run_confined(&self, purpose: Purpose, program: &OsStr, args: &[OsString]) -> Result<ExitCode> {
        let mut env = self.policy.map_environment(&self.env);
        if let Some(shim_directory) = self.get_shim_directory().ok().filter(|_| purpose == Purpose::Worker) {
            // On a full disk, the worker must still be able to run the command that frees space.
            match self.write_git_shim() {
                Ok(()) => env.prepend_search_path(&shim_directory),
                Err(error) => eprintln!("kelpie: cannot write {}: {error}", shim_directory.display()),
            }
        }
        let mut command = self.build_command(program, env);
        command.args(args);
        sandbox::run_command(command, self.launcher.mechanism, &self.launcher.build_rules(&self.policy, purpose))
    }

    fn run_audited(&self, command: &mut Command, env: &Env, directory: Option<&Path>) -> Result<ExitCode> {
        let git = Git::observer(&self.policy.common_directory, env);
        Ok(to_exit_code(block_on(git.audit_command(self.get_state_directory()?, directory, || command.status()))??))
    }
}

pub fn run_program(purpose: Purpose, program: &OsStr, args: &[OsString]) -> Result<ExitCode> {
    Workspace::load()?.run_confined(purpose, program, args)
}

/// Runs a script of the model's, as the shell of Pi's `bash` tool.
pub fn run_script(script: &str) -> Result<ExitCode> {
    let workspace = Workspace::load()?;
    let (shell, prefix) = get_shell(&workspace.env);
    let args = ["-c".into(), (workspace.policy.path_map.map_text(&prefix) + script).into()];
    if workspace.launcher.state_directory.is_none()
        || !GIT_DIRECTORY_REFERENCES.iter().any(|reference| script.contains(reference))
    {
        return workspace.run_confined(Purpose::Worker, shell.as_ref(), &args);
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["exec", &Purpose::Worker.to_string(), "--"]).arg(shell).args(args);
    workspace.run_audited(&mut command, &workspace.env, Some(&workspace.policy.worktree))
}

/// Runs a worker's `git` with the worktree's identity and exclusions, and records what it does to the user's
/// branches, tags and configuration.
pub fn run_git(args: &[OsString]) -> Result<ExitCode> {
    let workspace = Workspace::load()?;
    let (policy, mut env) = (&workspace.policy, workspace.env.clone());
    let shim_directory = workspace.get_shim_directory()?;
    let search_path = std::env::split_paths(env.get("PATH").unwrap_or_default());
    env.set("PATH", std::env::join_paths(search_path.filter(|path| *path != shim_directory))?);
    let parsed = GitCommand::parse(args.iter().map(|arg| arg.to_string_lossy()));
    let directory = std::env::current_dir().unwrap_or_default().join(&parsed.directory);
    let directory = directory.canonicalize().unwrap_or(directory);
    let mut command = workspace.build_command("git".as_ref(), env.clone());
    if directory.starts_with(&policy.worktree) {
        command.args(get_git_options(workspace.get_state_directory()?));
        if parsed.verb == "add" {
            let repo =
                Repo { top: policy.checkout.clone(), common: policy.common_directory.clone(), ..Repo::default() };
            let checkout = Checkout { path: policy.worktree.clone(), ..Checkout::default() };
            block_on(Worktree::new(&Git::observer(&repo.common, &env), &repo, checkout).refresh_exclusions())??;
        }
    }
    command.args(args);
    let mut checkouts = policy.source_paths.iter().chain([&policy.worktree, &policy.common_directory]);
    let may_use_repository = parsed.names_repository || checkouts.any(|checkout| directory.starts_with(checkout));
    match parsed.get_audit_scope().filter(|_| may_use_repository) {
        None => Err(command.exec()).context("cannot run git"),
        Some(AuditScope::Everything) => workspace.run_audited(&mut command, &env, None),
        Some(AuditScope::ExceptOtherCheckouts) => workspace.run_audited(&mut command, &env, Some(&directory)),
    }
}
