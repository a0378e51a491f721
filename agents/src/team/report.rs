//! What Kelpie writes to models about workers: briefs going down, reports going up.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{AppliedChange, By, Outcome, Phase, Team, WaitReason, Worker};
use crate::{Millis, text};

impl Team {
    pub(super) fn brief_for(&self, worker: &Worker) -> String {
        let mut out = String::new();
        if worker.spec.fork.is_some() {
            out += "[Kelpie] The conversation above is your parent's. You are now a worker, with this assignment alone:\n\n";
        }
        for earlier in self.predecessors(worker) {
            let outcome = earlier.outcome_name().unwrap_or_default();
            let _ = write!(
                out,
                "[Kelpie] {} came before you ({outcome}). Its report:\n{}\n\n",
                earlier.name,
                words(earlier)
            );
        }
        if !worker.spec.after.is_empty() {
            out += "[Kelpie] Your assignment:\n";
        }
        out + &worker.spec.assignment
    }

    /// What it is doing, waits for or ended with, in a few words.
    pub fn detail(&self, worker: &Worker, now: Millis) -> String {
        match &worker.phase {
            Phase::Prepared => "waits for AgentSend".into(),
            Phase::Held => {
                let name = |earlier: &Worker| match earlier.outcome_name() {
                    Some(outcome) => format!("{} ({outcome})", earlier.name),
                    None => earlier.name.clone(),
                };
                format!("after {}", text::listing(self.unmet(worker).iter().map(|earlier| name(earlier))))
            }
            _ if worker.wait_reason == Some(WaitReason::DiskSpace) => "waits for free disk space".into(),
            _ if worker.wait_reason == Some(WaitReason::CheckSlot) => "waits for another check to finish".into(),
            Phase::Queued if worker.is_paused => self.describe_pause(worker, now),
            Phase::Queued => "waits for a free slot".into(),
            Phase::Running | Phase::Checking if worker.is_setting_up() => worker.setup.activity.clone(),
            Phase::Running if worker.repairs > 0 => {
                format!("repair {}/{} · {}", worker.repairs, self.head.limits.max_repairs, worker.activity)
            }
            Phase::Running if !worker.activity.is_empty() => worker.activity.clone(),
            Phase::Asking(question) => text::cut(&text::line(&question.text), 300),
            Phase::Waiting => "waits for its own workers or monitors".into(),
            Phase::Restarting(_) => "its process died".into(),
            Phase::Checking => text::gist(worker.spec.verify.as_deref().unwrap_or("committing"), 100),
            Phase::Landing => format!("onto {}", worker.land_on.as_deref().unwrap_or_default()),
            Phase::Stopping(ending) | Phase::Ended(ending) if !ending.reason.is_empty() => {
                text::gist(&ending.reason, 300)
            }
            Phase::Closing { .. } | Phase::Closed(_) => {
                format!("({}) {}", worker.outcome_name().unwrap_or_default(), worker.title())
            }
            _ => worker.title(),
        }
    }

    fn label(worker: &Worker) -> String {
        match worker.todo.as_ref().filter(|todo| todo.id != worker.name) {
            Some(todo) => format!("{} ({})", worker.name, todo.id),
            None => worker.name.clone(),
        }
    }

    fn spending(&self, worker: &Worker, now: Millis) -> String {
        format!("{}, {}", text::duration(worker.worked_at(now)), text::money(self.usage(worker).cost))
    }

    pub fn summary(&self, worker: &Worker, now: Millis) -> String {
        let pane = worker.pane.as_ref().map(|pane| format!(", pane {}", pane.id)).unwrap_or_default();
        let restarts = if worker.restarts > 0 { format!(", restarted {}×", worker.restarts) } else { String::new() };
        let (label, spending) = (Self::label(worker), self.spending(worker, now));
        format!("{label}: {} ({spending}{pane}{restarts}) · {}", worker.state(), self.detail(worker, now))
    }

    /// The whole result of a worker that has ended, or else its summary.
    pub fn report(&self, worker: &Worker, now: Millis) -> String {
        self.report_to(By::Parent, worker, now)
    }

