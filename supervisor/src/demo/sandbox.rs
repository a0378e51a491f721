//! A throwaway home, repository and Pi configuration around one scripted model. The tests use it too.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use etcetera::BaseStrategy;
use kelpie_monitor::process::{self, Mark};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::model::Model;
use crate::cli::doctor::{INSTALL_NODE, MIN_NODE_VERSION, version};
use crate::paths::Paths;

pub const PINNED_PI: &str = "@earendil-works/pi-coding-agent@1.12.0";

/// Installs npm packages in a folder of the user's cache, once, and returns its `node_modules`.
pub fn cached_install(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let folder = etcetera::choose_base_strategy()?.cache_dir().join("kelpie").join(name);
    std::fs::create_dir_all(&folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    if !folder.join("installed").exists() {
        eprintln!("Installing {} from npm into {}", packages.join(" and "), folder.display());
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund", "--prefix"])
            .arg(&folder)
            .args(packages);
        let output = npm.stdin(Stdio::null()).output().with_context(|| format!("cannot run npm. {INSTALL_NODE}"))?;
        ensure!(output.status.success(), "npm failed: {}", String::from_utf8_lossy(&output.stderr));
        File::create(folder.join("installed"))?;
    }
    Ok(folder.join("node_modules"))
}

/// PATH with the pinned Pi in front. It runs on the user's Node.js.
pub fn pinned_path() -> Result<OsString> {
    version("node", MIN_NODE_VERSION).map_err(|cause| anyhow!("node: {cause}. {INSTALL_NODE}"))?;
    let modules = cached_install("pi-1.12.0", &[PINNED_PI])?;
    let own = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths([modules.join(".bin")].into_iter().chain(std::env::split_paths(&own)))?)
}

pub struct Sandbox {
    pub model: Model,
    pub home: PathBuf,
    pub repo: PathBuf,
    pub agent_dir: PathBuf,
    pub paths: Paths,
    pub env: Vec<(String, OsString)>,
    _folder: TempDir,
}

impl Sandbox {
    pub fn new(model: Model, path: OsString) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("kelpie").tempdir()?;
        let home = folder.path().canonicalize()?;
        let (repo, agent_dir, tmp) = (home.join("repo"), home.join(".pi/agent"), home.join("tmp"));
        [&repo, &agent_dir, &tmp].into_iter().try_for_each(std::fs::create_dir_all)?;
        let env = [
            ("PATH", path),
            ("HOME", home.clone().into()),
            ("TMPDIR", tmp.into()),
            ("PI_OFFLINE", "1".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let (paths, env) =
            (Paths { home: home.join(".local/state/kelpie") }, env.map(|(name, value)| (name.into(), value)).into());
        let sandbox = Self { model, home, repo, agent_dir, paths, env, _folder: folder };
        // One answer costs a cent.
        let cost = json!({ "input": 5, "output": 50, "cacheRead": 0, "cacheWrite": 0 });
        let provider = json!({
            "baseUrl": format!("http://127.0.0.1:{}/v1", sandbox.model.port),
            "api": "openai-completions",
            "apiKey": "none",
            "models": [{ "id": "scripted", "contextWindow": 1_000_000, "cost": cost }],
        });
        std::fs::write(
            sandbox.agent_dir.join("models.json"),
            json!({ "providers": { "demo": provider } }).to_string(),
        )?;
        sandbox.configure(json!({ "defaultProvider": "demo", "defaultModel": "scripted", "quietStartup": true }))?;
        std::fs::write(sandbox.home.join(".gitconfig"), "[user]\nname = Kelpie demo\nemail = demo@example.com\n")?;
        sandbox.run("git", &["init", "--quiet", "--initial-branch=main"])?;
        Ok(sandbox)
    }

    /// Sets top-level keys of Pi's settings.
    pub fn configure(&self, keys: Value) -> Result<()> {
        let path = self.agent_dir.join("settings.json");
        let mut settings: Value = std::fs::read(&path).map_or(Ok(json!({})), |json| serde_json::from_slice(&json))?;
        keys.as_object().into_iter().flatten().for_each(|(key, value)| settings[key] = value.clone());
        Ok(std::fs::write(path, settings.to_string())?)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.repo).env_clear().envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, program: impl AsRef<Path>, args: &[&str]) -> Result<String> {
        let program = program.as_ref();
        let output = self.command(program).args(args).stdin(Stdio::null()).output()?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "{} {} failed: {stdout}{stderr}", program.display(), args.join(" "));
        Ok(stdout.trim_end().into())
    }

    pub fn commit(&self, message: &str, files: &[(&str, &str)]) -> Result<()> {
        for (name, contents) in files {
            let path = self.repo.join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(&self.repo))?;
            std::fs::write(path, contents)?;
        }
        self.run("git", &["add", "--all"])?;
        self.run("git", &["commit", "--quiet", "--allow-empty", "-m", message]).map(drop)
    }

    /// Every process that was started here, however it detached.
    pub fn processes(&self) -> Vec<kelpie_agents::team::Process> {
        process::marked(&[Mark::home(&self.home)])
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Survivors start a new daemon, so this goes round until there are none.
        for _ in 0..50 {
            let alive = self.processes();
            if alive.is_empty() {
                break;
            }
            alive.into_iter().for_each(process::kill_if_same);
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
