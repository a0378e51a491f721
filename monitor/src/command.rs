//! A shell command whose output is bounded and whose whole process tree ends with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kelpie_agents::profile::Env;
use kelpie_agents::team::Check;
use kelpie_agents::text;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use crate::process::{self, Mark};
use crate::sandbox::{Launcher, Purpose};

const KEPT_BYTES: usize = 6000;
const MAX_LINE: usize = 16 * 1024;
const GRACE: Duration = Duration::from_secs(2);
const CHUNK: usize = 64 * 1024;
const MAX_DENIED_PATHS: usize = 5;

/// `program` with only this environment, no input, no terminal, and a process group of its own.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>, cwd: &Path, env: &Env, mark: &Mark) -> Command {
    let mut command = Command::new(program);
    command.current_dir(cwd).env_clear().envs(env.for_background().0).env(mark.name, &mark.value);
    command.stdin(Stdio::null()).process_group(0);
    command
}

/// The user's shell, and the text that goes before each script. That starts with a space, so that a script that
/// starts with a dash is no option.
pub fn get_shell(env: &Env) -> (PathBuf, String) {
    let prefix = env.get("KELPIE_SHELL_PREFIX").map(|prefix| format!("{prefix}\n")).unwrap_or_default();
    (env.with_home(env.get("KELPIE_SHELL").unwrap_or("bash")), format!(" {prefix}"))
}

pub struct Shell {
    child: Child,
    group: Pid,
    pipe: Option<pipe::Receiver>,
    mark: Mark,
    buffer: Vec<u8>,
    open_line: Vec<u8>,
    tail: Vec<u8>,
    dropped: usize,
}

pub enum Step {
    /// The whole lines among what it has just printed.
    Printed(String),
    Exited(ExitStatus),
}

