//! Commits a worker's work, verifies it and lands it.

use std::time::Duration;

use anyhow::{Context, Result};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Check, Landing, WaitReason, Worker, is_disk_full_message};
use kelpie_monitor::command::TimedScript;
use kelpie_monitor::git::{Git, Worktree};
use kelpie_monitor::process::Mark;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Hands;
use super::work::format_commit_message;
use crate::explain;

/// A failure that a full disk has caused is no fault of the worker's. As an error, it makes the job wait.
fn reject_full_disk(check: Check) -> Result<Check> {
    match &check {
        Check::Fault { output, .. } | Check::Broken(output) if is_disk_full_message(output) => {
            anyhow::bail!("{output}")
        }
        _ => Ok(check),
    }
}

impl Hands {
    async fn acquire_check_slot(
        &self,
        worker: &Worker,
        env: &Env,
        cancel: &CancellationToken,
    ) -> Result<OwnedSemaphorePermit> {
        let repository = match &worker.spec.repo {
            Some(repo) => repo.common.clone(),
            None => Git::observer(&worker.spec.cwd, env).inspect().await.map_or(worker.folder(), |repo| repo.common),
        };
        let max_concurrent_checks = self.crew.team().head.limits.max_concurrent_checks;
        let queue = self.crew.hub.resources.get_check_queue(&repository, max_concurrent_checks);
        if let Some(slot) = queue.try_acquire_slot() {
            return Ok(slot);
        }
        let step = worker.step;
        let set_wait_reason = |reason| self.report(move |team, id, now| team.set_wait_reason(id, step, reason, now));
        let acquire = cancel.run_until_cancelled(queue.acquire_slot());
        let (slot, ()) = tokio::join!(acquire, set_wait_reason(Some(WaitReason::CheckSlot)));
        set_wait_reason(None).await;
        slot.context("it was interrupted")?
    }

    async fn run_verify(
        &self,
        worker: &Worker,
        tree: Option<&Worktree<'_>>,
        env: &Env,
        cancel: &CancellationToken,
    ) -> Result<Check> {
        let Some(script) = &worker.spec.verify else { return Ok(Check::Passed(None)) };
        let _slot = self.acquire_check_slot(worker, env, cancel).await?;
        let timeout = Duration::try_from_secs_f64(self.crew.team().head.limits.verify_minutes * 60.0);
        let launcher = self.crew.get_worktree_launcher(&self.id).await;
        let script = TimedScript {
            script,
            directory: &worker.folder(),
            env,
            mark: Mark::new("verify", &self.id),
            timeout: timeout.unwrap_or(Duration::MAX),
            launcher: launcher.as_ref(),
        };
        let check = match tree {
            Some(tree) => tree.run_check(worker.step, script.run_as_check(cancel)).await?,
            None => script.run_as_check(cancel).await?,
        };
        // A test may print that message for a reason of its own.
        if self.is_out_of_disk_space() { reject_full_disk(check) } else { Ok(check) }
    }

    pub(super) async fn check(&self, worker: &Worker) {
        let check = async |cancel: CancellationToken| {
            let env = self.env_for(&cancel).await?;
            let _guard = self.lock_ready_worktree(&cancel).await?;
            // What it has left running could change its files, or answer for a server that `verify` should start.
            if worker.has_acted {
                self.sweep().await;
            }
            let mut tree = self.open_worktree(worker, &env).await;
            if let Some(tree) = &mut tree {
                tree.restore().await?;
                let mut obstacle = tree.commit(&format_commit_message(worker)).await?;
                if obstacle.is_none() {
                    obstacle = self.inherit(worker, tree).await?.map(|merge| merge.fault("a predecessor's work"));
                }
                self.record_results(tree).await?;
                if let Some(obstacle) = obstacle {
                    return reject_full_disk(obstacle);
                }
            }
            self.run_verify(worker, tree.as_ref(), &env, &cancel).await
        };
        let check = self.during(worker.step, check).await.unwrap_or_else(|error| Check::Broken(explain(error)));
        let step = worker.step;
        self.report(move |team, id, now| team.checked(id, step, check, now)).await;
    }

    pub(super) async fn land(&self, worker: &Worker) {
        // The landing lock is held until the outcome is on record, where the next worker looks for a conflict.
        let (mut checkout, mut landing_lock) = (None, None);
        let land = async |cancel: CancellationToken| {
            let env = self.env_for(&cancel).await?;
            let mut tree = self.open_worktree(worker, &env).await.context("it has no worktree")?;
            let (repo, target) = worker.spec.repo.as_ref().zip(worker.land_on.as_ref()).context("it has no target")?;
            let verify = async |tree: &Worktree<'_>| self.run_verify(worker, Some(tree), &env, &cancel).await;
            let (verify, mut saved) = (worker.spec.verify.as_ref().map(|_| &verify), self.crew.saved.subscribe());
            loop {
                let lock = cancel.run_until_cancelled(self.crew.hub.landing_turn(&repo.common)).await;
                anyhow::ensure!(lock.is_some(), "it was interrupted");
                let guard = self.lock_ready_worktree(&cancel).await?;
                let may_conflict = !self.crew.team().is_behind_a_conflict(worker);
                let landing = match worker.spec.includes_uncommitted {
                    true => tree.apply_to_working_files(target, verify, &cancel).await.map(Some),
                    false => tree.land(target, verify, may_conflict, &cancel).await,
                };
                checkout = Some(tree.checkout.clone());
                if let Some(landing) = landing? {
                    landing_lock = lock;
                    return Ok(landing);
                }
                drop((guard, lock));
                let is_next = saved.wait_for(|team| !team.is_behind_a_conflict(worker));
                drop(cancel.run_until_cancelled(is_next).await.context("it was interrupted")??);
            }
        };
        let landing = self.during(worker.step, land).await.unwrap_or_else(|error| Landing::Kept(explain(error)));
        let step = worker.step;
        self.report(move |team, id, now| {
            checkout.into_iter().for_each(|checkout| team.checked_out(id, checkout));
            team.landed(id, step, landing, now);
        })
        .await;
        drop(landing_lock);
    }
}
