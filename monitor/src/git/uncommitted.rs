//! `includeUncommitted`: the user's working files as a commit, and a landing that edits them without committing.
//! The user's index, HEAD and stash are never written.

use anyhow::{Result, ensure};
use kelpie_agents::team::{AppliedChange, Check, Landing};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::land::RunCheck;
use super::working_files::FileUpdate;
use super::{Git, Worktree};

/// Its reflog keeps each commit that undoes a landing, until Git expires it.
const UNDO_REFERENCE: &str = "refs/kelpie/applied";

/// The user's working files at one moment.
pub(super) struct WorkingFiles {
    tree: String,
    /// Runs in the checkout, on an index that matches `tree`.
    git: Git,
    _index_directory: TempDir,
}

impl Worktree<'_> {
    pub(super) async fn read_working_files(&self) -> Result<WorkingFiles> {
        let checkout = self.shared.at(&self.repo.top);
        let (mut exclusions, files) = checkout.classify_untracked_files().await?;
        let nested_repositories = files.iter().filter_map(|path| path.strip_suffix('/'));
        exclusions.extend(nested_repositories.map(|path| (path.into(), "a repository")));
        let (git, directory) = checkout.with_index_copy(&exclusions).await?;
        git.run(&["add", "--all", "--sparse"]).await?;
        Ok(WorkingFiles { tree: git.run(&["write-tree"]).await?, git, _index_directory: directory })
    }

    /// Such a commit never reaches a branch of the user's, so it needs neither an identity nor a signature.
    async fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut args = vec!["-c", "user.name=Kelpie", "-c", "user.email=kelpie@localhost"];
        args.extend(["commit-tree", "--no-gpg-sign", "-m", message, tree]);
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.shared.run(&args).await
    }

    /// `earlier_bases` become parents, so that the work that started from them merges as a change to them.
    pub(super) async fn commit_working_files(&self, earlier_bases: &[String]) -> Result<String> {
        let files = self.read_working_files().await?;
        let head = files.git.run(&["rev-parse", "HEAD"]).await?;
        let parents: Vec<&str> = [&head].into_iter().chain(earlier_bases).map(String::as_str).collect();
        self.commit_tree(&files.tree, &parents, "The user's uncommitted changes").await
    }

    async fn get_tree(&self, commit: &str) -> Result<String> {
        self.git.run(&["rev-parse", &format!("{commit}^{{tree}}")]).await
    }

    /// HEAD's tree, with the files of `snapshot` that the worker has only untracked and not deleted.
    async fn build_applied_tree(&self, snapshot: &str) -> Result<String> {
        let mut untracked = self.git.changed(&["--diff-filter=D", snapshot, "HEAD"]).await?;
        untracked.retain(|path| self.checkout.path.join(path).is_file());
        if untracked.is_empty() {
            return self.get_tree("HEAD").await;
        }
        let (git, _index_directory) = self.git.with_index_copy(&Default::default()).await?;
        git.run_on_paths(&["reset", "--quiet", snapshot], &untracked).await?;
        git.run(&["write-tree"]).await
    }

    /// Like [`Self::land`], with the working files for a target.
    pub async fn apply_to_working_files(
        &mut self,
        target: &str,
        verify: Option<&impl RunCheck>,
        cancel: &CancellationToken,
    ) -> Result<Landing> {
        self.roll_back_update().await?;
        self.ensure_on_branch().await?;
        let (base, verified_head) = (self.checkout.base.clone(), self.checkout.head.clone());
        if self.checkout.is_unchanged() {
            return Ok(Landing::Landed);
        } else if !self.git.contains("HEAD", &base).await? {
            let cause = "its branch has dropped the commit with the user's uncommitted changes".into();
            return Ok(Landing::Rejected(Check::Fault {
                cause,
                output: format!("Bring it back with `git merge {base}`."),
            }));
        }
        let files = self.read_working_files().await?;
        let earlier = self.checkout.applied.as_ref().map(|applied| applied.head.as_str());
        let mut snapshot = base.clone();
        if earlier.is_some() || files.tree != self.get_tree(&base).await? {
            let parents: Vec<&str> = [base.as_str()].into_iter().chain(earlier).collect();
            snapshot = self.commit_tree(&files.tree, &parents, "The user's later changes").await?;
            if let Some(merge) = self.merge(&snapshot, "Merge the user's working files").await? {
                self.checkout.base = snapshot;
                return Ok(Landing::Conflict(merge.fault("the user's working files")));
            }
        }
        let (head, tree) = (self.git.run(&["rev-parse", "HEAD"]).await?, self.build_applied_tree(&snapshot).await?);
        let undo_file = self.state_directory.join("undo-commit");
        // As after a crash between changing the files and recording that.
        if tree == files.tree
            && let Ok(undo_commit) = std::fs::read_to_string(&undo_file)
        {
            self.checkout.applied = Some(AppliedChange { head, undo_commit });
            return Ok(Landing::Landed);
        }
        self.checkout.base.clone_from(&snapshot);
        self.measure().await?;
        if let Some(verify) = verify
            && self.get_tree(&head).await? != self.get_tree(&verified_head).await?
            && let Some(rejection) = self.check_merged_tree(verify, "the user's latest edits").await?
        {
            return Ok(rejection);
        }
        ensure!(!cancel.is_cancelled(), "the landing was interrupted");
        let undo_commit = self.commit_tree(&tree, &[&snapshot], &format!("Apply {}", self.checkout.branch)).await?;
        self.shared
            .run(&["update-ref", "--create-reflog", "-m", &self.checkout.branch, UNDO_REFERENCE, &undo_commit])
            .await?;
        std::fs::write(undo_file, &undo_commit)?;
        self.write_working_files(&files, &tree, target).await?;
        self.checkout.applied = Some(AppliedChange { head, undo_commit });
        Ok(Landing::Landed)
    }

    async fn write_working_files(&self, files: &WorkingFiles, tree: &str, target: &str) -> Result<()> {
        ensure!(files.git.is_on_branch(target).await?, "the checkout is no longer on {target}");
        if let Some(operation) = self.operation_on(target, Some(&self.repo.top)).await? {
            anyhow::bail!("a {operation} is under way on {target}");
        }
        let update =
            FileUpdate { checkout: self.repo.top.clone(), from: files.tree.clone(), to: tree.into(), branch: None };
        match self.begin_update(&files.git, update).await? {
            Some(error) => anyhow::bail!("the working files are in the way: {error}"),
            None => self.finish_update().await,
        }
    }
}
