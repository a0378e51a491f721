//! The set-up of a worktree. It runs beside the worker's first model request, so it is not a [`Phase`].

use serde::{Deserialize, Serialize};

use super::{Ending, Outcome, Phase, Team, WaitReason, Worker};
use crate::{Millis, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub is_complete: bool,
    /// The step that is running, for display.
    pub activity: String,
    /// The ignored paths that were not copied, each with its reason.
    pub omitted_paths: Vec<String>,
    /// Errors in `.worktreeinclude`, which the user has to fix.
    pub warnings: Vec<String>,
    /// Why the operating system does not confine the worker's commands, if it does not.
    pub unconfined_reason: Option<String>,
}

impl Setup {
    pub const MAX_OMITTED_PATHS: usize = 100;

    /// The text that is appended to the worker's first tool result.
    pub fn format_worker_note(&self) -> Option<String> {
        (!self.omitted_paths.is_empty()).then(|| {
            format!(
                "[Kelpie] These ignored paths of the user's checkout were not copied to your worktree: {}. \
                 You can read them below $KELPIE_CHECKOUT.",
                text::listing(&self.omitted_paths)
            )
        })
    }
}

impl Worker {
    /// Whether set-up should be running.
    pub fn is_setting_up(&self) -> bool {
        let needs_worktree = self.phase.ending().is_none() && !matches!(self.phase, Phase::Held | Phase::Stopping(_));
        needs_worktree && self.worktree().is_some() && !self.setup.is_complete
    }
}

impl Team {
    /// The nearest worker, from `id` upwards, that has a worktree. Its policy applies to the commands of `id`.
    pub fn find_worktree_owner(&self, id: &str) -> Option<&Worker> {
        self.lineage(id).map(AsRef::as_ref).find(|worker| worker.spec.repo.is_some())
    }

    /// The conditions that only the user can end, each with its remedy.
    pub fn list_required_actions(&self) -> Vec<String> {
        let outages = self.head.outages.iter().filter(|(provider, _)| self.head.reported_outages.contains(*provider));
        let outages = outages.map(|(provider, outage)| {
            format!("{provider} has paused its workers: {}. Check that account.", outage.cause)
        });
        let workers = self.workers.iter().filter_map(|worker| match worker.wait_reason {
            Some(WaitReason::DiskSpace) => Some(format!("{} waits for disk space. Free some.", worker.name)),
            _ if worker.needs_signature && worker.worktree().is_some() => {
                Some(format!("{0} needs a signature. In a terminal, run: kelpie land {0}.", worker.name))
            }
            _ => None,
        });
        outages.chain(workers).collect()
    }

    /// Records the progress or the completion of set-up. `Setup::default()` requests it again.
    pub fn record_setup(&mut self, id: &str, setup: Setup, now: Millis) {
        if let Some(worker) = self.edit(id) {
            worker.clock(now);
            worker.setup = setup;
        }
    }

    pub fn fail_setup(&mut self, id: &str, cause: &str, now: Millis) {
        self.stop(id, Ending::new(Outcome::Failed, format!("the set-up of its worktree failed: {cause}")), now);
    }

    pub fn set_wait_reason(&mut self, id: &str, step: u64, reason: Option<WaitReason>, now: Millis) {
        if let Some(worker) = self.edit(id).filter(|worker| worker.step == step) {
            worker.clock(now);
            worker.wait_reason = reason;
        }
    }
}
