//! A worker's output files: the ignored files that it made or edited, apart from dependencies and caches.
//! They never land, so they are named, and saved before the worktree is removed.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kelpie_agents::team::ReadOnlyScope;
use kelpie_agents::text;
use kelpie_agents::workspace::file_names;
use kelpie_agents::workspace::secrets::Secrets;
use walkdir::{DirEntry, WalkDir};

use super::leaks::load_secrets;
use super::{Git, Worktree};
use crate::files::run_blocking;
use crate::workspace::classify::{DirectoryKind, classify_directory};
use crate::workspace::file_tree::compute_fingerprint;

const MAX_NAMED_PATHS: usize = 100;
/// A larger file is saved without being read.
const MAX_INSPECTED_BYTES: u64 = 16 << 20;

/// Paths are relative to the worktree's root.
pub(super) struct IgnoredFiles {
    /// As Git lists them: a directory stands for its contents.
    pub roots: Vec<String>,
    /// The files below `roots` that are in no dependency or cache directory, with their fingerprints.
    pub files: Vec<(PathBuf, u64)>,
}

fn is_regenerable(entry: &DirEntry, relative_path: &Path) -> bool {
    if !entry.file_type().is_dir() {
        return file_names::is_cache_file_name(relative_path)
            || file_names::is_dependency_directory_name(relative_path);
    }
    classify_directory(entry.path()) != DirectoryKind::Other
}

fn list_files(worktree: &Path, roots: &[String]) -> Vec<(PathBuf, u64)> {
    let get_relative_path = |entry: &DirEntry| entry.path().strip_prefix(worktree).unwrap_or(entry.path()).to_owned();
    let walks = roots.iter().map(|root| WalkDir::new(worktree.join(root)).follow_root_links(false).into_iter());
    let entries = walks.flat_map(|walk| walk.filter_entry(|entry| !is_regenerable(entry, &get_relative_path(entry))));
    let files = entries.flatten().filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink());
    files
        .filter_map(|entry| {
            Some((get_relative_path(&entry), compute_fingerprint(&entry.path().symlink_metadata().ok()?)))
        })
        .collect()
}

fn read_small_file(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_INSPECTED_BYTES)?;
    fs::read(path).ok()
}

/// The text to save instead of the file at `relative_path`, if that holds any of the user's credentials.
fn remove_secrets(worktree: &Path, checkout: &Path, relative_path: &Path, secrets: &Secrets) -> Option<String> {
    let text = String::from_utf8(read_small_file(&worktree.join(relative_path))?).ok()?;
    let original =
        file_names::is_secret_file_name(relative_path).then(|| fs::read_to_string(checkout.join(relative_path)));
    let original = original.and_then(Result::ok).unwrap_or_default();
    let original_lines: HashSet<&str> = original.lines().collect();
    let own_lines: String = text
        .split_inclusive('\n')
        .filter(|line| !original_lines.contains(line.trim_end_matches(['\r', '\n'])))
        .collect();
    Some(secrets.redact_text(&own_lines)).filter(|redacted| *redacted != text)
}

impl Git {
    /// A directory stands for all that it holds.
    pub(super) async fn ignored(&self, within: &[&str]) -> Result<Vec<String>> {
        let list = ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"];
        let paths = self.paths(&[&list[..], &["--directory", "--"], within].concat()).await?;
        let mut paths: Vec<String> = paths.iter().map(|it| it.trim_end_matches('/').into()).collect();
        // A directory that holds nothing else is listed along with its entries.
        paths.dedup_by(|inner, outer| Path::new(inner).starts_with(outer));
        Ok(paths)
    }

    /// What a worker without an editing tool may not write, if it runs in this directory.
    pub async fn find_read_only_scope(&self) -> ReadOnlyScope {
        let Ok(repo) = self.inspect().await else {
            return ReadOnlyScope { protected_paths: vec![self.folder.clone()], cache_paths: Vec::new() };
        };
        let ignored = self.at(&repo.top).ignored(&[]).await.unwrap_or_default().into_iter().map(|it| repo.top.join(it));
        let candidates = ignored.flat_map(|path| {
            [".cache", ".vite", ".vite-temp", ".tmp"]
                .map(|it| path.join(it))
                .into_iter()
                .filter(|it| it.is_dir())
                .chain((classify_directory(&path) == DirectoryKind::Cache).then_some(path))
        });
        let cache_paths = candidates.filter(|path| !path.ends_with("__pycache__")).take(MAX_NAMED_PATHS).collect();
        ReadOnlyScope { protected_paths: vec![repo.top, repo.common], cache_paths }
    }

    pub async fn ignores(&self, path: &Path) -> Result<bool> {
        // Git answers for nothing beyond a link.
        let path = path.ancestors().filter(|above| above.is_symlink()).last().unwrap_or(path);
        Ok(self.output(&["check-ignore", "--quiet", "--", &path.to_string_lossy()]).await?.succeeded)
    }
}

