//! Undoes what a killed Git command of Kelpie's, or a power cut, has left in a worker's worktree.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Worktree, reference};
use crate::files::{delete_tree, list_directory, run_blocking};
use crate::process;

/// A program that uses a Git library has no `git` process, but holds a lock for much less than this.
const MIN_STALE_LOCK_AGE: Duration = Duration::from_secs(1);
const LOCK_HOLDER_TIMEOUT: Duration = Duration::from_secs(10);
/// Those that Kelpie's commands take in the common directory, besides the lock of the worker's own branch.
const SHARED_LOCKS: [&str; 4] =
    ["packed-refs.lock", "objects/maintenance.lock", "refs/kelpie/set-aside.lock", "refs/kelpie/applied.lock"];

/// Removes each of `locks` that is not released while no Git process runs in `directory`.
pub(super) async fn remove_stale_locks(locks: impl IntoIterator<Item = PathBuf>, directory: &Path) -> Result<()> {
    let identify_lock = |lock: &Path| lock.metadata().ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
    let locks: Vec<_> = locks.into_iter().filter_map(|lock| Some((identify_lock(&lock)?, lock))).collect();
    if locks.is_empty() {
        return Ok(());
    }
    tokio::time::sleep(MIN_STALE_LOCK_AGE).await;
    for (identity, lock) in locks {
        let is_unchanged = || identify_lock(&lock) == Some(identity);
        if is_unchanged() && process::wait_for_git_exit(directory, LOCK_HOLDER_TIMEOUT).await && is_unchanged() {
            tracing::info!("removing the stale lock {}", lock.display());
            delete_tree(&lock).await.with_context(|| format!("cannot remove the stale lock {}", lock.display()))?;
        }
    }
    Ok(())
}

/// The Git directory that a linked worktree's `.git` file names.
pub(super) fn read_git_directory(checkout: &Path) -> Option<PathBuf> {
    let text = std::fs::read_to_string(checkout.join(".git")).ok()?;
    Some(checkout.join(text.strip_prefix("gitdir: ")?.trim_end()))
}

impl Worktree<'_> {
    /// Holds the commit from which a merge or a rebase started, while that runs. The files matched it then.
    fn get_merge_marker(&self) -> PathBuf {
        self.state_directory.join("merging")
    }

    /// Awaits a merge or a rebase. If that is interrupted, [`Self::recover_from_interruption`] undoes it.
    pub(super) async fn run_undoably<T>(&self, operation: impl Future<Output = Result<T>>) -> Result<T> {
        std::fs::create_dir_all(self.state_directory.path())?;
        std::fs::write(self.get_merge_marker(), self.git.run(&["rev-parse", "HEAD"]).await?)?;
        let result = operation.await;
        if !result.as_ref().is_err_and(|error| error.is::<super::GitInterrupted>()) {
            std::fs::remove_file(self.get_merge_marker())?;
        }
        result
    }

    /// Call it only while none of the worker's commands runs.
    pub async fn recover_from_interruption(&self) -> Result<()> {
        let own_names = ["index", "HEAD", "ORIG_HEAD", "AUTO_MERGE", "MERGE_HEAD", "MERGE_RR", "config.worktree"];
        let git_directory = read_git_directory(&self.checkout.path);
        let own_locks =
            git_directory.iter().flat_map(|directory| own_names.map(|name| directory.join(format!("{name}.lock"))));
        let other_locks = [
            self.repo.common.join(reference(&self.checkout.branch) + ".lock"),
            self.state_directory.join("exclusions.gitconfig.lock"),
            self.state_directory.join("identity.gitconfig.lock"),
        ];
        remove_stale_locks(own_locks.chain(other_locks).collect::<Vec<_>>(), &self.checkout.path).await?;
        let Ok(commit) = std::fs::read_to_string(self.get_merge_marker()) else { return Ok(()) };
        if git_directory.is_some() && self.git.commit_of(&commit).await?.is_some() {
            self.git.output(&["rebase", "--quit"]).await?;
            self.git.run(&["symbolic-ref", "HEAD", &reference(&self.checkout.branch)]).await?;
            self.git.run(&["reset", "--quiet", &commit, "--"]).await?;
            self.set_aside_residue().await?;
        }
        Ok(std::fs::remove_file(self.get_merge_marker())?)
    }

    /// For after a Git command of Kelpie's is known to have been interrupted.
    pub async fn remove_shared_locks(&self) -> Result<()> {
        remove_stale_locks(SHARED_LOCKS.map(|name| self.repo.common.join(name)), &self.repo.top).await
    }

    /// Deletes the directory and Git's record of it, however complete either is.
    #[expect(clippy::disallowed_methods, reason = "it walks directories only in `run_blocking`")]
    pub(super) async fn delete_worktree(&self) -> Result<()> {
        let (path, records) = (self.checkout.path.clone(), self.repo.common.join("worktrees"));
        let own_record = run_blocking(move || {
            let git_file = crate::files::resolve_path(&path).join(".git");
            let is_own = |record: &PathBuf| match std::fs::read_to_string(record.join("gitdir"))
                .unwrap_or_default()
                .trim_end()
            {
                // `git worktree add` names its record after the directory, and writes this file first.
                "" => {
                    record.join("locked").exists()
                        && record
                            .to_string_lossy()
                            .trim_end_matches(char::is_numeric)
                            .ends_with(&*path.file_name().unwrap_or_default().to_string_lossy())
                }
                recorded => crate::files::resolve_path(&record.join(recorded)) == git_file,
            };
            Ok(list_directory(&records).into_iter().filter(is_own).collect::<Vec<_>>())
        });
        let own_records = own_record.await?;
        for record in &own_records {
            // Git skips a record without this file, and so never reads a half-deleted one.
            delete_tree(&record.join("gitdir")).await?;
            delete_tree(record).await?;
        }
        delete_tree(&self.checkout.path).await
    }
}
