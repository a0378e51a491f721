//! The directory beside a worktree that holds Kelpie's files about it. It is removed with the worktree.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use kelpie_agents::workspace::policy::CommandPolicy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What set-up has put into the worktree. Paths are relative to its root.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CopyRecord {
    pub copied_paths: Vec<String>,
    /// The copied files that may hold credentials.
    pub secret_files: Vec<PathBuf>,
    /// Paths that were not copied, each with its reason.
    pub omitted_paths: Vec<String>,
    pub warnings: Vec<String>,
    /// Untracked paths that `post-checkout` or `kelpie.setup` created, sorted.
    pub setup_outputs: Vec<String>,
    /// Ignored paths that those commands created.
    pub setup_ignored_paths: Vec<String>,
    /// Such a command may have installed dependencies that the user lacks.
    pub has_run_commands: bool,
    /// The worker ran before set-up did, as in a worktree that version 0.1.0 made.
    pub has_earlier_work: bool,
    /// Ignored files that the worker had made before set-up.
    pub preexisting_files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct StateDirectory(PathBuf);

impl StateDirectory {
    pub fn from_path(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn for_worktree(worktree: &Path) -> Self {
        Self(worktree.with_added_extension("state"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn has_policy(&self) -> bool {
        self.join("policy.json").exists()
    }

    pub fn load_policy(&self) -> Result<CommandPolicy> {
        read_json(&self.join("policy.json"))
    }

    pub fn save_policy(&self, policy: &CommandPolicy) -> Result<()> {
        write_json(&self.join("policy.json"), policy)
    }

    /// `None` if set-up has never started.
    pub fn load_copy_record(&self) -> Result<Option<CopyRecord>> {
        let path = self.join("copies.json");
        path.exists().then(|| read_json(&path)).transpose()
    }

    pub fn save_copy_record(&self, record: &CopyRecord) -> Result<()> {
        write_json(&self.join("copies.json"), record)
    }

    /// The fingerprints of the ignored files that set-up or a check made. `None` until set-up has ended.
    pub fn load_generated_files(&self) -> Result<Option<HashSet<u64>>> {
        let path = self.join("generated.json");
        path.exists().then(|| read_json(&path)).transpose()
    }

    pub fn save_generated_files(&self, fingerprints: &HashSet<u64>) -> Result<()> {
        write_json(&self.join("generated.json"), fingerprints)
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(&std::fs::read_to_string(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces the file atomically, since commands read it while set-up writes it.
pub(super) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let directory = path.parent().context("it has no parent directory")?;
        std::fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
