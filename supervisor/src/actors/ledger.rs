//! The ledger on a thread of its own, since SQLite blocks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Mutex;

use actix::{Actor, Addr, Handler, Message, SyncArbiter, SyncContext};
use kelpie_agents::Result;
use kelpie_monitor::files::run_blocking;
use tokio::sync::oneshot;

use crate::ledger::{Ledger, trouble};
use crate::{explain, locked};

struct LedgerActor(Option<Ledger>);

struct Job(Box<dyn FnOnce(&mut Ledger) + Send>);

impl Message for Job {
    type Result = ();
}

impl Actor for LedgerActor {
    type Context = SyncContext<Self>;
}

impl Handler<Job> for LedgerActor {
    type Result = ();

    fn handle(&mut self, job: Job, _: &mut Self::Context) {
        // Unwinding rolls an open transaction back, so the connection is as good as new.
        let _ = catch_unwind(AssertUnwindSafe(|| self.0.as_mut().map(job.0)));
    }
}

pub struct LedgerHandle {
    address: Addr<LedgerActor>,
    path: PathBuf,
}

impl LedgerHandle {
    pub fn start(ledger: Ledger, path: PathBuf) -> Self {
        let ledger = Mutex::new(Some(ledger));
        Self { address: SyncArbiter::start(1, move || LedgerActor(locked(&ledger).take())), path }
    }

    /// Makes what has been committed survive a power cut, without delaying other commits.
    pub async fn flush(&self) {
        let write_ahead_log = self.path.with_extension("sqlite-wal");
        if let Err(error) = run_blocking(move || Ok(std::fs::File::open(write_ahead_log)?.sync_data()?)).await {
            tracing::warn!("cannot flush the ledger: {error:#}");
        }
    }

    pub async fn run<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Ledger) -> anyhow::Result<R> + Send + 'static,
    ) -> Result<R> {
        let (answer, answered) = oneshot::channel();
        self.address.do_send(Job(Box::new(|ledger| drop(answer.send(job(ledger))))));
        let result = answered.await.unwrap_or_else(|_| Err(anyhow::anyhow!("a fault in Kelpie, which is in its log")));
        result.map_err(|error| explain(error.context(trouble(&self.path))))
    }
}
