//! A loaded team, as the actors around it see it: its records, its environment, and who is connected.

use std::collections::HashMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Mutex};

use kelpie_agents::profile::{Env, HerdrSeat};
use kelpie_agents::team::{By, Team};
use kelpie_agents::{Millis, Result};
use kelpie_monitor::sandbox::{Launcher, SandboxSupport};
use kelpie_monitor::workspace::StateDirectory;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::Hub;
use super::hosts::Hosts;
use super::session::Session;
use super::supervise::{Child, Handle};
use super::team::{OnSaveFailure, TeamActor};
use crate::link::Link;
use crate::locked;
use crate::protocol::Departure;

/// A connected session.
#[derive(Clone)]
pub struct Seat {
    pub link: Link,
    pub session: Handle<Session>,
    pub hosted: bool,
    pub herdr: Option<HerdrSeat>,
}

#[derive(Clone)]
pub enum Presence {
    Here(Seat),
    Away(Departure),
}

impl Presence {
    pub fn seat(&self) -> Option<&Seat> {
        match self {
            Self::Here(seat) => Some(seat),
            Self::Away(_) => None,
        }
    }
}

pub struct Crew {
    pub id: String,
    pub hub: Arc<Hub>,
    pub actor: Handle<TeamActor>,
    pub hosts: Handle<Hosts>,
    /// The records on which everything acts: those in the ledger, and the stops that it has failed to save.
    pub saved: watch::Sender<Arc<Team>>,
    /// Exactly what the ledger has.
    pub stored: Mutex<Arc<Team>>,
    pub is_ledger_failing: watch::Sender<bool>,
    /// Never stored. Until a member brings one, as after a reboot, the team starts nothing.
    pub env: watch::Sender<Option<Env>>,
    presences: Mutex<HashMap<String, watch::Sender<Presence>>>,
    leases: Arc<()>,
    failed: CancellationToken,
}

