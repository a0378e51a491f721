//! `send`, `stop`, `land` and `clean`. Each gives its order to the daemon, and watches the ledger for the result.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kelpie_agents::team::{By, Outcome, Phase, Team, Worker};
use kelpie_agents::text;
use kelpie_agents::tools::args::MAX_TEXT;

use super::look::{POLL, current, find};
use super::{own_env, say};
use crate::client::Client;
use crate::ledger::Ledger;
use crate::now;
use crate::paths::Paths;
use crate::protocol::{Order, Request};

const PATIENCE: Duration = Duration::from_secs(30);
const REMINDER_INTERVAL: Duration = Duration::from_secs(2);

pub fn give(paths: &Paths, worker: &str, order: Order) -> Result<String> {
    Client::connect(paths)?.request(Request::Order { worker: worker.into(), order, env: own_env() })
}

/// The worker once `is_over`, or as it stands after `timeout`. `reminder` is an order that is safe to repeat, and
/// has a new daemon take up the work of one that died.
fn watch(
    paths: &Paths,
    id: &str,
    reminder: &Order,
    timeout: Duration,
    is_over: impl Fn(&Worker) -> bool,
) -> Result<(Team, Arc<Worker>)> {
    let (ledger, start) = (Ledger::read(&paths.ledger())?, Instant::now());
    let team = ledger.team_of(id)?.context("the worker is no longer on record")?;
    let (mut pause, mut last_reminder) = (Duration::from_millis(2), start);
    loop {
        let team = ledger.load(&team)?;
        let worker = team.worker(id).cloned().context("the worker is no longer on record")?;
        if is_over(&worker) || start.elapsed() > timeout {
            return Ok((team, worker));
        }
        if last_reminder.elapsed() >= REMINDER_INTERVAL {
            let request = Request::Order { worker: id.into(), order: reminder.clone(), env: own_env() };
            // The ledger shows the result. Only a daemon that cannot be started ends the wait.
            let _ = Client::connect(paths)?.exchange::<String>(request);
            last_reminder = Instant::now();
        }
        std::thread::sleep(pause);
        pause = POLL.min(pause * 2);
    }
}

fn named(paths: &Paths, handle: &str) -> Result<Arc<Worker>> {
    Ok(find(&Ledger::read(&paths.ledger())?, handle)?.1)
}

/// Names repeat between sessions, and an order that moves or deletes work must not guess.
fn named_with_worktree(paths: &Paths, handle: &str) -> Result<Arc<Worker>> {
    let found = named(paths, handle)?;
    if !found.name.eq_ignore_ascii_case(&Worker::name_from(handle)) {
        return Ok(found);
    }
    let teams = Ledger::read(&paths.ledger())?.having(&found.name)?;
    let is_meant = |worker: &Arc<Worker>| worker.name.eq_ignore_ascii_case(&found.name) && worker.worktree().is_some();
    let holders: Vec<_> = teams.into_iter().flat_map(|team| team.workers).filter(is_meant).collect();
    let choices = holders.iter().map(|it| format!("{:.8} ({}, in {})", it.id, it.title(), it.spec.cwd.display()));
    ensure!(
        holders.iter().all(|holder| holder.id == found.id),
        "several workers are called {}. Name one by its ID. These have a worktree: {}",
        found.name,
        text::listing(choices)
    );
    Ok(found)
}

pub fn send(paths: &Paths, handle: &str, mut message: String) -> Result<()> {
    if message == "-" {
        message.clear();
        std::io::stdin().take(4 * (MAX_TEXT as u64 + 1)).read_to_string(&mut message)?;
    }
    say(give(paths, &named(paths, handle)?.id, Order::Send(message))?)
}

pub fn stop(paths: &Paths, handles: &[String], all: bool) -> Result<()> {
    let mut workers = handles.iter().map(|handle| named(paths, handle)).collect::<Result<Vec<_>>>()?;
    let teams = if all { current(&Ledger::read(&paths.ledger())?)? } else { Vec::new() };
    // The latest first, so that no queued worker takes a slot that has just been freed.
    workers.extend(teams.iter().flat_map(|team| &team.workers).rev().filter(|it| it.phase.ending().is_none()).cloned());
    let replies = workers.iter().map(|worker| give(paths, &worker.id, Order::Stop)).collect::<Result<Vec<_>>>()?;
    for (worker, reply) in workers.iter().zip(replies) {
        let is_stopped = |worker: &Worker| !matches!(worker.phase, Phase::Stopping(_));
        let (team, worker) = watch(paths, &worker.id, &Order::Stop, PATIENCE, is_stopped)?;
        say(if worker.phase.ending().is_some() { team.summary(&worker, now()) } else { reply })?;
    }
    let monitoring = if all { Ledger::read(&paths.ledger())?.monitoring()? } else { Vec::new() };
    for team in &monitoring {
        Client::connect(paths)?.request::<()>(Request::StopMonitors { team: team.id.clone() })?;
        team.running_monitors().try_for_each(|it| say(format!("monitor {} ({}): stopped", it.id, it.description)))?;
    }
    if workers.is_empty() && monitoring.is_empty() { say("No worker is unfinished.") } else { Ok(()) }
}

pub fn land(paths: &Paths, handle: &str, verify: Option<String>) -> Result<()> {
    let worker = named_with_worktree(paths, handle)?;
    ensure!(verify.as_ref().is_none_or(|command| !command.trim().is_empty()), "--verify needs a command");
    super::signing::unlock_signing_key(&worker)?;
    say(give(paths, &worker.id, Order::Land { verify })?)?;
    let (team, worker) =
        watch(paths, &worker.id, &Order::Resume, Duration::from_secs(24 * 3600), |worker| !worker.phase.is_underway())?;
    say(team.report_to(By::User, &worker, now()))?;
    ensure!(worker.outcome() == Some(Outcome::Landed), "{} has not landed", worker.name);
    Ok(())
}

pub fn discard(paths: &Paths, handle: &str) -> Result<()> {
    let worker = named_with_worktree(paths, handle)?;
    ensure!(worker.worktree().is_some(), "{} has no worktree, so nothing to discard", worker.name);
    let order = Order::Close { discard: true };
    give(paths, &worker.id, order.clone())?;
    let (_, worker) = watch(paths, &worker.id, &order, PATIENCE, |worker| matches!(worker.phase, Phase::Closed(_)))?;
    ensure!(worker.worktree().is_none(), "the worktree of {} could not be removed; see `kelpie log`", worker.name);
    say(format!("Closed {} of {}, and discarded its work.", worker.name, worker.spec.cwd.display()))
}
