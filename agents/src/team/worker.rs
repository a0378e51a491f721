//! The record of one delegation. It is stored as JSON in the ledger, so new fields need defaults.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::outage::RequestFailures;
use super::{Answer, Setup};
use crate::profile::HerdrSeat;
use crate::usage::Usage;
use crate::{Millis, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worker {
    /// Also the ID of its Pi session.
    pub id: String,
    /// The session that made it, and with which call.
    pub parent: String,
    pub call: String,
    /// The parent's messages that gave it work. Its letters go only to a branch that holds one of them.
    pub anchors: Vec<String>,
    pub name: String,
    pub depth: u32,
    pub todo: Option<TodoRef>,
    pub spec: Arc<Spec>,
    pub created: Millis,

    pub phase: Phase,
    /// Counts changes of phase, so that a report on an earlier phase is known to be stale.
    pub step: u64,
    pub since: Millis,
    pub briefed: bool,
    /// It was sent a message that it could not take in its current phase.
    pub resume: bool,
    /// The calls that sent it messages lately, so that a repeated call sends nothing twice.
    pub sent: Vec<String>,
    /// What the user has said to it in this run, which its parent would not know otherwise.
    pub from_user: Vec<String>,
    /// It gave an empty answer in this run, and was asked for a report.
    pub was_prodded: bool,
    /// It was told in this run that its monitors hold its report.
    pub was_reminded: bool,
    /// The latest question of one of its own workers that it was told to see to.
    pub reminded_of: Option<String>,
    /// It has been resumed, and reads no mail until its folder has its predecessors' newer work.
    pub is_catching_up: bool,
    /// Its former predecessors, whose places others have taken.
    pub displaced: Vec<String>,
    pub has_delegated: bool,
    /// Letters to it that its session cannot take, since the user has moved that to another branch.
    pub stranded: Vec<String>,

    pub process: Option<Process>,
    /// It may not share a host.
    pub alone: bool,
    pub pane: Option<Pane>,
    /// The IDs of its latest panes, by which a model may still know it.
    pub pane_ids: Vec<String>,
    /// Its last pane may still be in use, although it is Kelpie's no longer.
    pub left_pane_open: bool,
    pub checkout: Option<Checkout>,
    pub setup: Setup,
    /// Why its current phase makes no progress. That time is not working time.
    pub wait_reason: Option<WaitReason>,
    /// It is queued until its provider is available again.
    pub is_paused: bool,
    pub request_failures: Option<RequestFailures>,
    /// Its work could not be committed without a passphrase, which only `kelpie land` can ask for.
    pub needs_signature: bool,
    /// The branch that it is to land on.
    pub land_on: Option<String>,
    /// `land_on` comes from an order to land, which does not cover later work.
    pub lands_once: bool,
    pub has_landed: bool,
    /// It was sent a landing's conflict, and has not ended since.
    pub is_resolving: bool,

    pub worked: Millis,
    pub usage: Usage,
    /// Time and cost when its allowance was last renewed.
    pub renewed: (Millis, f64),
    pub repairs: u32,
    pub restarts: u32,
    /// Those of `restarts` that came since its last completed turn.
    pub consecutive_restart_count: u32,
    /// A digest of its last turn's calls and results, and how many turns in a row have had it.
    pub rut: (String, u32),
    /// The start of that digest for each of its latest turns.
    pub turn_digests: Vec<String>,
    /// The tool whose call has started in the current turn.
    pub running_tool: Option<String>,
    /// Whether it has ever called a tool, and so may have left processes behind.
    pub has_acted: bool,
    pub activity: String,
    pub percent: Option<u8>,
    pub answer: Option<Arc<Answer>>,
    /// The end of the output of its last `verify`.
    pub verify_output: Arc<str>,
    pub verified: bool,
    /// Its latest check in this run failed.
    pub owes_repair: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    /// One of `kelpie.maxConcurrentChecks`.
    CheckSlot,
    DiskSpace,
}

/// What the commands of a worker that has no editing tool may not write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReadOnlyScope {
    pub protected_paths: Vec<PathBuf>,
    /// Ignored build caches below those, which tests and linters need to write.
    pub cache_paths: Vec<PathBuf>,
}

/// What was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub assignment: String,
    pub instructions: String,
    pub model: String,
    pub thinking: String,
    pub tools: Vec<String>,
    pub reachable: Vec<String>,
    /// Neither its parent nor its role limits tools, so it may have MCP tools that are in neither list.
    pub unrestricted: bool,
    pub cwd: PathBuf,
    pub trusted: bool,
    pub fork: Option<PathBuf>,
    /// Set when it is to have a worktree.
    pub repo: Option<Repo>,
    /// Its worktree starts from the checkout's working files, and a landing changes those without a commit.
    pub includes_uncommitted: bool,
    /// Set when it has a shell, but neither an editing tool nor a worktree.
    pub read_only_scope: Option<ReadOnlyScope>,
    pub verify: Option<String>,
    /// Worker IDs.
    pub after: Vec<String>,
    pub max_cost_usd: Option<f64>,
    pub max_minutes: Option<f64>,
    pub herdr: Option<HerdrSeat>,
    pub task_dir: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TodoRef {
    pub id: String,
    pub work: String,
    /// Kelpie made it for this worker.
    pub made: bool,
}

