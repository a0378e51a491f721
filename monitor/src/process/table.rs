//! Reads the system's process table.

use std::collections::HashSet;
use std::sync::LazyLock;

use kelpie_agents::team::Process;
use kelpie_agents::text;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// The first client starts one of these, and later ones, such as the user's, then use it too.
const SHARED_SERVERS: [&str; 8] = ["tmux", "screen", "zellij", "herdr", "gpg-agent", "keyboxd", "dirmngr", "scdaemon"];
const MAX_ANCESTOR_COUNT: usize = 64;

/// Empty where the system has none.
pub(super) static BOOT_ID: LazyLock<String> =
    LazyLock::new(|| std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());

fn read_processes(which: ProcessesToUpdate, details: UpdateKind) -> Option<System> {
    let mut system = System::new().ok()?;
    let kind = ProcessRefreshKind::nothing().without_tasks().with_environ(details).with_cmd(details).with_cwd(details);
    system.refresh_processes_specifics(which, true, kind);
    Some(system)
}

fn is_running(process: &sysinfo::Process) -> bool {
    !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
}

/// Linux counts a start time in clock ticks since the boot, in field 22 of `stat`.
fn read_start_id(pid: u32) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let start_ticks = stat.rsplit_once(") ")?.1.split(' ').nth(19)?;
    u64::from_str_radix(&text::digest((&*BOOT_ID, start_ticks)), 16).ok()
}

pub(super) fn get_identity(process: &sysinfo::Process) -> Process {
    let pid = process.pid().as_u32();
    Process { pid, started: process.start_time(), start_id: read_start_id(pid) }
}

pub fn identify(pid: u32) -> Option<Process> {
    let system = read_processes(ProcessesToUpdate::Some(&[Pid::from_u32(pid)]), UpdateKind::Never)?;
    system.process(Pid::from_u32(pid)).filter(|process| is_running(process)).map(get_identity)
}

pub(super) fn get_variable<'a>(process: &'a sysinfo::Process, name: &str) -> Option<&'a str> {
    process.environ().iter().find_map(|entry| entry.to_str()?.strip_prefix(name)?.strip_prefix('='))
}

/// Linux names tmux's server `tmux: server`, and its clients `tmux: client`.
pub(super) fn is_shared_server(process: &sysinfo::Process) -> bool {
    let name = process.name().to_string_lossy().to_lowercase();
    SHARED_SERVERS.contains(&name.trim_end_matches(": server"))
}

/// Calls `visit` on `pid` and on each ancestor, until it returns false.
pub(super) fn visit_ancestors(pid: u32, mut visit: impl FnMut(&sysinfo::Process) -> bool) {
    let mut read_parent = |pid: Pid| {
        let system = read_processes(ProcessesToUpdate::Some(&[pid]), UpdateKind::Always)?;
        system.process(pid).filter(|process| visit(process))?.parent()
    };
    std::iter::successors(Some(Pid::from_u32(pid)), |pid| read_parent(*pid)).take(MAX_ANCESTOR_COUNT).for_each(drop);
}

pub(super) struct ProcessTable(Option<System>);

impl ProcessTable {
    pub fn read() -> Self {
        Self(read_processes(ProcessesToUpdate::All, UpdateKind::Always))
    }

    /// A worker may have started this daemon, which makes it and all its children that worker's descendants.
    fn list_others(&self) -> impl Iterator<Item = &sysinfo::Process> {
        let processes = self.0.iter().flat_map(|system| system.processes().values());
        processes.filter(|process| process.pid().as_u32() != std::process::id())
    }

    fn find_tree_ids(&self, is_root: impl Fn(&sysinfo::Process) -> bool) -> HashSet<Pid> {
        let mut found: HashSet<Pid> = self.list_others().filter(|it| is_root(it)).map(|it| it.pid()).collect();
        loop {
            let children = self.list_others().filter(|it| it.parent().is_some_and(|parent| found.contains(&parent)));
            let new_ids: Vec<Pid> = children.map(|it| it.pid()).filter(|pid| !found.contains(pid)).collect();
            if new_ids.is_empty() {
                return found;
            }
            found.extend(new_ids);
        }
    }

    /// The running processes that `is_root` selects, with their descendants, less the subtrees that `is_exempt` selects.
    pub fn find_tree(
        &self,
        is_root: impl Fn(&sysinfo::Process) -> bool,
        is_exempt: impl Fn(&sysinfo::Process) -> bool,
    ) -> Vec<Process> {
        let tree = self.find_tree_ids(is_root);
        let exempt = self.find_tree_ids(|process| tree.contains(&process.pid()) && is_exempt(process));
        let members = self.list_others().filter(|it| tree.contains(&it.pid()) && !exempt.contains(&it.pid()));
        members.filter(|process| is_running(process)).map(get_identity).collect()
    }
}
