//! The user's ignored Pi configuration and Git hooks. They are copied before the worker's session opens, and so
//! before the other ignored files. Links are followed, so that the worker cannot change the originals.
#![expect(clippy::disallowed_methods, reason = "its blocking functions are called in `run_blocking`")]

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::{DirEntry, WalkDir};

use super::Worktree;
use crate::files::run_blocking;

/// What Pi reads in a project's folders.
const PI_RESOURCES: [&str; 5] = [".pi", ".agents", "AGENTS.md", "AGENTS.override.md", "CLAUDE.md"];
/// Any other large folder in `.pi` holds some package's logs or checkouts.
const LARGE_RESOURCES: [&str; 4] = ["extensions", "skills", "npm", "git"];
const MAX_SMALL_FILE_COUNT: usize = 200;
const MAX_SMALL_BYTES: u64 = 1 << 20;

fn is_small(path: &Path) -> bool {
    let files = WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let sizes: Vec<u64> =
        files.take(MAX_SMALL_FILE_COUNT + 1).map(|it| it.metadata().map_or(0, |it| it.len())).collect();
    sizes.len() <= MAX_SMALL_FILE_COUNT && sizes.iter().sum::<u64>() <= MAX_SMALL_BYTES
}

fn is_needed(entry: &DirEntry) -> bool {
    entry.path().parent().and_then(Path::file_name).is_none_or(|parent| parent != ".pi")
        || LARGE_RESOURCES.iter().any(|name| entry.file_name() == *name)
        || is_small(entry.path())
}

fn copy(path: &str, from: &Path, to: &Path) -> Result<()> {
    let mut entries = WalkDir::new(from.join(path)).follow_links(true).into_iter().filter_entry(is_needed);
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let below = entry.path().strip_prefix(from)?;
        let place = to.join(below);
        if place.symlink_metadata().is_ok_and(|taken| !taken.is_dir()) {
            continue;
        }
        fs::create_dir_all(place.parent().unwrap_or(to))?;
        // Node finds a package's dependencies from where its link leads.
        if entry.path_is_symlink() && below.parent().is_some_and(|it| it.iter().any(|name| name == "node_modules")) {
            std::os::unix::fs::symlink(entry.path().read_link()?, place)?;
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
        } else if entry.file_type().is_file() {
            match fs::copy(entry.path(), &place) {
                // Another user's file is of no use to Pi at home either, and lock files come and go.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => continue,
                copied => copied.with_context(|| format!("cannot copy {}", entry.path().display()))?,
            };
        }
    }
    Ok(())
}

impl Worktree<'_> {
    /// The user's files and folders that are copied.
    async fn configuration(&self) -> Result<Vec<String>> {
        let Ok(top) = self.repo.top.canonicalize() else { return Ok(Vec::new()) };
        let folders = self.repo.prefix.ancestors();
        let mut wanted: Vec<PathBuf> = folders.flat_map(|folder| PI_RESOURCES.map(|name| folder.join(name))).collect();
        let hooks = top.join(self.hooks_path().await?).canonicalize().unwrap_or_default();
        wanted.extend(hooks.strip_prefix(&top).ok().filter(|below| below.file_name().is_some()).map(Into::into));
        let wanted: Vec<&str> = wanted.iter().filter(|it| top.join(it).exists()).filter_map(|it| it.to_str()).collect();
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut paths = self.shared.at(&top).ignored(&wanted).await?;
        paths.retain(|path| wanted.iter().any(|wanted| Path::new(path).starts_with(wanted)));
        Ok(paths)
    }

    pub(super) async fn copy_configuration(&self) -> Result<()> {
        let paths = self.configuration().await?;
        if paths.is_empty() {
            return Ok(());
        }
        let (top, folder) = (self.repo.top.clone(), self.checkout.path.clone());
        run_blocking(move || paths.iter().try_for_each(|path| copy(path, &top, &folder))).await
    }
}