impl Shell {
    /// Runs `script` as Pi's `bash` tool would: in the user's shell, after their prefix, with Pi's programs at hand.
    /// With a `launcher`, it runs under that worktree's policy.
    pub fn start(
        script: &str,
        cwd: &Path,
        env: &Env,
        mark: Mark,
        launcher: Option<(&Launcher, Purpose)>,
    ) -> Result<Self> {
        let mut env = env.clone();
        if let Some(directory) = env.get("KELPIE_SHELL_BIN").map(PathBuf::from) {
            env.prepend_search_path(&directory);
        }
        let (shell, prefix) = get_shell(&env);
        let (mut command, script) = match launcher {
            None => (isolated(&shell, cwd, &env, &mark), format!("{prefix}{script}")),
            Some((launcher, purpose)) => {
                let path_map = launcher.load_policy()?.path_map;
                // A model that names the checkout in a command of its own means the checkout.
                let script = if purpose == Purpose::Check { path_map.map_text(script) } else { script.into() };
                (launcher.build_command(purpose, &shell, cwd, &env, &mark), path_map.map_text(&prefix) + &script)
            }
        };
        let (reader, writer) = std::io::pipe()?;
        let child = command
            .args(["-c", &script])
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()
            .with_context(|| format!("cannot run {} in {}", shell.display(), cwd.display()))?;
        let pipe = Some(pipe::Receiver::from_owned_fd(reader.into())?);
        let pid = child.id().context("the shell has no process ID")?;
        process::record_group(&mark, pid);
        Ok(Self {
            group: Pid::from_raw(pid as i32),
            child,
            pipe,
            mark,
            buffer: vec![0; CHUNK],
            open_line: Vec::new(),
            tail: Vec::new(),
            dropped: 0,
        })
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Step> {
        while let Some(pipe) = &mut self.pipe {
            tokio::select! {
                read = pipe.read(&mut self.buffer) => match read? {
                    0 => self.pipe = None,
                    length => return Ok(Step::Printed(self.take(length))),
                },
                _ = self.child.wait() => break,
            }
        }
        Ok(Step::Exited(self.child.wait().await?))
    }

    fn take(&mut self, length: usize) -> String {
        let bytes = &self.buffer[..length];
        self.tail.extend_from_slice(bytes);
        self.dropped += self.tail.drain(..self.tail.len().saturating_sub(KEPT_BYTES)).len();
        self.open_line.extend_from_slice(bytes);
        let whole = self.open_line.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines = String::from_utf8_lossy(&self.open_line[..whole]).into_owned();
        self.open_line.drain(..whole);
        self.open_line.truncate(MAX_LINE);
        lines
    }

    /// Ends whatever still runs, and returns the lines that had not been read.
    pub async fn finish(&mut self) -> String {
        process::sweep(vec![self.mark.clone()]).await;
        self.end_group().await;
        let mut lines = String::new();
        // A pipe holds little, so this is all that was written before the end.
        for _ in 0..16 {
            match self.pipe.as_ref().map(|pipe| nix::unistd::read(pipe, &mut self.buffer)) {
                Some(Ok(length @ 1..)) => lines += &self.take(length),
                _ => break,
            }
        }
        lines + &String::from_utf8_lossy(&std::mem::take(&mut self.open_line))
    }

    /// For what has cleared its environment, and so carries no mark.
    async fn end_group(&mut self) {
        let (start, mut signal) = (Instant::now(), Some(Signal::SIGTERM));
        // Until it is reaped, a dead leader counts as a member.
        while self.child.try_wait().is_ok() && killpg(self.group, signal.take()).is_ok() {
            if start.elapsed() >= GRACE {
                let _ = killpg(self.group, Signal::SIGKILL);
                return;
            }
            tokio::time::sleep(Duration::from_millis(15)).await;
        }
    }

    /// The end of its output, saying how much came before.
    pub fn output(&self) -> String {
        let kept = text::plain(&String::from_utf8_lossy(&self.tail));
        if self.dropped == 0 {
            return kept.trim_end().into();
        }
        let (partial, whole) = kept.split_once('\n').filter(|(_, rest)| !rest.is_empty()).unwrap_or(("", &kept));
        format!("[{} earlier bytes cut]\n{}", self.dropped + partial.len(), whole.trim_end())
    }

    /// Keeps a command that prints without end from occupying the daemon.
    pub async fn breathe() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// A script that must end within a timeout, such as a check or a set-up command.
pub struct TimedScript<'a> {
    pub script: &'a str,
    pub directory: &'a Path,
    pub env: &'a Env,
    pub mark: Mark,
    pub timeout: Duration,
    pub launcher: Option<&'a Launcher>,
}

pub struct ScriptResult {
    /// How it failed, to follow its name in a sentence.
    pub failure: Option<String>,
    /// The end of its output.
    pub output: String,
}

impl TimedScript<'_> {
    /// `on_output` gets all of the output, in whole lines.
    pub async fn run(
        &self,
        purpose: Purpose,
        cancel: &CancellationToken,
        mut on_output: impl FnMut(&str),
    ) -> Result<ScriptResult> {
        let launcher = self.launcher.map(|launcher| (launcher, purpose));
        let mut shell = Shell::start(self.script, self.directory, self.env, self.mark.clone(), launcher)?;
        let exit = async {
            loop {
                match shell.next().await? {
                    Step::Printed(lines) => on_output(&lines),
                    Step::Exited(status) => return anyhow::Ok(status),
                }
                Shell::breathe().await;
            }
        };
        let ended = cancel.run_until_cancelled(tokio::time::timeout(self.timeout, exit)).await;
        on_output(&shell.finish().await);
        let failure = match ended.context("the command was interrupted")? {
            Ok(status) => Some(status?).filter(|status| !status.success()).map(process::describe),
            Err(_) => Some(format!("ran past its limit of {}", text::duration(self.timeout.as_millis() as u64))),
        };
        Ok(ScriptResult { failure, output: shell.output() })
    }

    /// Whatever its exit status, a check that was denied the user's source did not test the worktree.
    pub async fn run_as_check(&self, cancel: &CancellationToken) -> Result<Check> {
        let policy = self.launcher.map(Launcher::load_policy).transpose()?.unwrap_or_default();
        let mut denied_paths = BTreeSet::new();
        let find_denied_paths = |lines: &str| {
            let paths = lines.lines().flat_map(|line| policy.find_denied_paths(line, |path| path.canonicalize().ok()));
            denied_paths.extend(paths.take(MAX_DENIED_PATHS - denied_paths.len()));
        };
        let ScriptResult { failure, output } = self.run(Purpose::Check, cancel, find_denied_paths).await?;
        let name = format!("`{}`", text::gist(self.script, 200));
        if !denied_paths.is_empty() {
            return Ok(Check::Broken(format!(
                "{name} uses the user's checkout, so it does not test the worker's code. It tried to access {}. \
                 Replace that reference with a relative path, or give AgentLand another verify.\n{output}",
                text::listing(denied_paths.iter().map(|path| path.to_string_lossy()))
            )));
        }
        Ok(match failure {
            Some(failure) => Check::Fault { cause: format!("{name} {failure}"), output },
            None => Check::Passed(Some(output)),
        })
    }
}
