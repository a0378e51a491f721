//! Records what a worker's own commands do to the branches, tags and configuration that it shares with the user.
//!
//! Each such command runs between two snapshots. The user and other workers change the repository too, so a
//! comparison over the worker's whole run would attribute their changes to it.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use kelpie_agents::workspace::git_changes::{GitChange, GitItem, GitSnapshot, compare_snapshots, describe_changes};

use super::{Git, Worktree};
use crate::workspace::StateDirectory;

const LOG_FILE: &str = "git-changes.jsonl";

impl Git {
    /// With `directory`, it omits the branches that are checked out anywhere but there.
    async fn take_repository_snapshot(&self, directory: Option<&Path>) -> Result<GitSnapshot> {
        let format = "--format=%(refname)%00%(objectname)%00%(worktreepath)";
        let list_references = ["for-each-ref", format, "refs/heads", "refs/tags"];
        let (references, configuration) =
            tokio::try_join!(self.run_raw(&list_references), self.list_configuration(&["--local"]))?;
        let mut snapshot = GitSnapshot::new();
        for line in references.lines() {
            let [name, id, checkout] = line.split('\0').collect::<Vec<_>>()[..] else { continue };
            let item = match name.strip_prefix("refs/heads/") {
                Some(branch) => GitItem::Branch(branch.into()),
                None => GitItem::Tag(name.trim_start_matches("refs/tags/").into()),
            };
            let is_elsewhere = directory.is_some_and(|it| !checkout.is_empty() && !it.starts_with(checkout));
            snapshot.insert(item, if is_elsewhere { Vec::new() } else { vec![id.into()] });
        }
        for (key, value) in configuration {
            snapshot.entry(GitItem::Configuration(key)).or_default().push(value);
        }
        Ok(snapshot)
    }

    pub(super) async fn list_configuration(&self, options: &[&str]) -> Result<Vec<(String, String)>> {
        let entries = self.paths(&[&["config", "--list", "-z"], options].concat()).await?;
        let split_entry = |entry: &String| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            (key.into(), value.into())
        };
        Ok(entries.iter().map(split_entry).collect())
    }

    /// Calls `run`, and appends the changes that it made to the worktree's log. `directory` is given for a
    /// command that cannot move a branch which is checked out elsewhere.
    pub async fn audit_command<T>(
        &self,
        state_directory: &StateDirectory,
        directory: Option<&Path>,
        run: impl FnOnce() -> T,
    ) -> T {
        let before = self.take_repository_snapshot(directory).await;
        let result = run();
        let record_changes = async {
            let (before, after) = (before?, self.take_repository_snapshot(directory).await?);
            let is_elsewhere = |item| [&before, &after].iter().any(|it| it.get(item).is_some_and(Vec::is_empty));
            let mut lines = String::new();
            for change in compare_snapshots(&before, &after).iter().filter(|change| !is_elsewhere(&change.item)) {
                lines += &(serde_json::to_string(change)? + "\n");
            }
            if !lines.is_empty() {
                let mut log =
                    std::fs::File::options().create(true).append(true).open(state_directory.join(LOG_FILE))?;
                log.write_all(lines.as_bytes())?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = record_changes.await {
            eprintln!("kelpie: cannot record this command's changes to the repository: {error:#}");
        }
        result
    }
}

impl Worktree<'_> {
    /// Updates what the worker's result says about the user's branches, tags and configuration.
    pub async fn record_git_changes(&mut self) -> Result<()> {
        let Ok(log) = std::fs::read_to_string(self.state_directory.join(LOG_FILE)) else { return Ok(()) };
        let changes: Vec<GitChange> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let saved_log = self.checkout.attic.as_deref().unwrap_or(self.state_directory.path()).join(LOG_FILE);
        let (current, saved_log_name) =
            (self.shared.take_repository_snapshot(None).await?, saved_log.to_string_lossy());
        self.checkout.git_changes = describe_changes(&changes, &current, &saved_log_name);
        if self.checkout.git_changes.iter().any(|sentence| sentence.contains(&*saved_log_name)) {
            std::fs::create_dir_all(saved_log.parent().unwrap_or(&saved_log))?;
            std::fs::write(&saved_log, log)?;
        }
        Ok(())
    }
}
