//! Changes the user's working files from one tree to another, so that an interruption can be undone.
//!
//! A journal in the common directory names the update while it runs. Whichever landing comes next rolls it back.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use kelpie_agents::text;
use serde::{Deserialize, Serialize};

use super::recovery::remove_stale_locks;
use super::{Git, Worktree, reference};
use crate::files::delete_tree;
use crate::process::{self, Mark};

const ORPHANED_GIT_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
pub(super) struct FileUpdate {
    pub checkout: PathBuf,
    pub from: String,
    pub to: String,
    /// The branch that moves from `from` to `to`, along with the index. Without it, only the files change.
    pub branch: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Journal {
    update: FileUpdate,
    /// Git has confirmed that none of the files has an edit of the user's, and may have begun to write them.
    is_writing: bool,
    /// The value of the mark on the Git processes.
    mark: String,
}

impl Git {
    /// The untracked or ignored files that a change of the working files from tree `from` to tree `to` would
    /// destroy. `git read-tree` does not protect ignored ones.
    async fn find_overwritten_files(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let added = self.changed(&["--diff-filter=A", from, to]).await?;
        // An added path collides with whatever is at it, and with a file where it needs a directory.
        let is_occupied = |path: &Path, is_added: bool| {
            self.folder.join(path).symlink_metadata().is_ok_and(|metadata| is_added || !metadata.is_dir())
        };
        let find_occupied = |path: &String| {
            let mut ancestors = Path::new(path).ancestors().enumerate();
            Some(ancestors.find(|(index, it)| is_occupied(it, *index == 0))?.1.to_string_lossy().into_owned())
        };
        let occupied: Vec<String> = added.iter().filter_map(find_occupied).filter(|path| !path.is_empty()).collect();
        self.run_on_paths(&["ls-files", "-z", "--others"], &occupied).await
    }

    /// Whether the working file at `path` is missing, or is a beginning of its version in `tree`.
    async fn is_partly_written(&self, tree: &str, path: &str) -> Result<bool> {
        let Ok(written) = tokio::fs::read(self.folder.join(path)).await else {
            return Ok(self.folder.join(path).symlink_metadata().is_err());
        };
        let complete = self.output(&["cat-file", "--filters", &format!("{tree}:{path}")]).await?.stdout;
        Ok(complete.starts_with(String::from_utf8_lossy(&written).trim_end_matches('\u{fffd}')))
    }

    /// Restores the files that `update` has written or deleted. One that has been edited since stays.
    async fn roll_back_files(&self, FileUpdate { from, to, branch, .. }: &FileUpdate) -> Result<()> {
        // HEAD is `from`, unless the branch has moved after all or the user has gone on.
        let original = if branch.is_some() { "HEAD" } else { from };
        let mut paths = self.changed(&[from, to]).await?;
        let still_changed = self.changed(&[original, to]).await?;
        paths.retain(|path| still_changed.contains(path));
        if branch.is_some() {
            let unstaged = self.changed(&["--cached", to]).await?;
            let staged: Vec<String> = paths.iter().filter(|path| !unstaged.contains(path)).cloned().collect();
            self.run_on_paths(&["reset", "--quiet", "HEAD"], &staged).await?;
        }
        let (git, _index_directory) = self.with_index_copy(&Default::default()).await?;
        git.run(&["read-tree", "--no-sparse-checkout", to]).await?;
        let new_paths = git.run_on_paths(&["ls-files", "-z"], &paths).await?;
        let different = git.run_on_paths(&["diff", "--name-only", "-z"], &new_paths).await?;
        let mut written = Vec::new();
        for path in paths {
            let is_written = match new_paths.contains(&path) {
                true => !different.contains(&path) || self.is_partly_written(to, &path).await?,
                false => self.folder.join(&path).symlink_metadata().is_err(),
            };
            written.extend(is_written.then_some(path));
        }
        git.run(&["read-tree", "--no-sparse-checkout", original]).await?;
        let restorable = git.run_on_paths(&["ls-files", "-z"], &written).await?;
        for path in written.iter().filter(|path| !restorable.contains(path)).map(|path| self.folder.join(path)) {
            if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
                delete_tree(&path).await?;
            }
        }
        git.run_on_paths(&["checkout-index", "--force"], &restorable).await.map(drop)
    }
}

