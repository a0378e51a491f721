//! The command of a worker's pane. It gets Pi's arguments and environment from the daemon, so that neither
//! passes through Herdr, and reports how Pi ended, which Herdr does not.

use std::time::Duration;

use anyhow::{Context, Result};
use kelpie_agents::text;
use kelpie_monitor::herdr::Herdr;
use kelpie_monitor::process::{self, Mark};
use nix::sys::signal::{SIGCONT, SIGHUP, SIGTSTP, kill};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;

use super::{block_on, own_env};
use crate::client::Client;
use crate::explain;
use crate::paths::Paths;
use crate::protocol::{Departure, Launch, Request};

pub fn run(paths: &Paths, worker: String) -> Result<()> {
    let pane = own_env().herdr().context("this is not a Herdr pane")?.pane;
    let request = Request::Launch { worker: worker.clone(), pane: pane.clone() };
    let launch: Launch = Client::connect(paths)?.request(request)?;
    let mut pid = None;
    let ended = block_on(supervise(launch, Mark::new("pane", &worker), &mut pid))?;
    let departure = ended.unwrap_or_else(|error| Departure::Unstartable(explain(error)));
    Client::connect(paths)?.request(Request::Ended { worker, pane, pid, departure })
}

async fn supervise(launch: Launch, mark: Mark, pid: &mut Option<u32>) -> Result<Departure> {
    let (mut hangup, mut terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut suspend = signal(SignalKind::from_raw(SIGTSTP as i32))?;
    let _interrupt_is_for_pi = signal(SignalKind::interrupt())?;
    let (program, args) = launch.command.split_first().context("there is no command")?;
    let of_pane = own_env()
        .0
        .into_iter()
        .filter(|(name, _)| ["HERDR_", "TERM", "COLORTERM"].iter().any(|start| name.starts_with(start)));
    let mut pi = tokio::process::Command::new(program);
    pi.args(args).current_dir(&launch.cwd).env_clear().envs(launch.env.0).envs(of_pane);
    pi.env(mark.name, mark.value).kill_on_drop(true);
    let mut pi = pi.spawn().with_context(|| format!("cannot run {program} in {}", launch.cwd.display()))?;
    *pid = pi.id();
    let tell = |signal| pid.map(|pid| kill(Pid::from_raw(pid as i32), signal));
    loop {
        tokio::select! {
            biased;
            _ = hangup.recv() => break,
            _ = terminate.recv() => break,
            // No shell is here to bring it back from Ctrl+Z.
            _ = suspend.recv() => drop(tell(SIGCONT)),
            status = pi.wait() => {
                let status = status?;
                let how = format!("its Pi {}", process::describe(status));
                // Pi may have heard of a hang-up a moment before we do.
                return Ok(match timeout(Duration::from_millis(20), hangup.recv()).await {
                    Ok(_) => Departure::HungUp,
                    Err(_) if status.success() => Departure::Quit,
                    Err(_) if status.code().is_none() => Departure::Died(how),
                    Err(_) => Departure::Exited(how + &last_words().await.unwrap_or_default()),
                });
            }
        }
    }
    tell(SIGHUP);
    // Herdr kills us half a second after it hangs up, and the report must be out by then.
    if timeout(Duration::from_millis(150), pi.wait()).await.is_err() {
        pi.kill().await?;
    }
    Ok(Departure::HungUp)
}

/// The pane is about to close, and to take Pi's complaint along.
async fn last_words() -> Option<String> {
    let seat = own_env().herdr()?;
    let screen = timeout(Duration::from_secs(3), Herdr::new(&seat.socket).screen(&seat.pane)).await.ok()?.ok()?;
    (!screen.trim().is_empty()).then(|| format!(": {}", text::tail(&text::line(&screen), 600)))
}
