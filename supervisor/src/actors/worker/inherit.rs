//! Bringing the code of a worker's predecessors into its worktree.

use anyhow::Result;
use kelpie_agents::team::{Outcome, Team, Worker};
use kelpie_monitor::git::{OpenMerge, Worktree};
use tokio_util::sync::CancellationToken;

use super::Hands;
use crate::explain;

impl Hands {
    /// The predecessors whose code its base does not have already.
    pub(super) fn list_unmerged_predecessors<'a>(
        &self,
        team: &'a Team,
        worker: &'a Worker,
    ) -> impl Iterator<Item = &'a Worker> {
        let own = worker.spec.repo.as_ref();
        let is_apart = move |earlier: &Worker| {
            let is_in_base =
                earlier.outcome() == Some(Outcome::Landed) && earlier.land_on == own.and_then(|own| own.branch.clone());
            let has_work = earlier.checkout.as_ref().is_some_and(|checkout| !checkout.is_unchanged());
            has_work && !is_in_base && earlier.spec.repo.as_ref().map(|repo| &repo.common) == own.map(|own| &own.common)
        };
        // One that was resumed after this worker began may be half way, or have failed since.
        let is_sound =
            |earlier: &Worker| earlier.has_succeeded() || (worker.worktree().is_none() && !earlier.is_discarded());
        team.predecessors(worker).map(AsRef::as_ref).filter(move |earlier| is_apart(earlier) && is_sound(earlier))
    }

    /// Merging such a predecessor would bring back the commits that the user has amended or dropped.
    pub(super) async fn refuse_rewritten(&self, worker: &Worker, tree: &Worktree<'_>) -> Result<()> {
        let origin = |worker: &Worker| {
            worker.spec.repo.as_ref().and_then(|repo| Some((repo.common.clone(), repo.branch.clone()?)))
        };
        let (team, Some((common, branch))) = (self.crew.team(), origin(worker)) else { return Ok(()) };
        for earlier in team.predecessors(worker).filter(|it| it.outcome() != Some(Outcome::Landed)) {
            if let Some(checkout) = &earlier.checkout
                && !checkout.is_unchanged()
                && origin(earlier).is_some_and(|theirs| theirs.0 == common && theirs.1 == branch)
                && !tree.is_based_on(&checkout.base).await?
            {
                anyhow::bail!("{branch} was rewritten after {0} started. Land {0} first", earlier.name);
            }
        }
        Ok(())
    }

    pub(super) async fn inherit(&self, worker: &Worker, tree: &Worktree<'_>) -> Result<Option<OpenMerge>> {
        let team = self.crew.team();
        for earlier in self.list_unmerged_predecessors(&team, worker) {
            let Some(checkout) = &earlier.checkout else { continue };
            let conflict = tree.merge(&checkout.head, &format!("Merge the work of {}", earlier.name)).await?;
            tree.widen().await?;
            if conflict.is_some() {
                return Ok(conflict);
            }
        }
        Ok(None)
    }

    /// For a resumed worker, such as a reviewer that is to look again.
    pub(super) async fn catch_up(&self, worker: &Worker) {
        let merge = async |cancel: CancellationToken| {
            let (env, _guard) = (self.env_for(&cancel).await?, self.lock_ready_worktree(&cancel).await?);
            let Some(mut tree) = self.open_worktree(worker, &env).await else { return Ok(None) };
            tree.restore().await?;
            // Then they are merged when it stops.
            if !tree.is_at_rest().await? {
                return Ok(None);
            }
            let has_landed = self.crew.team().predecessors(worker).any(|earlier| earlier.has_landed);
            let mut open = if has_landed { tree.follow_parent().await? } else { None };
            tree.measure().await?;
            self.record_checkout(tree.checkout.clone()).await;
            if open.is_none() {
                open = self.inherit(worker, &tree).await?;
            }
            anyhow::Ok(open.map(|merge| merge.advice))
        };
        let advice = self.during(worker.step, merge).await;
        let step = worker.step;
        self.report(move |team, id, now| {
            match advice {
                Err(_) if !team.is_at(id, step) => return,
                Err(error) => team.inherited_conflict(id, &format!("Kelpie could not: {}", explain(error)), now),
                Ok(advice) => advice.iter().for_each(|advice| team.inherited_conflict(id, advice, now)),
            }
            team.caught_up(id);
        })
        .await;
    }
}
