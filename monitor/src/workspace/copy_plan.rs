//! Decides which ignored paths of the checkout a worktree gets within its disk budget, and copies them.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use kelpie_agents::workspace::file_names;
use kelpie_agents::workspace::path_map::PathMap;
use tokio_util::sync::CancellationToken;

use super::StateDirectory;
use super::classify::{DirectoryKind, is_virtual_environment};
use super::dependency_cache::DependencyCache;
use super::file_tree::{Contents, Node, ScanProgress, Scanner, Usage};
use super::include_file::IncludeFile;
use super::mirror::{Mirror, get_max_modified_at};
use crate::files::remove_tree;

/// Bounds the time and the memory of a copy that reflinks make free of bytes.
const MAX_ENTRY_COUNT: u64 = 1_000_000;
/// One worktree takes at most this fraction of the free space, so that parallel workers leave some.
const FREE_SPACE_DIVISOR: u64 = 10;

pub struct CopyRequest {
    pub checkout: PathBuf,
    pub common_directory: PathBuf,
    pub worktree: PathBuf,
    pub kelpie_home: PathBuf,
    /// Relative to `checkout`.
    pub ignored_paths: Vec<String>,
    /// Without `.worktreeinclude`, nothing is copied.
    pub requires_include_file: bool,
    pub max_byte_count: u64,
    pub cache: DependencyCache,
    pub cancel: CancellationToken,
}

#[derive(Debug, Default)]
pub struct CopyReport {
    /// Ignored paths that the worktree lacks entirely, with the reason.
    pub omitted_paths: Vec<(String, String)>,
    /// Entries that are missing from a copied directory, with the reason.
    pub skipped_entries: Vec<(PathBuf, String)>,
    /// Virtual environments that are not copied, and need an overlay at the same path.
    pub overlay_environments: Vec<String>,
    /// Directories outside the checkout that copied links lead to.
    pub link_targets: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

struct PlannedCopy {
    path: String,
    node: Node,
    progress: ScanProgress,
}

impl PlannedCopy {
    /// Lower goes first: single files, then dependencies, other directories and caches, each by size.
    fn get_priority(&self) -> (Option<DirectoryKind>, u64) {
        let kind = if let Contents::Directory { kind, .. } = self.node.contents { Some(kind) } else { None };
        (kind, self.progress.get_usage().byte_count)
    }
}

impl CopyRequest {
    /// `build_path_map` gets the omitted paths, whose references must keep pointing at the checkout.
    pub fn copy_ignored_paths(&self, build_path_map: impl FnOnce(&[String]) -> PathMap) -> Result<CopyReport> {
        let mut report = CopyReport::default();
        let plan = self.plan_copies(&mut report)?;
        let omitted_paths: Vec<String> = report.omitted_paths.iter().map(|(path, _)| path.clone()).collect();
        let path_map = build_path_map(&omitted_paths);
        let max_modified_at = get_max_modified_at(&self.worktree)?;
        for copy in plan {
            let result = self.copy_path(&copy, &path_map, max_modified_at);
            ensure!(!self.cancel.is_cancelled(), "the copy was interrupted");
            let is_disk_full = |error: &anyhow::Error| {
                let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
                matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
            };
            if result.as_ref().is_err_and(is_disk_full) {
                report.omitted_paths.push((copy.path, "the disk is full".into()));
                continue;
            }
            result.with_context(|| format!("cannot copy {} from {}", copy.path, self.checkout.display()))?;
            report.skipped_entries.extend(copy.progress.skipped.into_inner()?);
        }
        Ok(report)
    }

    fn plan_copies(&self, report: &mut CopyReport) -> Result<Vec<PlannedCopy>> {
        let include_file = IncludeFile::load(&self.checkout)?;
        if include_file.is_none() && self.requires_include_file {
            return Ok(Vec::new());
        }
        report.warnings.extend(include_file.iter().flat_map(|file| file.errors.clone()));
        let file_system = nix::sys::statvfs::statvfs(&self.worktree)?;
        let free_byte_count = file_system.blocks_available() as u64 * file_system.fragment_size() as u64;
        let byte_count = self.max_byte_count.min(free_byte_count / FREE_SPACE_DIVISOR);
        let budget = Usage { byte_count, entry_count: MAX_ENTRY_COUNT };
        let (reflink_device, mut candidates) = (self.find_reflink_device(), Vec::new());
        for path in self.ignored_paths.iter().filter(|path| self.is_copyable(Path::new(path))) {
            let scanner = Scanner {
                checkout: &self.checkout,
                include_file: include_file.as_ref(),
                excluded_directory: &self.kelpie_home,
                reflink_device,
                budget,
                cancel: &self.cancel,
                progress: ScanProgress::default(),
            };
            let metadata = scanner.skip_error(path.as_ref(), self.read_root_metadata(path, report));
            let node = metadata.and_then(|metadata| scanner.scan_entry(path.as_ref(), &metadata, DirectoryKind::Other));
            let Some(node) = node else {
                let error = scanner.progress.skipped.into_inner()?.pop().map(|(_, reason)| reason);
                let reason = error.or(include_file.as_ref().map(|_| "not in .worktreeinclude".into()));
                report.omitted_paths.extend(reason.map(|reason| (path.clone(), reason)));
                continue;
            };
            candidates.push(PlannedCopy { path: path.clone(), node, progress: scanner.progress });
        }
        ensure!(!self.cancel.is_cancelled(), "the copy was interrupted");
        Ok(self.select_within_budget(candidates, budget, report))
    }

