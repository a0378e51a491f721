//! Runs a check on exactly what would land, and leaves the worktree as it was.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kelpie_agents::team::Check;
use kelpie_agents::text;
use kelpie_agents::workspace::file_names;

use super::Worktree;
use super::ignored::IgnoredFiles;
use crate::files::{remove_tree, run_blocking};
use crate::workspace::resync::{copy_original_file, reset_dependencies};

impl Worktree<'_> {
    /// Holds the worker's `step` while a check runs. Everything was committed by then, so after a crash what is
    /// uncommitted is the check's and not the worker's.
    fn get_check_marker(&self) -> PathBuf {
        self.checkout.path.with_added_extension("verify")
    }

    /// Awaits `check` with the ignored files that the user's checkout would have after a landing.
    pub async fn run_check(&self, step: u64, check: impl Future<Output = Result<Check>>) -> Result<Check> {
        let outputs = self.list_output_files().await?;
        fs::write(self.get_check_marker(), step.to_string())?;
        let result = async { anyhow::Ok((self.hide_unlanded_changes(&outputs).await?, check.await?)) }.await;
        let cleanup = self.set_aside_residue().await;
        self.restore_hidden_paths().await?;
        cleanup?;
        self.record_generated_files(outputs.files.into_iter().map(|(path, _)| path).collect()).await?;
        fs::remove_file(self.get_check_marker())?;
        Ok(match result? {
            (hidden_paths, Check::Fault { cause, output }) if !hidden_paths.is_empty() => {
                let output = format!(
                    "{output}\n[Kelpie] The check ran without the changes to these, because they are not committed \
                     and would not land: {}. Commit source with `git add --force`. The check itself must generate \
                     the rest.",
                    text::listing(&hidden_paths)
                );
                Check::Fault { cause, output }
            }
            (_, check) => check,
        })
    }

    /// Hides the worker's output files, and resets its dependencies. Returns the paths that this changed.
    async fn hide_unlanded_changes(&self, outputs: &IgnoredFiles) -> Result<Vec<String>> {
        // Without a change to land, those files are what is being checked.
        if self.checkout.is_unchanged() {
            return Ok(Vec::new());
        }
        let record = self.state_directory.load_copy_record()?.unwrap_or_default();
        let overlaps = |paths: &[String], path: &Path| {
            paths.iter().any(|it| path.starts_with(it) || Path::new(it).starts_with(path))
        };
        let mut paths: Vec<String> = Vec::new();
        for root in &outputs.roots {
            if !overlaps(&record.copied_paths, root.as_ref()) && !overlaps(&record.setup_ignored_paths, root.as_ref()) {
                paths.push(root.clone());
                continue;
            }
            // There is no original of a file that set-up made.
            let files = outputs.files.iter().map(|(path, _)| path).filter(|path| path.starts_with(root));
            let files = files.filter(|path| !overlaps(&record.setup_ignored_paths, path));
            paths.extend(files.filter_map(|path| path.to_str()).map(String::from));
        }
        // The user installs what a changed manifest adds, so the worker's installation stands for that.
        let changed = self.git.changed(&[&format!("{}...HEAD", self.checkout.base)]).await?;
        let keeps_dependencies =
            record.has_run_commands || changed.iter().any(|it| file_names::is_manifest_name(it.as_ref()));
        let state_directory = self.state_directory.clone();
        run_blocking(move || {
            let (policy, directory) = (state_directory.load_policy()?, state_directory.join("hidden"));
            if !paths.is_empty() {
                fs::create_dir_all(&directory)?;
                fs::write(directory.join("paths"), paths.join("\0"))?;
            }
            for (index, path) in paths.iter().enumerate() {
                fs::rename(policy.worktree.join(path), directory.join(index.to_string()))?;
                copy_original_file(&policy, path.as_ref())?;
            }
            if !keeps_dependencies {
                paths.extend(reset_dependencies(&policy)?);
            }
            Ok(paths)
        })
        .await
    }

    /// Undoes a check that a crash interrupted. Its files are removed only if it began in one of `steps`.
    pub async fn recover_from_check(&self, steps: &[u64]) -> Result<()> {
        let Ok(step) = fs::read_to_string(self.get_check_marker()) else { return Ok(()) };
        if self.checkout.path.exists() {
            if step.parse().is_ok_and(|step| steps.contains(&step)) {
                self.set_aside_residue().await?;
            }
            self.restore_hidden_paths().await?;
        }
        Ok(fs::remove_file(self.get_check_marker())?)
    }

    async fn restore_hidden_paths(&self) -> Result<()> {
        let (directory, worktree) = (self.state_directory.join("hidden"), self.checkout.path.clone());
        let Ok(paths) = fs::read_to_string(directory.join("paths")) else { return Ok(()) };
        run_blocking(move || {
            for (index, path) in paths.split('\0').enumerate() {
                let (hidden, original) = (directory.join(index.to_string()), worktree.join(path));
                if hidden.symlink_metadata().is_ok() {
                    remove_tree(&original)?;
                    fs::create_dir_all(original.parent().unwrap_or(&worktree))?;
                    fs::rename(hidden, original)?;
                }
            }
            Ok(remove_tree(&directory)?)
        })
        .await
    }
}
