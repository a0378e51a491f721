//! A worker's own worktree and branch: making it, measuring it, and removing it when that loses nothing.
//! Every step can be run again after a crash.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kelpie_agents::team::{Checkout, Repo, Worker};
use kelpie_agents::text;

use super::recovery::read_git_directory;
use super::{Git, RepositoryAccess, Status, get_git_options, reference};
use crate::files::{delete_tree, read_entries, run_blocking};
use crate::sandbox::Launcher;
use crate::workspace::dependency_cache::DependencyCache;
use crate::workspace::{CopyRecord, StateDirectory};

/// Git reads every worktree's record when it adds one, and fails on a record that is half written.
static ADDING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub fn branch_name(worker: &Worker) -> String {
    let name = text::slug(&worker.name, |c| c.is_ascii_alphanumeric());
    format!("kelpie/{}-{:.8}", if name.is_empty() { "worker" } else { &name }, worker.id)
}

pub struct Worktree<'a> {
    pub(super) repo: &'a Repo,
    /// In the worktree, and in the shared Git folder, which outlives the parent's own worktree.
    pub(super) git: Git,
    pub(super) shared: Git,
    pub(super) state_directory: StateDirectory,
    pub checkout: Checkout,
}

/// What a new worktree starts from.
pub enum BaseCommit {
    /// The parent's HEAD when the worker was created.
    Original,
    /// The current tip of the parent's branch.
    Latest,
    /// The parent's working files. `earlier_bases` are the bases of predecessors that started from those too.
    WorkingFiles { earlier_bases: Vec<String> },
}

impl<'a> Worktree<'a> {
    pub fn new(git: &Git, repo: &'a Repo, checkout: Checkout) -> Self {
        let state_directory = StateDirectory::for_worktree(&checkout.path);
        let mut own = Git { options: get_git_options(&state_directory), ..git.at(&checkout.path) };
        if own.access == RepositoryAccess::Shared {
            own.access = RepositoryAccess::OwnWorktree;
        }
        // If the worktree loses its `.git`, Git must not take a repository further up for it.
        own.env.set("GIT_CEILING_DIRECTORIES", checkout.path.parent().unwrap_or(&checkout.path));
        Self { repo, git: own, shared: git.at(&repo.common), state_directory, checkout }
    }

    /// Runs the Git commands that have hooks under the worktree's policy.
    pub fn with_launcher(mut self, launcher: Launcher) -> Self {
        self.git.launcher = Some(launcher);
        self
    }

    pub async fn create(&mut self, base: BaseCommit) -> Result<()> {
        let commit = match (base, &self.repo.branch) {
            (BaseCommit::WorkingFiles { earlier_bases }, _) => Some(self.commit_working_files(&earlier_bases).await?),
            (BaseCommit::Latest, Some(branch)) => self.shared.commit_of(&reference(branch)).await?,
            _ => None,
        };
        self.checkout.base = commit.unwrap_or_else(|| self.repo.head.clone());
        self.checkout.head = self.checkout.base.clone();
        // The directory is not in use yet, so whatever an earlier attempt left in it can go.
        self.populate_worktree(&self.checkout.base).await
    }

    /// Whether someone has deleted the directory or its policy, so that it needs [`Self::restore`] and set-up.
    pub fn is_damaged(&self) -> bool {
        !self.checkout.path.exists() || !self.state_directory.has_policy() || self.get_incomplete_marker().exists()
    }

    /// Brings the directory back from the branch if someone has deleted it.
    pub async fn restore(&self) -> Result<()> {
        if !self.checkout.path.exists() || self.get_incomplete_marker().exists() {
            let tip = self.shared.commit_of(&reference(&self.checkout.branch)).await?;
            self.populate_worktree(tip.as_ref().unwrap_or(&self.checkout.head)).await?;
        }
        Ok(std::fs::create_dir_all(self.checkout.path.join(&self.repo.prefix))?)
    }

    /// Exists while the directory is being filled or deleted. A partial one would be committed as a deletion.
    fn get_incomplete_marker(&self) -> PathBuf {
        self.checkout.path.with_added_extension("incomplete")
    }

