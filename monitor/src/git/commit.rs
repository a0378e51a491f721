//! Committing and merging in a worker's worktree, so that the commit is exactly what `verify` then sees.

use anyhow::Result;
use kelpie_agents::team::{Check, is_disk_full_message};
use kelpie_agents::text;

use super::{GitInterrupted, Output, Status, Worktree, reference};

const HOW_TO_RESOLVE: &str = "Edit these files so that they keep the intent of both sides. Where one has \
no conflict markers, being binary or deleted on one side, decide with `git add` or `git rm`:";

/// Its reflog holds what was taken out of worktrees after `verify`, until Git expires it.
const SET_ASIDE: &str = "refs/kelpie/set-aside";
/// A hook may rewrite files after they were staged, which takes another commit.
const COMMITS: usize = 3;
const HOW_TO_SATISFY: &str = "Fix what the hook reports. If it rejects the message, make the commit yourself.";

const UNLOCK_ADVICE: &str = "\nThe user can enter the passphrase by running `kelpie land` in a terminal.";

/// A merge that is left in the worker's folder, for the worker to finish.
pub struct OpenMerge {
    trouble: &'static str,
    pub advice: String,
}

impl OpenMerge {
    pub fn fault(self, merged: &str) -> Check {
        Check::Fault { cause: format!("merging {merged} {}", self.trouble), output: self.advice }
    }
}

impl Output {
    /// As opposed to a failed signature or a missing identity, which a worker could only switch off.
    fn is_hooks_refusal(&self) -> bool {
        !self.succeeded && !self.stderr.contains("fatal: ")
    }

    /// Git has this message for any failure of the signing program.
    fn is_signing_failure(&self) -> bool {
        self.stderr.contains("failed to write commit object") && !is_disk_full_message(&self.stderr)
    }
}

fn fault(cause: &str, output: impl AsRef<str>) -> Option<Check> {
    Some(Check::Fault { cause: cause.into(), output: text::cut(output.as_ref(), 4000) })
}

fn unresolved(files: &[String]) -> Option<Check> {
    fault("a merge conflict is unresolved", format!("{HOW_TO_RESOLVE}\n{}", files.join("\n")))
        .filter(|_| !files.is_empty())
}

