//! Which tools a session is offered, and the part of the system prompt that explains them.
//! Both depend only on settings, tools and role files, so that the provider's cache holds.

use std::fmt::Write;

use crate::profile::Profile;
use crate::roles::Roles;
use crate::settings::Tracking;
use crate::team::Worker;
use crate::text;
use crate::tools::{self, Family, TOOLS};

const TASKS: &str = "Use task_list for your own steps when a request has three or more, or several asks or \
phases. Send the first list with your first action, keeping every ask and its exact commands. Update it when a \
task ends, blocks or changes, not per call; complete only what you verified; reconcile before your final answer.";

const LONG_WORK: &str = "Use works and todos only for what spans requests; never put one thing in both lists.";

const EVERY_REQUEST: &str = "Track every request that starts or continues work, however small: find or create \
its work, bring its todos up to date, mark the current todo active before you attempt it, and set statuses \
afterwards. Delegate only a bounded outcome with its own files and ready inputs, when parallel work or expertise \
outweighs the coordination; small or tightly coupled changes keep one owner, and integration stays with you. \
Reassess when the scope changes. Keep a work active only while something in it can proceed, and set records \
active again when their wait is over. Base completionPercent on verified effort, give the evidence and what \
remains in taskInfo, and never raise it without new evidence.";

const TODOS: &str = "Start taskInfo with `owner: self` or `owner: delegate` and why. Mark waiting records \
blocked, naming what frees them. On long todos update completionPercent every 5-10 steps. Change no records or \
monitors during /ask or a side conversation.";

const WORKER_BOOKS: &str = "Before the assigned work, create or resume a work and a todo in your own session, \
and give their IDs in your report. Your parent's IDs are context only. If you cannot get real IDs, stop and say so.";

const IMPLEMENT: &str = "Carry out every work through the `implement` skill; if it is already active, do not \
invoke it again. It adds no authority: planning, research and review stay so, and other skills' limits hold. \
First read it, get your session ID by running `echo $PI_SESSION_ID` yourself (it must match \
[A-Za-z0-9][A-Za-z0-9_-]*), and have real work and todo IDs; lacking any of these, report that instead of \
guessing. Artifacts go in var/<sessionId>/<workId>/<taskId>/ of the repository; a worker appends its own three \
beneath the taskDir that its parent passes to AgentCreate. Resolved paths, symlinks included, must stay inside \
var/. Note paths in taskInfo and in reports. Never move old artifacts, or overwrite one only because its IDs match.";

const DELEGATION: &str = "Delegate when asked to, or for sizeable parts that can run apart; do small or coupled \
work yourself. Workers that edit in parallel each need a worktree. Kelpie makes and updates \
workers' todos. While workers run, do other work or end your turn. A result of done is unchecked; verified passed \
verify; landed is on your branch.";

pub fn offered_tools(tracking: Tracking, in_herdr: bool, worker: Option<&Worker>) -> Vec<String> {
    let offered = |family| match family {
        Family::Tasks => worker.is_some() || matches!(tracking, Tracking::Both | Tracking::Tasks),
        Family::Works => matches!(tracking, Tracking::Both | Tracking::Works),
        Family::Agents | Family::Monitors => true,
        Family::Herdr => in_herdr,
        Family::Worker => worker.is_some(),
    };
    let granted = |name: &str| worker.is_none_or(|worker| worker.spec.tools.iter().any(|tool| tool == name));
    TOOLS.iter().filter(|tool| offered(tool.family) && granted(tool.name)).map(|tool| tool.name.into()).collect()
}

pub fn tracks_works(profile: &Profile) -> bool {
    tools::names(Family::Works).all(|name| profile.has_tool(name))
}

pub fn guidance(tracking: Tracking, profile: &Profile, roles: &Roles, worker: Option<&Worker>) -> String {
    let mut parts: Vec<String> = Vec::new();
    let has_tasks = profile.has_tool("task_list") && tracking != Tracking::Works;
    if has_tasks {
        parts.push(TASKS.into());
    }
    if tracks_works(profile) {
        parts.push(format!("{} {TODOS}", if has_tasks { LONG_WORK } else { EVERY_REQUEST }));
        parts.extend((worker.is_some() && !has_tasks).then(|| WORKER_BOOKS.into()));
        parts.extend(profile.commands.iter().any(|name| name == "skill:implement").then(|| IMPLEMENT.into()));
    }
    if profile.has_tool("AgentCreate") {
        let roles = roles.roles.iter().map(|role| match text::gist(&role.description, 100) {
            about if about.is_empty() => role.name.clone(),
            about => format!("{} ({about})", role.name),
        });
        parts.push(format!("{DELEGATION} Roles: {}.", text::listing(roles)));
    }
    parts.extend(worker.map(standing_orders));
    parts.join("\n")
}

/// A JavaScript pattern whose group `hit` finds the shell commands that a worker is refused, and what it is told.
pub fn forbidden_commands(worker: &Worker) -> Option<(String, String)> {
    let inert = r#"(?<![^\s;&|(])#.*|\\[^]|"(?:\\[^]|[^"\\])*"|'[^']*'|<<-?\s*['"]?(?<end>\w+)[^]*?\n\s*\k<end>\b"#;
    let start = r"(?:^|[;&|({\n]|\b(?:then|do|else|if) )[ \t]*";
    let stash = r"git\s+(?:-[Cc]\s+\S+\s+)*stash(?![\w-])(?!\s+(?:list|show|create))";
    let why = "Nothing was run. The stash is shared with the user and other workers, so you could take their work or \
               lose yours. Commit instead, and read other versions with `git show` or `git archive`.";
    worker.spec.repo.as_ref().map(|_| (format!("{inert}|{start}(?<hit>{stash})"), why.into()))
}

fn standing_orders(worker: &Worker) -> String {
    let spec = &worker.spec;
    let mut out = String::from(
        "You are a worker: another agent gave you an assignment. Your last message is all that it receives, so \
         make that a complete, short report of what you did, found and left undone.",
    );
    if spec.repo.is_some() {
        out += " Your folder is a Git worktree of your own: work only there, on its branch. If you are given a \
                path in another checkout of this repository, change that file in your folder instead. Whenever you \
                stop, Kelpie commits what you leave uncommitted, and merges for you. It has copies of the user's \
                installed dependencies and other ignored files, so install only what you add. Submodules are not \
                checked out. For servers, use the ten ports from $KELPIE_PORT.";
    }
    if spec.read_only_scope.is_some() {
        out += " The project's files are read-only for you.";
    }
    if spec.includes_uncommitted {
        out += " The commit that you start from holds the user's uncommitted changes, which `git show` lists.";
    }
    if let Some(verify) = &spec.verify {
        let _ = write!(out, " When you stop, Kelpie runs this command, which must pass: {verify}");
    }
    if let Some(folder) = &spec.task_dir {
        let _ = write!(out, "\nYour parent's taskDir: {folder}");
    }
    if !spec.instructions.is_empty() {
        let _ = write!(out, "\n\n{}", spec.instructions);
    }
    out
}
