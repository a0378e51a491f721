//! A worker's Pi session: opening it, noticing its death, and ending it with all that it started.

use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Phase, Process, ProcessExit, Responsibility, Worker};
use kelpie_monitor::pi;
use kelpie_monitor::process::{self, Mark};
use tokio::time::{sleep, timeout};

use super::Hands;
use super::pane::{self, InPane};
use super::placement::{Headless, Placement};
use crate::actors::crew::{Presence, Seat};
use crate::explain;
use crate::protocol::{Departure, Push};

const START_PATIENCE: Duration = Duration::from_secs(60);
/// How long a process that is still alive may stay unconnected.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(20);
const QUIT_PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(40);
const HEADLESS: Headless = Headless { own_folder: false };

impl Hands {
    pub(super) async fn open(&self) {
        let is_wanted = |worker: &Worker| worker.phase.is_live() || pane::opens_early(worker);
        let env = tokio::select! {
            env = self.crew.wait_for_env() => env,
            () = self.until(|worker| !is_wanted(worker)) => return,
        };
        let env = if self.worker().spec.repo.is_some() { env.without_repository_variables() } else { env };
        let checked_out = self.check_out(&env).await;
        // The project's own extensions and MCP servers may need its dependencies to load.
        let (worker, resources) = (self.worker(), ["extensions", "settings.json", "mcp.json"]);
        if worker.spec.trusted && resources.iter().any(|name| worker.folder().join(".pi").join(name).exists()) {
            self.until(|worker| !worker.is_setting_up()).await;
        }
        let mut departure = match checked_out {
            Ok(()) if !is_wanted(&self.worker()) => return,
            Ok(()) => self.launch(&env, false).await,
            Err(error) => Some(Departure::Unstartable(explain(error))),
        };
        if departure == Some(Departure::Misplaced) {
            departure = self.launch(&env, true).await;
        }
        if let Some(departure) = departure {
            self.mourn(departure).await;
        }
    }

    /// Returns once the session has attached, or is no longer wanted, or with the reason why it never will.
    async fn launch(&self, env: &Env, own_folder: bool) -> Option<Departure> {
        let (worker, presence) = (self.worker(), self.crew.presence(&self.id));
        let launch = async {
            let folder = worker.folder();
            ensure!(worker.spec.repo.is_none() || worker.worktree().is_some(), "its worktree is not on record");
            ensure!(folder.is_dir(), "its folder {} no longer exists", folder.display());
            let session = self.crew.hub.paths.session(&self.crew.id, &self.id);
            pi::seed_session(&session, &worker, &humantime::format_rfc3339_millis(SystemTime::now()).to_string())
                .await?;
            match InPane::choose(self, &worker).await {
                Some(pane) => pane.launch(self, &worker, &session, env).await,
                None => Headless { own_folder }.launch(self, &worker, &session, env).await,
            }
        };
        if self.crew.seat(&self.id).is_none() {
            presence.send_replace(Presence::Away(Departure::Dropped));
            if let Err(error) = launch.await {
                return Some(Departure::Unstartable(explain(error)));
            }
        }
        let mut presence = presence.subscribe();
        // An extension may ask the user something before the session can attach.
        let overdue = async {
            while timeout(START_PATIENCE, self.until(|worker| matches!(worker.phase, Phase::Asking(_)))).await.is_ok() {
                self.until(|worker| !matches!(worker.phase, Phase::Asking(_))).await;
            }
        };
        let is_over = |worker: &Worker| matches!(worker.phase, Phase::Stopping(_) | Phase::Closing { .. });
        tokio::select! {
            biased;
            () = self.until(|worker| worker.process.is_some() || is_over(worker)) => None,
            Ok(gone) = presence.wait_for(|presence| explained(presence).is_some()) => explained(&gone),
            () = self.miss_pane() => Some(Departure::Died("its pane went away".into())),
            () = overdue => Some(Departure::Unstartable(format!("its Pi did not connect within {START_PATIENCE:?}"))),
        }
    }

    /// Stays with an attached session until the worker's phase changes or the session goes.
    pub(super) async fn accompany(&self, worker: &Worker) {
        let mut presence = self.crew.presence(&self.id).subscribe();
        let is_spare =
            |presence: &Presence| worker.phase.ending().is_some() && presence.seat().is_some_and(|seat| seat.hosted);
        let spare = async { presence.wait_for(is_spare).await.is_ok() };
        tokio::select! {
            biased;
            () = self.until(|now| now.step != worker.step || now.process != worker.process) => {}
            true = spare => self.release(worker).await,
            departure = self.departure(worker.process) => self.mourn(departure).await,
            () = self.follow_pane() => {}
            () = self.measure_as_it_goes() => {}
        }
    }