impl Worktree<'_> {
    /// Merges `commit` into the worker's branch.
    pub async fn merge(&self, commit: &str, message: &str) -> Result<Option<OpenMerge>> {
        // One that the worker has not finished is not Kelpie's to undo.
        if self.git.commit_of("MERGE_HEAD").await?.is_some() {
            return self.run_merge(commit, message).await;
        }
        self.run_undoably(self.run_merge(commit, message)).await
    }

    async fn run_merge(&self, commit: &str, message: &str) -> Result<Option<OpenMerge>> {
        let merge = ["merge", "--quiet", "--ff", "--no-autostash", "--no-rerere-autoupdate"];
        let output = self.git.output(&[&merge[..], &["-m", message, commit]].concat()).await?;
        self.follow_submodules().await?;
        if output.succeeded {
            return Ok(None);
        }
        let open = |trouble, how: &str, details: String| {
            let advice = format!("Kelpie has begun that merge in your folder. {how}\n{}", text::cut(&details, 4000));
            Ok(Some(OpenMerge { trouble, advice }))
        };
        let unmerged = self.status().await?.unmerged;
        if !unmerged.is_empty() {
            return open("gave a conflict", HOW_TO_RESOLVE, unmerged.join("\n"));
        }
        if !output.is_hooks_refusal() || self.git.commit_of("MERGE_HEAD").await?.is_none() {
            self.git.output(&["merge", "--abort"]).await?;
            let advice = if output.is_signing_failure() { UNLOCK_ADVICE } else { "" };
            anyhow::bail!("git merge failed: {}{advice}", output.complaint());
        }
        // Concluding it with a commit would skip `pre-merge-commit`, so the merge is made again.
        if let Some(message) = self.under_accepted_subject(message).await? {
            self.git.run(&["merge", "--abort"]).await?;
            let again = self.git.output(&[&merge[..], &["-m", &message, commit]].concat()).await?;
            self.follow_submodules().await?;
            if again.succeeded {
                return Ok(None);
            }
        }
        open("was refused by a hook", HOW_TO_SATISFY, output.complaint())
    }

    /// Whether a merge can begin without touching anything that is uncommitted.
    pub async fn is_at_rest(&self) -> Result<bool> {
        self.update_exclusions().await?;
        let status = self.status().await?;
        Ok(status.is_clean() && status.branch.as_ref() == Some(&self.checkout.branch))
    }

    /// Merges what the parent's branch has gained, unless that was rewritten.
    pub async fn follow_parent(&mut self) -> Result<Option<OpenMerge>> {
        let Some(branch) = &self.repo.branch else { return Ok(None) };
        let Some(tip) = self.shared.commit_of(&reference(branch)).await? else { return Ok(None) };
        if !self.git.contains(&tip, &self.checkout.base).await? {
            return Ok(None);
        }
        let open = self.merge(&tip, &format!("Merge {branch}")).await?;
        self.checkout.base = tip;
        Ok(open)
    }

    /// For a hook that has rules for messages: `message` below the subject of this branch's latest commit.
    async fn under_accepted_subject(&self, message: &str) -> Result<Option<String>> {
        let range = format!("{}..HEAD", self.checkout.base);
        let subject = self.git.run(&["log", "-1", "--no-show-signature", "--no-merges", "--format=%s", &range]).await?;
        let is_own = subject.is_empty() || message.lines().next().is_some_and(|ours| ours.ends_with(&subject));
        Ok((!is_own).then(|| format!("{subject}\n\n{message}")))
    }

    /// Commits whatever is uncommitted. Returns what stands in the way, if anything does.
    pub async fn commit(&self, message: &str) -> Result<Option<Check>> {
        self.update_exclusions().await?;
        let (status, branch) = (self.status().await?, &self.checkout.branch);
        if status.branch.as_ref() != Some(branch) {
            if !self.git.contains(&status.head, &reference(branch)).await? {
                let advice = format!("Bring your work back to the branch {branch}.");
                return Ok(fault("the worktree has left its branch", advice));
            }
            self.git.run(&["checkout", "--quiet", "-B", branch]).await?;
        }
        let submodules = self.written_submodules().await?;
        if !submodules.is_empty() {
            let advice = "Edits and new commits inside a submodule cannot be landed from your folder. Undo them in \
                          these, and say in your report what they need:";
            return Ok(fault("it wrote into a submodule", format!("{advice}\n{}", submodules.join("\n"))));
        }
        let is_merging = self.git.commit_of("MERGE_HEAD").await?.is_some();
        let mut obstacle = None;
        if is_merging || !status.unmerged.is_empty() {
            obstacle = unresolved(&self.open_conflicts(&status).await?);
        }
        if status.staged > 0 {
            self.unstage_copies().await?;
            self.update_exclusions().await?;
        }
        if obstacle.is_none() && (is_merging || !status.is_clean()) {
            obstacle = self.commit_all(message).await?;
        }
        if obstacle.is_some() {
            return Ok(obstacle);
        }
        // The worker may have committed a conflict itself. Kelpie merges by ID, so its markers end in one.
        let range = format!("{}...HEAD", self.checkout.base);
        let (conflicts, copies) =
            tokio::try_join!(self.with_new_lines("^>>>>>>> [0-9a-f]{40}", &range), self.find_leaks())?;
        if !copies.is_empty() {
            let advice = "These are copies of files that the user keeps out of Git, and may hold keys. Rewrite your \
                          commits so that none of them has these:";
            return Ok(fault("it committed the user's ignored files", format!("{advice}\n{}", copies.join("\n"))));
        }
        Ok(unresolved(&conflicts))
    }

    pub(super) async fn hooks_path(&self) -> Result<String> {
        Ok(self.git.output(&["config", "--type=path", "core.hooksPath"]).await?.stdout.trim().into())
    }

    /// The setting that finds the user's hooks where the worktree lacks their folder, as with `.git/hooks`.
    pub(super) async fn hooks(&self) -> Result<Option<String>> {
        let folder = self.hooks_path().await?;
        let (own, users) = (self.checkout.path.join(&folder), self.repo.top.join(&folder));
        Ok((!own.exists() && users.is_dir()).then(|| format!("core.hooksPath={}", users.display())))
    }

    async fn commit_all(&self, message: &str) -> Result<Option<Check>> {
        let hooks = self.hooks().await?;
        let hooks = hooks.as_ref().map_or(Vec::new(), |setting| vec!["-c", setting]);
        for _ in 0..COMMITS {
            let added = self.git.output(&["add", "--all", "--sparse"]).await?;
            if !added.succeeded {
                return Ok(fault("its work could not be staged", added.complaint()));
            }
            let nested = "warning: adding embedded git repository: ";
            let nested: Vec<_> = added.stderr.lines().filter_map(|line| line.strip_prefix(nested)).collect();
            if !nested.is_empty() {
                let unstage = ["--literal-pathspecs", "rm", "--quiet", "--cached", "--force", "--"];
                self.git.run(&[&unstage[..], &nested].concat()).await?;
                let advice = "Git would commit none of their files. Delete their .git, or move them away:";
                return Ok(fault("its folder holds other repositories", format!("{advice}\n{}", nested.join("\n"))));
            }
            let commit = [&hooks[..], &["commit", "--quiet", "-m"]].concat();
            let mut output = self.git.output(&[&commit[..], &[message]].concat()).await?;
            if output.is_hooks_refusal()
                && let Some(message) = self.under_accepted_subject(message).await?
            {
                output = self.git.output(&[&commit[..], &[&message]].concat()).await?;
            }
            let is_clean = self.status().await?.is_clean();
            if is_clean && (output.succeeded || self.git.commit_of("MERGE_HEAD").await?.is_none()) {
                return Ok(None);
            }
            let complaint = output.complaint();
            if output.is_hooks_refusal() {
                return Ok(fault("git commit was refused", format!("{HOW_TO_SATISFY}\n{complaint}")));
            } else if output.is_signing_failure() {
                return Ok(Some(Check::Unsigned(text::tail(&complaint, 600).into())));
            } else if !output.succeeded {
                return Ok(Some(Check::Broken(format!(
                    "its work could not be committed, and is still in its folder: {complaint}"
                ))));
            }
        }
        Ok(fault("its files change again after every commit", self.git.run(&["status", "--short"]).await?))
    }

    /// Files that still have markers, or that are as the merge left them: not every conflict has markers.
    async fn open_conflicts(&self, status: &Status) -> Result<Vec<String>> {
        let mut files = self.with_new_lines("^<<<<<<< ", "HEAD").await?;
        if !status.unmerged.is_empty() {
            // Where Git has not recorded what it left, only staging a file resolves it.
            let edited = self.git.changed(&["AUTO_MERGE"]).await;
            let edited =
                edited.or_else(|error| if error.is::<GitInterrupted>() { Err(error) } else { Ok(Vec::new()) })?;
            let unmerged = self.git.changed(&["--diff-filter=U"]).await?;
            files.extend(unmerged.into_iter().filter(|file| !edited.contains(file)));
        }
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// The files in which the diff against `from` adds a conflict marker that matches `pattern`.
    async fn with_new_lines(&self, pattern: &str, from: &str) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for file in self.git.changed(&["--text", &format!("-G{pattern}"), from]).await? {
            let diff = async |form| {
                let args = ["--literal-pathspecs", "diff", "--no-color", form, from, "--", &file];
                anyhow::Ok(self.git.output(&args).await?.stdout)
            };
            // `--check` passes over a file with the attribute `-diff`, which lock files often have.
            let search = ["--literal-pathspecs", "grep", "--quiet", "--text", "-E", pattern, "--", &file];
            if diff("--check").await?.contains("leftover conflict marker")
                || (diff("--numstat").await?.starts_with('-') && self.git.output(&search).await?.succeeded)
            {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// Takes out what `verify` wrote. Someone may have edited the folder meanwhile, so it is saved first.
    pub async fn set_aside_residue(&self) -> Result<()> {
        if self.status().await?.is_clean() {
            return Ok(());
        }
        self.git.output(&["add", "--all", "--sparse", "--ignore-errors"]).await?;
        let (tree, note) = (self.git.run(&["write-tree"]).await?, format!("Left in {}", self.checkout.branch));
        let saved = self.git.run(&["commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", &note, &tree]).await?;
        self.git.run(&["update-ref", "--create-reflog", "-m", &note, SET_ASIDE, &saved]).await?;
        // Unlike a hard reset, this refuses to overwrite an edit made since.
        self.git.run(&["read-tree", "-m", "-u", "--no-recurse-submodules", &tree, "HEAD"]).await.map(drop)
    }
}