/// The parent's checkout when the worker was created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repo {
    pub top: PathBuf,
    /// The Git folder that all its worktrees share.
    pub common: PathBuf,
    /// The worker's folder, below `top`.
    pub prefix: PathBuf,
    pub head: String,
    pub branch: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkout {
    pub path: PathBuf,
    pub branch: String,
    /// The parent's commit that it started from, and its own latest.
    pub base: String,
    pub head: String,
    pub added: u32,
    pub removed: u32,
    /// The worktree and the branch have been removed.
    pub gone: bool,
    /// Some of the ignored files that it made, and where such files go when the worktree does.
    pub ignored: Vec<String>,
    pub attic: Option<PathBuf>,
    /// The paths that the automatic commit left out, each with its reason.
    pub excluded_paths: Vec<String>,
    /// Whether the worker made any file that no commit holds and that is no dependency or cache.
    pub has_output_files: bool,
    /// Its changes to the user's branches, tags and configuration, as sentences.
    pub git_changes: Vec<String>,
    pub applied: Option<AppliedChange>,
}

/// The latest landing on the user's working files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedChange {
    /// The worker's commit whose changes the working files have.
    pub head: String,
    /// A commit whose diff is exactly what the landing changed.
    pub undo_commit: String,
}

impl Checkout {
    pub fn is_unchanged(&self) -> bool {
        self.head == self.base
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    pub id: String,
    pub tab: String,
    pub terminal: String,
    /// When the Herdr that holds this terminal started.
    #[serde(default)]
    pub run: Option<std::time::SystemTime>,
}

/// A process ID with its start time, which together prove that it is still the same process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// In seconds since the epoch. On Linux it is derived from the clock, and so changes when that is set.
    pub started: u64,
    /// On Linux: a digest of the boot and of the start time since then, which never changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_id: Option<u64>,
}

impl PartialEq for Process {
    fn eq(&self, other: &Self) -> bool {
        self.pid == other.pid
            && self.start_id.zip(other.start_id).map_or(self.started == other.started, |(a, b)| a == b)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Made with `send: false`.
    Prepared,
    /// Its predecessors have not all succeeded.
    Held,
    #[default]
    Queued,
    Running,
    Asking(Question),
    /// It has stopped, but its own workers or monitors have not.
    Waiting,
    Restarting(Millis),
    /// Its work is being committed and verified.
    Checking,
    Landing,
    Stopping(Ending),
    Ended(Ending),
    Closing {
        ending: Ending,
        discard: bool,
    },
    Closed(Ending),
}

impl Phase {
    /// It will get to an ending, or to a question, without a further order.
    pub fn is_underway(&self) -> bool {
        use Phase::{Checking, Landing, Queued, Restarting, Running, Stopping, Waiting};
        matches!(self, Queued | Running | Waiting | Restarting(_) | Checking | Landing | Stopping(_))
    }

    pub fn is_active(&self) -> bool {
        self.is_underway() || matches!(self, Self::Asking(_) | Self::Closing { .. })
    }

    pub fn holds_slot(&self) -> bool {
        matches!(self, Self::Running | Self::Restarting(_) | Self::Checking)
    }

    /// Its Pi session should be open.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Running | Self::Asking(_))
    }

    /// Its session may be in the middle of a turn, as it still is while queued after a question.
    pub(crate) fn may_act(&self) -> bool {
        self.is_live() || *self == Self::Queued
    }

