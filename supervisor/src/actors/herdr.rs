//! One Herdr server: a single subscription, whatever the number of panes, and a limit on calls at once.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use actix::{ActorFutureExt, AsyncContext, Context, WrapFuture};
use anyhow::Result;
use kelpie_monitor::herdr::{Fate, Fates, Herdr, PaneInfo, PaneNote, Refusal};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

use super::supervise::{Child, Handle, actor};

/// Herdr 0.8's listener ends at its first failed accept.
const CALLS_AT_ONCE: usize = 4;
/// Of those, so many may be for watching screens, which must not hold up a launch.
const POLLS_AT_ONCE: usize = 2;
const RETRY: Duration = Duration::from_millis(500);
const QUEUE_PATIENCE: Duration = Duration::from_secs(10);
const EVENT_PATIENCE: Duration = Duration::from_secs(2);

pub struct HerdrServer {
    pub client: Herdr,
    calls: Semaphore,
    polls: Semaphore,
    actor: Handle<HerdrActor>,
    /// Nothing while Herdr is unreachable.
    pub panes: watch::Sender<Option<Arc<Vec<PaneInfo>>>>,
    fates: watch::Sender<Fates>,
}

pub struct HerdrActor {
    server: Weak<HerdrServer>,
    /// The newest note for each pane that has yet to be sent.
    notes: HashMap<String, PaneNote>,
    is_sending: bool,
}

actor!(HerdrActor, begin);

impl HerdrServer {
    pub fn start(socket: &Path) -> (Arc<Self>, Child) {
        let server = Arc::new(Self {
            client: Herdr::new(socket),
            calls: Semaphore::new(CALLS_AT_ONCE),
            polls: Semaphore::new(POLLS_AT_ONCE),
            actor: Handle::default(),
            panes: watch::Sender::new(None),
            fates: watch::Sender::default(),
        });
        let weak = Arc::downgrade(&server);
        let build = move || HerdrActor { server: weak.clone(), notes: HashMap::new(), is_sending: false };
        let child = server.actor.supervise(build, || {});
        (server, child)
    }

    pub fn is_used(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    pub async fn call<T>(&self, call: impl AsyncFnOnce(&Herdr) -> Result<T>) -> Result<T> {
        let turn = tokio::time::timeout(QUEUE_PATIENCE, self.calls.acquire()).await;
        let _turn = turn.map_err(|_| anyhow::anyhow!("Herdr did not get to this call within {QUEUE_PATIENCE:?}"))?;
        call(&self.client).await
    }

    pub async fn poll<T>(&self, call: impl AsyncFnOnce(&Herdr) -> Result<T>) -> Result<T> {
        let _turn = self.polls.acquire().await;
        self.call(call).await
    }

    /// Whether this run of the server still answers.
    pub async fn has_survived(&self, run: Option<SystemTime>) -> bool {
        self.call(async |herdr| herdr.panes().await).await.is_ok() && self.client.run() == run
    }

    /// Whether somebody has closed this terminal's pane.
    pub async fn has_closed(&self, terminal: &str) -> bool {
        let panes = self.call(async |herdr| herdr.panes().await).await;
        if panes.is_ok_and(|panes| panes.iter().all(|pane| pane.terminal_id != terminal)) {
            let mut fates = self.fates.subscribe();
            drop(tokio::time::timeout(EVENT_PATIENCE, fates.wait_for(|fates| fates.of(terminal).is_some())).await);
        }
        self.fates.borrow().of(terminal) == Some(Fate::Closed)
    }

    /// `pane` is the ID that a session was started with.
    pub fn annotate(&self, pane: String, note: PaneNote) {
        self.actor.tell(|actor, ctx| {
            actor.notes.insert(pane, note);
            actor.send_notes(ctx);
        });
    }
}

impl HerdrActor {
    fn begin(&mut self, ctx: &mut Context<Self>) {
        let Some(server) = self.server.upgrade() else { return };
        let (client, panes, fates) = (server.client.clone(), server.panes.clone(), server.fates.clone());
        let follow = async move {
            loop {
                let subscription = async {
                    let (mut events, mut event) = (client.subscribe().await?, Value::Null);
                    loop {
                        let listed = Arc::new(client.panes().await?);
                        fates.send_modify(|fates| fates.observe(&event, Arc::clone(&listed)));
                        panes.send_replace(Some(listed));
                        event = events.next().await?;
                        // 0.9 cuts off a slow reader after saying so, which is no outage.
                        if event.to_string().contains("events_lost") {
                            return anyhow::Ok(());
                        }
                    }
                };
                if subscription.await.is_err() {
                    panes.send_replace(None);
                    tokio::time::sleep(RETRY).await;
                }
            }
        };
        ctx.spawn(follow.into_actor(self));
    }

    fn send_notes(&mut self, ctx: &mut Context<Self>) {
        let Some(server) = self.server.upgrade().filter(|_| !self.is_sending && !self.notes.is_empty()) else {
            return;
        };
        self.is_sending = true;
        let notes = std::mem::take(&mut self.notes);
        let send = async move {
            let mut unsent = Vec::new();
            for (pane, note) in notes {
                let send = async |herdr: &Herdr| herdr.annotate(&herdr.current(&pane).await?.pane_id, &note).await;
                if server.call(send).await.is_err_and(|error| !error.is::<Refusal>()) {
                    unsent.push((pane, note));
                }
            }
            unsent
        };
        ctx.spawn(send.into_actor(self).map(|unsent, actor, ctx| {
            // The server is let go meanwhile, so that one which has gone for good can be forgotten.
            let pause = if unsent.is_empty() { Duration::ZERO } else { RETRY };
            for (pane, note) in unsent {
                actor.notes.entry(pane).or_insert(note);
            }
            ctx.run_later(pause, |actor, ctx| {
                actor.is_sending = false;
                actor.send_notes(ctx);
            });
        }));
    }
}
