//! The only writer of a team's records: change, save, and only then let the others see it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, WrapFuture};
use kelpie_agents::team::{Outcome, Phase, Team, Worker};
use kelpie_agents::{Millis, Result};
use tokio::sync::{oneshot, watch};

use super::crew::Crew;
use super::supervise::{Child, Handle, actor};
use super::watcher::Watcher;
use super::worker::WorkerActor;
use crate::ledger::changed;
use crate::protocol::Level;
use crate::{locked, now};

const RETRY: Millis = 1000;
/// A smaller difference between the two clocks is drift.
const MIN_CLOCK_JUMP: u64 = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum OnSaveFailure {
    Refuse,
    Apply,
}

pub struct TeamActor {
    crew: Arc<Crew>,
    /// Ahead of the saved records only while the ledger fails.
    team: Arc<Team>,
    unsaved: Vec<oneshot::Sender<()>>,
    /// The monotonic clock and the wall clock at the last change.
    clocks: (Instant, Millis),
    is_saving: bool,
    timer: Option<SpawnHandle>,
    workers: HashMap<String, Staffed>,
    watchers: HashMap<String, Child>,
}

struct Staffed {
    record: watch::Sender<Arc<Worker>>,
    handle: Handle<WorkerActor>,
    _life: Child,
}

actor!(TeamActor, begin);

fn needs_actor(worker: &Worker) -> bool {
    let is_uncleared = worker.outcome() == Some(Outcome::Landed) && worker.worktree().is_some();
    worker.phase.is_active() || worker.phase == Phase::Prepared || worker.process.is_some() || is_uncleared
}

impl TeamActor {
    pub fn new(crew: &Arc<Crew>) -> Self {
        crew.disconnect_all();
        let (workers, watchers) = (HashMap::new(), HashMap::new());
        Self {
            crew: Arc::clone(crew),
            team: crew.team(),
            unsaved: Vec::new(),
            clocks: (Instant::now(), now()),
            is_saving: false,
            timer: None,
            workers,
            watchers,
        }
    }

    fn begin(&mut self, ctx: &mut Context<Self>) {
        let (crew, mut outages) = (Arc::clone(&self.crew), self.crew.hub.outages.subscribe());
        crew.hub.outages.send_if_modified(|shared| {
            for (provider, outage) in &self.team.head.outages {
                shared.entry(provider.clone()).or_insert_with(|| outage.clone());
            }
            false
        });
        let follow_outages = async move {
            while outages.changed().await.is_ok() {
                drop(crew.observe(|_, _| {}));
            }
        };
        ctx.spawn(follow_outages.into_actor(self));
        self.observe(Team::recover, oneshot::channel().0, ctx);
        let team = self.crew.team();
        team.workers.iter().for_each(|worker| self.staff(worker));
        self.staff_monitors(&team);
    }

    /// A copy of the records to change, with all sessions' outages and without the time that the machine has slept.
    fn begin_change(&mut self) -> Team {
        let (monotonic_start, wall_start) = std::mem::replace(&mut self.clocks, (Instant::now(), now()));
        let expected_time = wall_start + self.clocks.0.duration_since(monotonic_start).as_millis() as Millis;
        if self.clocks.1.abs_diff(expected_time) >= MIN_CLOCK_JUMP {
            Arc::make_mut(&mut self.team).shift_clock(self.clocks.1 as i64 - expected_time as i64);
        }
        let mut team = Team::clone(&self.team);
        team.head.outages.clone_from(&self.crew.hub.outages.borrow());
        team
    }

    pub fn order(
        &mut self,
        order: impl FnOnce(&mut Team, Millis) -> Result<()>,
        answer: oneshot::Sender<Result<()>>,
        on_save_failure: OnSaveFailure,
        ctx: &mut Context<Self>,
    ) {
        let mut team = self.begin_change();
        match order(&mut team, now()) {
            Ok(()) => self.commit(team, Some(answer), on_save_failure, ctx),
            Err(refusal) => drop(answer.send(Err(refusal))),
        }
    }