impl Worktree<'_> {
    fn get_journal_path(&self) -> PathBuf {
        self.repo.common.join("kelpie-landing.json")
    }

    pub fn has_interrupted_update(&self) -> bool {
        self.get_journal_path().exists()
    }

    async fn write_journal(&self, journal: &Journal) -> Result<()> {
        let (path, json, is_writing) = (self.get_journal_path(), serde_json::to_vec(journal)?, journal.is_writing);
        crate::files::run_blocking(move || {
            let draft = path.with_extension("new");
            let mut file = std::fs::File::create(&draft)?;
            file.write_all(&json)?;
            if is_writing {
                file.sync_all()?;
            }
            Ok(std::fs::rename(draft, path)?)
        })
        .await
    }

    /// `git` runs in the checkout, on an index that has `update.from` for the paths that change. Returns why the
    /// files cannot be updated, if so. Otherwise [`Self::finish_update`] or [`Self::roll_back_update`] must follow.
    pub(super) async fn begin_update(&self, git: &Git, update: FileUpdate) -> Result<Option<String>> {
        let overwritten = git.find_overwritten_files(&update.from, &update.to).await?;
        if !overwritten.is_empty() {
            return Ok(Some(format!(
                "these untracked or ignored files would be overwritten: {}",
                text::listing(overwritten)
            )));
        }
        let mut journal = Journal { update, is_writing: false, mark: git.mark.value.clone() };
        self.write_journal(&journal).await?;
        git.output(&["update-index", "-q", "--refresh"]).await?;
        for mode in [&["--dry-run"][..], &[]] {
            let FileUpdate { from, to, branch, .. } = &journal.update;
            // Without a commit, a file outside the sparse cone would exist nowhere.
            let sparseness = if branch.is_some() { "--sparse-checkout" } else { "--no-sparse-checkout" };
            let read_tree = ["read-tree", "-m", "-u", "--no-recurse-submodules", sparseness];
            let output = git.output(&[&read_tree[..], mode, &[from, to]].concat()).await?;
            if !output.succeeded {
                // Git refuses before it writes, unless writing is what failed.
                if journal.is_writing && !output.stderr.contains("index.lock") {
                    git.at(&journal.update.checkout).roll_back_files(&journal.update).await?;
                }
                self.finish_update().await?;
                return Ok(Some(output.complaint()));
            }
            if !std::mem::replace(&mut journal.is_writing, true) {
                self.write_journal(&journal).await?;
            }
        }
        Ok(None)
    }

    pub(super) async fn finish_update(&self) -> Result<()> {
        delete_tree(&self.get_journal_path()).await
    }

    /// Undoes the update that the journal names, if there is one. The caller holds the repository's landing lock.
    pub async fn roll_back_update(&self) -> Result<()> {
        let Ok(json) = std::fs::read_to_string(self.get_journal_path()) else { return Ok(()) };
        // A power cut can leave the journal empty, but only before any file was written.
        let journal = serde_json::from_str::<Journal>(&json).ok();
        let checkout = journal.as_ref().map_or(&self.repo.top, |journal| &journal.update.checkout);
        if !checkout.exists() {
            return self.finish_update().await;
        }
        if let Some(Journal { mark, .. }) = &journal {
            let mark = Mark { name: Mark::KELPIE_VARIABLE, value: mark.clone() };
            process::outwait(Git::SIGNATURE, mark, ORPHANED_GIT_TIMEOUT).await;
        }
        let git = self.shared.at(checkout);
        let git_directory = PathBuf::from(git.run(&["rev-parse", "--absolute-git-dir"]).await?);
        let branch = journal.as_ref().and_then(|journal| journal.update.branch.as_deref());
        let branch_lock = branch.map(|branch| self.repo.common.join(reference(branch) + ".lock"));
        let locks = ["index.lock", "HEAD.lock", "ORIG_HEAD.lock"].map(|name| git_directory.join(name));
        remove_stale_locks(locks.into_iter().chain(branch_lock), checkout).await?;
        if let Some(journal) = journal.as_ref().filter(|journal| journal.is_writing) {
            git.roll_back_files(&journal.update).await?;
        }
        self.finish_update().await
    }

    /// Journals a move of `branch` that changes no file, for the sake of its lock.
    pub(super) async fn begin_reference_update(&self, update: FileUpdate) -> Result<()> {
        self.write_journal(&Journal { update, is_writing: false, mark: self.shared.mark.value.clone() }).await
    }
}
