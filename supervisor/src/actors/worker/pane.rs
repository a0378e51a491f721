//! A worker in a Herdr tab: opening it, following it as it moves, and telling a close from a restart.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kelpie_agents::profile::{Env, HerdrSeat};
use kelpie_agents::team::{Phase, Worker};
use kelpie_monitor::herdr::{Herdr, PaneInfo, Refusal};
use kelpie_monitor::process;
use tokio::time::{sleep, timeout};

use super::Hands;
use super::placement::Placement;
use crate::actors::herdr::HerdrServer;
use crate::protocol::Departure;

/// A Herdr that is shutting down hangs up on its panes a moment before it stops answering.
const SHUTDOWN_LAG: Duration = Duration::from_millis(1000);
/// How long a restarted Herdr gets to reopen a session by itself.
const REOPEN_PATIENCE: Duration = Duration::from_secs(8);

pub(super) struct InPane {
    server: Arc<HerdrServer>,
    parent: HerdrSeat,
}

/// With `send: false` the pane is opened at once, so that its ID can be returned.
pub(super) fn opens_early(worker: &Worker) -> bool {
    worker.phase == Phase::Prepared
        && worker.spec.herdr.is_some()
        && worker.spec.after.is_empty()
        && worker.step == 0
        && worker.pane.is_none()
}

fn label(worker: &Worker) -> &str {
    worker.todo.as_ref().map_or(&worker.name, |todo| &todo.id)
}

impl InPane {
    pub async fn of(hands: &Hands, worker: &Worker) -> Option<Self> {
        let parent = worker.spec.herdr.clone()?;
        Some(Self { server: hands.crew.hub.herdr(&parent.socket).await.ok()?, parent })
    }

    /// Work that has begun goes on headless if its Herdr has gone. New work fails, visibly.
    pub async fn choose(hands: &Hands, worker: &Worker) -> Option<Self> {
        let pane = Self::of(hands, worker).await?;
        let has_begun = worker.restarts > 0 || worker.answer.is_some();
        (!has_begun || pane.server.call(async |herdr| herdr.panes().await).await.is_ok()).then_some(pane)
    }

    /// Its own pane under a new terminal, as after a restart of Herdr. A pane in which the user opened the
    /// session stays theirs.
    async fn restored(&self, hands: &Hands, worker: &Worker) -> Option<PaneInfo> {
        let seat = hands.crew.seat(&worker.id)?.herdr.filter(|seat| seat.socket == self.parent.socket)?;
        let pane = self.server.call(async |herdr| herdr.current(&seat.pane).await).await.ok()?;
        (pane.label.as_deref() == Some(label(worker)) && worker.has_had_pane(&pane.pane_id)).then_some(pane)
    }
}

impl Placement for InPane {
    async fn launch(&self, hands: &Hands, worker: &Worker, _session: &Path, _env: &Env) -> anyhow::Result<()> {
        // A daemon that died may have opened one, whose Pi is about to connect.
        if let Some(own) = &worker.pane {
            let panes = self.server.call(async |herdr| herdr.panes().await).await?;
            if panes.iter().any(|pane| pane.terminal_id == own.terminal) {
                return Ok(());
            }
        }
        self.vacate(hands).await;
        let hub = &hands.crew.hub;
        let command =
            [&*hub.binary.path.to_string_lossy(), "--home", &hub.paths.home.to_string_lossy(), "launch", &worker.id];
        let (command, folder) = (command.map(String::from), worker.folder());
        let open = async |herdr: &Herdr| {
            let workspace = match herdr.current(&self.parent.pane).await {
                Ok(parent) => parent.workspace_id,
                // The parent's pane may be closed, while its work goes on.
                Err(error) if error.is::<Refusal>() => herdr.panes().await?.first().ok_or(error)?.workspace_id.clone(),
                Err(error) => return Err(error),
            };
            let made = herdr.open_tab(&workspace, label(worker), &folder, &command).await?;
            let half_made = || format!("it got as far as paneId {} and tabId {}", made.id, made.tab);
            Ok(herdr.record(&herdr.pane(&made.id).await.map_err(|error| error.context(half_made()))?))
        };
        let pane = self.server.call(open).await?;
        hands.report(|team, id, _| team.placed(id, Some(pane))).await;
        Ok(())
    }

