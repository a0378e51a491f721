//! Tells installed dependencies, caches and other generated files from source, by their names and markers.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::io::Read;
use std::path::{Component, Path};

use kelpie_agents::workspace::file_names;

/// Hosting services refuse files of 100 MB, and no file that people edit comes near this size.
pub const MAX_SOURCE_FILE_BYTES: u64 = 10 << 20;
const BINARY_PROBE_BYTES: u64 = 8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DirectoryKind {
    Dependencies,
    Other,
    Cache,
}

pub fn is_virtual_environment(path: &Path) -> bool {
    path.join("pyvenv.cfg").exists()
}

pub fn classify_directory(path: &Path) -> DirectoryKind {
    classify_directory_by_entries(path, |name| path.join(name).exists())
}

pub(super) fn classify_directory_by_entries(path: &Path, has_entry: impl Fn(&str) -> bool) -> DirectoryKind {
    if file_names::is_dependency_directory_name(path) || has_entry("pyvenv.cfg") || has_entry("conda-meta") {
        DirectoryKind::Dependencies
    } else if file_names::is_cache_directory_name(path) || has_entry("CACHEDIR.TAG") {
        DirectoryKind::Cache
    } else {
        DirectoryKind::Other
    }
}

/// Whether a symbolic link at `relative_path` in a repository, with this target, leads out of the repository.
pub fn is_external_link(relative_path: &Path, target: &Path) -> bool {
    let parent_count = target.components().take_while(|component| *component == Component::ParentDir).count();
    target.is_absolute() || parent_count >= relative_path.components().count()
}

/// Why the untracked file at `relative_path` below `root` is not source, if it is not.
pub fn explain_non_source_file(root: &Path, relative_path: &Path) -> Option<&'static str> {
    let path = root.join(relative_path);
    let metadata = path.symlink_metadata().ok()?;
    if metadata.is_symlink() {
        let is_external = is_external_link(relative_path, &path.read_link().ok()?);
        return (is_external || classify_directory(&path) == DirectoryKind::Dependencies)
            .then_some("a link to files outside the repository");
    }
    let is_binary = || {
        let mut start = Vec::new();
        std::fs::File::open(&path).and_then(|file| file.take(BINARY_PROBE_BYTES).read_to_end(&mut start)).is_ok()
            && start.contains(&0)
    };
    if file_names::is_core_dump_name(&path) && is_binary() {
        Some("a core dump")
    } else if file_names::is_cache_file_name(&path) {
        Some("a cache")
    } else {
        (metadata.len() > MAX_SOURCE_FILE_BYTES).then_some("larger than 10 MiB")
    }
}
