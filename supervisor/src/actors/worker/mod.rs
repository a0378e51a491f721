//! One delegation's hands. It reads the worker's phase and does what that calls for, one job at a time,
//! so starting afresh and recovering from a crash are the same thing.

mod check;
mod inherit;
mod pane;
mod placement;
mod recovery;
mod seat;
mod setup;
mod work;

use std::rc::Rc;
use std::sync::Arc;

use actix::{AsyncContext, Context, WrapFuture};
use kelpie_agents::team::{Phase, Team, Worker};
use kelpie_agents::{Millis, Result};
use tokio::sync::{Mutex, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::crew::Crew;
use super::supervise::actor;

pub struct WorkerActor {
    hands: Rc<Hands>,
}

struct Hands {
    id: String,
    crew: Arc<Crew>,
    record: watch::Receiver<Arc<Worker>>,
    /// Held by whichever job is using the worktree.
    bench: Mutex<()>,
}

actor!(WorkerActor, begin);

impl WorkerActor {
    pub fn new(crew: &Arc<Crew>, record: watch::Receiver<Arc<Worker>>) -> Self {
        let id = record.borrow().id.clone();
        Self { hands: Rc::new(Hands { id, crew: Arc::clone(crew), record, bench: Mutex::new(()) }) }
    }

    fn begin(&mut self, ctx: &mut Context<Self>) {
        let hands = Rc::clone(&self.hands);
        let run = async move {
            hands.recover_from_crash().await;
            tokio::join!(hands.drive(), hands.drive_setup());
        };
        ctx.spawn(run.into_actor(self));
    }

    /// Removes a finished worker's worktree if that loses nothing, or says why it stays.
    pub fn clean(&mut self, answer: oneshot::Sender<Result<()>>) {
        let hands = Rc::clone(&self.hands);
        actix::spawn(async move { answer.send(hands.tidy(false).await) });
    }
}

impl Hands {
    fn worker(&self) -> Arc<Worker> {
        Arc::clone(&self.record.borrow())
    }

    async fn report(&self, observe: impl FnOnce(&mut Team, &str, Millis) + Send + 'static) {
        let id = self.id.clone();
        let _ = self.crew.observe(move |team, now| observe(team, &id, now)).await;
    }

    async fn until(&self, condition: impl Fn(&Worker) -> bool) {
        if self.record.clone().wait_for(|worker| condition(worker)).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Runs a job to its end, telling it when its phase is over. Git is never cut off half way.
    async fn during<T>(
        &self,
        step: u64,
        mut job: impl AsyncFnMut(CancellationToken) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let run_job =
            async |cancel: CancellationToken| self.run_with_recovery(&cancel, async || job(cancel.clone()).await).await;
        self.run_until(|worker| worker.step != step, run_job).await
    }

    /// Runs a job to its end, and cancels its token when `is_obsolete`.
    async fn run_until<T>(
        &self,
        is_obsolete: impl Fn(&Worker) -> bool,
        job: impl AsyncFnOnce(CancellationToken) -> T,
    ) -> T {
        let cancel = CancellationToken::new();
        let overrule = async {
            self.until(is_obsolete).await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            result = job(cancel.clone()) => result,
            never = overrule => never,
        }
    }

    async fn drive(&self) {
        loop {
            let worker = self.worker();
            let busy = self.crew.lease();
            match &worker.phase {
                Phase::Checking => self.check(&worker).await,
                Phase::Landing => self.land(&worker).await,
                Phase::Stopping(_) | Phase::Closing { .. } => self.wind_up(&worker).await,
                Phase::Running if worker.is_catching_up => self.catch_up(&worker).await,
                _ if worker.process.is_some() => {
                    drop(busy);
                    self.accompany(&worker).await;
                }
                phase if phase.is_live() || pane::opens_early(&worker) => {
                    drop(busy);
                    self.open().await;
                }
                _ => {
                    self.clear_away(&worker).await;
                    drop(busy);
                    let idle = self.worker();
                    if idle.step == worker.step && idle.process.is_none() {
                        let told = Arc::clone(&idle);
                        self.crew.actor.tell(move |team, _| team.relieve(&told));
                        self.until(|worker| !std::ptr::eq(worker, &*idle)).await;
                    }
                }
            }
        }
    }
}
