//! What was seen to happen. Reports may come late or twice, so each checks that it still applies.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{
    By, Checkout, Ending, Outcome, Pane, Phase, Process, ProcessExit, Purpose, Question, RequestFailure, Team, cycle,
};
use crate::usage::Usage;
use crate::{Millis, text};

const REMEMBERED_PANES: usize = 16;

const SPEECHLESS: &str =
    "[Kelpie] Your answer was empty. Finish your assignment if you have not, and give your report.";

const COMPACTED: &str = "[Kelpie] The user ran /compact, which cut your last step short. Check its \
effects, then carry on with your assignment.";

/// How a model's answer ended, mostly in Pi's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Stop {
    Stop,
    Length,
    Error,
    Aborted,
    /// Aborted by `/compact`, which is no order to stop.
    Compacted,
    #[default]
    Unfinished,
}

/// A session's last words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Answer {
    pub stop: Stop,
    pub text: String,
    /// The file with the whole text, if `text` is only its start.
    pub whole: Option<String>,
    pub error: Option<String>,
    #[serde(default)]
    pub failure: Option<RequestFailure>,
}

pub struct Turn {
    pub usage: Usage,
    /// Stands for the turn's calls with their results. There is none when it called no tool.
    pub digest: Option<String>,
}

/// The result of committing and verifying a worker's work.
#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    /// With the output of `verify`, if there is one.
    Passed(Option<String>),
    /// Something that the worker can mend.
    Fault {
        cause: String,
        output: String,
    },
    Broken(String),
    /// The commit needs a signature that cannot be made in the background. It holds Git's error.
    Unsigned(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Landing {
    Landed,
    Kept(String),
    /// The merge has been left open in its folder.
    Conflict(Check),
    Rejected(Check),
}

impl Team {
    pub fn is_at(&self, id: &str, step: u64) -> bool {
        self.worker(id).is_some_and(|worker| worker.step == step)
    }

    /// After a load: the time for which nobody was watching is not held against a worker.
    pub fn recover(&mut self, now: Millis) {
        for worker in self.workers.iter_mut().filter(|worker| worker.phase.is_active()) {
            Arc::make_mut(worker).since = now;
        }
    }

    /// The clock has jumped by `offset` milliseconds, as when the machine wakes from sleep. Nobody worked meanwhile.
    pub fn shift_clock(&mut self, offset: i64) {
        for worker in self.workers.iter_mut().filter(|worker| worker.phase.is_active()).map(Arc::make_mut) {
            worker.since = worker.since.saturating_add_signed(offset);
            if let Some(failures) = &mut worker.request_failures {
                failures.first_failed_at = failures.first_failed_at.saturating_add_signed(offset);
            }
        }
        for monitor in self.monitors.iter_mut().filter(|monitor| monitor.end.is_none()).map(Arc::make_mut) {
            monitor.created = monitor.created.saturating_add_signed(offset);
        }
    }

    pub fn checked_out(&mut self, id: &str, checkout: Checkout) {
        let Some(worker) = self.edit(id) else { return };
        // Closing commits what was edited by hand in its folder.
        if let Phase::Closing { ending, discard: false } = &mut worker.phase
            && ending.outcome == Outcome::Landed
            && worker.checkout.as_ref().is_some_and(|landed| landed.head != checkout.head)
        {
            *ending = Ending::new(Outcome::Kept, "its folder was edited after its work had landed");
        }
        worker.checkout = Some(checkout);
    }

    /// The code of its predecessors does not merge by itself, so the worker starts with that.
    pub fn inherited_conflict(&mut self, id: &str, advice: &str, now: Millis) {
        let text = format!("[Kelpie] First finish merging your predecessors' changes. {advice}");
        self.instruct(id, text, now);
    }

    pub fn caught_up(&mut self, id: &str) {
        self.edit(id).into_iter().for_each(|worker| worker.is_catching_up = false);
    }

    pub fn placed(&mut self, id: &str, pane: Option<Pane>) {
        let Some(worker) = self.edit(id) else { return };
        if let Some(pane) = pane.as_ref().filter(|pane| !worker.has_had_pane(&pane.id)) {
            worker.pane_ids.insert(0, pane.id.clone());
            worker.pane_ids.truncate(REMEMBERED_PANES);
        }
        worker.left_pane_open &= pane.is_none();
        worker.pane = pane;
    }

    /// The user has opened another session in its pane, or Herdr has gone down with it and may bring it back.
    pub fn left_pane(&mut self, id: &str) {
        self.edit(id).into_iter().for_each(|worker| (worker.pane, worker.left_pane_open) = (None, true));
    }

    pub fn runs_in(&mut self, id: &str, process: Option<Process>) {
        self.edit(id).into_iter().for_each(|worker| worker.process = process);
    }

    /// Its session has connected. In another process than before, as when Herdr reopens it, that is a restart.
    pub fn attached(&mut self, id: &str, process: Option<Process>, now: Millis) {
        if self.worker(id).is_some_and(|worker| worker.process.is_some() && worker.process != process) {
            self.record_process_exit(id, ProcessExit::new("its session was opened anew"), now);
        }
        self.runs_in(id, process);
    }

    pub fn acting(&mut self, id: &str, tool: &str, activity: String) {
        self.record_provider_success(id);
        if let Some(worker) = self.edit(id) {
            worker.running_tool = Some(tool.into());
            (worker.activity, worker.has_acted) = (activity, true);
        }
    }

    pub fn progressed(&mut self, id: &str, percent: Option<u8>) {
        self.edit(id).into_iter().for_each(|worker| worker.percent = percent);
    }

    /// Its session is starting a run that Kelpie did not ask for, as when the user types in its pane.
    pub fn stirred(&mut self, id: &str, now: Millis) {
        let Some(cost) = self.worker(id).map(|worker| self.usage(worker).cost) else { return };
        let Some(worker) = self.edit(id) else { return };
        match worker.phase {
            Phase::Ended(_) => worker.begin_again(cost),
            Phase::Checking | Phase::Landing => worker.forget_order_to_land(),
            Phase::Prepared | Phase::Queued | Phase::Waiting => {}
            _ => return,
        }
        worker.enter(Phase::Running, now);
    }

    pub fn spent(&mut self, id: &str, usage: Usage) {
        self.edit(id).into_iter().for_each(|worker| worker.usage = worker.usage.latest(usage));
    }

    pub fn turned(&mut self, id: &str, turn: Turn, now: Millis) {
        let Some(worker) = self.edit(id) else { return };
        worker.usage = worker.usage.latest(turn.usage);
        if worker.phase == Phase::Running {
            worker.clock(now);
        }
        worker.running_tool = None;
        let Some(digest) = turn.digest else { return };
        worker.consecutive_restart_count = 0;
        worker.has_acted = true;
        if !worker.phase.may_act() {
            return;
        }
        let cycle_length = cycle::record_turn(&mut worker.turn_digests, &digest);
        let repeat_count = if worker.rut.0 == digest { worker.rut.1 + 1 } else { 1 };
        worker.rut = (digest, repeat_count);
        if let Some(length) = (repeat_count as usize >= cycle::MAX_REPETITIONS).then_some(1).or(cycle_length) {
            let turns = if length == 1 {
                "one call with one result".into()
            } else {
                format!("a cycle of {length} turns with the same results")
            };
            let cause = format!("it repeated {turns} {} times ({})", cycle::MAX_REPETITIONS, worker.activity);
            self.stop(id, Ending::new(Outcome::Stopped, cause), now);
        }
        // It is about to make another request, which is the moment to refuse it.
        self.enforce_cost(id, now);
    }

    /// Its session is idle.
    pub fn rested(&mut self, id: &str, answer: Answer, now: Millis) {
        let Some(worker) = self.worker(id).filter(|worker| worker.phase == Phase::Running && worker.briefed).cloned()
        else {
            return;
        };
        if self.mail_due(id).is_some_and(|due| due <= now) {
            return self.enforce_cost(id, now);
        }
        if matches!(answer.stop, Stop::Stop | Stop::Length) {
            self.record_provider_success(id);
        }
        let error = answer.error.clone().unwrap_or_else(|| "the provider gave no reason".into());
        let stop = answer.stop;
        let answer = Arc::new(Answer { text: text::plain(answer.text.trim()), ..answer });
        self.edit(id).into_iter().for_each(|worker| worker.answer = Some(answer.clone()));
        let ending = match stop {
            Stop::Stop if let Some(reminder) = self.remind_of_question(id) => return self.instruct(id, reminder, now),
            Stop::Stop if self.has_staff_at_work(id) => return self.enter(id, Phase::Waiting, now),
            Stop::Stop if !answer.text.is_empty() => return self.finish(id, now),
            Stop::Stop if !worker.was_prodded => {
                self.edit(id).into_iter().for_each(|worker| worker.was_prodded = true);
                return self.instruct(id, SPEECHLESS.into(), now);
            }
            Stop::Stop | Stop::Unfinished => Ending::new(Outcome::Incomplete, "it ended without a final answer"),
            Stop::Length => Ending::new(Outcome::Incomplete, "its answer was cut off at the output limit"),
            Stop::Compacted => return self.instruct(id, COMPACTED.into(), now),
            // Esc, in its pane.
            Stop::Aborted if worker.pane.is_some() => return self.interrupt(id, By::User, now).unwrap_or_default(),
            Stop::Aborted => Ending::new(Outcome::Stopped, "its run was aborted in its own session"),
            Stop::Error if let Some(kind) = answer.classify_error() => {
                return self.pause_worker(&worker, &error, kind, now);
            }
            Stop::Error => Ending::new(Outcome::Failed, error),
        };
        self.stop(id, ending, now);
    }

    /// A worker that stops with a question of its own worker's open would wait on it, and nobody would hear.
    fn remind_of_question(&mut self, id: &str) -> Option<String> {
        let (name, key) = self.children(id).find_map(|child| match &child.phase {
            Phase::Asking(Question { key, dialog: None, .. }) => {
                Some((child.name.clone(), format!("{} {key}", child.id)))
            }
            _ => None,
        })?;
        (self.edit(id)?.reminded_of.replace(key.clone()) != Some(key)).then(|| {
            format!("[Kelpie] {name} still waits for your answer by AgentSend. If you cannot give one, use AgentAsk.")
        })
    }

    pub(super) fn has_staff_at_work(&self, id: &str) -> bool {
        self.is_awaited_by(id, |_| true)
            || self.children(id).any(|child| matches!(child.phase, Phase::Asking(_)))
            || self.mail_due(id).is_some()
    }

    /// It has given its final answer.
    pub(super) fn finish(&mut self, id: &str, now: Millis) {
        self.dismiss_staff(id, now);
        match self.worker(id) {
            Some(worker) if worker.needs_check() => self.enter(id, Phase::Checking, now),
            _ => self.end(id, Ending::new(Outcome::Done, ""), now),
        }
    }

    /// It cannot be started, and trying again would not help.
    pub fn unstartable(&mut self, id: &str, cause: &str, now: Millis) {
        self.stop(id, Ending::new(Outcome::Failed, format!("it could not start: {cause}")), now);
    }

    /// The user quit its Pi or closed its pane.
    pub fn dismissed(&mut self, id: &str, now: Millis) {
        self.runs_in(id, None);
        if self.worker(id).is_some_and(|worker| !matches!(worker.phase, Phase::Checking | Phase::Landing)) {
            let _ = self.interrupt(id, By::User, now);
        }
    }

    pub fn checked(&mut self, id: &str, step: u64, check: Check, now: Millis) {
        if !self.is_at(id, step) {
            return;
        }
        let max_repairs = self.head.limits.max_repairs;
        let Some(worker) = self.edit(id) else { return };
        worker.owes_repair = matches!(check, Check::Fault { .. });
        match check {
            Check::Passed(output) => {
                worker.verified = output.is_some();
                worker.verify_output = output.unwrap_or_default().into();
                let outcome = if worker.verified { Outcome::Verified } else { Outcome::Done };
                // A message that came after an order to land waits for that landing, which does not cover it.
                if !worker.lands_once && std::mem::take(&mut worker.resume) {
                    worker.verified = false;
                    worker.enter(Phase::Queued, now);
                } else if worker.land_on.is_some() {
                    worker.enter(Phase::Landing, now);
                } else {
                    self.end(id, Ending::new(outcome, ""), now);
                }
            }
            Check::Fault { cause, output } => {
                (worker.verified, worker.verify_output) = (false, output.as_str().into());
                if worker.repairs >= max_repairs {
                    let reason = format!("{cause}, after {}\n{output}", text::count(worker.repairs as usize, "repair"));
                    return self.end(id, Ending::new(Outcome::Failed, reason), now);
                }
                worker.repairs += 1;
                worker.resume = false;
                worker.activity = cause.clone();
                let round = worker.repairs;
                worker.enter(Phase::Queued, now);
                let text = format!(
                    "[Kelpie] Repair {round} of {max_repairs}: {cause}.\n\n{output}\n\nMend the cause in your folder, \
                     without weakening any check, then give your final report again."
                );
                self.instruct(id, text, now);
            }
            Check::Unsigned(error) => {
                worker.needs_signature = true;
                self.end(id, Ending::new(Outcome::Incomplete, format!("its commit could not be signed: {error}")), now);
            }
            Check::Broken(reason) => self.end(id, Ending::new(Outcome::Failed, reason), now),
        }
    }

    pub fn landed(&mut self, id: &str, step: u64, landing: Landing, now: Millis) {
        let Some(worker) = self.worker(id).cloned() else { return };
        match landing {
            // A stop and a close may have overtaken this landing. Any more steps, and it was another run's.
            Landing::Landed if worker.step > step.saturating_add(2) => {}
            Landing::Landed if worker.outcome() == Some(Outcome::Landed) => {}
            // The branch has moved, whatever was ordered meanwhile.
            Landing::Landed => {
                let ending = Ending::new(Outcome::Landed, "");
                let is_empty = worker.checkout.as_ref().is_some_and(Checkout::is_unchanged);
                self.edit(id).into_iter().for_each(|worker| worker.has_landed |= !is_empty);
                match &worker.phase {
                    Phase::Closing { ending: told, discard } => {
                        self.enter(id, Phase::Closing { ending: ending.clone(), discard: *discard }, now);
                        // Its parent was told that it had stopped. One that closes it itself reads how it ended.
                        if *told == Ending::closed_by(By::User) {
                            self.announce(id, &ending, now);
                        }
                    }
                    Phase::Stopping(_) | Phase::Landing => self.end(id, ending, now),
                    _ => {}
                }
            }
            Landing::Kept(reason) if worker.step == step => self.end(id, Ending::new(Outcome::Kept, reason), now),
            Landing::Kept(_) => {}
            Landing::Conflict(check) if worker.step == step => {
                self.edit(id).into_iter().for_each(|worker| worker.is_resolving = true);
                self.checked(id, step, check, now);
            }
            Landing::Conflict(check) | Landing::Rejected(check) => self.checked(id, step, check, now),
        }
    }

    /// Its commits were found on one of the user's branches, merged by hand or with a later worker's.
    pub fn found_merged(&mut self, id: &str) {
        if let Some(worker) = self.edit(id).filter(|worker| worker.has_unlanded_success())
            && let Phase::Ended(ending) | Phase::Closed(ending) = &mut worker.phase
        {
            *ending = Ending::new(Outcome::Landed, "");
        }
    }

    /// Everything that a stopping or closing worker was running has ended.
    pub fn wound_up(&mut self, id: &str, step: u64, now: Millis) {
        match self.worker(id).filter(|worker| worker.step == step).map(|worker| worker.phase.clone()) {
            Some(Phase::Stopping(ending)) => self.end(id, ending, now),
            Some(Phase::Closing { ending, .. }) => self.enter(id, Phase::Closed(ending), now),
            _ => {}
        }
    }

    pub(super) fn end(&mut self, id: &str, ending: Ending, now: Millis) {
        self.enter(id, Phase::Ended(ending.clone()), now);
        if !ending.silent {
            self.announce(id, &ending, now);
        }
        let Some(cost) = self.worker(id).filter(|worker| worker.resume).map(|worker| self.usage(worker).cost) else {
            return;
        };
        self.edit(id).into_iter().for_each(|worker| worker.reopen(cost, now));
    }

    pub(super) fn announce(&mut self, id: &str, ending: &Ending, now: Millis) {
        let Some(worker) = self.worker(id).cloned() else { return };
        let outcome = ending.outcome;
        let feeds = || self.dependents(id).any(|later| !later.cannot_see(&worker));
        let quiet = outcome.is_success() && outcome != Outcome::Kept && feeds();
        let text = self.report(&worker, now);
        self.post(&worker.parent, &worker.anchors, Purpose::Result { worker: id.into(), outcome, quiet }, text, now);
    }
}