    pub fn observe(
        &mut self,
        observe: impl FnOnce(&mut Team, Millis),
        saved: oneshot::Sender<()>,
        ctx: &mut Context<Self>,
    ) {
        let mut team = self.begin_change();
        observe(&mut team, now());
        self.unsaved.retain(|waiter| !waiter.is_closed());
        self.unsaved.push(saved);
        self.commit(team, None, OnSaveFailure::Apply, ctx);
    }

    fn commit(
        &mut self,
        mut team: Team,
        answer: Option<oneshot::Sender<Result<()>>>,
        on_save_failure: OnSaveFailure,
        ctx: &mut Context<Self>,
    ) {
        assert!(!std::mem::replace(&mut self.is_saving, true), "two changes overlap, and one would be lost");
        let due = team.advance(now());
        self.crew
            .hub
            .outages
            .send_if_modified(|shared| std::mem::replace(shared, team.head.outages.clone()) != *shared);
        team.retain_own_outages();
        if team.is_busy() && self.crew.env.borrow().is_some() {
            team.head.daemon = self.crew.hub.process;
        }
        let (old, new, hub) = (Arc::clone(&locked(&self.crew.stored)), Arc::new(team), Arc::clone(&self.crew.hub));
        let (same, to) = (is_same(&old, &new), Arc::clone(&new));
        let save = async move {
            if same { Ok(()) } else { hub.ledger.run(move |ledger| ledger.save(&old, &to, now())).await }
        };
        ctx.wait(save.into_actor(self).map(move |saved, actor, ctx| {
            let is_applied = saved.is_ok() || on_save_failure == OnSaveFailure::Apply;
            if is_applied {
                actor.team = Arc::clone(&new);
            }
            let was_failing = actor.crew.is_ledger_failing.send_replace(saved.is_err());
            match &saved {
                Ok(()) if same => {}
                Ok(()) => {
                    *locked(&actor.crew.stored) = Arc::clone(&new);
                    actor.publish(new);
                }
                Err(fault) => {
                    if !was_failing {
                        tracing::error!("{fault}");
                        actor
                            .crew
                            .seat(&actor.crew.id)
                            .into_iter()
                            .for_each(|seat| seat.link.notify(Level::Error, fault));
                    }
                    actor.publish_unsaved_stops();
                }
            }
            actor.is_saving = false;
            if saved.is_ok() {
                actor.unsaved.drain(..).for_each(|waiter| waiter.send(()).unwrap_or_default());
            }
            actor.wake_at(if saved.is_ok() { due } else { Some(now() + RETRY) }, ctx);
            if let Some(answer) = answer {
                drop(answer.send(if is_applied { Ok(()) } else { saved }));
            }
        }));
    }

    /// A stop that is lost in a crash costs nothing, and one that waits for the ledger lets a worker spend.
    fn publish_unsaved_stops(&mut self) {
        let mut visible = Team::clone(&self.crew.team());
        for worker in &mut visible.workers {
            if let Some(stopping) = self.team.worker(&worker.id).filter(|it| matches!(it.phase, Phase::Stopping(_))) {
                *worker = Arc::clone(stopping);
            }
        }
        self.publish(Arc::new(visible));
    }

    fn wake_at(&mut self, due: Option<Millis>, ctx: &mut Context<Self>) {
        self.timer.take().map(|timer| ctx.cancel_future(timer));
        // A long wait is cut short, since the monotonic clock may stand still while the machine sleeps.
        let delay = due.map(|due| Duration::from_millis(due.saturating_sub(now()).min(60_000)));
        // By way of the mailbox: actix may fire a timer between a call of `ctx.wait` and the start of that wait.
        self.timer = delay.map(|delay| ctx.run_later(delay, |actor, _| drop(actor.crew.observe(|_, _| {}))));
    }

