//! Submodules in a worker's worktree. One that is checked out there has its objects there, and nowhere else.

use anyhow::Result;

use super::Worktree;
use crate::files::{delete_tree, read_entries};

impl Worktree<'_> {
    /// Those whose folders hold anything. Most are empty, and cost no run of Git.
    async fn filled_submodules(&self) -> Result<Vec<String>> {
        if !self.checkout.path.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let entries = ["config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$"];
        let entries = self.git.output(&entries).await?.stdout;
        let mut paths = Vec::new();
        for (_, path) in entries.split('\0').filter_map(|entry| entry.split_once('\n')) {
            if read_entries(&self.checkout.path.join(path)).await.is_empty() {
                continue;
            }
            // `.gitmodules` may still name a folder that has become an ordinary one.
            let staged = self.git.output(&["--literal-pathspecs", "ls-files", "-z", "--stage", "--", path]).await?;
            let first = staged.stdout.split('\0').next().and_then(|entry| entry.split_once('\t'));
            if first.is_some_and(|(kind, name)| kind.starts_with("160000") && name == path) {
                paths.push(path.into());
            }
        }
        Ok(paths)
    }

    fn is_checked_out(&self, submodule: &str) -> bool {
        self.checkout.path.join(submodule).join(".git").exists()
    }

    /// Whether one that holds files has edits, or commits that exist only here.
    async fn is_written(&self, submodule: &str) -> Result<bool> {
        // Git's status says nothing of the files in one that is not checked out.
        if !self.is_checked_out(submodule) {
            return Ok(true);
        }
        let git = self.git.at(&self.checkout.path.join(submodule));
        let given = ["rev-parse", "--quiet", "--verify", &format!("{}:{submodule}", self.checkout.base)];
        let given = self.git.output(&given).await?.stdout;
        let own = ["rev-list", "-1", "--ignore-missing", "HEAD", "--branches", "--not", "--remotes", "FETCH_HEAD"];
        Ok(!git.run(&[&own[..], &given.lines().collect::<Vec<_>>()].concat()).await?.is_empty()
            || git.status().await?.is_none_or(|status| !status.is_clean()))
    }

    pub(super) async fn written_submodules(&self) -> Result<Vec<String>> {
        let mut written = Vec::new();
        for path in self.filled_submodules().await? {
            if self.is_written(&path).await? {
                written.push(path);
            }
        }
        Ok(written)
    }

    /// After a merge. One that stayed at its old commit would be staged next, and undo the other side's update.
    pub(super) async fn follow_submodules(&self) -> Result<()> {
        for path in self.filled_submodules().await?.into_iter().filter(|path| self.is_checked_out(path)) {
            let update = ["--literal-pathspecs", "submodule", "--quiet", "update", "--checkout", "--", &path];
            // The new commit may be one that the user has not pushed.
            if !self.git.output(&update).await?.succeeded && !self.is_written(&path).await? {
                delete_tree(&self.checkout.path.join(&path)).await?;
                std::fs::create_dir(self.checkout.path.join(&path))?;
            }
        }
        Ok(())
    }
}
