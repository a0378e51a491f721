//! Makes a worktree's copies equal to the user's files again, for a check.

use std::path::Path;

use anyhow::Result;
use kelpie_agents::workspace::policy::CommandPolicy;
use tokio_util::sync::CancellationToken;

use super::StateDirectory;
use super::classify::DirectoryKind;
use super::dependency_cache::DependencyCache;
use super::file_tree::{ScanProgress, Scanner, Usage};
use super::include_file::IncludeFile;
use super::mirror::{Mirror, get_max_modified_at};

/// Copies the checkout's `path` over the worktree's, apart from the files that `reusable_copies` identifies.
/// Returns the IDs of the copies, and whether a file differed.
fn mirror_path(policy: &CommandPolicy, path: &Path, reusable_copies: Vec<u64>) -> Result<(Vec<u64>, bool)> {
    let (source, destination, cancel) =
        (policy.checkout.join(path), policy.worktree.join(path), CancellationToken::new());
    let include_file = IncludeFile::load(&policy.checkout)?;
    let scanner = Scanner {
        checkout: &policy.checkout,
        include_file: include_file.as_ref(),
        excluded_directory: &policy.worktree,
        reflink_device: None,
        budget: Usage { byte_count: u64::MAX, entry_count: u64::MAX },
        cancel: &cancel,
        progress: ScanProgress::default(),
    };
    // The worker may have deleted the parent directory, or replaced it with a link to the user's own.
    let parent = destination.parent().filter(|parent| parent.canonicalize().is_ok_and(|it| it == **parent));
    let metadata = source.metadata().ok().filter(|_| parent.is_some());
    let Some(node) = metadata.and_then(|it| scanner.scan_entry(path, &it, DirectoryKind::Other)) else {
        return Ok((reusable_copies, false));
    };
    let mirror = Mirror {
        checkout: &policy.checkout,
        path_map: &policy.path_map,
        max_modified_at: get_max_modified_at(&policy.worktree)?,
        reusable_copies: &reusable_copies.into_iter().collect(),
        progress: &scanner.progress,
        cancel: &cancel,
        has_replaced_file: false.into(),
    };
    let existing = destination.symlink_metadata().ok();
    let copy_ids = mirror.mirror_node(&node, path, &destination, existing, DirectoryKind::Other)?;
    Ok((copy_ids, mirror.has_replaced_file.into_inner()))
}

/// Puts the user's version of an ignored file into the worktree, if the user has one.
pub fn copy_original_file(policy: &CommandPolicy, path: &Path) -> Result<()> {
    if policy.checkout.join(path).is_file() {
        mirror_path(policy, path, Vec::new())?;
    }
    Ok(())
}

/// Undoes the changes to the copied dependency directories, and returns those that had any.
pub fn reset_dependencies(policy: &CommandPolicy) -> Result<Vec<String>> {
    let mut changed_paths = Vec::new();
    DependencyCache::update_copies(&StateDirectory::for_worktree(&policy.worktree), |location, copy_ids| {
        let path = location.strip_prefix(&policy.worktree)?;
        let (copy_ids, has_changed) = mirror_path(policy, path, copy_ids)?;
        changed_paths.extend(has_changed.then(|| path.to_string_lossy().into_owned()));
        Ok(copy_ids)
    })?;
    Ok(changed_paths)
}
