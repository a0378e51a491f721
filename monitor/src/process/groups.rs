//! The process groups of each mark's commands. They find what has no visible mark: a process that has cleared its
//! environment, and on macOS any system binary. They are kept in files, so that a later daemon finds them too.

use std::path::PathBuf;
use std::sync::OnceLock;

use kelpie_agents::team::Process;
use kelpie_agents::text;
use nix::sys::signal::killpg;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::table::BOOT_ID;
use super::{Mark, identify};

static RECORD_DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

#[derive(Serialize, Deserialize)]
struct Group {
    id: u32,
    /// `None` if it had ended when the group was recorded.
    leader: Option<Process>,
}

impl Group {
    /// An ID is not reused while its group has a member, so another process with that ID means another group.
    fn is_alive(&self) -> bool {
        self.id > 1
            && killpg(Pid::from_raw(self.id as i32), None).is_ok()
            && identify(self.id).is_none_or(|process| Some(process) == self.leader)
    }
}

/// Without this call, no group is recorded.
pub fn set_record_directory(directory: PathBuf) {
    RECORD_DIRECTORY.get_or_init(|| directory);
}

fn get_record_path(mark: &Mark) -> Option<PathBuf> {
    let boot = || if BOOT_ID.is_empty() { format!("{:?}", sysinfo::System::boot_time()) } else { BOOT_ID.clone() };
    RECORD_DIRECTORY.get().map(|directory| directory.join(text::digest((boot(), mark))))
}

fn read_live_groups(mark: &Mark) -> Vec<Group> {
    let json = get_record_path(mark).and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    serde_json::from_str::<Vec<Group>>(&json).unwrap_or_default().into_iter().filter(Group::is_alive).collect()
}

/// `pid` has just been started as the leader of a new process group.
pub fn record_group(mark: &Mark, pid: u32) {
    let (mut groups, new_group) = (read_live_groups(mark), Group { id: pid, leader: identify(pid) });
    let Some(path) = get_record_path(mark).filter(|_| new_group.is_alive()) else { return };
    groups.push(new_group);
    if let Err(error) = std::fs::write(&path, serde_json::to_vec(&groups).unwrap_or_default()) {
        tracing::warn!("cannot record a process group in {}: {error}", path.display());
    }
}

pub(super) fn list_live_groups(mark: &Mark) -> Vec<u32> {
    read_live_groups(mark).into_iter().map(|group| group.id).collect()
}

pub(super) fn remove_record(mark: &Mark) {
    // Most marks have no record.
    let _ = get_record_path(mark).map(std::fs::remove_file);
}