    fn publish(&mut self, new: Arc<Team>) {
        let old = self.crew.saved.send_replace(Arc::clone(&new));
        let mut concerned = HashSet::from([new.id.as_str()]);
        for worker in changed(&old.workers, &new.workers) {
            concerned.extend([worker.id.as_str(), worker.parent.as_str()]);
            if old.worker(&worker.id).is_none_or(|old| old.step != worker.step) {
                tracing::info!(team = new.id, worker = worker.id, name = worker.name, "{}", worker.state());
            }
            self.staff(worker);
        }
        let letters = changed(&old.letters, &new.letters).into_iter().chain(changed(&new.letters, &old.letters));
        concerned.extend(letters.map(|letter| letter.to.as_str()));
        concerned.extend(changed(&old.monitors, &new.monitors).into_iter().map(|monitor| monitor.owner.as_str()));
        self.staff_monitors(&new);
        for seat in concerned.into_iter().filter_map(|session| self.crew.seat(session)) {
            seat.session.tell(|session, _| session.refresh());
        }
    }

    fn staff(&mut self, worker: &Arc<Worker>) {
        if let Some(staffed) = self.workers.get(&worker.id) {
            staffed.record.send_replace(Arc::clone(worker));
        } else if needs_actor(worker) {
            self.hire(worker);
        }
    }

    fn hire(&mut self, worker: &Arc<Worker>) {
        let (record, handle) = (watch::Sender::new(Arc::clone(worker)), Handle::default());
        let (crew, orders) = (Arc::clone(&self.crew), record.subscribe());
        let (team, id) = (self.crew.actor.clone(), worker.id.clone());
        let give_up = move || team.tell(|actor, ctx| actor.give_up_on(id, ctx));
        let _life = handle.supervise(move || WorkerActor::new(&crew, orders.clone()), give_up);
        self.workers.insert(worker.id.clone(), Staffed { record, handle, _life });
    }

    /// A new actor then has only to stop it.
    fn give_up_on(&mut self, id: String, ctx: &mut Context<Self>) {
        self.workers.remove(&id);
        let fail = move |team: &mut Team, now| team.unstartable(&id, "Kelpie hit a fault, which is in its log", now);
        self.observe(fail, oneshot::channel().0, ctx);
    }

    /// A worker's actor, started if it has none.
    pub fn actor_of(&mut self, id: &str) -> Option<Handle<WorkerActor>> {
        if !self.workers.contains_key(id) {
            self.hire(self.crew.team().worker(id)?);
        }
        self.workers.get(id).map(|staffed| staffed.handle.clone())
    }

    /// The actor has nothing left to do for its worker, unless the record has changed meanwhile.
    pub fn relieve(&mut self, idle: &Arc<Worker>) {
        if !needs_actor(idle)
            && self.workers.get(&idle.id).is_some_and(|staffed| Arc::ptr_eq(&staffed.record.borrow(), idle))
        {
            self.workers.remove(&idle.id);
            self.crew.forget(&idle.id);
        }
    }

    fn staff_monitors(&mut self, team: &Team) {
        for monitor in team.monitors.iter().filter(|monitor| monitor.end.is_none()) {
            self.watchers.entry(monitor.id.clone()).or_insert_with(|| Watcher::start(&self.crew, &monitor.id));
        }
    }

    pub fn relieve_watcher(&mut self, id: &str) {
        self.watchers.remove(id);
    }
}

fn is_same(old: &Team, new: &Team) -> bool {
    fn same<T>(old: &[Arc<T>], new: &[Arc<T>]) -> bool {
        old.len() == new.len() && old.iter().zip(new).all(|(old, new)| Arc::ptr_eq(old, new))
    }
    old.head == new.head
        && same(&old.workers, &new.workers)
        && same(&old.letters, &new.letters)
        && same(&old.monitors, &new.monitors)
}
