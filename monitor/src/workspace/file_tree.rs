//! A parallel listing of the files to copy. It follows no symbolic link below its root, so it cannot loop.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::classify::{DirectoryKind, classify_directory_by_entries};
use super::include_file::IncludeFile;

pub(super) struct Node {
    pub name: OsString,
    pub contents: Contents,
}

pub(super) enum Contents {
    File { size: u64, modified_at: SystemTime, fingerprint: u64 },
    Symlink,
    Directory { kind: DirectoryKind, mode: u32, children: Vec<Node> },
}

/// What a tree costs, or what a worktree may use.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub byte_count: u64,
    pub entry_count: u64,
}

impl Usage {
    pub fn fits_in(self, budget: Self) -> bool {
        self.byte_count <= budget.byte_count && self.entry_count <= budget.entry_count
    }
}

/// Changes whenever the file is written, replaced or given another mode.
pub(crate) fn compute_fingerprint(metadata: &Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    (metadata.ino(), metadata.ctime(), metadata.ctime_nsec(), metadata.len()).hash(&mut hasher);
    hasher.finish()
}

/// The bytes that the files below `path` occupy, counting reflinked ones in full.
pub fn measure_disk_use(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|it| walkdir::os::unix::MetadataExt::blocks(&it) * 512).sum()
}

/// Lists one ignored path of the checkout.
pub(super) struct Scanner<'a> {
    pub checkout: &'a Path,
    pub include_file: Option<&'a IncludeFile>,
    /// Kelpie's own state directory, which may lie in the checkout.
    pub excluded_directory: &'a Path,
    /// Files on this device are reflinked, and cost no bytes.
    pub reflink_device: Option<u64>,
    pub budget: Usage,
    pub cancel: &'a CancellationToken,
    pub progress: ScanProgress,
}

#[derive(Default)]
pub(super) struct ScanProgress {
    byte_count: AtomicU64,
    entry_count: AtomicU64,
    /// Relative paths that cannot be copied, with the reason.
    pub skipped: Mutex<Vec<(PathBuf, String)>>,
}

impl ScanProgress {
    pub fn get_usage(&self) -> Usage {
        Usage { byte_count: self.byte_count.load(Relaxed), entry_count: self.entry_count.load(Relaxed) }
    }

    pub fn record_skipped(&self, relative_path: &Path, reason: impl ToString) {
        self.skipped.lock().unwrap_or_else(|it| it.into_inner()).push((relative_path.into(), reason.to_string()));
    }
}

impl Scanner<'_> {
    /// `None` if nothing at `path` is to be copied. `context` is the kind of the outermost classified ancestor.
    pub fn scan_entry(&self, path: &Path, metadata: &Metadata, context: DirectoryKind) -> Option<Node> {
        if self.cancel.is_cancelled() || !self.progress.get_usage().fits_in(self.budget) {
            return None;
        }
        let is_selected = self.include_file.is_none_or(|file| file.is_selected(path, metadata.is_dir()));
        let contents = if metadata.is_dir() {
            self.scan_directory(path, metadata, context, is_selected)?
        } else if !is_selected || is_stale_bytecode(path) {
            return None;
        } else if metadata.is_symlink() {
            Contents::Symlink
        } else if metadata.is_file() {
            if self.reflink_device != Some(metadata.dev()) {
                self.progress.byte_count.fetch_add(metadata.len().next_multiple_of(4096), Relaxed);
            }
            let (size, modified_at) = (metadata.len(), metadata.modified().ok()?);
            Contents::File { size, modified_at, fingerprint: compute_fingerprint(metadata) }
        } else {
            self.progress.record_skipped(path, "a socket, pipe or device");
            return None;
        };
        self.progress.entry_count.fetch_add(1, Relaxed);
        Some(Node { name: path.file_name()?.into(), contents })
    }

    fn scan_directory(
        &self,
        path: &Path,
        metadata: &Metadata,
        context: DirectoryKind,
        is_selected: bool,
    ) -> Option<Contents> {
        let directory = self.checkout.join(path);
        if directory == self.excluded_directory || (context == DirectoryKind::Other && path.ends_with("__pycache__")) {
            return None;
        }
        let entries: Vec<_> = self.skip_error(path, fs::read_dir(&directory))?.flatten().collect();
        let names: Vec<OsString> = entries.iter().map(fs::DirEntry::file_name).collect();
        let has_entry = |expected: &str| names.iter().any(|name| name == expected);
        // A copy would share its index and HEAD with the original.
        if has_entry(".git") && fs::read_to_string(directory.join(".git")).is_ok_and(|it| it.contains("/worktrees/")) {
            self.progress.record_skipped(path, "another Git worktree");
            return None;
        }
        let kind = classify_directory_by_entries(path, has_entry);
        // `.env` is meant for the project's files, and not for those of its dependencies.
        if !is_selected && kind != DirectoryKind::Other && !self.include_file?.mentions_directory(path) {
            return None;
        }
        let context = if context == DirectoryKind::Other { kind } else { context };
        let scan_child = |(entry, name): (&fs::DirEntry, &OsString)| {
            let child_path = path.join(name);
            self.scan_entry(&child_path, &self.skip_error(&child_path, entry.metadata())?, context)
        };
        let children: Vec<Node> = entries.par_iter().zip(&names).with_min_len(4).filter_map(scan_child).collect();
        (is_selected || !children.is_empty()).then_some(Contents::Directory { kind, mode: metadata.mode(), children })
    }

    pub fn skip_error<T>(&self, path: &Path, result: std::io::Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            // Build tools delete temporary files at any moment.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => self.progress.record_skipped(path, error.kind()),
        }
        None
    }
}

/// The bytecode that pytest writes keeps the absolute path of its source file.
fn is_stale_bytecode(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "pyc") && path.to_string_lossy().contains("-pytest-")
}
