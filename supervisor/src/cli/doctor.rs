//! `doctor`: each piece that Kelpie needs, and the fix for each that is missing or too old.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use kelpie_agents::profile::Profile;
use kelpie_agents::settings::Settings;
use kelpie_agents::team::Team;
use kelpie_agents::text;
use kelpie_agents::workspace::policy::SandboxSetting;
use kelpie_monitor::{files, sandbox};
use serde_json::{Value, json};

use super::clean::list_unrecorded_worktrees;
use super::look::current;
use super::{block_on, say};
use crate::client::Client;
use crate::explain;
use crate::extension::{self, Binary};
use crate::ledger::{Ledger, trouble};
use crate::paths::Paths;

pub const GET_PI: &str = "With Node.js 26 or newer, run: npm install -g @earendil-works/pi-coding-agent";
pub const INSTALL_NODE: &str = "Install Node.js 26 or newer";
pub const MIN_NODE_VERSION: [u32; 2] = [26, 0];
pub const LEAST_PI: [u32; 2] = [1, 11];

/// What was found, or what is wrong and its fix.
type Finding = Result<String, String>;

/// The version of `program`, if it is at least `least`.
pub fn version(program: &str, least: [u32; 2]) -> Finding {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().map_err(|_| "not on PATH")?;
    let said = String::from_utf8_lossy(&output.stdout);
    let mut words = said.split_whitespace().map(|word| word.trim_start_matches('v'));
    let found = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit())).ok_or("it does not run")?;
    let numbers: Vec<u32> = found.split('.').map_while(|part| part.parse().ok()).collect();
    if numbers[..] < least[..] {
        Err(format!("{found} is older than {}.{}", least[0], least[1]))
    } else {
        Ok(found.into())
    }
}

fn agent_dir() -> PathBuf {
    let given = std::env::var_os("PI_CODING_AGENT_DIR").filter(|folder| !folder.is_empty());
    let folder = PathBuf::from(given.unwrap_or("~/.pi/agent".into()));
    folder.strip_prefix("~").map_or(folder.clone(), |below| std::env::home_dir().unwrap_or_default().join(below))
}

/// The `settings.json` of a folder, read as Pi reads it.
fn settings(folder: &Path) -> Result<Value, String> {
    let path = folder.join("settings.json");
    match std::fs::read(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(format!("cannot read {}: {error}", path.display())),
        Ok(bytes) if !bytes.is_empty() => {
            serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'))
                .map_err(|error| format!("{} is not JSON in UTF-8: {error}", path.display()))
        }
        _ => Ok(Value::Null),
    }
}

/// The user's settings, and those of the project in this folder.
fn valid_settings() -> Finding {
    let mut faults = Vec::new();
    for folder in [agent_dir(), ".pi".into()] {
        let warnings = Settings::read(&settings(&folder)?).warnings;
        faults.extend(warnings.iter().map(|warning| format!("{}: {warning}", folder.display())));
    }
    none_of(faults, "valid")
}

fn packages() -> Vec<String> {
    let settings = settings(&agent_dir()).unwrap_or_default();
    let entries = settings["packages"].as_array().into_iter().flatten();
    entries.filter_map(|entry| entry.as_str().or(entry["source"].as_str())).map(String::from).collect()
}

pub fn is_registered(paths: &Paths) -> bool {
    let ours = paths.extension().canonicalize().ok();
    ours.is_some() && packages().iter().any(|package| agent_dir().join(package).canonicalize().ok() == ours)
}

/// Installed packages whose tools Kelpie has too.
pub fn rivals() -> Vec<String> {
    let is_rival = |package: &String| {
        package.split(['/', '@', ':']).any(|part| ["pi-tasks", "pi-task-list", "pi-loop-monitor"].contains(&part))
    };
    packages().into_iter().filter(is_rival).collect()
}

fn none_of(faults: Vec<String>, fine: &str) -> Finding {
    if faults.is_empty() { Ok(fine.into()) } else { Err(faults.join(" ")) }
}

fn installation(paths: &Paths) -> Finding {
    let (installed, running) = (extension::installed(paths), Binary::running().map_err(explain)?);
    match installed {
        Some(binary) if is_registered(paths) && binary.path == running.path => {
            Ok(paths.extension().display().to_string())
        }
        Some(binary) if is_registered(paths) => {
            Err(format!("Pi uses another build, {}. Run: kelpie install", binary.path.display()))
        }
        _ => Err("not registered with Pi. Run: kelpie install".into()),
    }
}

fn check_ledger(paths: &Paths) -> Finding {
    let ledger = Ledger::read(&paths.ledger()).map_err(explain)?;
    ledger.check().and_then(|()| current(&ledger)).map_err(|error| explain(error.context(trouble(&paths.ledger()))))?;
    let describe = |warning| format!("{warning}. Correct or delete its row in {}.", paths.ledger().display());
    none_of(ledger.take_warnings().into_iter().map(describe).collect(), &paths.ledger().display().to_string())
}

