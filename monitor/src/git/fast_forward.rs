//! Moves the target branch to a verified commit, along with the checkout that has it.
//!
//! `git merge --ff-only` would move whichever branch is checked out when it runs, so the files and the branch are
//! updated in two steps, and the second names the branch.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::working_files::FileUpdate;
use super::{Git, Worktree, reference};
use crate::command::isolated;
use crate::files::read_entries;

const LOCK_RETRY_DELAY: Duration = Duration::from_millis(250);

impl Git {
    pub(super) async fn is_on_branch(&self, branch: &str) -> Result<bool> {
        Ok(self.output(&["symbolic-ref", "-q", "HEAD"]).await?.stdout.trim() == reference(branch))
    }

    /// `None` unless the hook exists and is executable.
    pub(super) async fn find_hook(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.run(&["rev-parse", "--path-format=absolute", "--git-path", &format!("hooks/{name}")]).await?;
        let is_executable =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
        Ok(Some(PathBuf::from(path)).filter(is_executable))
    }

    /// As after `git merge`, whose result this hook cannot change.
    async fn run_post_merge_hook(&self) -> Result<()> {
        let Some(hook) = self.find_hook("post-merge").await? else { return Ok(()) };
        // The shell runs a script without a shebang too, as Git does.
        let mut command = isolated("/bin/sh", &self.folder, &self.env, &self.mark);
        command.args(["-c", r#""$0" 0 > /dev/null 2>&1"#]).arg(hook).kill_on_drop(true);
        tokio::time::timeout(self.patience, command.status()).await??;
        Ok(())
    }
}

impl Worktree<'_> {
    /// False if it has to be tried again, as when the target is no longer at `tip`.
    pub(super) async fn fast_forward(&self, target: &str, tip: &str, head: &str, may_retry: bool) -> Result<bool> {
        let (name, checkout) = (reference(target), self.checkout_of(target).await?);
        if let Some(operation) = self.operation_on(target, checkout.as_deref()).await? {
            bail!("a {operation} is under way on {target}");
        }
        let is_unmoved = async || anyhow::Ok(self.shared.commit_of(&name).await?.as_deref() == Some(tip));
        if !is_unmoved().await? {
            return Ok(false);
        }
        let git = checkout.as_ref().map_or(self.shared.clone(), |directory| self.shared.at(directory));
        let update =
            FileUpdate { checkout: git.folder.clone(), from: tip.into(), to: head.into(), branch: Some(target.into()) };
        if checkout.is_none() {
            self.begin_reference_update(update).await?;
        } else if let Some(error) = self.begin_update(&git, update).await? {
            // Editors and prompts take the index for a moment all the time.
            if error.contains("index.lock") && may_retry {
                tokio::time::sleep(LOCK_RETRY_DELAY).await;
            } else if is_unmoved().await? && git.is_on_branch(target).await? {
                bail!("the checkout of {target} is in the way: {error}");
            }
            return Ok(false);
        } else {
            git.run(&["update-ref", "--no-deref", "ORIG_HEAD", tip]).await?;
        }
        // The user may have switched branches meanwhile, to the target or away from it.
        let is_same_checkout = self.checkout_of(target).await? == checkout;
        let move_branch = ["update-ref", "-m", "kelpie: land", &name, head, tip];
        let output = if is_same_checkout { Some(git.output(&move_branch).await?) } else { None };
        if !output.as_ref().is_some_and(|output| output.succeeded) {
            self.roll_back_update().await?;
            if let Some(output) = output
                && is_unmoved().await?
            {
                bail!("{target} cannot be moved: {}", output.complaint());
            }
            return Ok(false);
        }
        self.finish_update().await?;
        if checkout.is_some()
            && let Err(error) = git.run_post_merge_hook().await
        {
            tracing::warn!("the post-merge hook did not finish: {error:#}");
        }
        Ok(true)
    }

    /// What someone is in the middle of doing to `target`.
    pub(super) async fn operation_on(&self, target: &str, checkout: Option<&Path>) -> Result<Option<&'static str>> {
        // These two detach HEAD, so the branch counts as checked out nowhere.
        let (name, linked) = (reference(target), read_entries(&self.repo.common.join("worktrees")).await);
        for state in linked.into_iter().chain([self.repo.common.clone()]) {
            let says = |file: &str, words: &str| {
                std::fs::read_to_string(state.join(file)).is_ok_and(|text| text.trim() == words)
            };
            if says("rebase-merge/head-name", &name) || says("rebase-apply/head-name", &name) {
                return Ok(Some("rebase"));
            } else if says("BISECT_START", target) {
                return Ok(Some("bisect"));
            }
        }
        let Some(git) = checkout.map(|folder| self.shared.at(folder)) else { return Ok(None) };
        for (operation, mark) in [("merge", "MERGE"), ("cherry-pick", "CHERRY_PICK"), ("revert", "REVERT")] {
            if git.commit_of(&format!("{mark}_HEAD")).await?.is_some() {
                return Ok(Some(operation));
            }
        }
        let patches = git.run(&["rev-parse", "--path-format=absolute", "--git-path", "rebase-apply"]).await?;
        Ok(Path::new(&patches).exists().then_some("git am"))
    }

    async fn checkout_of(&self, target: &str) -> Result<Option<PathBuf>> {
        let name = reference(target);
        // A submodule's own checkout is not where `worktreepath` says, so the parent's is asked first.
        if self.repo.top.exists() && self.shared.at(&self.repo.top).is_on_branch(target).await? {
            return Ok(Some(self.repo.top.clone()));
        }
        let folder = self.shared.run(&["for-each-ref", "--format=%(worktreepath)", &name]).await?;
        Ok(Some(PathBuf::from(folder)).filter(|folder| folder.exists()))
    }
}
