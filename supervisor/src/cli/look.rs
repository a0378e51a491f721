//! `ls`, `log` and `diff`. They read the ledger themselves, and start no daemon.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kelpie_agents::team::{Team, Worker};
use kelpie_agents::{MINUTE, text, transcript};
use kelpie_monitor::process;
use serde_json::json;

use super::{block_on, own_env, say};
use crate::ledger::Ledger;
use crate::now;
use crate::paths::Paths;

pub const POLL: Duration = Duration::from_millis(50);

pub fn current(ledger: &Ledger) -> Result<Vec<Team>> {
    ledger.current(now().saturating_sub(24 * 60 * MINUTE))
}

/// After a reboot the records still say that workers are at work.
pub fn as_it_is(mut team: Team) -> Team {
    // The user's Pi and each worker's start a new daemon when the last one has died.
    let mut processes = team
        .head
        .daemon
        .into_iter()
        .chain(team.head.parent_process)
        .chain(team.workers.iter().filter_map(|worker| worker.process));
    if team.is_busy() && !processes.any(process::is_alive) {
        team.show_as_cut_short();
    }
    team
}

/// Names repeat between sessions, so an unfinished worker, one of this folder, and the latest go first, in that order.
pub fn find(ledger: &Ledger, handle: &str) -> Result<(Team, Arc<Worker>)> {
    let handle = Worker::name_from(handle);
    let teams = ledger.having(&handle)?;
    let is_meant = |worker: &Worker| {
        worker.name.eq_ignore_ascii_case(&handle) || (handle.len() >= 6 && worker.id.starts_with(&handle))
    };
    let workers = teams.iter().flat_map(|team| team.workers.iter().rev().map(move |worker| (team, worker)));
    let mut found: Vec<_> = workers.filter(|(_, worker)| is_meant(worker)).collect();
    let here = std::env::current_dir().unwrap_or_default();
    let rank =
        |(team, worker): &(&Team, &Arc<Worker>)| (worker.phase.ending().is_some(), !here.starts_with(&team.head.cwd));
    found.sort_by_key(rank);
    match &found[..] {
        [] => {
            let known = current(ledger)?;
            let names = text::listing(known.iter().flat_map(|team| &team.workers).map(|worker| &worker.name));
            bail!("no worker is called \"{handle}\". Recent workers: {names}")
        }
        [first, second, ..] if rank(first) == rank(second) && first.1.phase.ending().is_none() => {
            let unfinished = found.iter().filter(|(_, worker)| worker.phase.ending().is_none());
            let choices = unfinished.map(|(_, worker)| format!("{:.8} ({})", worker.id, worker.title()));
            bail!("several unfinished workers are called {handle}. Name one by its ID: {}", text::listing(choices))
        }
        [(team, worker), ..] => Ok((Team::clone(team), Arc::clone(worker))),
    }
}

pub fn list(paths: &Paths, all: bool, json: bool) -> Result<()> {
    let (ledger, now) = (Ledger::read(&paths.ledger())?, now());
    let teams = if all { ledger.all()? } else { current(&ledger)? };
    ledger.take_warnings().iter().for_each(|warning| eprintln!("kelpie: {}", text::plain(warning)));
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for team in teams.into_iter().map(as_it_is) {
        let mut workers = team.descendants(&team.id);
        workers.retain(|worker| all || !worker.is_closed() || worker.worktree().is_some());
        if json {
            rows.extend(workers.iter().map(|worker| describe(paths, &team, worker)));
        } else if !workers.is_empty() {
            let width =
                workers.iter().map(|worker| worker.name.chars().count() + 2 * worker.depth as usize).max().unwrap_or(0);
            lines.push(format!("{} · session {} · {}", team.head.cwd.display(), team.id, text::money(team.cost())));
            lines.extend(workers.iter().map(|worker| {
                let name = "  ".repeat(worker.depth as usize) + &worker.name;
                let (time, cost) = (text::duration(worker.worked_at(now)), text::money(worker.usage.cost));
                let detail = text::cut(&team.detail(worker, now), 70);
                format!("{name:width$}  {:.8}  {:10} {time:>6} {cost:>7}  {detail}", worker.id, worker.state())
            }));
        }
    }
    match (json, lines.is_empty()) {
        (true, _) => say(serde_json::to_string(&rows)?),
        (false, true) => say("No workers."),
        (false, false) => say(lines.join("\n")),
    }
}

fn describe(paths: &Paths, team: &Team, worker: &Worker) -> serde_json::Value {
    json!({
        "id": worker.id,
        "name": worker.name,
        "session": team.id,
        "parent": worker.parent,
        "state": worker.state(),
        "outcome": worker.outcome_name(),
        "detail": team.detail(worker, now()),
        "model": worker.spec.model,
        "folder": worker.folder(),
        "branch": worker.worktree().map(|checkout| &checkout.branch),
        "paneId": worker.pane.as_ref().map(|pane| &pane.id),
        "workedMs": worker.worked_at(now()),
        "costUsd": worker.usage.cost,
        "sessionFile": paths.session(&team.id, &worker.id),
    })
}

pub fn log(paths: &Paths, handle: Option<&str>, follow: bool) -> Result<()> {
    let Some(handle) = handle else {
        let log = kelpie_monitor::files::tail(&paths.log(), u64::MAX);
        return say(if log.is_empty() { "The daemon's log is empty." } else { log.trim_end() });
    };
    let ledger = Ledger::read(&paths.ledger())?;
    let (team, worker) = find(&ledger, handle)?;
    let path = paths.session(&team.id, &worker.id);
    let (mut session, mut entry) = (None, Vec::new());
    loop {
        let team = as_it_is(ledger.load(&team.id)?);
        let worker = team.worker(&worker.id).context("the worker is no longer on record")?;
        session = session.or_else(|| File::open(&path).ok().map(BufReader::new));
        while let Some(file) = &mut session
            && file.read_until(b'\n', &mut entry)? > 0
            && entry.ends_with(b"\n")
        {
            transcript::read(&String::from_utf8_lossy(&entry)).iter().try_for_each(|line| say(line.to_string()))?;
            entry.clear();
        }
        if !follow || worker.phase.ending().is_some() {
            // Below its last words, a report would repeat them. A question is not among them.
            let state = if worker.phase.ending().is_some() { Team::summary } else { Team::report };
            return say(format!("-- {}", state(&team, worker, now())));
        }
        std::thread::sleep(POLL * 4);
    }
}

pub fn diff(paths: &Paths, handle: &str) -> Result<()> {
    let (_, worker) = find(&Ledger::read(&paths.ledger())?, handle)?;
    // A patch that goes to a file or to `git apply` must keep every byte.
    let is_watched = std::io::stdout().is_terminal();
    let mut patch = block_on(crate::detail::diff(&worker, &own_env(), !is_watched))??;
    if is_watched {
        return BufReader::new(patch).split(b'\n').try_for_each(|line| say(String::from_utf8_lossy(&line?)));
    }
    Ok(std::io::copy(&mut patch, &mut std::io::stdout()).map(drop)?)
}