    fn mark_incomplete(&self) -> Result<()> {
        std::fs::create_dir_all(self.checkout.path.parent().unwrap_or(&self.checkout.path))?;
        Ok(std::fs::write(self.get_incomplete_marker(), "")?)
    }

    async fn populate_worktree(&self, start: &str) -> Result<()> {
        let has_remains = self.checkout.path.parent().is_some_and(Path::exists);
        self.mark_incomplete()?;
        {
            let (_guard, path) = (ADDING.lock().await, self.checkout.path.to_string_lossy());
            if has_remains {
                self.delete_worktree().await?;
                delete_tree(self.state_directory.path()).await?;
                self.recover_from_interruption().await?;
            }
            // Git takes the sparse cone and the per-worktree configuration from where it runs.
            let git = if self.repo.top.exists() { self.shared.at(&self.repo.top) } else { self.shared.clone() };
            let add = ["worktree", "add", "--quiet", "--force", "--no-checkout", "-B", &self.checkout.branch];
            git.run(&[&add[..], &["--", &path, start]].concat()).await?;
        }
        self.state_directory.save_copy_record(&CopyRecord::default())?;
        self.share_git_crypt_keys()?;
        let fill = ["reset", "--quiet", "--hard", "--no-recurse-submodules", start, "--"];
        self.git.run(&[&["-c", "checkout.workers=0"], &fill[..]].concat()).await?;
        self.copy_configuration().await?;
        std::fs::create_dir_all(self.checkout.path.join(&self.repo.prefix))?;
        Ok(std::fs::remove_file(self.get_incomplete_marker())?)
    }

    /// git-crypt looks for its keys in each worktree's own Git directory.
    fn share_git_crypt_keys(&self) -> Result<()> {
        let directories = read_git_directory(&self.repo.top).into_iter().chain([self.repo.common.clone()]);
        let keys = directories.map(|directory| directory.join("git-crypt")).find(|keys| keys.exists());
        let link = read_git_directory(&self.checkout.path).map(|directory| directory.join("git-crypt"));
        if let Some((keys, link)) = keys.zip(link).filter(|(_, link)| !link.exists()) {
            std::os::unix::fs::symlink(keys, link)?;
        }
        Ok(())
    }

    pub(super) async fn status(&self) -> Result<Status> {
        self.git.status().await?.context("the worker's folder is no longer a Git worktree")
    }

    pub async fn is_based_on(&self, commit: &str) -> Result<bool> {
        self.git.contains(&self.checkout.base, commit).await
    }

    /// In a sparse checkout, a merge takes the changed files that lie outside the cone out of the folder.
    pub async fn widen(&self) -> Result<()> {
        let changed = self.git.changed(&["--diff-filter=d", &format!("{}...HEAD", self.checkout.base)]).await?;
        let missing = changed.iter().filter(|file| self.checkout.path.join(file).symlink_metadata().is_err());
        let folders: BTreeSet<&str> = missing.filter_map(|file| Some(file.rsplit_once('/')?.0)).collect();
        if !folders.is_empty() {
            // This fails, harmlessly, in a full checkout.
            self.git.output(&[&["sparse-checkout", "add", "--"], &Vec::from_iter(folders)[..]].concat()).await?;
        }
        Ok(())
    }

    /// Brings the recorded head and size up to date.
    pub async fn measure(&mut self) -> Result<()> {
        self.checkout.head = self.git.run(&["rev-parse", "HEAD"]).await?;
        self.count(&["diff", "--numstat", &format!("{}...HEAD", self.checkout.base)]).await
    }

    /// The size so far, with edits that are not committed yet.
    pub async fn measure_edits(&mut self) -> Result<()> {
        self.count(&["diff", "--numstat", "--merge-base", &self.checkout.base.clone()]).await
    }

    async fn count(&mut self, args: &[&str]) -> Result<()> {
        let stats = self.git.run(args).await?;
        let column =
            |index: usize| stats.lines().filter_map(|line| line.split('\t').nth(index)?.parse::<u32>().ok()).sum();
        (self.checkout.added, self.checkout.removed) = (column(0), column(1));
        Ok(())
    }