    fn select_within_budget(
        &self,
        mut candidates: Vec<PlannedCopy>,
        budget: Usage,
        report: &mut CopyReport,
    ) -> Vec<PlannedCopy> {
        candidates.sort_by_key(PlannedCopy::get_priority);
        let mut remaining = budget;
        candidates.retain(|copy| {
            let usage = copy.progress.get_usage();
            if usage.fits_in(remaining) {
                remaining.byte_count -= usage.byte_count;
                remaining.entry_count -= usage.entry_count;
                return true;
            }
            let reason = match usage.entry_count > remaining.entry_count {
                true => format!("over the limit of {MAX_ENTRY_COUNT} files"),
                false => format!("over the disk budget of {}", ByteSize(budget.byte_count)),
            };
            report.omitted_paths.push((copy.path.clone(), reason));
            if is_virtual_environment(&self.checkout.join(&copy.path)) {
                report.overlay_environments.push(copy.path.clone());
            }
            false
        });
        candidates
    }

    /// Nothing in the worktree is overwritten, and nothing is written through a link.
    fn is_copyable(&self, path: &Path) -> bool {
        !path.ends_with("__pycache__")
            && !path.ends_with(".DS_Store")
            && self.worktree.join(path).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && !path.ancestors().any(|ancestor| self.worktree.join(ancestor).is_symlink())
    }

    /// A link to a file or to dependencies outside the checkout is copied as its target, which then stays the user's.
    fn read_root_metadata(&self, path: &str, report: &mut CopyReport) -> std::io::Result<fs::Metadata> {
        let source = self.checkout.join(path);
        let target = source.canonicalize().ok().filter(|it| source.is_symlink() && !it.starts_with(&self.checkout));
        let Some(target) = target else { return source.symlink_metadata() };
        // A link to an ancestor, such as the home directory, must not make all of that read-only.
        if !self.checkout.starts_with(&target) && !self.worktree.starts_with(&target) {
            report.link_targets.push(target.clone());
        }
        // Scripts in a virtual environment name its real location, so it gets an overlay instead of a copy.
        let is_copied = target.is_file() || file_names::is_dependency_directory_name(&source);
        if is_virtual_environment(&target) {
            report.overlay_environments.push(path.into());
            return Err(ErrorKind::NotFound.into());
        }
        if is_copied { source.metadata() } else { source.symlink_metadata() }
    }

    fn find_reflink_device(&self) -> Option<u64> {
        let source = self.common_directory.join("HEAD");
        let probe = StateDirectory::for_worktree(&self.worktree).join("reflink-probe");
        reflink_copy::reflink(&source, &probe).and_then(|()| fs::remove_file(probe)).ok()?;
        Some(source.metadata().ok()?.dev())
    }

    /// Builds the copy outside the worktree, so that the worktree never has a partial one.
    fn copy_path(&self, copy: &PlannedCopy, path_map: &PathMap, max_modified_at: SystemTime) -> Result<()> {
        let state_directory = StateDirectory::for_worktree(&self.worktree);
        let (path, staging) = (Path::new(&copy.path), state_directory.join("staging"));
        remove_tree(&staging)?;
        let is_cacheable = copy.get_priority().0 == Some(DirectoryKind::Dependencies);
        let source = self.checkout.join(path);
        let reusable_copies = is_cacheable.then(|| self.cache.take_entry(&source, &staging)).flatten();
        let mirror = Mirror {
            checkout: &self.checkout,
            path_map,
            max_modified_at,
            reusable_copies: &reusable_copies.unwrap_or_default(),
            progress: &copy.progress,
            cancel: &self.cancel,
            has_replaced_file: false.into(),
        };
        let existing = staging.symlink_metadata().ok();
        let result = mirror.mirror_node(&copy.node, path, &staging, existing, DirectoryKind::Other);
        if result.is_err() {
            remove_tree(&staging)?;
        }
        let copy_ids = result?;
        if staging.symlink_metadata().is_ok() {
            let destination = self.worktree.join(path);
            fs::create_dir_all(destination.parent().unwrap_or(&self.worktree))?;
            fs::rename(&staging, &destination)?;
            if is_cacheable {
                let byte_count = copy.progress.get_usage().byte_count;
                DependencyCache::register_copy(&state_directory, &source, destination, byte_count, &copy_ids);
            }
        }
        Ok(())
    }
}
