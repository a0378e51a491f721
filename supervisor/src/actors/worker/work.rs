//! A worker's worktree: creating it, measuring it, committing what a stopped worker left, and removing it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kelpie_agents::profile::Env;
use kelpie_agents::team::{Checkout, Outcome, Phase, Setup, Worker};
use kelpie_agents::text;
use kelpie_monitor::git::{BaseCommit, Git, GitInterrupted, Worktree, branch_name};
use kelpie_monitor::process::Mark;
use tokio_util::sync::CancellationToken;

use super::Hands;
use crate::explain;

const MEASURE_PAUSE: Duration = Duration::from_secs(2);

pub(super) fn format_commit_message(worker: &Worker) -> String {
    let verb = if worker.repairs > 0 { "Repair: " } else { "" };
    format!("{}\n\nBy the Kelpie worker {}.", text::cut(&format!("{verb}{}", worker.title()), 72), worker.name)
}

impl Hands {
    fn git(&self, env: &Env) -> Git {
        Git::new(Path::new("/"), env, Mark::new("git", &self.id))
    }

    pub(super) async fn open_worktree<'a>(&self, worker: &'a Worker, env: &Env) -> Option<Worktree<'a>> {
        let (repo, checkout) = (worker.spec.repo.as_ref()?, worker.worktree()?);
        let launcher = self.crew.build_launcher(&checkout.path).await;
        Some(Worktree::new(&self.git(env), repo, checkout.clone()).with_launcher(launcher))
    }

    /// Stopping and clearing up must work even when no session has brought an environment.
    pub(super) fn any_env(&self) -> Env {
        self.crew.env.borrow().clone().unwrap_or_else(crate::cli::own_env)
    }

    fn choose_base_commit(&self, worker: &Worker) -> BaseCommit {
        if worker.spec.includes_uncommitted {
            let team = self.crew.team();
            let earlier = self.list_unmerged_predecessors(&team, worker).filter(|it| it.spec.includes_uncommitted);
            let earlier_bases = earlier.filter_map(|it| Some(it.checkout.as_ref()?.base.clone())).collect();
            BaseCommit::WorkingFiles { earlier_bases }
        } else if !worker.spec.after.is_empty() || worker.checkout.is_some() {
            BaseCommit::Latest
        } else {
            BaseCommit::Original
        }
    }

    /// Returns when the tracked files exist. Set-up then starts by itself.
    pub(super) async fn check_out(&self, env: &Env) -> Result<()> {
        let is_stopped = |worker: &Worker| matches!(worker.phase, Phase::Stopping(_) | Phase::Closing { .. });
        let check_out =
            async |cancel| self.run_with_recovery(&cancel, async || self.try_check_out(env, &cancel).await).await;
        self.run_until(is_stopped, check_out).await
    }

    async fn try_check_out(&self, env: &Env, cancel: &CancellationToken) -> Result<()> {
        let worker = self.worker();
        let Some(repo) = &worker.spec.repo else { return Ok(()) };
        // A set-up that is running holds the lock, and the session need not wait for it.
        if worker.is_setting_up() && worker.folder().is_dir() {
            return Ok(());
        }
        let (_guard, worker) = (self.bench.lock().await, self.worker());
        if let Some(tree) = self.open_worktree(&worker, env).await {
            if tree.is_damaged() {
                self.request_setup().await;
            }
            // A command of its last process may have been killed while it held a lock.
            tree.recover_from_interruption().await?;
            return tree.restore().await;
        }
        let paths = &self.crew.hub.paths;
        let (path, attic) = (paths.worktree(&self.id, &repo.top), Some(paths.attic(&self.crew.id, &self.id)));
        let checkout = Checkout { path: path.clone(), attic, branch: branch_name(&worker), ..Checkout::default() };
        let mut tree = Worktree::new(&self.git(env), repo, checkout);
        let (created, launcher) =
            tokio::join!(tree.create(self.choose_base_commit(&worker)), self.crew.build_launcher(&path));
        let mut tree = tree.with_launcher(launcher);
        let conflict = async {
            created?;
            self.refuse_rewritten(&worker, &tree).await?;
            // The hooks of a merge may need the dependencies.
            if self.list_unmerged_predecessors(&self.crew.team(), &worker).next().is_some() {
                self.prepare_files(&tree, env, cancel).await?;
            }
            let conflict = self.inherit(&worker, &tree).await?;
            // It may have happened while this folder was being filled.
            let team = self.crew.team();
            if let Some(earlier) = team.predecessors(&worker).find(|it| it.is_discarded() && !worker.briefed) {
                anyhow::bail!("the work of {} was discarded", earlier.name);
            }
            Ok(conflict)
        };
        let conflict = conflict.await;
        if let Err(error) = &conflict {
            if error.is::<GitInterrupted>() {
                tree.remove_shared_locks().await?;
            }
            // It is on no record and holds nothing of its own.
            let _ = tree.remove(true, &paths.get_dependency_cache()).await;
        }
        let (conflict, checkout) = (conflict?, tree.checkout);
        self.report(move |team, id, now| {
            team.record_setup(id, Setup::default(), now);
            team.checked_out(id, checkout);
            conflict.iter().for_each(|merge| team.inherited_conflict(id, &merge.advice, now));
        })
        .await;
        Ok(())
    }

    /// Keeps the size of its change current while it works. Never returns.
    pub(super) async fn measure_as_it_goes(&self) {
        let mut measured = String::new();
        loop {
            self.until(|worker| {
                worker.worktree().is_some() && worker.phase == Phase::Running && worker.rut.0 != measured
            })
            .await;
            tokio::time::sleep(MEASURE_PAUSE).await;
            let worker = self.worker();
            measured.clone_from(&worker.rut.0);
            let (Some(repo), Some(known)) = (&worker.spec.repo, worker.worktree()) else { continue };
            let mut tree = Worktree::new(&Git::observer(&known.path, &self.any_env()), repo, known.clone());
            if tree.measure_edits().await.is_ok() && tree.checkout != *known {
                self.record_checkout(tree.checkout).await;
            }
        }
    }

    pub(super) async fn record_checkout(&self, checkout: Checkout) {
        self.report(|team, id, _| team.checked_out(id, checkout)).await;
    }

    /// Records what the worker's result reports about its worktree.
    pub(super) async fn record_results(&self, tree: &mut Worktree<'_>) -> Result<()> {
        tree.record_git_changes().await?;
        tree.record_uncommitted_files().await?;
        tree.measure().await?;
        self.record_checkout(tree.checkout.clone()).await;
        Ok(())
    }

    pub(super) async fn env_for(&self, cancel: &CancellationToken) -> Result<Env> {
        cancel.run_until_cancelled(self.crew.wait_for_env()).await.context("it was interrupted")
    }

    pub(super) async fn wind_up(&self, worker: &Worker) {
        let discard = match worker.phase {
            Phase::Closing { discard, .. } => Some(discard),
            _ => None,
        };
        if discard.is_some() {
            self.release(worker).await
        } else {
            self.halt(worker).await
        }
        if let Err(error) =
            self.run_without_waiting(async || self.commit_remaining_work(discard == Some(true)).await).await
        {
            // The work is still in its directory, which is then not removed.
            tracing::warn!(worker = self.id, "cannot commit its work: {error:#}");
        }
        if let Some(discard) = discard
            && let Err(reason) = self.tidy(discard).await
        {
            tracing::warn!(worker = self.id, name = worker.name, "its worktree stays: {reason}");
        }
        let step = worker.step;
        self.report(move |team, id, now| team.wound_up(id, step, now)).await;
    }

    async fn commit_remaining_work(&self, is_discarded: bool) -> Result<()> {
        // An interrupted set-up releases the lock when its processes have ended.
        let (_guard, worker) = (self.bench.lock().await, self.worker());
        let Some(mut tree) = self.open_worktree(&worker, &self.any_env()).await else { return Ok(()) };
        if is_discarded || !worker.setup.is_complete {
            tree.record_git_changes().await?;
            self.record_checkout(tree.checkout).await;
            return Ok(());
        }
        tree.commit(&format_commit_message(&worker)).await?;
        self.record_results(&mut tree).await
    }

    /// A landed worktree goes by itself, once no Pi is in it.
    pub(super) async fn clear_away(&self, worker: &Worker) {
        if worker.outcome() == Some(Outcome::Landed) && !worker.left_pane_open {
            let _ = self.tidy(false).await;
        }
    }

    pub(super) async fn tidy(&self, discard: bool) -> kelpie_agents::Result<()> {
        self.run_without_waiting(async || self.remove_worktree(discard).await).await.map_err(explain)
    }

    async fn remove_worktree(&self, discard: bool) -> Result<()> {
        // A set-up or a check can hold the lock for minutes.
        let is_unfinished = || self.worker().phase.ending().is_none();
        let _guard = if is_unfinished() { None } else { Some(self.bench.lock().await) };
        let worker = self.worker();
        let Some(mut tree) = self.open_worktree(&worker, &self.any_env()).await else { return Ok(()) };
        anyhow::ensure!(!is_unfinished(), "its worker has not finished");
        anyhow::ensure!(worker.process.is_none(), "its worker's Pi is open");
        let kept = tree.remove(discard, &self.crew.hub.paths.get_dependency_cache()).await?;
        self.record_checkout(tree.checkout).await;
        self.crew.hub.evict_dependencies(self.crew.team().head.limits.get_max_copy_bytes()).await;
        kept.map_or(Ok(()), |reason| Err(anyhow::anyhow!(reason)))
    }
}
