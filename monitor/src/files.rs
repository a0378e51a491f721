//! Reading the files that users and workers write.
#![expect(clippy::disallowed_methods, reason = "these are the blocking functions, and their wrappers")]

use std::cmp::Reverse;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use kelpie_agents::profile::Profile;
use kelpie_agents::roles::{self, Roles};
use kelpie_agents::{text, transcript};
use walkdir::{DirEntry, WalkDir};

const MAX_ROLE_BYTES: u64 = 100_000;
const MAX_ROLE_DEPTH: usize = 5;
const TRANSCRIPT_BYTES: u64 = 512 * 1024;

/// Sorted, and empty if `directory` cannot be read.
pub fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Runs file operations off the thread that the actors share.
pub async fn run_blocking<T: Send + 'static>(job: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(job).await?
}

/// [`list_directory`], off the actors' thread.
pub async fn read_entries(directory: &Path) -> Vec<PathBuf> {
    let directory = directory.to_owned();
    tokio::task::spawn_blocking(move || list_directory(&directory)).await.unwrap_or_default()
}

/// [`remove_tree`], off the actors' thread.
pub async fn delete_tree(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_err() {
        return Ok(());
    }
    let path = path.to_owned();
    run_blocking(move || remove_tree(&path).with_context(|| format!("cannot remove {}", path.display()))).await
}

/// [`roles`], off the actors' thread.
pub async fn load_roles(profile: &Profile) -> Roles {
    let profile = profile.clone();
    tokio::task::spawn_blocking(move || roles(&profile)).await.unwrap_or_default()
}

/// [`tail`], off the actors' thread.
pub async fn load_tail(path: PathBuf, byte_count: u64) -> String {
    tokio::task::spawn_blocking(move || tail(&path, byte_count)).await.unwrap_or_default()
}

/// The latest part of a worker's session.
pub async fn load_transcript(session: PathBuf) -> Vec<transcript::Line> {
    tokio::task::spawn_blocking(move || transcript::read(&tail(&session, TRANSCRIPT_BYTES))).await.unwrap_or_default()
}

/// Whether the file system of `path` has so little space that a failure there is probably due to that.
#[allow(clippy::unnecessary_cast, reason = "the types are narrower on macOS")]
pub fn is_disk_nearly_full(path: &Path) -> bool {
    const MIN_FREE_BYTES: u64 = 16 << 20;
    nix::sys::statvfs::statvfs(path).is_ok_and(|file_system| {
        let [free, total] = [file_system.blocks_available(), file_system.blocks()]
            .map(|block_count| block_count as u64 * file_system.fragment_size() as u64);
        free < MIN_FREE_BYTES.min(total / 50)
    })
}

/// The canonical path of the file that a write to `path` would create or change.
pub fn resolve_path(path: &Path) -> PathBuf {
    const MAX_LINK_COUNT: usize = 40;
    let (mut path, mut missing_names) = (path.to_owned(), Vec::new());
    for _ in 0..MAX_LINK_COUNT + path.components().count() {
        if let Ok(canonical) = path.canonicalize() {
            path = canonical;
            break;
        } else if let Ok(target) = path.read_link() {
            path = path.parent().unwrap_or(&path).join(target);
        } else {
            missing_names.extend(path.file_name().map(ToOwned::to_owned));
            path.pop();
        }
    }
    path.extend(missing_names.iter().rev());
    path
}

/// Removes a file, a link or a directory, if there is one. Read-only subdirectories are removed too.
pub fn remove_tree(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            for directory in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
                std::fs::set_permissions(directory.path(), PermissionsExt::from_mode(0o700))?;
            }
            std::fs::remove_dir_all(path)
        }),
        _ => std::fs::remove_file(path),
    }
}

/// The Markdown files below a folder. Those nearest to it come last, and so win.
fn markdown_below(folder: &Path) -> Vec<DirEntry> {
    let is_searched = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(name.starts_with('.') || name == "node_modules")
    };
    let is_markdown = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        entry.file_type().is_file() && name.ends_with(".md") && !name.ends_with(".chain.md")
    };
    let walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_ROLE_DEPTH).sort_by_file_name();
    let mut files: Vec<_> = walk.into_iter().filter_entry(is_searched).flatten().filter(is_markdown).collect();
    files.sort_by_key(|file| Reverse(file.depth()));
    files
}

pub fn roles(profile: &Profile) -> Roles {
    let project = profile.trusted.then(|| profile.cwd.join(".pi/agents"));
    let folders = [profile.agent_dir.join("agents")].into_iter().chain(project);
    let read = |path: &Path| {
        ensure!(path.metadata()?.len() <= MAX_ROLE_BYTES, "it is larger than the limit of {MAX_ROLE_BYTES} bytes");
        Ok(std::fs::read_to_string(path)?)
    };
    Roles::new(folders.flat_map(|folder| markdown_below(&folder)).filter_map(|file| {
        let source = read(file.path()).map_err(|error| error.to_string());
        // Subfolders also hold a collection's README and notes.
        let is_note = file.depth() > 1 && source.as_deref().is_ok_and(|source| !roles::has_front_matter(source));
        (!is_note).then(|| (file.path().to_string_lossy().into(), source))
    }))
}

/// The last `bytes` of a file, or nothing if it cannot be read.
pub fn tail(path: &Path, bytes: u64) -> String {
    let read = || {
        let (mut file, mut end) = (File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        file.take(bytes).read_to_end(&mut end).map(|_| end)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}

/// A session's artifact folder below the repository's `var`, made if it has none.
pub async fn prepare_artifact_directory(repository: PathBuf, session: String) -> Result<PathBuf> {
    run_blocking(move || artifact_folder(&repository, &session)).await
}

fn artifact_folder(repository: &Path, session: &str) -> Result<PathBuf> {
    const MAX_FOLDERS: usize = 20_000;
    let is_safe = session.starts_with(|c: char| c.is_ascii_alphanumeric())
        && session.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(is_safe, "the session ID \"{}\" cannot name a folder", text::line(session));
    let var = repository.canonicalize()?.join("var");
    ensure!(!var.is_symlink(), "{} is a link, which could lead out of the repository", var.display());
    let (mut found, mut pending, mut visited) = (Vec::new(), vec![var.clone()], 0);
    while let Some(folder) = pending.pop().filter(|_| visited < MAX_FOLDERS) {
        visited += 1;
        for path in list_directory(&folder).into_iter().filter(|path| path.is_dir() && !path.is_symlink()) {
            if path.ends_with(session) { found.push(path) } else { pending.push(path) }
        }
    }
    match &found[..] {
        [] => {
            let folder = var.join(session);
            ensure!(!folder.is_symlink(), "{} is a link, which could lead out of the repository", folder.display());
            std::fs::create_dir_all(&folder)?;
            Ok(folder)
        }
        [folder] => Ok(folder.clone()),
        several => bail!(
            "this session has several folders: {}",
            text::listing(several.iter().map(|path| path.to_string_lossy()))
        ),
    }
}
