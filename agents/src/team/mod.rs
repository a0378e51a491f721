//! Every delegation under one user session, nested ones included, as one state machine.
//!
//! Methods take orders (`orders`) and observations (`observe`), and [`Team::advance`] then starts what may
//! start. Nothing is returned for the caller to carry out: a worker's [`Phase`] says what should be
//! happening, and a [`Letter`] what should be delivered. So recovery is reading the records again.

mod cycle;
mod letter;
mod monitor;
mod observe;
mod orders;
mod outage;
mod provider_error;
mod report;
mod restart;
mod schedule;
mod setup;
mod worker;
mod worktree_report;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use letter::{Letter, Mail, Purpose};
pub use monitor::{Monitor, MonitorEnd, MonitorLine, MonitorRequest, Progress, Watched};
pub use observe::{Answer, Check, Landing, Stop, Turn};
pub use orders::{By, Message};
pub use outage::{Outage, Outages};
pub use provider_error::{RequestFailure, TransientError, is_disk_full_message};
pub use restart::{ProcessExit, Responsibility};
pub use setup::Setup;
pub use worker::{
    AppliedChange, Checkout, Dialog, Ending, Outcome, Pane, Phase, Process, Question, ReadOnlyScope, Repo, Spec,
    TodoRef, WaitReason, Worker,
};

use crate::profile::PiSetup;
use crate::settings::Limits;
use crate::usage::Usage;
use crate::{Millis, Result, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    pub cwd: PathBuf,
    pub pi: PiSetup,
    pub limits: Limits,
    /// Whether there is a user to show dialogs to.
    pub attended: bool,
    /// Workers, and messages and monitors, that models have started since the user last spoke.
    pub spawns: u32,
    pub messages: u32,
    pub serial: u64,
    /// The daemon that last drove its unfinished work.
    pub daemon: Option<Process>,
    /// The user's Pi, while it has the session open. It starts a new daemon if that dies.
    pub parent_process: Option<Process>,
    /// What the team had spent when the user last spoke.
    pub prompt_cost_baseline: Option<f64>,
    pub outages: Outages,
    /// The providers whose current outage the parent has been told of.
    pub reported_outages: BTreeSet<String>,
}

/// Records are shared between snapshots: one that is not the same pointer has changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Team {
    /// The ID of the user's session.
    pub id: String,
    pub head: Head,
    pub workers: Vec<Arc<Worker>>,
    pub letters: Vec<Arc<Letter>>,
    pub monitors: Vec<Arc<Monitor>>,
}

impl Team {
    pub fn worker(&self, id: &str) -> Option<&Arc<Worker>> {
        self.workers.iter().rfind(|worker| worker.id == id)
    }

    fn edit(&mut self, id: &str) -> Option<&mut Worker> {
        self.workers.iter_mut().rfind(|worker| worker.id == id).map(Arc::make_mut)
    }

    fn known(&self, id: &str) -> Result<Arc<Worker>> {
        self.worker(id).cloned().ok_or_else(|| "That worker no longer exists.".into())
    }

    fn enter(&mut self, id: &str, phase: Phase, now: Millis) {
        if let Some(worker) = self.edit(id) {
            worker.enter(phase, now);
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.head.serial += 1;
        self.head.serial
    }

    pub fn children(&self, parent: &str) -> impl DoubleEndedIterator<Item = &Arc<Worker>> {
        self.workers.iter().filter(move |worker| worker.parent == parent)
    }

    /// A worker, and then each worker above it.
    pub fn lineage(&self, id: &str) -> impl Iterator<Item = &Arc<Worker>> {
        std::iter::successors(self.worker(id), |worker| self.worker(&worker.parent))
    }

    /// The workers below `parent`, each followed by its own.
    pub fn descendants(&self, parent: &str) -> Vec<&Arc<Worker>> {
        let mut all = Vec::new();
        for child in self.children(parent) {
            all.push(child);
            if child.has_delegated {
                all.extend(self.descendants(&child.id));
            }
        }
        all
    }

    /// One of `parent`'s own workers, by name, todo ID or pane ID.
    pub fn find(&self, parent: &str, handle: &str) -> Result<&Arc<Worker>> {
        let name = Worker::name_from(handle);
        let todo = crate::tools::args::record_id(handle, 'T');
        let is_called = |worker: &Worker| worker.name.to_lowercase() == name.to_lowercase();
        let is_meant = |worker: &Worker| {
            worker.todo.as_ref().is_some_and(|own| Some(&own.id) == todo.as_ref())
                || worker.pane.as_ref().is_some_and(|pane| pane.id == handle)
        };
        let named = self.children(parent).rfind(|worker| is_called(worker) && !worker.is_closed());
        named
            .or_else(|| self.children(parent).rfind(|worker| is_called(worker) || is_meant(worker)))
            .or_else(|| self.children(parent).rfind(|worker| worker.has_had_pane(handle)))
            .ok_or_else(|| {
                let open = self.children(parent).rev().filter(|worker| !worker.is_closed());
                let names = text::listing(open.map(|worker| &worker.name));
                format!("No worker of yours is called \"{}\". Your workers: {names}.", text::gist(handle, 80))
            })
    }

    /// The latest worker that was given this one's todo after it.
    pub fn successor(&self, worker: &Worker) -> Option<&Arc<Worker>> {
        let todo = &worker.todo.as_ref()?.id;
        let mut later = self.children(&worker.parent).rev().take_while(|later| later.id != worker.id);
        later.find(|later| later.todo.as_ref().is_some_and(|own| own.id == *todo && !own.made))
    }

    /// For a reader of the records, when no process is left to carry them out.
    pub fn show_as_cut_short(&mut self) {
        let ending = Ending::new(Outcome::Incomplete, "cut short; open its session or message it");
        for worker in self.workers.iter_mut().filter(|worker| worker.phase.is_underway()) {
            Arc::make_mut(worker).phase = Phase::Ended(ending.clone());
        }
    }

    /// What a worker and the workers below it have used.
    pub fn usage(&self, worker: &Worker) -> Usage {
        let below = if worker.has_delegated { self.descendants(&worker.id) } else { Vec::new() };
        below.iter().fold(worker.usage, |sum, worker| sum.plus(worker.usage))
    }

    pub fn cost(&self) -> f64 {
        self.workers.iter().map(|worker| worker.usage.cost).sum()
    }

    /// Whether anything will happen without a further order.
    pub fn is_busy(&self) -> bool {
        self.workers.iter().any(|worker| worker.phase.is_active()) || self.monitors.iter().any(|m| m.end.is_none())
    }
}
