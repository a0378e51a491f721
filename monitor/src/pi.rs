//! Starting Pi: as a host for headless workers, or whole, in a pane.

use std::fs::{File, OpenOptions};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use kelpie_agents::profile::{Env, PiSetup};
use kelpie_agents::team::{Team, Worker};
use nix::sys::stat::Mode;
use serde_json::json;
use tokio::process::Child;

use crate::command::isolated;
use crate::process::Mark;

/// Beside its log, a host keeps the ID of the worker whose code it last ran in a file with this extension.
pub const ACTIVITY_EXTENSION: &str = "activity";

pub struct Host<'a> {
    pub id: &'a str,
    pub pi: &'a PiSetup,
    pub env: &'a Env,
    pub cwd: &'a Path,
    pub extension: &'a Path,
    /// Receives its complaints. Its folder must be private.
    pub log: &'a Path,
    /// Proves to the daemon that the process is this host.
    pub credential: &'a str,
}

pub fn host_mark(id: &str) -> Mark {
    Mark::new("host", id)
}

/// The parent's environment, with the configuration folder that its command line may have chosen.
pub fn environment(pi: &PiSetup, env: &Env) -> Env {
    let mut env = env.clone();
    env.0.insert("PI_CODING_AGENT_DIR".into(), pi.agent_dir.to_string_lossy().into());
    env
}

impl Host<'_> {
    pub fn start(&self) -> Result<Child> {
        let (program, script) = self.pi.command.split_first().context("the parent did not say how to start Pi")?;
        // RPC mode ends when its input does. A FIFO that it holds open itself never ends.
        let fifo = self.log.with_extension("fifo");
        let _ = std::fs::remove_file(&fifo);
        nix::unistd::mkfifo(&fifo, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let input = OpenOptions::new().read(true).write(true).open(&fifo)?;
        std::fs::remove_file(&fifo)?;
        isolated(program, self.cwd, &environment(self.pi, self.env), &host_mark(self.id))
            .args(script)
            .args(["--mode", "rpc", "--no-session", "--no-approve", "--no-extensions", "--no-skills"])
            .args(["--no-prompt-templates", "--no-themes", "--no-context-files", "--model", "kelpie-host/none"])
            .args(["-e", "builtin:llama.cpp", "-e"])
            .arg(self.extension)
            .env("KELPIE_HOST", self.id)
            .env("KELPIE_HOST_ACTIVITY", self.log.with_extension(ACTIVITY_EXTENSION))
            .env("KELPIE_CREDENTIAL", self.credential)
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(File::create(self.log)?)
            .spawn()
            .with_context(|| format!("cannot run {program} in {}", self.cwd.display()))
    }
}

/// The tools that a worker's Pi may register at all.
pub fn allowlist(worker: &Worker) -> Vec<String> {
    let mut tools = [&worker.spec.tools[..], &worker.spec.reachable[..]].concat();
    // Pi keeps every MCP tool unless the list names one, so a worker that has none gets a name that is none.
    if !worker.spec.unrestricted && !tools.iter().any(|tool| tool.starts_with("mcp__")) {
        tools.push("mcp__none".into());
    }
    tools
}

/// A worktree is not below the folders that hold the user's checkout, but their context files still apply.
pub fn context_folder(team: &Team, worker: &Worker) -> Option<PathBuf> {
    let repo = team.lineage(&worker.id).filter_map(|worker| worker.spec.repo.as_ref()).last()?;
    let is_wanted = !team.head.pi.flags.iter().any(|flag| flag == "--no-context-files");
    repo.top.parent().filter(|_| is_wanted).map(Path::to_owned)
}

/// The command line of an interactive worker.
pub fn interactive(pi: &PiSetup, env: &Env, worker: &Worker, session: &Path, bridge: &Path) -> Vec<String> {
    let (session, bridge) = (session.to_string_lossy(), bridge.to_string_lossy());
    let (spec, tools) = (&worker.spec, allowlist(worker).join(","));
    let own =
        ["--session", &session, "--model", &spec.model, "--thinking", &spec.thinking, "--tools", &tools, "-e", &bridge];
    let trust = if spec.trusted { "--approve" } else { "--no-approve" };
    let extension_flags = env.extension_flags();
    pi.command
        .iter()
        .chain(&pi.flags)
        .chain(&extension_flags)
        .map(String::as_str)
        .chain(own)
        .chain([trust])
        .map(String::from)
        .collect()
}

/// Makes a worker's session file, so that Pi takes the worker's ID as the session's and saves every entry.
pub async fn seed_session(path: &Path, worker: &Worker, timestamp: &str) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let header =
        json!({ "type": "session", "version": 3, "id": worker.id, "timestamp": timestamp, "cwd": worker.folder() });
    let (draft, header) = (path.with_extension("new"), format!("{header}\n").into_bytes());
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let Some(fork) = &worker.spec.fork else {
        std::fs::write(&draft, header)?;
        return Ok(std::fs::rename(&draft, path)?);
    };
    let conversation = tokio::fs::read(fork).await.context("the parent's conversation is gone")?;
    tokio::fs::write(&draft, [header, conversation].concat()).await?;
    std::fs::rename(&draft, path)?;
    crate::files::delete_tree(fork).await
}
