//! Untracked files that are not source. Git is told to ignore them, for Kelpie's commands and the worker's.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kelpie_agents::workspace::file_names;
use tempfile::TempDir;

use super::{Git, Worktree};
use crate::files::{delete_tree, run_blocking};
use crate::workspace::StateDirectory;
use crate::workspace::classify::{DirectoryKind, classify_directory, explain_non_source_file};

pub(super) const DEPENDENCIES: &str = "installed dependencies";

/// Maps each path, relative to the root, to the reason why it is not committed.
pub(super) type Exclusions = BTreeMap<String, &'static str>;

/// The options with which Git uses a worktree's identity and exclusions. Git skips a file that does not exist.
pub fn get_git_options(state_directory: &StateDirectory) -> Vec<String> {
    let include = |name| ["-c".into(), format!("include.path={}", state_directory.join(name).display())];
    [include("identity.gitconfig"), include("exclusions.gitconfig")].concat()
}

/// The outermost dependency or cache directory above each of `files`, and those of `files` that are not source.
fn classify_files(root: &Path, files: &[String]) -> (Exclusions, Exclusions) {
    let (mut directories, mut single_files, mut kinds) = (Exclusions::new(), Exclusions::new(), HashMap::new());
    for file in files {
        let mut classify = |(index, _)| {
            let directory = &file[..index];
            match kinds.entry(directory).or_insert_with(|| classify_directory(&root.join(directory))) {
                DirectoryKind::Dependencies => Some((directory.to_owned(), DEPENDENCIES)),
                DirectoryKind::Cache => Some((directory.to_owned(), "a cache")),
                DirectoryKind::Other => None,
            }
        };
        directories.extend(file.match_indices('/').find_map(&mut classify));
        single_files.extend(explain_non_source_file(root, file.as_ref()).map(|reason| (file.clone(), reason)));
    }
    (directories, single_files)
}

fn is_excluded(exclusions: &Exclusions, path: &str) -> bool {
    Path::new(path).ancestors().any(|ancestor| ancestor.to_str().is_some_and(|it| exclusions.contains_key(it)))
}

fn format_ignore_pattern(path: &str) -> String {
    let escape = |character| match character {
        '\n' | '\r' => "?".into(),
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{character}"),
        _ => String::from(character),
    };
    format!("/{}\n", path.chars().map(escape).collect::<String>())
}

impl Git {
    /// Splits the untracked files into those that are not source and the rest. A nested repository ends in `/`.
    pub(super) async fn classify_untracked_files(&self) -> Result<(Exclusions, Vec<String>)> {
        let files = self.paths(&["ls-files", "-z", "--others", "--exclude-standard"]).await?;
        if files.is_empty() {
            return Ok(Default::default());
        }
        let root = self.folder.clone();
        let ((mut exclusions, mut single_files), mut files) =
            run_blocking(move || Ok((classify_files(&root, &files), files))).await?;
        // A repository that commits such a directory, as one with vendored packages does, means to.
        for directory in exclusions.keys().cloned().collect::<Vec<_>>() {
            if self.output(&["cat-file", "-e", &format!("HEAD:{directory}")]).await?.succeeded {
                exclusions.remove(&directory);
            }
        }
        single_files.retain(|path, _| !is_excluded(&exclusions, path));
        for (path, reason) in single_files {
            if !self.run(&["check-attr", "filter", "--", &path]).await?.ends_with(": lfs") {
                exclusions.insert(path, reason);
            }
        }
        files.retain(|path| !is_excluded(&exclusions, path));
        Ok((exclusions, files))
    }

    fn without_options(&self) -> Self {
        Self { options: Vec::new(), ..self.clone() }
    }

    /// The same Git with a copy of the index, for which `exclusions` are ignored. It needs the returned directory.
    pub(super) async fn with_index_copy(&self, exclusions: &Exclusions) -> Result<(Self, TempDir)> {
        let (mut git, directory) = (self.without_options(), tempfile::tempdir()?);
        let (index_copy, excludes_file) = (directory.path().join("index"), directory.path().join("exclude"));
        let index = git.run(&["rev-parse", "--path-format=absolute", "--git-path", "index"]).await?;
        tokio::fs::copy(&index, &index_copy).await?;
        // Git trusts the recorded state of files that are older than the index.
        std::fs::File::open(&index_copy)?.set_modified(std::fs::metadata(&index)?.modified()?)?;
        git.write_excludes_file(&excludes_file, exclusions).await?;
        git.options = vec!["-c".into(), format!("core.excludesFile={}", excludes_file.display())];
        git.env.set("GIT_INDEX_FILE", index_copy);
        Ok((git, directory))
    }

    /// Writes a value for `core.excludesFile`. It replaces the user's own file, so it starts with that.
    async fn write_excludes_file(&self, path: &Path, exclusions: &Exclusions) -> Result<()> {
        let configured = self.output(&["config", "--type=path", "core.excludesFile"]).await?.stdout;
        let default_directory = self.env.get("XDG_CONFIG_HOME").map_or(self.env.with_home("~/.config"), PathBuf::from);
        let users_file = match configured.trim_end() {
            "" => default_directory.join("git/ignore"),
            configured => self.folder.join(configured),
        };
        let patterns: String = exclusions.keys().map(|path| format_ignore_pattern(path)).collect();
        let contents = [tokio::fs::read(users_file).await.unwrap_or_default(), format!("\n{patterns}").into()].concat();
        Ok(std::fs::write(path, contents)?)
    }
}

impl Worktree<'_> {
    /// Whether `path` is a copy of one of the user's ignored files. A lock file may be committed on purpose.
    pub(super) fn is_copy(&self, copied_paths: &[String], path: &str) -> bool {
        copied_paths.iter().any(|copied| Path::new(path).starts_with(copied))
            && self.repo.top.join(path).symlink_metadata().is_ok()
            && !file_names::is_lock_file_name(path.as_ref())
    }

    /// What must not be committed, and the other untracked files.
    pub(super) async fn find_exclusions(&self) -> Result<(Exclusions, Vec<String>)> {
        let (mut exclusions, mut files) = self.git.without_options().classify_untracked_files().await?;
        let record = self.state_directory.load_copy_record()?.unwrap_or_default();
        let is_from_setup = |path: &String| record.setup_outputs.binary_search(path).is_ok();
        let copies = files.extract_if(.., |path| is_from_setup(path) || self.is_copy(&record.copied_paths, path));
        exclusions.extend(copies.map(|path| (path, "a copy of the user's ignored file")));
        Ok((exclusions, files))
    }

    /// Makes Git ignore the result of [`Self::find_exclusions`], and returns that.
    pub(super) async fn update_exclusions(&self) -> Result<(Exclusions, Vec<String>)> {
        let ((exclusions, files), git) = (self.find_exclusions().await?, self.git.without_options());
        let configuration = self.state_directory.join("exclusions.gitconfig");
        if exclusions.is_empty() {
            delete_tree(&configuration).await?;
            return Ok((exclusions, files));
        }
        let excludes_file = self.state_directory.join("exclude");
        std::fs::create_dir_all(self.state_directory.path())?;
        git.write_excludes_file(&excludes_file, &exclusions).await?;
        let [configuration, excludes_file] = [&configuration, &excludes_file].map(|path| path.to_string_lossy());
        git.run(&["config", "--file", &configuration, "core.excludesFile", &excludes_file]).await?;
        Ok((exclusions, files))
    }

    /// Before a worker's own `git add`, so that it skips what Kelpie's would.
    pub async fn refresh_exclusions(&self) -> Result<()> {
        self.update_exclusions().await.map(drop)
    }
}