    pub fn ending(&self) -> Option<&Ending> {
        match self {
            Self::Ended(ending) | Self::Closing { ending, .. } | Self::Closed(ending) => Some(ending),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    /// The call or dialog that waits for the answer.
    pub key: String,
    pub text: String,
    /// Set when an extension asks. Only the user may answer.
    pub dialog: Option<Dialog>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Dialog {
    Confirm,
    Select { options: Vec<String> },
    Input { prefill: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Verified,
    Landed,
    /// Good work that could not be landed safely.
    Kept,
    Incomplete,
    Failed,
    Stopped,
}

impl Outcome {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Done | Self::Verified | Self::Landed | Self::Kept)
    }

    pub fn name(self) -> &'static str {
        ["done", "verified", "landed", "not landed", "incomplete", "failed", "stopped"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
    /// The parent ended it and needs no notice.
    #[serde(default)]
    pub silent: bool,
}

impl Ending {
    pub fn new(outcome: Outcome, reason: impl AsRef<str>) -> Self {
        Self { outcome, reason: text::cut(&text::plain(reason.as_ref().trim()), 8000), silent: false }
    }
}

impl Worker {
    /// The handle that `wanted` stands for, as `CSV encoder` does for `CSV-encoder`.
    pub fn name_from(wanted: &str) -> String {
        text::slug(&text::plain(wanted), |c| c.is_alphanumeric() || c == '_')
    }

    pub(super) fn enter(&mut self, phase: Phase, now: Millis) {
        self.clock(now);
        self.phase = phase;
        self.step += 1;
        self.wait_reason = None;
        self.is_paused = false;
    }

    /// Adds the time worked so far to the record, where a crash cannot lose it.
    pub(super) fn clock(&mut self, now: Millis) {
        self.worked = self.worked_at(now);
        self.since = now;
    }

    pub fn worked_at(&self, now: Millis) -> Millis {
        let working = matches!(self.phase, Phase::Running | Phase::Checking)
            && !self.is_setting_up()
            && self.wait_reason.is_none();
        self.worked + if working { now.saturating_sub(self.since) } else { 0 }
    }

    pub(crate) fn brief_id(&self) -> String {
        format!("brief-{}", self.id)
    }

    pub(super) fn needs_check(&self) -> bool {
        self.spec.repo.is_some() || self.spec.verify.is_some()
    }

    pub(super) fn comes_after(&self, id: &str) -> bool {
        self.spec.after.iter().any(|earlier| earlier == id)
    }

    pub fn has_shell(&self) -> bool {
        self.spec.tools.iter().chain(&self.spec.reachable).any(|tool| tool == "bash")
    }

    pub fn can_edit(&self) -> bool {
        self.spec.tools.iter().chain(&self.spec.reachable).any(|tool| crate::tools::is_editing_tool(tool))
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closing { .. } | Phase::Closed(_))
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.phase.ending().map(|ending| ending.outcome)
    }

    /// Its outcome as people and models are told it. A landing of nothing must not pass for delivered work.
    pub fn outcome_name(&self) -> Option<&'static str> {
        let outcome = self.outcome()?;
        let is_empty = outcome == Outcome::Landed && self.changed_nothing() && !self.has_landed;
        Some(if is_empty { "unchanged" } else { outcome.name() })
    }

    /// Only a success is sure to have had all its files committed.
    pub(super) fn changed_nothing(&self) -> bool {
        self.has_succeeded() && self.checkout.as_ref().is_some_and(Checkout::is_unchanged)
    }

    /// It has succeeded, with changes that only its own branch holds.
    pub(super) fn has_unlanded_success(&self) -> bool {
        self.spec.repo.is_some()
            && self.has_succeeded()
            && self.outcome() != Some(Outcome::Landed)
            && !self.changed_nothing()
    }

    /// Without a worktree, it sees a predecessor's code only once that has landed.
    pub(super) fn cannot_see(&self, earlier: &Self) -> bool {
        self.spec.repo.is_none() && earlier.has_unlanded_success()
    }

    /// The refusal of an order to land it before it has ended.
    pub fn too_early_to_land(&self) -> String {
        format!("{} is {}. Only a finished worker can be landed.", self.name, self.state())
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome().is_some_and(Outcome::is_success)
    }

    /// Its worktree, while that exists.
    pub fn worktree(&self) -> Option<&Checkout> {
        self.checkout.as_ref().filter(|checkout| !checkout.gone)
    }

    pub fn folder(&self) -> PathBuf {
        match (&self.checkout, &self.spec.repo) {
            (Some(checkout), Some(repo)) => checkout.path.join(&repo.prefix).components().collect(),
            _ => self.spec.cwd.clone(),
        }
    }

    pub fn title(&self) -> String {
        text::gist(&self.spec.assignment, 100)
    }

    pub fn has_had_pane(&self, id: &str) -> bool {
        self.pane_ids.iter().any(|own| own == id)
    }

    pub fn monitor_id(&self) -> String {
        format!("agent-{}", self.name)
    }

    pub fn state(&self) -> &'static str {
        match &self.phase {
            Phase::Prepared => "prepared",
            Phase::Held => "held",
            Phase::Queued if self.is_paused => "paused",
            Phase::Queued => "queued",
            Phase::Running | Phase::Checking if self.is_setting_up() => "setting up",
            Phase::Running if self.repairs > 0 => "repairing",
            Phase::Running => "working",
            Phase::Asking(_) => "asking",
            Phase::Waiting => "waiting",
            Phase::Restarting(_) => "restarting",
            Phase::Checking => "checking",
            Phase::Landing => "landing",
            Phase::Stopping(_) => "stopping",
            Phase::Ended(_) => self.outcome_name().unwrap_or_default(),
            Phase::Closing { .. } | Phase::Closed(_) => "closed",
        }
    }
}