/// Keeps a team loaded.
#[derive(Clone)]
pub struct Lease(Arc<Crew>, #[expect(dead_code, reason = "held to be counted")] Arc<()>);

impl Deref for Lease {
    type Target = Arc<Crew>;

    fn deref(&self) -> &Arc<Crew> {
        &self.0
    }
}

impl Lease {
    pub fn release(self) -> Arc<Crew> {
        self.0
    }
}

impl Crew {
    pub fn start(hub: &Arc<Hub>, team: Team) -> (Arc<Self>, Vec<Child>) {
        let team = Arc::new(team);
        let crew = Arc::new(Self {
            id: team.id.clone(),
            hub: Arc::clone(hub),
            actor: Handle::default(),
            hosts: Handle::default(),
            stored: Mutex::new(Arc::clone(&team)),
            saved: watch::Sender::new(team),
            is_ledger_failing: watch::Sender::new(false),
            env: watch::Sender::new(None),
            presences: Mutex::default(),
            leases: Arc::default(),
            failed: CancellationToken::new(),
        });
        let give_up = || {
            let crew = Arc::clone(&crew);
            move || {
                crew.failed.cancel();
                crew.disconnect_all();
            }
        };
        let (for_team, for_hosts) = (Arc::clone(&crew), Arc::clone(&crew));
        let children = vec![
            crew.actor.supervise(move || TeamActor::new(&for_team), give_up()),
            crew.hosts.supervise(move || Hosts::new(&for_hosts), give_up()),
        ];
        (crew, children)
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        Lease(Arc::clone(self), Arc::clone(&self.leases))
    }

    pub fn team(&self) -> Arc<Team> {
        Arc::clone(&self.saved.borrow())
    }

    pub fn is_working(&self) -> bool {
        self.env.borrow().is_some() && self.team().is_busy()
    }

    pub fn is_needed(&self) -> bool {
        !self.failed.is_cancelled() && (Arc::strong_count(&self.leases) > 1 || self.is_working())
    }

    pub fn set_env(&self, env: &Env) {
        self.env.send_replace(Some(env.inheritable()));
    }

    /// For when the user's own session is not there to give its environment.
    pub fn lend_env(&self, env: &Env) {
        if self.env.borrow().is_none() {
            self.set_env(env);
        }
    }

    pub async fn wait_for_env(&self) -> Env {
        self.env.subscribe().wait_for(Option::is_some).await.ok().and_then(|env| env.clone()).unwrap_or_default()
    }

    pub async fn get_sandbox_support(&self) -> SandboxSupport {
        let Hub { resources, binary, paths, .. } = &*self.hub;
        resources.get_sandbox_support(self.team().head.limits.sandbox, &binary.path, &paths.home).await
    }

    pub async fn build_launcher(&self, worktree: &Path) -> Launcher {
        let (binary, state_directory) = (self.hub.binary.path.clone(), Some(StateDirectory::for_worktree(worktree)));
        Launcher { binary, state_directory, read_only_scope: None, mechanism: self.get_sandbox_support().await.ok() }
    }

    /// What runs the set-up and the checks of a session that has a worktree, or whose ancestor has one.
    pub async fn get_worktree_launcher(&self, session_id: &str) -> Option<Launcher> {
        let worktree = self.team().find_worktree_owner(session_id)?.checkout.as_ref()?.path.clone();
        Some(self.build_launcher(&worktree).await)
    }

    /// What runs the commands of a session's model, if they are confined.
    pub async fn get_launcher(&self, session_id: &str) -> Option<Launcher> {
        let read_only_scope = self.team().worker(session_id)?.spec.read_only_scope.clone();
        match self.get_worktree_launcher(session_id).await {
            Some(launcher) => Some(Launcher { read_only_scope, ..launcher }),
            None if read_only_scope.is_none() => None,
            None => {
                let (binary, mechanism) = (self.hub.binary.path.clone(), self.get_sandbox_support().await.ok());
                Some(Launcher { binary, state_directory: None, read_only_scope, mechanism })
            }
        }
    }

    /// Applies an order and returns when it is on disk. If it is refused or cannot be saved, nothing has changed.
    pub async fn order(
        &self,
        order: impl FnOnce(&mut Team, Millis) -> Result<()> + Send + 'static,
    ) -> Result<Arc<Team>> {
        self.submit_order(order, OnSaveFailure::Refuse).await
    }

    /// An order that stops work takes effect even while the ledger fails.
    pub async fn order_stop(&self, id: &str, by: By) -> Result<Arc<Team>> {
        let id = id.to_owned();
        self.submit_order(move |team, now| team.interrupt(&id, by, now), OnSaveFailure::Apply).await
    }

    async fn submit_order(
        &self,
        order: impl FnOnce(&mut Team, Millis) -> Result<()> + Send + 'static,
        on_save_failure: OnSaveFailure,
    ) -> Result<Arc<Team>> {
        let (answer, answered) = oneshot::channel();
        self.actor.tell(move |actor, ctx| actor.order(order, answer, on_save_failure, ctx));
        answered.await.map_err(|_| "Kelpie hit a fault, which is in its log. Try again.")??;
        let team = self.team();
        self.hub.ledger.flush().await;
        Ok(team)
    }

    /// Returns when an observation has been saved, or cannot be for now.
    pub async fn wait_for_save_attempt(&self, saved: oneshot::Receiver<()>) {
        let mut is_failing = self.is_ledger_failing.subscribe();
        tokio::select! {
            _ = saved => {}
            _ = is_failing.wait_for(|is_failing| *is_failing) => {}
        }
    }

    /// Applies an observation. It is never refused: if it cannot be saved, saving is tried again.
    pub fn observe(&self, observe: impl FnOnce(&mut Team, Millis) + Send + 'static) -> oneshot::Receiver<()> {
        let (saved, when_saved) = oneshot::channel();
        self.actor.tell(|actor, ctx| actor.observe(observe, saved, ctx));
        when_saved
    }

    pub fn presence(&self, session: &str) -> watch::Sender<Presence> {
        let mut presences = locked(&self.presences);
        presences
            .entry(session.into())
            .or_insert_with(|| watch::Sender::new(Presence::Away(Departure::Dropped)))
            .clone()
    }

    pub fn seat(&self, session: &str) -> Option<Seat> {
        locked(&self.presences).get(session)?.borrow().seat().cloned()
    }

    /// Records why a session has gone, and ends its connection if that is still open.
    pub fn depart(&self, session: &str, departure: Departure) {
        if let Presence::Here(seat) = self.presence(session).send_replace(Presence::Away(departure)) {
            seat.link.close();
        }
    }

    pub fn forget(&self, session: &str) {
        let mut presences = locked(&self.presences);
        if presences.get(session).is_some_and(|presence| presence.borrow().seat().is_none()) {
            presences.remove(session);
        }
    }

    /// Every bridge then attaches again, and says again whatever was lost.
    pub fn disconnect_all(&self) {
        for presence in locked(&self.presences).values() {
            presence.borrow().seat().into_iter().for_each(|seat| seat.link.close());
        }
    }
}