    async fn vacate(&self, hands: &Hands) {
        let Some(pane) = hands.worker().pane.clone() else { return };
        if let Err(error) = self.server.call(async |herdr| herdr.close(&pane.terminal).await).await {
            tracing::warn!(worker = hands.id, "cannot close its pane: {error:#}");
        }
        hands.report(|team, id, _| team.placed(id, None)).await;
    }
}

impl Hands {
    /// Keeps the record's pane and tab IDs true. Never returns.
    pub(super) async fn follow_pane(&self) {
        if let Some(place) = InPane::of(self, &self.worker()).await {
            let mut panes = place.server.panes.subscribe();
            panes.mark_changed();
            while panes.changed().await.is_ok() {
                let Some(all) = panes.borrow_and_update().clone() else { continue };
                let (worker, herdr) = (self.worker(), &place.server.client);
                let found = match worker.pane.as_ref().filter(|known| known.run == herdr.run()) {
                    Some(known) => all.iter().find(|pane| pane.terminal_id == known.terminal).cloned(),
                    None => place.restored(self, &worker).await,
                };
                let found = found.map(|pane| herdr.record(&pane));
                if found.is_some() && found != worker.pane {
                    self.report(|team, id, _| team.placed(id, found)).await;
                }
            }
        }
        std::future::pending().await
    }

    /// Returns if its pane goes, which before its Pi has connected nothing else may tell.
    pub(super) async fn miss_pane(&self) {
        let worker = self.worker();
        if let Some((place, own)) = InPane::of(self, &worker).await.zip(worker.pane.as_ref()) {
            let lacks_it = |all: &[PaneInfo]| all.iter().all(|pane| pane.terminal_id != own.terminal);
            let mut panes = place.server.panes.subscribe();
            panes.mark_changed();
            while panes.changed().await.is_ok() {
                // The shared list may be older than the pane.
                if panes.borrow_and_update().as_ref().is_none_or(|all| lacks_it(all))
                    && place.server.call(async |herdr| herdr.panes().await).await.is_ok_and(|all| lacks_it(&all))
                {
                    // Its launcher may be about to say why.
                    return sleep(SHUTDOWN_LAG).await;
                }
            }
        }
        std::future::pending().await
    }

    /// What the loss of a pane's Pi means. Nothing, if Herdr has restarted and reopened the session itself.
    pub(super) async fn inquire_after_pane(&self, worker: &Worker, departure: Departure) -> Option<Departure> {
        let Some((place, pane)) = InPane::of(self, worker).await.zip(worker.pane.as_ref()) else {
            return Some(departure);
        };
        if departure == Departure::HungUp {
            sleep(SHUTDOWN_LAG).await;
        }
        // Its launcher may be gone while Pi is not, and two may never hold one session.
        worker.process.into_iter().for_each(process::kill_if_same);
        let is_same_herdr = place.server.has_survived(pane.run).await;
        let is_prepared = worker.phase == Phase::Prepared;
        let is_wanted = worker.process.is_some() && (worker.phase.is_live() || is_prepared);
        let departure = match departure {
            Departure::Quit => Departure::Quit,
            _ if !is_same_herdr && is_wanted => {
                let is_over = |now: &Worker| matches!(now.phase, Phase::Stopping(_) | Phase::Closing { .. });
                let _ = timeout(REOPEN_PATIENCE, self.until(|now| now.process != worker.process || is_over(now))).await;
                departure
            }
            Departure::HungUp if is_same_herdr => Departure::Quit,
            // A launcher that is slow to report a hang-up is killed first.
            Departure::Died(_) if is_same_herdr && place.server.has_closed(&pane.terminal).await => Departure::Quit,
            // Pi would refuse to start again, and nothing counts the restarts of a worker that has no run.
            Departure::Exited(cause) if worker.process.is_none() => Departure::Unstartable(cause),
            Departure::Exited(cause) | Departure::Died(cause) if is_prepared => Departure::Unstartable(cause),
            other => other,
        };
        if !is_same_herdr && self.worker().process.is_some_and(|now| Some(now) != worker.process) {
            return None;
        }
        place.vacate(self).await;
        if !is_same_herdr {
            self.report(|team, id, _| team.left_pane(id)).await;
        }
        Some(departure)
    }
}