    /// Its whole change as a patch, with what is not committed yet. It is a file, since it may be of any size.
    pub async fn diff(&self, with_binaries: bool) -> Result<std::fs::File> {
        let (scratch, Checkout { base, head, .. }) = (tempfile::tempdir()?, &self.checkout);
        let patch = scratch.path().join("patch");
        let output = format!("--output={}", patch.display());
        let form = if with_binaries { "--binary" } else { "--patch" };
        let diff = ["diff", "--no-color", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/", form, &output];
        if self.checkout.gone || !self.checkout.path.exists() {
            self.shared.run(&[&diff[..], &[&format!("{base}...{head}")]].concat()).await?;
        } else {
            // New files show once an index knows of them. A copy does, so that the worker's own is untouched.
            let (git, _index_directory) = self.git.with_index_copy(&self.find_exclusions().await?.0).await?;
            git.output(&["add", "--intent-to-add", "--sparse", "--ignore-errors", "--ignore-removal", "."]).await?;
            git.run(&[&diff[..], &["--merge-base", base]].concat()).await?;
        }
        Ok(std::fs::File::open(patch)?)
    }

    /// The other branches that hold `commit`.
    pub async fn holders(&self, commit: &str) -> Result<Vec<String>> {
        let list = ["for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads"];
        Ok(self.shared.run(&list).await?.lines().filter(|it| *it != self.checkout.branch).map(String::from).collect())
    }

    /// Why the worktree may not go, if it holds anything that no other branch has.
    async fn reason_to_keep(&self) -> Result<Option<&'static str>> {
        let mut heads = Vec::from_iter(self.shared.commit_of(&reference(&self.checkout.branch)).await?);
        if self.checkout.path.exists() && !self.get_incomplete_marker().exists() {
            self.update_exclusions().await?;
            let status = self.status().await?;
            if !status.is_clean() || !self.written_submodules().await?.is_empty() {
                return Ok(Some("it has uncommitted changes"));
            }
            // Without any commit, they may be all that the worker made.
            if status.head == self.checkout.base && !self.list_output_files().await?.files.is_empty() {
                return Ok(Some("it holds ignored files"));
            }
            heads.push(status.head);
        }
        heads.dedup();
        let lasts = |name: &String| !name.starts_with("kelpie/") || self.repo.branch.as_ref() == Some(name);
        let applied_head = self.checkout.applied.as_ref().map(|applied| &applied.head);
        for head in heads.iter().filter(|head| **head != self.checkout.base && Some(*head) != applied_head) {
            if !self.holders(head).await?.iter().any(lasts) {
                return Ok(Some("it has commits that have not landed"));
            }
        }
        Ok(None)
    }

    /// Removes the worktree and its branch, or says why they stay.
    pub async fn remove(&mut self, discard: bool, cache: &DependencyCache) -> Result<Option<&'static str>> {
        let is_complete = self.checkout.path.exists() && !self.get_incomplete_marker().exists();
        if !discard {
            if let Some(reason) = self.reason_to_keep().await? {
                return Ok(Some(reason));
            } else if read_git_directory(&self.checkout.path)
                .is_some_and(|it| is_complete && it.join("locked").exists())
            {
                return Ok(Some("it is locked with `git worktree lock`"));
            } else if is_complete {
                self.save_output_files().await?;
            }
        }
        self.mark_incomplete()?;
        let (cache, state_directory) = (cache.clone(), self.state_directory.clone());
        if let Err(error) = run_blocking(move || cache.store_copies(&state_directory)).await {
            tracing::warn!("cannot keep the dependencies of {} for reuse: {error:#}", self.checkout.path.display());
        }
        delete_tree(&self.checkout.path).await?;
        let guard = ADDING.lock().await;
        self.delete_worktree().await?;
        drop(guard);
        self.shared.run(&["update-ref", "-d", &reference(&self.checkout.branch)]).await?;
        self.checkout.gone = true;
        let parent = self.checkout.path.parent().unwrap_or(&self.checkout.path);
        let links = read_entries(parent).await.into_iter().filter(|path| path.is_symlink());
        for path in links.chain([self.state_directory.path().into(), self.get_incomplete_marker()]) {
            delete_tree(&path).await?;
        }
        // It stays if the worker has put anything else there.
        let _ = std::fs::remove_dir(parent);
        Ok(None)
    }
}