    async fn departure(&self, process: Option<Process>) -> Departure {
        let mut presence = self.crew.presence(&self.id).subscribe();
        loop {
            drop(presence.wait_for(|presence| presence.seat().is_none()).await);
            let left = Instant::now();
            while presence.borrow().seat().is_none() {
                let is_alive = process.is_some_and(process::is_alive);
                // Whoever started it may be about to say how it ended.
                let grace = if self.worker().pane.is_some() { POLL * 25 } else { POLL * 10 };
                match explained(&presence.borrow()) {
                    Some(departure) => return departure,
                    None if !is_alive && left.elapsed() >= grace => {
                        return Departure::Died("its process ended".into());
                    }
                    None if left.elapsed() > RECONNECT_PATIENCE => {
                        process.into_iter().for_each(process::kill_if_same);
                        return Departure::Died("its process stopped answering".into());
                    }
                    None => {}
                }
                let _ = timeout(POLL, presence.changed()).await;
            }
        }
    }

    /// Ends what a departed session has left running, and tells the team.
    async fn mourn(&self, departure: Departure) {
        let (_busy, worker) = (self.crew.lease(), self.worker());
        if worker.process.is_some() {
            self.sweep().await;
        }
        let Some(departure) = self.inquire_after_pane(&worker, departure).await else { return };
        HEADLESS.vacate(self).await;
        tracing::info!(worker = self.id, "departed: {departure:?}");
        let mourned = worker.process;
        self.report(move |team, id, now| match departure {
            // Herdr may have reopened the session meanwhile.
            _ if mourned.zip(team.worker(id).and_then(|it| it.process)).is_some_and(|(old, new)| old != new) => {}
            Departure::Quit => team.dismissed(id, now),
            Departure::Unstartable(cause) => {
                team.runs_in(id, None);
                team.unstartable(id, &cause, now);
            }
            Departure::Exited(cause) => team.record_process_exit(
                id,
                ProcessExit { responsibility: Responsibility::Own, ..ProcessExit::new(cause) },
                now,
            ),
            Departure::Evicted { cause, has_lost_result } => team.record_process_exit(
                id,
                ProcessExit { cause, responsibility: Responsibility::Other, has_lost_result },
                now,
            ),
            Departure::Died(cause) => team.record_process_exit(id, ProcessExit::new(cause), now),
            Departure::Dropped | Departure::HungUp | Departure::Misplaced => {
                team.record_process_exit(id, ProcessExit::new("its terminal went away"), now)
            }
        })
        .await;
    }

    pub(super) async fn sweep(&self) {
        process::sweep(vec![Mark::session(&self.id)]).await;
    }

    /// Pi's abort kills a command's process group, after which a child that has left it cannot be traced.
    async fn list_running_commands(&self) -> Vec<Process> {
        match self.worker().running_tool {
            Some(_) => process::list_processes(vec![Mark::session(&self.id)]).await,
            None => Vec::new(),
        }
    }

    async fn terminate_commands(&self, known_processes: Vec<Process>) {
        process::terminate_processes(vec![Mark::session(&self.id)], known_processes).await;
    }

    /// Its seat, waiting for a session that is alive but has yet to find a new daemon.
    async fn seat(&self, worker: &Worker) -> Option<Seat> {
        let mut presence = self.crew.presence(&self.id).subscribe();
        let here = async { presence.wait_for(|presence| presence.seat().is_some()).await.ok()?.seat().cloned() };
        tokio::select! {
            biased;
            seat = here => seat,
            () = async {}, if worker.process.is_none() => None,
            _ = self.departure(worker.process) => None,
        }
    }

    /// Closes its session, which can be opened again from the file, and ends its commands.
    pub(super) async fn release(&self, worker: &Worker) {
        let _busy = self.crew.lease();
        let seat = self.seat(worker).await;
        let commands = self.list_running_commands().await;
        if let Some(Seat { link, .. }) = &seat {
            link.push(&Push::Quit);
            let _ = timeout(QUIT_PATIENCE, link.closed()).await;
            self.crew.depart(&self.id, Departure::Dropped);
        }
        if self.worker().has_acted {
            self.terminate_commands(commands).await;
        }
        HEADLESS.vacate(self).await;
        if let Some(pane) = InPane::of(self, worker).await {
            pane.vacate(self).await;
        }
        self.report(|team, id, _| team.runs_in(id, None)).await;
    }

    /// Stops what it is doing. A pane stays open, for the user to read and type in.
    pub(super) async fn halt(&self, worker: &Worker) {
        match self.seat(worker).await {
            Some(seat) if !seat.hosted => {
                let commands = self.list_running_commands().await;
                seat.link.push(&Push::Abort);
                let settled = async {
                    while seat.session.ask(|session, _| session.is_running()).await == Some(true) {
                        sleep(POLL).await;
                    }
                };
                let _ = timeout(QUIT_PATIENCE, settled).await;
                self.terminate_commands(commands).await;
            }
            _ => self.release(worker).await,
        }
    }
}

fn explained(presence: &Presence) -> Option<Departure> {
    match presence {
        Presence::Here(_) | Presence::Away(Departure::Dropped) => None,
        Presence::Away(departure) => Some(departure.clone()),
    }
}
