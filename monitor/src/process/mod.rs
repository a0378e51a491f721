//! Finding and ending the processes that Kelpie is responsible for, and no others.
//!
//! A process belongs to a [`Mark`] if its environment has that variable, which survives `setsid` and the death of
//! its parent, if it is in a process group that was recorded for the mark, or if it descends from such a process.

mod groups;
mod table;

use std::path::Path;
use std::time::{Duration, Instant};

use kelpie_agents::team::Process;
use nix::sys::signal::{Signal, kill};

pub use groups::{record_group, set_record_directory};
pub use table::identify;
use table::{ProcessTable, get_identity, get_variable, is_shared_server};

const TERMINATION_GRACE_PERIOD: Duration = Duration::from_secs(2);
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(15);
/// These run for as long as an editor or a pager does, and take no lock.
const READ_ONLY_GIT_COMMANDS: [&str; 6] =
    ["cat-file", "log", "diff", "show", "fsmonitor--daemon", "credential-cache--daemon"];

/// One variable of an environment.
#[derive(Clone, Debug, Hash)]
pub struct Mark {
    pub name: &'static str,
    pub value: String,
}

impl Mark {
    pub const KELPIE_VARIABLE: &str = "KELPIE_MARK";
    pub const SESSION_VARIABLE: &str = "PI_SESSION_ID";

    /// For processes that Kelpie starts.
    pub fn new(kind: &str, id: &str) -> Self {
        Self { name: Self::KELPIE_VARIABLE, value: format!("{kind}-{id}") }
    }

    /// Every process of a test or of the demo has its home directory.
    pub fn home(directory: &Path) -> Self {
        Self { name: "HOME", value: directory.to_string_lossy().into() }
    }

    /// Pi puts this on every command that a session's shell tool runs.
    pub fn session(id: &str) -> Self {
        Self { name: Self::SESSION_VARIABLE, value: id.into() }
    }

    fn is_on(&self, process: &sysinfo::Process) -> bool {
        get_variable(process, self.name) == Some(&self.value)
    }
}

pub fn is_alive(process: Process) -> bool {
    identify(process.pid) == Some(process)
}

fn send_signal(pid: u32, signal: Signal) {
    // The process may have ended since it was listed.
    let _ = kill(nix::unistd::Pid::from_raw(pid as i32), signal);
}

pub fn kill_if_same(process: Process) {
    if is_alive(process) {
        send_signal(process.pid, Signal::SIGKILL);
    }
}

/// Every process with one of `marks` in its environment, and their descendants.
pub fn marked(marks: &[Mark]) -> Vec<Process> {
    ProcessTable::read().find_tree(|process| marks.iter().any(|mark| mark.is_on(process)), |_| false)
}

/// The processes of `marks` and the trees of `known_processes`, except for servers that the user may share.
fn find_owned_processes(marks: &[Mark], known_processes: &[Process]) -> Vec<Process> {
    let group_ids: Vec<u32> = marks.iter().flat_map(groups::list_live_groups).collect();
    let is_in_group = |process: &sysinfo::Process| {
        let group_id = || nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(process.pid().as_u32() as i32)));
        !group_ids.is_empty() && group_id().is_ok_and(|id| group_ids.contains(&(id.as_raw() as u32)))
    };
    let is_known = |process: &sysinfo::Process| {
        known_processes.iter().any(|known| known.pid == process.pid().as_u32() && *known == get_identity(process))
    };
    let is_root = |process: &sysinfo::Process| {
        marks.iter().any(|mark| mark.is_on(process)) || is_known(process) || is_in_group(process)
    };
    ProcessTable::read().find_tree(is_root, is_shared_server)
}

/// Call it before their parents are killed: a child with neither the mark nor the group is found only through those.
pub async fn list_processes(marks: Vec<Mark>) -> Vec<Process> {
    tokio::task::spawn_blocking(move || find_owned_processes(&marks, &[])).await.unwrap_or_default()
}

