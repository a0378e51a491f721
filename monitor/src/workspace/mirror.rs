//! Makes a directory equal to a listed one of the checkout, and keeps the files that are equal already.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kelpie_agents::workspace::file_names;
use kelpie_agents::workspace::path_map::PathMap;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use super::classify::{DirectoryKind, is_external_link};
use super::file_tree::{Contents, Node, ScanProgress, compute_fingerprint};

const MAX_REWRITTEN_FILE_BYTES: u64 = 1 << 20;

pub(super) struct Mirror<'a> {
    pub checkout: &'a Path,
    pub path_map: &'a PathMap,
    /// No copy is newer than this, so that build tools take the worktree's source as changed.
    pub max_modified_at: SystemTime,
    /// From an earlier run into the same destination: see [`Self::mirror_node`].
    pub reusable_copies: &'a HashSet<u64>,
    pub progress: &'a ScanProgress,
    pub cancel: &'a CancellationToken,
    /// Set when a file of the destination, other than a cache, has been replaced or removed.
    pub has_replaced_file: AtomicBool,
}

/// A time before the worktree's tracked files were written, by more than any file system's resolution.
pub(super) fn get_max_modified_at(worktree: &Path) -> io::Result<SystemTime> {
    Ok(worktree.join(".git").metadata()?.modified()? - Duration::from_secs(2))
}

impl Mirror<'_> {
    /// Copies the checkout's `path` to `destination`, where `existing` is. Returns an ID for each unaltered copy,
    /// which stays the same only while neither the original nor the copy is changed.
    pub fn mirror_node(
        &self,
        node: &Node,
        path: &Path,
        destination: &Path,
        existing: Option<Metadata>,
        context: DirectoryKind,
    ) -> io::Result<Vec<u64>> {
        if self.cancel.is_cancelled() {
            return Err(ErrorKind::Interrupted.into());
        }
        let result = match &node.contents {
            Contents::Directory { kind, mode, children } => {
                let context = if *kind == DirectoryKind::Other { context } else { *kind };
                return self.mirror_directory(children, *mode, path, destination, existing, context);
            }
            Contents::Symlink => self.mirror_symlink(path, destination, existing).map(|()| None),
            Contents::File { size, modified_at, fingerprint } => {
                let get_copy_id = |copy: &Metadata| fingerprint.rotate_left(1) ^ compute_fingerprint(copy);
                let may_have_paths = *size <= MAX_REWRITTEN_FILE_BYTES && self.may_have_paths(path, context);
                match existing.as_ref().map(get_copy_id).filter(|id| self.reusable_copies.contains(id)) {
                    Some(id) if !may_have_paths && *modified_at <= self.max_modified_at => return Ok(vec![id]),
                    Some(_) => {}
                    None => self.note_difference(path),
                }
                remove_existing(destination, existing)?;
                self.copy_file(path, destination, *modified_at, may_have_paths).map(|copy| Some(get_copy_id(&copy)))
            }
        };
        match result {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.progress.record_skipped(path, error.kind());
                Ok(Vec::new())
            }
            result => result.map(Vec::from_iter),
        }
    }

    fn mirror_directory(
        &self,
        children: &[Node],
        mode: u32,
        path: &Path,
        destination: &Path,
        existing: Option<Metadata>,
        context: DirectoryKind,
    ) -> io::Result<Vec<u64>> {
        let mut existing_children = HashMap::new();
        if existing.as_ref().is_some_and(Metadata::is_dir) {
            for entry in fs::read_dir(destination)? {
                let entry = entry?;
                existing_children.insert(entry.file_name(), entry.metadata()?);
            }
        } else {
            remove_existing(destination, existing)?;
            // A read-only directory could be neither filled nor removed.
            DirBuilder::new().mode(mode | 0o700).create(destination)?;
        }
        let pairs: Vec<_> = children.iter().map(|child| (child, existing_children.remove(&child.name))).collect();
        for (name, metadata) in existing_children {
            self.note_difference(&path.join(&name));
            remove_existing(&destination.join(name), Some(metadata))?;
        }
        let mirror_child = |(child, existing): (&Node, _)| {
            self.mirror_node(child, &path.join(&child.name), &destination.join(&child.name), existing, context)
        };
        Ok(pairs.into_par_iter().map(mirror_child).collect::<io::Result<Vec<_>>>()?.concat())
    }

    fn note_difference(&self, path: &Path) {
        // Tools keep their caches in hidden directories, such as `node_modules/.vite`.
        let is_cache = |name: &std::ffi::OsStr| name == "__pycache__" || name.as_encoded_bytes().starts_with(b".");
        if !path.iter().skip(1).filter(|name| *name != ".pnpm").any(is_cache) {
            self.has_replaced_file.store(true, Ordering::Relaxed);
        }
    }

    fn mirror_symlink(&self, path: &Path, destination: &Path, existing: Option<Metadata>) -> io::Result<()> {
        let source = self.checkout.join(path);
        let mut target = source.read_link()?;
        if is_external_link(path, &target) {
            target = self.map_link_target(&source, &target);
        }
        if existing.is_some() && destination.read_link().is_ok_and(|existing_target| existing_target == target) {
            return Ok(());
        }
        remove_existing(destination, existing)?;
        symlink(target, destination)
    }

    /// The last component is not resolved, so a link to a link, such as `python3`, stays one.
    fn map_link_target(&self, source: &Path, target: &Path) -> PathBuf {
        let absolute = source.parent().unwrap_or(self.checkout).join(target);
        let resolved = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
        let resolved =
            resolved().filter(|it| target.is_relative() || it.starts_with(self.checkout)).unwrap_or(absolute);
        resolved.to_str().map_or(resolved.clone(), |text| self.path_map.map_text(text).into())
    }

    fn may_have_paths(&self, path: &Path, context: DirectoryKind) -> bool {
        match context {
            DirectoryKind::Dependencies => file_names::has_installation_paths(path),
            DirectoryKind::Cache => false,
            // A checkout such as `/app` cannot be told from a URL path in arbitrary files.
            DirectoryKind::Other => self.checkout.components().count() > 2,
        }
    }

    fn copy_file(
        &self,
        path: &Path,
        destination: &Path,
        modified_at: SystemTime,
        may_have_paths: bool,
    ) -> io::Result<Metadata> {
        let source = self.checkout.join(path);
        let mut modified_at = modified_at.min(self.max_modified_at);
        let text = if may_have_paths { String::from_utf8(fs::read(&source)?).ok() } else { None };
        let text = text.filter(|text| !text.contains('\0'));
        match text.as_ref().map(|text| self.path_map.map_text(text)).filter(|mapped| Some(mapped) != text.as_ref()) {
            Some(mapped) => {
                let mut file = File::create_new(destination)?;
                file.set_permissions(source.metadata()?.permissions())?;
                file.write_all(mapped.as_bytes())?;
                modified_at = self.max_modified_at;
            }
            None => drop(reflink_copy::reflink_or_copy(&source, destination)?),
        }
        let modified_at = TimeSpec::from(modified_at.duration_since(UNIX_EPOCH).unwrap_or_default());
        utimensat(AT_FDCWD, destination, &TimeSpec::UTIME_OMIT, &modified_at, UtimensatFlags::NoFollowSymlink)?;
        destination.symlink_metadata()
    }
}

fn remove_existing(path: &Path, existing: Option<Metadata>) -> io::Result<()> {
    match existing {
        Some(metadata) if metadata.is_dir() => crate::files::remove_tree(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}
