//! Landing: merge in the worker's worktree, verify that tree, and only then fast-forward the target.

use anyhow::{Result, bail, ensure};
use kelpie_agents::team::{Check, Landing};
use kelpie_agents::text;
use tokio_util::sync::CancellationToken;

use super::{OpenMerge, Worktree, reference};

/// How often to start again because the target moved meanwhile.
const ATTEMPTS: usize = 5;

/// Runs the worker's check in a worktree.
pub trait RunCheck: AsyncFn(&Worktree<'_>) -> Result<Check> {}

impl<F: AsyncFn(&Worktree<'_>) -> Result<Check>> RunCheck for F {}

impl Worktree<'_> {
    /// `self.checkout.head` must have passed `verify`. Unless it `may_conflict`, a conflict is undone and gives nothing.
    pub async fn land(
        &mut self,
        target: &str,
        verify: Option<&impl RunCheck>,
        may_conflict: bool,
        cancel: &CancellationToken,
    ) -> Result<Option<Landing>> {
        let mut verified = self.checkout.head.clone();
        self.roll_back_update().await?;
        self.ensure_on_branch().await?;
        for attempt in 1..=ATTEMPTS {
            let Some(tip) = self.shared.commit_of(&reference(target)).await? else {
                bail!("the branch {target} no longer exists");
            };
            let mut head = self.git.run(&["rev-parse", "HEAD"]).await?;
            if attempt == 1 && self.has_dropped_commits(&tip, &head).await? {
                let cause = format!("its branch has dropped commits of {target}, and a landing only adds");
                let output = format!("Bring them back with `git merge {tip}`. Undo what must go with `git revert`.");
                return Ok(Some(Landing::Rejected(Check::Fault { cause, output })));
            }
            if self.git.contains(&tip, &head).await? {
                // After an interruption, the record may not have the merge that has landed.
                self.checkout.head = head;
                return Ok(Some(Landing::Landed));
            }
            if let Some(merge) = self.catch_up(target, &tip, &head).await? {
                if !may_conflict {
                    self.git.run(&["merge", "--abort"]).await?;
                    return Ok(None);
                }
                self.checkout.base = tip;
                self.widen().await?;
                return Ok(Some(Landing::Conflict(merge.fault(target))));
            }
            self.measure().await?;
            head = self.checkout.head.clone();
            if let Some(verify) = verify.filter(|_| head != verified) {
                if let Some(rejection) = self.check_merged_tree(verify, target).await? {
                    return Ok(Some(rejection));
                }
                verified = head.clone();
            }
            ensure!(!cancel.is_cancelled(), "the landing was interrupted");
            if self.fast_forward(target, &tip, &head, attempt < ATTEMPTS).await? {
                return Ok(Some(Landing::Landed));
            }
        }
        bail!("{target} moved {ATTEMPTS} times during the landing")
    }

    /// After a crash in the middle of a rebase, HEAD may be the target's own commit.
    pub(super) async fn ensure_on_branch(&self) -> Result<()> {
        ensure!(self.git.is_on_branch(&self.checkout.branch).await?, "the worktree has left its branch");
        Ok(())
    }

    /// `None` if the check passes with `merged_name` merged in.
    pub(super) async fn check_merged_tree(&self, verify: &impl RunCheck, merged_name: &str) -> Result<Option<Landing>> {
        self.widen().await?;
        self.set_aside_residue().await?;
        Ok(match verify(self).await? {
            Check::Passed(_) => None,
            Check::Fault { cause, output } => Some(Landing::Rejected(Check::Fault {
                cause: format!("with {merged_name} merged in, {cause}"),
                output,
            })),
            error => Some(Landing::Rejected(error)),
        })
    }

    /// Whether the worker has reset or amended away what it started from, while the target still has that.
    async fn has_dropped_commits(&self, tip: &str, head: &str) -> Result<bool> {
        let (git, base, start) = (&self.git, &self.checkout.base, &self.repo.head);
        // It may lack the base merely for having aborted a merge of that.
        Ok(!git.contains(head, base).await?
            && git.contains(tip, base).await?
            && (git.contains(base, head).await?
                || (git.contains(base, start).await? && !git.contains(head, start).await?)))
    }

    /// Makes HEAD a descendant of `tip`, unless the worker has to.
    async fn catch_up(&mut self, target: &str, tip: &str, head: &str) -> Result<Option<OpenMerge>> {
        let base = self.checkout.base.clone();
        if !self.git.contains(tip, &base).await? {
            // A merge would bring back the commits that the user amended or dropped.
            if !self.git.contains(head, tip).await? || self.git.contains(head, &base).await? {
                self.run_undoably(self.transplant(target, tip, &base, head)).await?;
            }
        } else if !self.git.contains(head, tip).await? {
            let conflict = self.merge(tip, &format!("Merge {} into {target}", self.checkout.branch)).await?;
            if conflict.is_some() {
                return Ok(conflict);
            }
        }
        self.checkout.base = tip.into();
        self.put_first(tip).await.map(|()| None)
    }

    async fn transplant(&self, target: &str, tip: &str, base: &str, head: &str) -> Result<()> {
        // A rebase drops merges with all that was edited in them, so such a history goes as one commit.
        if !self.git.run(&["rev-list", "--merges", &format!("{base}..{head}")]).await?.is_empty() {
            let fork = self.git.run(&["merge-base", base, head]).await?;
            let log = ["log", "--no-show-signature", "--no-merges", "--reverse", "--format=%B"];
            let message = self.git.run(&[&log[..], &[&format!("{fork}..{head}")]].concat()).await?;
            self.recommit(head, &["-p", &fork], &text::cut(&message, 8000)).await?;
        }
        let rebase = ["-c", "rebase.updateRefs=false", "rebase", "--quiet", "--no-autostash", "--onto", tip, base];
        if !self.git.output(&rebase).await?.succeeded {
            self.git.output(&["rebase", "--abort"]).await?;
            self.git.run(&["update-ref", &reference(&self.checkout.branch), head]).await?;
            bail!("{target} was rewritten after the worker started, and the worker's commits do not apply to it");
        }
        self.follow_submodules().await
    }

    /// Swaps the parents of a merge of `tip`, so that the target's own history stays the first-parent line.
    async fn put_first(&self, tip: &str) -> Result<()> {
        let commit = self.git.run(&["log", "-1", "--no-show-signature", "--format=%H %P%n%B"]).await?;
        let (ids, message) = commit.split_once('\n').unwrap_or((&commit, "Merge"));
        let [merge, ours, theirs] = ids.split(' ').collect::<Vec<_>>()[..] else { return Ok(()) };
        if theirs != tip {
            return Ok(());
        }
        self.recommit(merge, &["-p", tip, "-p", ours], message).await
    }

    /// Replaces `head` with a commit of the same tree and other parents.
    async fn recommit(&self, head: &str, parents: &[&str], message: &str) -> Result<()> {
        let signs = self.git.output(&["config", "--bool", "commit.gpgSign"]).await?.stdout.trim() == "true";
        let sign = if signs { "--gpg-sign" } else { "--no-gpg-sign" };
        let commit = [&["commit-tree", sign], parents, &["-m", message, "HEAD^{tree}"]].concat();
        self.git.run(&["update-ref", "HEAD", &self.git.run(&commit).await?, head]).await.map(drop)
    }
}