/// Sends SIGTERM to the processes of `marks` and to `known_processes`, waits, and kills those that remain.
/// Returns whether there were any.
pub async fn terminate_processes(marks: Vec<Mark>, mut known_processes: Vec<Process>) -> bool {
    let terminate = move || {
        let (start, mut signalled) = (Instant::now(), Vec::new());
        while start.elapsed() < KILL_TIMEOUT {
            let alive = find_owned_processes(&marks, &known_processes);
            if alive.is_empty() {
                break;
            }
            for process in alive {
                if start.elapsed() >= TERMINATION_GRACE_PERIOD {
                    send_signal(process.pid, Signal::SIGKILL);
                } else if !signalled.contains(&process) {
                    send_signal(process.pid, Signal::SIGTERM);
                    signalled.push(process);
                    // The ancestor through which it was found may end first.
                    known_processes.push(process);
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        marks.iter().for_each(groups::remove_record);
        !signalled.is_empty()
    };
    tokio::task::spawn_blocking(terminate).await.unwrap_or_default()
}

pub async fn sweep(marks: Vec<Mark>) {
    terminate_processes(marks, Vec::new()).await;
}

/// False if some process still matches after `timeout`.
async fn wait_for_exit(timeout: Duration, matches: impl Fn(&sysinfo::Process) -> bool + Send + 'static) -> bool {
    let wait = move || {
        let start = Instant::now();
        while !ProcessTable::read().find_tree(&matches, |_| false).is_empty() {
            if start.elapsed() >= timeout {
                return false;
            }
            std::thread::sleep(POLL_INTERVAL * 4);
        }
        true
    };
    tokio::task::spawn_blocking(wait).await.unwrap_or_default()
}

/// Waits, up to `timeout`, for marked processes with this `argument` to end by themselves.
pub async fn outwait(argument: &'static str, mark: Mark, timeout: Duration) {
    wait_for_exit(timeout, move |process| mark.is_on(process) && process.cmd().iter().any(|it| it == argument)).await;
}

/// Waits until no Git process that could hold a lock runs in `directory`. False if one does after `timeout`.
pub async fn wait_for_git_exit(directory: &Path, timeout: Duration) -> bool {
    let directory = directory.canonicalize().unwrap_or(directory.into());
    let may_hold_lock = move |process: &sysinfo::Process| {
        process.name() == "git"
            && process.cwd().is_some_and(|cwd| cwd.starts_with(&directory))
            && !process.cmd().iter().any(|argument| READ_ONLY_GIT_COMMANDS.iter().any(|command| argument == *command))
    };
    wait_for_exit(timeout, may_hold_lock).await
}

/// The marks on process `pid` and on its ancestors. One that runs in a shared server, such as tmux, has merely
/// inherited those of whoever started the server.
pub async fn list_inherited_marks(pid: u32) -> Vec<Mark> {
    let list_marks = move || {
        let mut marks = Vec::new();
        table::visit_ancestors(pid, |process| {
            let find_mark = |name| Some(Mark { name, value: get_variable(process, name)?.into() });
            let own_marks = [Mark::KELPIE_VARIABLE, Mark::SESSION_VARIABLE].into_iter().filter_map(find_mark);
            let own_marks: Vec<Mark> = own_marks.collect();
            if is_shared_server(process) {
                marks.retain(|mark: &Mark| !own_marks.iter().any(|own| own.value == mark.value));
                return false;
            }
            marks.extend(own_marks);
            true
        });
        marks
    };
    tokio::task::spawn_blocking(list_marks).await.unwrap_or_default()
}

/// How a process ended, to follow its name in a sentence.
pub fn describe(status: std::process::ExitStatus) -> String {
    use std::os::unix::process::ExitStatusExt;
    match (status.code(), status.signal().and_then(|number| Signal::try_from(number).ok())) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(signal)) => format!("was killed by {signal}"),
        _ => "was killed".into(),
    }
}