    /// The next steps that it names are tools for a parent, and commands for the user.
    pub fn report_to(&self, reader: By, worker: &Worker, now: Millis) -> String {
        let (land, send) = match reader {
            By::Parent => ("AgentLand", "AgentSend"),
            By::User => ("`kelpie land`", "`kelpie send`"),
        };
        let outcome = worker.outcome_name().unwrap_or_default();
        let ending = match (&worker.phase, worker.phase.ending()) {
            (_, Some(ending)) => ending,
            (Phase::Asking(question), _) if self.detail(worker, now) != question.text => {
                return format!("{}\nThe whole question:\n{}", self.summary(worker, now), question.text);
            }
            _ => return self.summary(worker, now),
        };
        let mut out = format!("{}: {outcome} ({})", Self::label(worker), self.spending(worker, now));
        if !ending.reason.is_empty() {
            let _ = write!(out, " · {}", ending.reason);
        }
        let mut add = |line: String| out.extend(["\n", &line]);
        if worker.restarts > 0 {
            add(format!("Its process died and was restarted: {}.", text::count(worker.restarts as usize, "time")));
        }
        if let Some(verify) = worker.spec.verify.as_ref().filter(|_| worker.verified) {
            add(format!("Passed: {}", text::gist(verify, 200)));
        }
        let says_why = ending.outcome == Outcome::Failed && ending.reason.contains(&*worker.verify_output);
        if worker.owes_repair && !ending.outcome.is_success() && !says_why {
            add(format!("Its last check failed, and it had not finished the repair:\n{}", worker.verify_output));
        }
        if let Some(checkout) = &worker.checkout {
            let size = format!("+{} -{}", checkout.added, checkout.removed);
            match (ending.outcome, &worker.land_on) {
                _ if worker.changed_nothing() && worker.has_landed => {
                    add("Its earlier work has landed, and it has changed nothing since.".into())
                }
                _ if worker.changed_nothing() => {
                    add("It changed no file that Git tracks, so there is nothing to land.".into())
                }
                (Outcome::Landed, _) if let Some(AppliedChange { undo_commit, .. }) = &checkout.applied => {
                    add(format!(
                        "Applied to the working files, uncommitted ({size}). To undo it, run in the repository's root: \
                     git diff-tree -p --binary {undo_commit:.12} | git apply -R"
                    ))
                }
                (Outcome::Landed, Some(target)) => add(format!("Landed on {target} at {:.8} ({size}).", checkout.head)),
                _ if checkout.gone => {}
                _ => {
                    let (branch, folder) = (&checkout.branch, checkout.path.display());
                    let next = if worker.has_succeeded() { format!(" {land} merges it.") } else { String::new() };
                    add(format!("Its work ({size}) is on the branch {branch}, in {folder}.{next}"))
                }
            }
            worker.format_worktree_notes().into_iter().for_each(&mut add);
        }
        if worker.is_discarded() {
            let heirs = self.workers.iter().filter(|later| later.comes_after(&worker.id) && later.checkout.is_some());
            let heirs: Vec<_> = heirs.map(|later| &later.name).collect();
            if !heirs.is_empty() {
                add(format!("These had started on its code, and still have it: {}.", text::listing(heirs)));
            }
        }
        if worker.has_unlanded_success() {
            let held = self.dependents(&worker.id).filter(|later| later.cannot_see(worker));
            let held: Vec<_> = held.map(|later| &later.name).collect();
            if !held.is_empty() {
                add(format!("Held until it lands: {}.", text::listing(held)));
            }
        }
        if !ending.outcome.is_success() && !worker.is_closed() {
            let held: Vec<_> = self.dependents(&worker.id).map(|later| &later.name).collect();
            if !held.is_empty() {
                add(format!("Held until it succeeds: {}.", text::listing(held)));
            }
            add(match self.successor(worker) {
                Some(later) => format!("Its todo has gone to {}, which is {}.", later.name, later.state()),
                None if worker.needs_signature => format!(
                    "Its work is finished and waits in its worktree. The user can enter the passphrase and land it \
                     by running this in a terminal: kelpie land {}",
                    worker.name
                ),
                None if ending.is_by_user() && reader == By::Parent => {
                    "Leave it stopped unless the user says otherwise.".into()
                }
                None if self.lost_predecessor(worker).is_some() => "It can never start: create it anew.".into(),
                None => format!("{send} resumes it."),
            });
        }
        if reader == By::Parent && !worker.from_user.is_empty() {
            add(format!("The user spoke to it directly: {}", worker.from_user.join("; ")));
        }
        if let Some(note) = &worker.spec.note {
            add(format!("Your note: {}", text::plain(note)));
        }
        if worker.answer.as_ref().is_some_and(|answer| !answer.text.is_empty()) || ending.outcome.is_success() {
            add(format!("Its last words:\n{}", words(worker)));
        }
        out
    }

