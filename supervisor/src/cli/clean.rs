//! `clean`: removes the worktrees that hold nothing of their own, and shows the disk space that Kelpie uses.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use kelpie_monitor::files::list_directory;
use kelpie_monitor::workspace::measure_disk_use;
use serde_json::json;

use super::look::current;
use super::order::give;
use super::say;
use crate::ledger::Ledger;
use crate::paths::Paths;
use crate::protocol::Order;

/// The worktrees that the ledger does not know, as after it has been replaced. They may hold work.
pub fn list_unrecorded_worktrees(paths: &Paths) -> Result<Vec<PathBuf>> {
    let directories = list_directory(&paths.get_worktree_directory());
    let teams = current(&Ledger::read(&paths.ledger())?)?;
    let is_recorded =
        |directory: &PathBuf| teams.iter().flat_map(|team| &team.workers).any(|it| directory.ends_with(&it.id));
    let contents = directories.iter().filter(|directory| !is_recorded(directory)).flat_map(|it| list_directory(it));
    Ok(contents.filter(|path| path.join(".git").is_file()).collect())
}

pub fn run(paths: &Paths, json: bool) -> Result<()> {
    let teams = current(&Ledger::read(&paths.ledger())?)?;
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for worker in teams.iter().flat_map(|team| &team.workers) {
        let Some(checkout) = worker.worktree() else { continue };
        let byte_count = measure_disk_use(checkout.path.parent().unwrap_or(&checkout.path));
        let kept = give(paths, &worker.id, Order::Clean).err().map(|reason| reason.to_string());
        let (name, size, branch, path) = (&worker.name, ByteSize(byte_count), &checkout.branch, &checkout.path);
        lines.push(match (&kept, checkout.attic.as_ref().filter(|backup| backup.exists())) {
            (Some(reason), _) => format!("kept     {name}: {reason}. {size}, branch {branch}, in {}", path.display()),
            (None, Some(backup)) => format!("removed  {name}: {size}. Its ignored files are in {}", backup.display()),
            (None, None) => format!("removed  {name}: {size}"),
        });
        rows.push(
            json!({ "id": worker.id, "name": name, "branch": branch, "path": path, "kept": kept, "bytes": byte_count }),
        );
    }
    for path in list_unrecorded_worktrees(paths)? {
        let (reason, byte_count) =
            ("it is not in the ledger. `git worktree remove` deletes it", measure_disk_use(&path));
        lines.push(format!("kept     {}: {reason}. {}", path.display(), ByteSize(byte_count)));
        rows.push(
            json!({ "id": null, "name": null, "branch": null, "path": path, "kept": reason, "bytes": byte_count }),
        );
    }
    let cache = paths.get_dependency_cache();
    let cache_byte_count = if cache.0.exists() { measure_disk_use(&cache.0) } else { 0 };
    let has_cache_entries = !list_directory(&cache.0).is_empty();
    cache.evict_entries(0)?;
    if json {
        return say(serde_json::to_string(&rows)?);
    }
    if lines.is_empty() {
        lines.push("There are no worktrees.".into());
    }
    if has_cache_entries {
        lines.push(format!("removed  dependencies that were kept for reuse: {}", ByteSize(cache_byte_count)));
    }
    let session_files = list_directory(&paths.home.join("sessions")).into_iter().flat_map(|it| list_directory(&it));
    for backup in session_files.filter(|path| path.extension().is_some_and(|extension| extension == "ignored")) {
        lines.push(format!("saved    ignored files: {}, in {}", ByteSize(measure_disk_use(&backup)), backup.display()));
    }
    lines.push(format!("Kelpie uses {} in {}", ByteSize(measure_disk_use(&paths.home)), paths.home.display()));
    say(lines.join("\n"))
}
