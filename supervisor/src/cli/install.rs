//! `install` and `uninstall`.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

use super::doctor::{GET_PI, LEAST_PI, rivals, version};
use super::say;
use crate::client::Client;
use crate::extension;
use crate::paths::Paths;
use crate::protocol::Request;

fn pi(verb: &str, package: &OsStr) -> Result<()> {
    let output = Command::new("pi").arg(verb).arg(package).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run `pi`. {GET_PI}. The cause"))?;
    ensure!(output.status.success(), "`pi {verb}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

pub fn install(paths: &Paths) -> Result<()> {
    // An older Pi would take the extension, and then fail to load it.
    version("pi", LEAST_PI).map_err(|fault| anyhow!("there is no suitable Pi ({fault}). {GET_PI}"))?;
    extension::write(paths)?;
    pi("install", paths.extension().as_os_str())?;
    // Any hello makes a daemon of another build leave, at once or when its work is done.
    let greeted = Client::running(paths);
    say("Kelpie is installed. Start `pi`, or run /reload in one that is open.")?;
    if let Err(refusal) = greeted {
        say(refusal.to_string())?;
    }
    rivals()
        .iter()
        .try_for_each(|package| say(format!("Kelpie takes the place of {package}. Remove it: pi remove {package}")))
}

pub fn uninstall(paths: &Paths) -> Result<()> {
    if !paths.extension().exists() {
        return say("Kelpie is not installed.");
    }
    extension::refuse_foreign(paths)?;
    if super::doctor::is_registered(paths) {
        pi("remove", paths.extension().as_os_str())?;
    }
    let is_busy = match Client::running(paths)? {
        Some(mut daemon) => daemon.exchange(Request::Retire {})? == Some(false),
        None => false,
    };
    if is_busy {
        say("Workers or monitors are still running, and may finish. `kelpie stop --all` ends them.")?;
    } else {
        std::fs::remove_dir_all(paths.extension())?;
    }
    say(format!(
        "Kelpie is removed from Pi. Its ledger, workers' sessions and worktrees stay in {}.",
        paths.home.display()
    ))
}