fn check_disk(paths: &Paths) -> Finding {
    match files::is_disk_nearly_full(&paths.home) {
        true => Err(format!("the disk of {} is full. Free some space, and workers continue", paths.home.display())),
        false => Ok("has free space".into()),
    }
}

/// Work that does not go on until the user acts. [`check_ledger`] reports a ledger that cannot be read.
fn check_workers(paths: &Paths) -> Finding {
    let teams = Ledger::read(&paths.ledger()).and_then(|ledger| current(&ledger)).unwrap_or_default();
    let mut faults: Vec<String> = teams.iter().flat_map(Team::list_required_actions).collect();
    faults.extend(list_unrecorded_worktrees(paths).unwrap_or_default().iter().map(|path| {
        format!("The worktree {} is not in the ledger. Save its work, then run: git worktree remove", path.display())
    }));
    none_of(faults, "none waits for you")
}

/// The mechanism that a worker would get with the settings for the current directory.
fn check_sandbox(paths: &Paths) -> Finding {
    let values = [".pi".into(), agent_dir()].map(|directory| settings(&directory).unwrap_or_default());
    let value = values.iter().find(|value| !value["kelpie"]["sandbox"].is_null()).unwrap_or(&Value::Null);
    let setting = Settings::read(value).limits.unwrap_or_default().sandbox;
    let binary = paths.create().and_then(|()| Binary::running()).map_err(explain)?;
    match block_on(sandbox::detect_mechanism(&binary.path, setting, &paths.home)).map_err(explain)? {
        Ok(mechanism) => Ok(mechanism.to_string()),
        Err(reason) if setting == SandboxSetting::Disabled => Ok(format!("none: {reason}")),
        Err(reason) => Err(format!(
            "{reason}, so workers' commands can change your checkout. Allow user namespaces, or use Linux 5.19 or \
             newer with Landlock"
        )),
    }
}

pub fn run(paths: &Paths, json: bool) -> Result<()> {
    let needs = |program, least, fix: &str| version(program, least).map_err(|fault| format!("{fault}. {fix}"));
    let pi = needs("pi", LEAST_PI, GET_PI);
    // A Pi that runs without `node` on PATH is a build that includes its own runtime.
    let has_own_runtime = pi.is_ok() && version("node", [0, 0]).is_err();
    let node =
        if has_own_runtime { Ok("Pi has its own".into()) } else { needs("node", MIN_NODE_VERSION, INSTALL_NODE) };
    let roles = files::roles(&Profile { agent_dir: agent_dir(), ..Profile::default() });
    let rivals = rivals()
        .iter()
        .map(|package| format!("Kelpie takes the place of {package}. Run: pi remove {package}"))
        .collect();
    let mut findings = vec![
        ("node", node),
        ("pi", pi),
        ("git", needs("git", [2, 34], "Install Git 2.34 or newer, for worktrees and landing")),
        ("bash", needs("bash", [3, 0], "Install bash, for verify and monitors")),
        ("sandbox", check_sandbox(paths)),
        ("extension", installation(paths)),
        ("settings", valid_settings()),
        (
            "roles",
            none_of(
                roles.broken.into_iter().map(|(_, fault)| fault).collect(),
                &text::listing(roles.roles.iter().map(|role| &role.name)),
            ),
        ),
        ("packages", none_of(rivals, "no conflict")),
        ("ledger", check_ledger(paths)),
        ("disk", check_disk(paths)),
        ("workers", check_workers(paths)),
        ("daemon", Client::connect(paths).map(|_| format!("answers at {}", paths.socket().display())).map_err(explain)),
    ];
    if std::env::var_os("HERDR_ENV").is_some() {
        findings.push(("herdr", needs("herdr", [0, 8], "Install Herdr 0.8.2 or newer, for workers in panes")));
    }
    let rows = findings
        .iter()
        .map(|(piece, finding)| (piece, finding.is_ok(), finding.as_ref().unwrap_or_else(|fault| fault)));
    if json {
        say(Value::from_iter(rows.map(|(piece, ok, detail)| json!({ "piece": piece, "ok": ok, "detail": detail })))
            .to_string())?;
    } else {
        rows.into_iter().try_for_each(|(piece, ok, detail)| {
            say(format!("{:4} {piece:10} {detail}", if ok { "ok" } else { "FIX" }))
        })?;
    }
    let faults = findings.iter().filter(|(_, finding)| finding.is_err()).count();
    ensure!(faults == 0, "{} to fix", text::count(faults, "thing"));
    Ok(())
}