    /// The handles that tool results carry.
    pub fn handles(worker: &Worker) -> Value {
        let pane = worker.pane.as_ref();
        json!({
            "name": worker.name,
            "state": worker.state(),
            "taskId": worker.todo.as_ref().map(|todo| &todo.id),
            "workId": worker.todo.as_ref().map(|todo| &todo.work),
            "paneId": pane.map(|pane| &pane.id),
            "tabId": pane.map(|pane| &pane.tab),
            "monitorId": worker.monitor_id(),
            "assignmentSent": worker.phase != Phase::Prepared,
        })
    }

    /// The result of AgentCreate.
    pub fn receipt(&self, worker: &Worker, now: Millis) -> String {
        let label = Self::label(worker);
        let mut out = match worker.phase {
            Phase::Prepared => format!("Prepared {label}; assignmentSent: false. AgentSend starts it"),
            Phase::Held | Phase::Queued => {
                format!("Created {label}, which is {}: {}", worker.state(), self.detail(worker, now))
            }
            _ => format!("Started {label}"),
        };
        if let Some(pane) = &worker.pane {
            let _ = write!(out, ". paneId {}, tabId {}, monitorId {}", pane.id, pane.tab, worker.monitor_id());
        }
        let unseen = self.predecessors(worker).filter(|earlier| earlier.spec.repo.is_none() && earlier.can_edit());
        let unseen: Vec<_> = unseen.map(|earlier| &earlier.name).collect();
        if worker.spec.repo.is_some() && !worker.spec.includes_uncommitted && !unseen.is_empty() {
            let _ = write!(out, ". It will not see what {} leaves uncommitted", text::listing(unseen));
        }
        if worker.spec.repo.is_some() && worker.land_on.is_none() && !worker.spec.after.is_empty() {
            out += ". It works on a branch of its own, which AgentLand merges";
        }
        let failed = self.unmet(worker).into_iter().find(|earlier| earlier.phase.ending().is_some());
        match failed {
            Some(earlier) => out + &format!(". It will not start unless you resume or land {}.", earlier.name),
            None => out + ". Its result will come as a notice.",
        }
    }

    /// The result of AgentList: the latest open workers, each followed by its own.
    pub fn listing(&self, session: &str, now: Millis) -> String {
        const SHOWN: usize = 300;
        let mut open = self.descendants(session);
        open.retain(|worker| !worker.is_closed() || worker.worktree().is_some());
        let (hidden, top) = (open.len().saturating_sub(SHOWN), open.first().map_or(0, |first| first.depth));
        let mut out = text::count(open.len(), "worker");
        if hidden > 0 {
            let _ = write!(out, ", of which the latest {SHOWN}");
        }
        for worker in &open[hidden..] {
            let indent = "  ".repeat(worker.depth.saturating_sub(top) as usize);
            let _ = write!(out, "\n{indent}- {}", text::cut(&self.summary(worker, now), 160));
        }
        out
    }

    /// The result of MonitorList. Each worker has a monitor from its first moment, so that is always ready.
    pub fn monitor_list(&self, session: &str) -> String {
        let own = self.monitors.iter().filter(|monitor| monitor.owner == session).rev().take(64);
        let mut lines: Vec<_> =
            own.map(|monitor| format!("{}\n{}", monitor.summary(), text::tail(&monitor.output, 600))).collect();
        lines.reverse();
        let workers = self.children(session).filter(|worker| !worker.is_closed());
        lines.extend(
            workers.map(|worker| {
                format!("monitor {} (worker, {}): subscription ready", worker.monitor_id(), worker.state())
            }),
        );
        let lines: Vec<_> = lines.iter().map(|line| line.trim_end()).collect();
        if lines.is_empty() { "No monitors.".into() } else { lines.join("\n") }
    }

    /// For a model whose context was compacted.
    pub fn roster(&self, session: &str, now: Millis) -> Option<String> {
        let open =
            self.children(session).filter(|worker| !worker.is_closed() && worker.outcome() != Some(Outcome::Landed));
        let mut lines: Vec<_> =
            open.rev().take(64).map(|worker| format!("\n- {}", self.summary(worker, now))).collect();
        lines.reverse();
        let monitors = self.monitors.iter().filter(|monitor| monitor.owner == session && monitor.end.is_none());
        lines.extend(monitors.map(|monitor| format!("\n- {}", monitor.summary())));
        (!lines.is_empty())
            .then(|| format!("Your workers and monitors. Results still to come arrive as notices:{}", lines.concat()))
    }
}

fn words(worker: &Worker) -> String {
    match worker.answer.as_deref().filter(|answer| !answer.text.is_empty()) {
        None => "(none)".into(),
        Some(answer) => match &answer.whole {
            Some(path) => format!("{}\n[Cut here. The whole text is in {path}]", answer.text),
            None => answer.text.clone(),
        },
    }
}
