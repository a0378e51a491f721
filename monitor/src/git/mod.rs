//! The user's own `git` program. Branch names and IDs go to it as whole arguments that cannot be options.

mod audit;
mod check;
mod commit;
mod configuration;
mod exclusions;
mod fast_forward;
mod ignored;
mod land;
mod leaks;
mod recovery;
mod setup;
mod submodules;
mod uncommitted;
mod working_files;
mod worktree;

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kelpie_agents::profile::Env;
use kelpie_agents::team::Repo;
use kelpie_agents::text;

pub use commit::OpenMerge;
pub use exclusions::get_git_options;
pub use land::RunCheck;
pub use setup::SetupRequest;
pub use worktree::{BaseCommit, Worktree, branch_name};

use crate::command::isolated;
use crate::process::{self, Mark};
use crate::sandbox::{Launcher, Purpose};
use crate::workspace::StateDirectory;

/// Long enough for a commit hook or the checkout of a very large tree.
const PATIENCE: Duration = Duration::from_secs(600);
const QUICK: Duration = Duration::from_secs(10);
const MAX_OUTPUT: u64 = 64 << 20;
const MAX_READ_RETRIES: usize = 3;
/// In a worktree, these commands are confined, because they run the user's hooks on the worker's files.
const HOOK_VERBS: [&str; 4] = ["checkout", "commit", "merge", "rebase"];

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    env: Env,
    mark: Mark,
    patience: Duration,
    /// Git's own options, which go before each command.
    options: Vec<String>,
    launcher: Option<Launcher>,
    access: RepositoryAccess,
}

#[derive(Clone, Copy, PartialEq)]
enum RepositoryAccess {
    /// It takes no lock, so a killed command can simply run again.
    ReadOnly,
    /// The index is the user's, who may hold its lock.
    Shared,
    OwnWorktree,
}

/// A command was killed, or met the lock of one that was. Its job can run again after recovery.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GitInterrupted(String);

struct Output {
    succeeded: bool,
    stdout: String,
    stderr: String,
}

impl Output {
    fn complaint(&self) -> String {
        text::plain(text::tail(format!("{}{}", self.stdout, self.stderr).trim(), 4000))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub head: String,
    pub branch: Option<String>,
    pub staged: usize,
    pub unstaged: usize,
    pub untracked: usize,
    pub unmerged: Vec<String>,
}

impl Status {
    pub fn is_clean(&self) -> bool {
        self.staged + self.unstaged + self.untracked == 0
    }
}

/// The command among `args`, after Git's own options.
fn verb<'a>(args: &[&'a str]) -> &'a str {
    args.iter().find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or(&"")
}