impl Worktree<'_> {
    pub(super) async fn list_ignored_files(&self) -> Result<IgnoredFiles> {
        let (roots, worktree) = (self.git.ignored(&[]).await?, self.checkout.path.clone());
        run_blocking(move || Ok(IgnoredFiles { files: list_files(&worktree, &roots), roots })).await
    }

    /// Only the output files, and the roots that hold any.
    pub(super) async fn list_output_files(&self) -> Result<IgnoredFiles> {
        let IgnoredFiles { mut roots, mut files } = self.list_ignored_files().await?;
        let (state_directory, worktree, checkout) =
            (self.state_directory.clone(), self.checkout.path.clone(), self.repo.top.clone());
        run_blocking(move || {
            match (state_directory.load_generated_files()?, state_directory.load_copy_record()?) {
                (Some(generated), _) => files.retain(|(_, fingerprint)| !generated.contains(fingerprint)),
                // No tool call runs until set-up has ended.
                (None, Some(record)) => files.retain(|(path, _)| record.preexisting_files.contains(path)),
                (None, None) => {}
            }
            files.retain(|(path, _)| {
                read_small_file(&checkout.join(path)).is_none_or(|it| Some(it) != read_small_file(&worktree.join(path)))
            });
            let ancestors: HashSet<&Path> = files.iter().flat_map(|(path, _)| path.ancestors()).collect();
            roots.retain(|root| ancestors.contains(Path::new(root)));
            Ok(IgnoredFiles { roots, files })
        })
        .await
    }

    /// Takes every ignored file except `output_files` as made by set-up or by a check. Returns all of them.
    pub(super) async fn record_generated_files(&self, output_files: Vec<PathBuf>) -> Result<IgnoredFiles> {
        let (ignored, state_directory) = (self.list_ignored_files().await?, self.state_directory.clone());
        run_blocking(move || {
            let output_files: HashSet<PathBuf> = output_files.into_iter().collect();
            let generated = ignored.files.iter().filter(|(path, _)| !output_files.contains(path));
            state_directory.save_generated_files(&generated.map(|(_, fingerprint)| *fingerprint).collect())?;
            Ok(ignored)
        })
        .await
    }

    /// Updates what the worker's result says about files that are in no commit.
    pub async fn record_uncommitted_files(&mut self) -> Result<()> {
        let (mut exclusions, _) = self.update_exclusions().await?;
        let setup_outputs = self.state_directory.load_copy_record()?.unwrap_or_default().setup_outputs;
        exclusions.retain(|path, _| setup_outputs.binary_search(path).is_err());
        let IgnoredFiles { roots, files } = self.list_output_files().await?;
        let is_named = |root: &String| exclusions.keys().any(|path| Path::new(path).starts_with(root));
        self.checkout.ignored = roots.into_iter().filter(|root| !is_named(root)).take(MAX_NAMED_PATHS).collect();
        self.checkout.has_output_files = !files.is_empty();
        self.checkout.excluded_paths =
            exclusions.iter().take(MAX_NAMED_PATHS).map(|(path, reason)| format!("{path} ({reason})")).collect();
        Ok(())
    }

    /// Moves the output files to the backup directory, without the user's credentials.
    pub(super) async fn save_output_files(&mut self) -> Result<()> {
        let Some(backup) = self.checkout.attic.clone().filter(|_| self.checkout.path.exists()) else { return Ok(()) };
        let files = self.list_output_files().await?.files;
        self.checkout.has_output_files |= !files.is_empty();
        let secret_files = self.state_directory.load_copy_record()?.unwrap_or_default().secret_files;
        let (worktree, checkout) = (self.checkout.path.clone(), self.repo.top.clone());
        run_blocking(move || {
            let secrets = load_secrets(&checkout, &secret_files);
            // A resumed worker may have made a file of the same name before.
            let is_taken = |name: &str| files.iter().any(|(path, _)| backup.join(name).join(path).exists());
            let directory = if is_taken("") { backup.join(text::unused("later", is_taken)) } else { backup.clone() };
            for (path, _) in &files {
                let (source, destination) = (worktree.join(path), directory.join(path));
                let save = || {
                    fs::create_dir_all(destination.parent().unwrap_or(&directory))?;
                    match remove_secrets(&worktree, &checkout, path, &secrets) {
                        Some(text) => fs::write(&destination, text),
                        None => {
                            fs::rename(&source, &destination).or_else(|_| fs::copy(&source, &destination).map(drop))
                        }
                    }
                };
                save().with_context(|| format!("cannot save {} as {}", source.display(), destination.display()))?;
            }
            Ok(())
        })
        .await
    }
}
