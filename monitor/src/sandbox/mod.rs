//! Confinement of commands by the operating system. It protects against mistakes, and is no security boundary.
//!
//! A confined command is started through the `kelpie` binary ([`Launcher`]), which calls [`run_command`].
#![allow(clippy::disallowed_methods, reason = "this runs in a process of its own, or in `run_blocking`")]

#[cfg(target_os = "linux")]
mod landlock;
mod launcher;
#[cfg(target_os = "linux")]
mod namespace;
mod rules;
mod seatbelt;

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use kelpie_agents::workspace::policy::{SandboxMechanism, SandboxSetting};

pub use launcher::{Launcher, Purpose};
pub use rules::{Access, Rules};

/// The mechanism to use, or why there is none.
pub type SandboxSupport = Result<SandboxMechanism, String>;

/// Tries each mechanism that `setting` allows in a process of its own, since a failed attempt cannot be undone.
pub async fn detect_mechanism(binary: &Path, setting: SandboxSetting, directory: &Path) -> SandboxSupport {
    let candidates = match setting {
        SandboxSetting::Disabled => return Err("kelpie.sandbox is false".into()),
        SandboxSetting::Only(mechanism) => vec![mechanism],
        SandboxSetting::Automatic if cfg!(target_os = "macos") => vec![SandboxMechanism::Seatbelt],
        SandboxSetting::Automatic => vec![SandboxMechanism::Namespace, SandboxMechanism::Landlock],
    };
    let mut errors = Vec::new();
    for mechanism in candidates {
        let mut probe = tokio::process::Command::new(binary);
        probe.arg("--home").arg(directory).args(["probe-sandbox", &mechanism.to_string()]).stdin(Stdio::null());
        let error = match probe.output().await {
            Ok(output) if output.status.success() => return Ok(mechanism),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("kelpie: ").into(),
            Err(error) => error.to_string(),
        };
        errors.push(format!("{mechanism}: {error}"));
    }
    Err(format!("this system has no usable sandbox ({})", errors.join("; ")))
}

/// Succeeds if `mechanism` runs a command and denies it write access to `directory`, which is otherwise writable.
pub fn probe_mechanism(mechanism: SandboxMechanism, directory: &Path) -> Result<()> {
    let directory = directory.canonicalize()?;
    let path = directory.join(format!("sandbox-probe-{}", std::process::id()));
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"! (: > "$0" && rm "$0") 2> /dev/null"#]).arg(path);
    let rules = Rules::from_iter([(directory, Access::ReadOnly)]);
    let output = match mechanism {
        SandboxMechanism::Seatbelt => seatbelt::wrap_command(&command, &rules).output()?,
        #[cfg(target_os = "linux")]
        SandboxMechanism::Namespace => namespace::enter_namespace(&rules).and_then(|_| Ok(command.output()?))?,
        #[cfg(target_os = "linux")]
        SandboxMechanism::Landlock => landlock::run_restricted(&rules, || command.output())?,
        #[cfg(not(target_os = "linux"))]
        _ => anyhow::bail!("it needs Linux"),
    };
    ensure!(output.status.success(), "a write was not denied. {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Runs `command` under `rules`. It replaces this process where nothing remains to be done afterwards.
pub fn run_command(mut command: Command, mechanism: Option<SandboxMechanism>, rules: &Rules) -> Result<ExitCode> {
    let program = PathBuf::from(command.get_program());
    let status = match mechanism {
        None => Err(command.exec().into()),
        Some(SandboxMechanism::Seatbelt) => Err(seatbelt::wrap_command(&command, rules).exec().into()),
        #[cfg(target_os = "linux")]
        Some(SandboxMechanism::Namespace) => namespace::run_command(command, rules),
        #[cfg(target_os = "linux")]
        Some(SandboxMechanism::Landlock) => landlock::run_command(command, rules),
        #[cfg(not(target_os = "linux"))]
        Some(mechanism) => Err(anyhow::anyhow!("{mechanism} needs Linux")),
    };
    Ok(to_exit_code(status.with_context(|| format!("cannot run {}", program.display()))?))
}

/// The status as a shell reports it.
pub fn to_exit_code(status: std::process::ExitStatus) -> ExitCode {
    ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8)
}