#[expect(clippy::disallowed_methods, reason = "only a short output is read on this thread")]
async fn read_output(mut file: std::fs::File) -> Result<String> {
    const MAX_INLINE_BYTES: u64 = 64 << 10;
    let byte_count = file.metadata()?.len();
    anyhow::ensure!(byte_count <= MAX_OUTPUT, "it is over 64 MiB");
    let mut read = move || {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    if byte_count <= MAX_INLINE_BYTES { read() } else { crate::files::run_blocking(read).await }
}

fn reference(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

impl Git {
    /// An argument of each of Kelpie's own runs, and not of the daemons that Git leaves behind.
    pub const SIGNATURE: &str = "core.quotePath=false";

    pub fn new(folder: &Path, env: &Env, mark: Mark) -> Self {
        let mut env = env.without_repository_variables();
        let fixed = [("GIT_TERMINAL_PROMPT", "0"), ("GIT_EDITOR", "true"), ("LANGUAGE", "en")];
        env.0.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        Self {
            folder: folder.into(),
            env,
            mark,
            patience: PATIENCE,
            options: Vec::new(),
            launcher: None,
            access: RepositoryAccess::Shared,
        }
    }

    /// For looking at a checkout that someone else is using: it takes no lock and waits only briefly.
    pub fn observer(folder: &Path, env: &Env) -> Self {
        let mut git = Self::new(folder, env, Mark::new("git", "observer"));
        git.env.0.insert("GIT_OPTIONAL_LOCKS".into(), "0".into());
        Self { patience: QUICK, access: RepositoryAccess::ReadOnly, ..git }
    }

    fn at(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    async fn output(&self, args: &[&str]) -> Result<Output> {
        for _ in 0..if self.access == RepositoryAccess::ReadOnly { MAX_READ_RETRIES } else { 0 } {
            match self.run_once(args).await {
                Err(error) if error.is::<GitInterrupted>() => tracing::warn!("{error}, and runs again"),
                result => return result,
            }
        }
        self.run_once(args).await
    }

    /// Output goes to files: with pipes, the daemon's death would kill Git in the middle of a merge.
    async fn run_once(&self, args: &[&str]) -> Result<Output> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let is_confined = |launcher: &&Launcher| {
            HOOK_VERBS.contains(&verb(args))
                && launcher.state_directory.as_ref().is_some_and(StateDirectory::has_policy)
        };
        let mut command = match self.launcher.as_ref().filter(is_confined) {
            Some(launcher) => launcher.build_command(Purpose::Hook, "git", &self.folder, &self.env, &self.mark),
            None => isolated("git", &self.folder, &self.env, &self.mark),
        };
        let mut child = command
            .args(["-c", Self::SIGNATURE])
            .args(&self.options)
            .args(args)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()
            .with_context(|| format!("cannot run git in {}", self.folder.display()))?;
        let group = nix::unistd::Pid::from_raw(child.id().context("git has no process ID")? as i32);
        // An error means that the group has no member left.
        let signal_group = |signal| nix::sys::signal::killpg(group, signal).unwrap_or_default();
        let Ok(status) = tokio::time::timeout(self.patience, child.wait()).await else {
            signal_group(nix::sys::signal::SIGTERM);
            bail!("git {} took over {} s", verb(args), self.patience.as_secs());
        };
        let status = status?;
        // A wrapper reports SIGKILL as 137, and so does Git for some of its own children.
        if matches!(status.code(), None | Some(137)) {
            signal_group(nix::sys::signal::SIGKILL);
            bail!(GitInterrupted(format!("git {} {}", verb(args), process::describe(status))));
        }
        let (stdout, stderr) = (read_output(stdout).await, read_output(stderr).await?);
        let stdout = stdout.with_context(|| format!("cannot read the output of git {}", verb(args)))?;
        let output = Output { succeeded: status.success(), stdout, stderr };
        let is_users_lock = self.access != RepositoryAccess::OwnWorktree && output.stderr.contains("index.lock");
        let has_met_lock = output.stderr.contains("File exists") && output.stderr.contains("lock") && !is_users_lock;
        if !output.succeeded && (has_met_lock || output.stderr.contains("died of signal 9")) {
            bail!(GitInterrupted(format!("git {} failed: {}", verb(args), output.complaint())));
        }
        Ok(output)
    }

    async fn run(&self, args: &[&str]) -> Result<String> {
        Ok(self.run_raw(args).await?.trim_end().into())
    }

    async fn run_raw(&self, args: &[&str]) -> Result<String> {
        let output = self.output(args).await?;
        if !output.succeeded {
            bail!("git {} failed: {}", verb(args), output.complaint());
        }
        Ok(output.stdout)
    }

    /// Runs `args` on literal `paths`, in chunks that fit on a command line. Returns what it lists under `-z`.
    async fn run_on_paths(&self, args: &[&str], paths: &[String]) -> Result<Vec<String>> {
        let mut listed = Vec::new();
        for chunk in paths.chunks(500) {
            let chunk: Vec<&str> = chunk.iter().map(String::as_str).collect();
            listed.extend(self.paths(&[&["--literal-pathspecs"], args, &["--"], &chunk].concat()).await?);
        }
        Ok(listed)
    }

    /// The paths that `git diff` lists.
    async fn changed(&self, args: &[&str]) -> Result<Vec<String>> {
        let diff = ["diff", "--name-only", "-z", "--no-renames"];
        self.paths(&[&diff[..], args, &["--"]].concat()).await
    }

    /// What a command lists under `-z`.
    async fn paths(&self, args: &[&str]) -> Result<Vec<String>> {
        Ok(self.run_raw(args).await?.split_terminator('\0').map(String::from).collect())
    }

    async fn commit_of(&self, revision: &str) -> Result<Option<String>> {
        let output = self.output(&["rev-parse", "--quiet", "--verify", &format!("{revision}^{{commit}}")]).await?;
        Ok(output.succeeded.then(|| output.stdout.trim().into()))
    }

    pub async fn has_branch(&self, branch: &str) -> Result<bool> {
        Ok(self.commit_of(&reference(branch)).await?.is_some())
    }

    async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(commit == ancestor || self.output(&["merge-base", "--is-ancestor", ancestor, commit]).await?.succeeded)
    }

    /// The repository around this folder, or why a worktree cannot be made from it.
    pub async fn inspect(&self) -> Result<Repo> {
        let questions =
            ["--show-toplevel", "--git-common-dir", "--show-prefix", "HEAD", "--symbolic-full-name", "HEAD"];
        let output = self.output(&[&["rev-parse", "--path-format=absolute"], &questions[..], &["--"]].concat()).await?;
        let folder = self.folder.display();
        anyhow::ensure!(!folder.to_string().contains('\n'), "the path {folder:?} holds a line break");
        match output.stdout.lines().collect::<Vec<_>>()[..] {
            [top, common, prefix, head, name, ..] if output.succeeded => Ok(Repo {
                top: top.into(),
                common: common.into(),
                prefix: prefix.into(),
                head: head.into(),
                branch: name.strip_prefix("refs/heads/").map(String::from),
            }),
            [_, _, ..] => bail!("the repository at {folder} has no commit yet. Make one first"),
            _ => {
                // A bare repository, or the directory that holds one beside its worktrees.
                let list = self.output(&["worktree", "list", "--porcelain"]).await?.stdout;
                let entries = list.split("\n\n").filter(|entry| entry.contains("\nHEAD "));
                let worktrees: Vec<_> = entries.filter_map(|it| it.lines().next()?.strip_prefix("worktree ")).collect();
                let advice = match &worktrees[..] {
                    [] => String::new(),
                    _ => format!(". Set cwd to one of the repository's worktrees: {}", text::listing(worktrees)),
                };
                bail!("{folder} is not in a Git work tree ({}){advice}", text::gist(&output.stderr, 200))
            }
        }
    }

    /// Nothing outside a repository.
    pub async fn status(&self) -> Result<Option<Status>> {
        let args = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal"];
        let output = self.output(&args).await?;
        if !output.succeeded {
            anyhow::ensure!(
                output.stderr.contains("not a git repository"),
                "git status failed: {}",
                output.complaint()
            );
            return Ok(None);
        }
        let mut status = Status::default();
        for line in output.stdout.lines() {
            match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["#", "branch.oid", head] => status.head = head.into(),
                ["#", "branch.head", name] => status.branch = (name != "(detached)").then(|| name.into()),
                ["1" | "2", sides, _] => {
                    status.staged += usize::from(!sides.starts_with('.'));
                    status.unstaged += usize::from(!sides.ends_with('.'));
                }
                ["u", _, rest] => {
                    status.unstaged += 1;
                    status.unmerged.extend(rest.splitn(9, ' ').last().map(String::from));
                }
                ["?", ..] => status.untracked += 1,
                _ => {}
            }
        }
        Ok(Some(status))
    }
}
