//! The dependency directories of removed worktrees. A later worktree takes one by renaming it, and then copies
//! only the files that the user or the earlier worker has changed.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use kelpie_agents::text;
use serde::{Deserialize, Serialize};

use super::StateDirectory;
use super::state::{read_json, write_json};
use crate::files::{list_directory, remove_tree};

/// A smaller directory is copied as quickly as it is compared.
const MIN_FILE_COUNT: usize = 100;
const ENTRY_TTL: Duration = Duration::from_hours(24);
/// Bounds the entries that reflinks make free of bytes.
const MAX_ENTRY_COUNT: usize = 16;

/// An entry is a directory named `<digest of the source path>.<unique suffix>`.
#[derive(Clone)]
pub struct DependencyCache(pub PathBuf);

#[derive(Serialize, Deserialize)]
struct EntryMetadata {
    location: PathBuf,
    byte_count: u64,
}

impl DependencyCache {
    /// Prepares the entry that [`Self::store_copies`] completes. Without one, the copy is merely not reused.
    pub(super) fn register_copy(
        state_directory: &StateDirectory,
        source: &Path,
        location: PathBuf,
        byte_count: u64,
        copy_ids: &[u64],
    ) {
        let entry =
            state_directory.join("reusable").join(format!("{}.{}", text::digest(source), text::digest(&location)));
        let result = write_json(&entry.join("copy-ids.json"), &copy_ids)
            .and_then(|()| write_json(&entry.join("metadata.json"), &EntryMetadata { location, byte_count }));
        if let Err(error) = result {
            tracing::warn!("cannot register {} for reuse: {error:#}", source.display());
        }
    }

    /// Replaces the file IDs of each registered copy with what `update` returns for its location and its IDs.
    pub(super) fn update_copies(
        state_directory: &StateDirectory,
        mut update: impl FnMut(&Path, Vec<u64>) -> Result<Vec<u64>>,
    ) -> Result<()> {
        for entry in list_directory(&state_directory.join("reusable")) {
            let Ok(EntryMetadata { location, .. }) = read_json(&entry.join("metadata.json")) else { continue };
            let ids_file = entry.join("copy-ids.json");
            write_json(&ids_file, &update(&location, read_json(&ids_file)?)?)?;
        }
        Ok(())
    }

    /// Moves the dependency directories out of a worktree that is about to be removed.
    pub fn store_copies(&self, state_directory: &StateDirectory) -> Result<()> {
        for entry in list_directory(&state_directory.join("reusable")) {
            let EntryMetadata { location, .. } = read_json(&entry.join("metadata.json"))?;
            // The worker may have replaced the directory, or one above it, with a link to the user's own.
            let is_own = location.is_dir() && location.canonicalize()? == location;
            if is_own && read_json::<Vec<u64>>(&entry.join("copy-ids.json"))?.len() >= MIN_FILE_COUNT {
                fs::create_dir_all(&self.0)?;
                fs::rename(location, entry.join("files"))?;
                fs::rename(&entry, self.0.join(entry.file_name().unwrap_or_default()))?;
            }
        }
        Ok(())
    }

    /// Moves an earlier copy of `source` to `destination`, and returns the IDs of its files.
    pub(super) fn take_entry(&self, source: &Path, destination: &Path) -> Option<HashSet<u64>> {
        let key = text::digest(source);
        let mut entries = list_directory(&self.0).into_iter().filter(|path| path.file_stem() == Some(key.as_ref()));
        entries.find_map(|entry| {
            let copy_ids = read_json(&entry.join("copy-ids.json")).ok()?;
            // Of two workers that take one entry, only one succeeds here.
            fs::rename(entry.join("files"), destination).ok()?;
            remove_tree(&entry).unwrap_or_else(|error| tracing::warn!("cannot remove {}: {error}", entry.display()));
            Some(copy_ids)
        })
    }

    /// Deletes expired entries, and the oldest ones beyond `max_byte_count`.
    pub fn evict_entries(&self, max_byte_count: u64) -> Result<()> {
        let get_age = |entry: &PathBuf| SystemTime::now().duration_since(entry.metadata().ok()?.modified().ok()?).ok();
        let mut entries: Vec<_> = list_directory(&self.0).into_iter().map(|entry| (get_age(&entry), entry)).collect();
        entries.sort();
        let mut byte_count = 0;
        for (index, (age, entry)) in entries.into_iter().enumerate() {
            let metadata = read_json::<EntryMetadata>(&entry.join("metadata.json")).ok();
            byte_count += metadata.as_ref().map_or(0, |metadata| metadata.byte_count);
            let is_over_limit = byte_count >= max_byte_count || index >= MAX_ENTRY_COUNT;
            if metadata.is_none() || is_over_limit || age.is_some_and(|age| age > ENTRY_TTL) {
                // Renamed first, so that no worker takes files that are being deleted.
                let _ = fs::rename(entry.join("files"), entry.join("evicted"));
                remove_tree(&entry)?;
            }
        }
        Ok(())
    }
}
