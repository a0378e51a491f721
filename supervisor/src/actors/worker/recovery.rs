//! Runs a job again after a killed Git command or a full disk, and undoes what a dead daemon has left.

use std::time::Duration;

use anyhow::Result;
use kelpie_agents::team::{Phase, WaitReason, is_disk_full_message};
use kelpie_monitor::files::is_disk_nearly_full;
use kelpie_monitor::git::{Git, GitInterrupted, Worktree};
use kelpie_monitor::process::{self, Mark};
use tokio_util::sync::CancellationToken;

use super::Hands;

const ORPHANED_GIT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_RETRIES: u32 = 8;
const DISK_POLL_INTERVAL: Duration = Duration::from_secs(1);

impl Hands {
    /// A daemon that died may have left a check, set-up or Git running. The first two run again; Git may finish.
    pub(super) async fn recover_from_crash(&self) {
        let worker = self.worker();
        let may_have_started = worker.since > worker.created || self.crew.hub.started_at > worker.created;
        if may_have_started && (worker.spec.repo.is_some() || worker.spec.verify.is_some()) {
            process::sweep(vec![Mark::new("verify", &self.id), Mark::new("setup", &self.id)]).await;
            process::outwait(Git::SIGNATURE, Mark::new("git", &self.id), ORPHANED_GIT_TIMEOUT).await;
        }
        // In any other phase, the worker or the user may have edited the files since the check began.
        let step = match worker.phase {
            Phase::Checking | Phase::Landing => Some(worker.step),
            Phase::Stopping(_) | Phase::Closing { .. } | Phase::Queued => Some(worker.step.saturating_sub(1)),
            _ => None,
        };
        self.recover_worktree(step).await;
    }

    /// `step` is that of a job which may have been interrupted. If recovery fails, the next job fails and retries it.
    async fn recover_worktree(&self, step: Option<u64>) {
        let worker = self.worker();
        let Some(tree) = self.open_worktree(&worker, &self.any_env()).await else { return };
        let recover = async |tree: &Worktree<'_>| {
            if let Some(repo) = worker.spec.repo.as_ref().filter(|_| step.is_some() && tree.has_interrupted_update()) {
                let _landing_lock = self.crew.hub.landing_turn(&repo.common).await;
                tree.roll_back_update().await?;
            }
            let _guard = self.bench.lock().await;
            if step.is_some() {
                tree.remove_shared_locks().await?;
                tree.recover_from_interruption().await?;
            }
            tree.recover_from_check(step.as_slice()).await
        };
        if let Err(error) = recover(&tree).await {
            tracing::warn!(worker = self.id, "cannot undo an interrupted operation: {error:#}");
        }
    }

    pub(super) fn is_out_of_disk_space(&self) -> bool {
        let worker = self.worker();
        let checkout = worker.spec.repo.iter().flat_map(|repo| [&repo.top, &repo.common]);
        checkout.chain([&self.crew.hub.paths.home, &worker.folder()]).any(|path| is_disk_nearly_full(path))
    }

    /// False if `cancel` ends the wait.
    async fn wait_for_disk_space(&self, cancel: &CancellationToken) -> bool {
        // Nothing waits for this to be saved, since the ledger may be on that disk.
        let set_wait_reason = |reason| {
            let (id, step) = (self.id.clone(), self.worker().step);
            drop(self.crew.observe(move |team, now| team.set_wait_reason(&id, step, reason, now)));
        };
        set_wait_reason(Some(WaitReason::DiskSpace));
        let wait = async {
            tokio::time::sleep(DISK_POLL_INTERVAL).await;
            while self.is_out_of_disk_space() {
                tokio::time::sleep(DISK_POLL_INTERVAL).await;
            }
        };
        let has_space = cancel.run_until_cancelled(wait).await.is_some();
        set_wait_reason(None);
        has_space
    }

    /// [`Self::run_with_recovery`] for a job that ends a worker, which must not wait for disk space.
    pub(super) async fn run_without_waiting<T>(&self, job: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let cancel = CancellationToken::new();
        cancel.cancel();
        self.run_with_recovery(&cancel, job).await
    }

    /// `job` must have released the worktree's lock and the landing lock when it returns an error.
    pub(super) async fn run_with_recovery<T>(
        &self,
        cancel: &CancellationToken,
        mut job: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        let step = self.worker().step;
        for _ in 0..MAX_RETRIES {
            let error = match job().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let is_disk_full = is_disk_full_message(&format!("{error:#}"));
            if !(error.is::<GitInterrupted>() || (is_disk_full && self.wait_for_disk_space(cancel).await)) {
                return Err(error);
            }
            tracing::warn!(worker = self.id, "its job runs again after: {error:#}");
            self.recover_worktree(Some(step)).await;
        }
        job().await
    }
}
