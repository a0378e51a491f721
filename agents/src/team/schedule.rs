//! What follows from the records and the time: slots, ordering, budgets and deadlines.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Ending, Letter, Outcome, Phase, Purpose, Team, Worker};
use crate::{MINUTE, Millis, text};

const QUESTION_PATIENCE: Millis = 60 * MINUTE;
const UNANSWERED: &str = "[Kelpie] Nobody answered within an hour. Go on as you judge best if that is safe; \
otherwise stop, and put the question in your report.";
const MONITOR_PATIENCE: Millis = 10 * MINUTE;
const STILL_MONITORED: &str = "[Kelpie] Your report is held until your monitors report, and they have not. If you \
need nothing from them, end them with MonitorStop and give your report again. To wait on, just say so.";

impl Team {
    /// Called after every change. Returns when to call it again if nothing else happens.
    pub fn advance(&mut self, now: Millis) -> Option<Millis> {
        let mut wake = Vec::new();
        // What a record without a baseline has spent belongs to earlier prompts.
        if self.head.prompt_cost_baseline.is_none() && !self.workers.is_empty() {
            self.head.prompt_cost_baseline = Some(self.cost());
        }
        let mut unfinished = self.unfinished();
        // A review looks through the whole team, and most of a large one needs none.
        let has_budget = self.head.limits.max_cost_usd.is_some()
            || self.find_prompt_overrun().is_some()
            || self.workers.iter().any(|worker| worker.spec.max_cost_usd.is_some());
        let may_overspend = |id: &str| has_budget && self.letters.iter().any(|letter| letter.to == id);
        unfinished.retain(|worker| match worker.phase {
            Phase::Running => self.time_left(worker, now) == 0 || may_overspend(&worker.id),
            Phase::Queued | Phase::Prepared => false,
            _ => true,
        });
        // Last, or a parent would be woken in the gap between a success and its dependent's start.
        unfinished.sort_by_key(|worker| worker.phase == Phase::Waiting);
        for worker in unfinished {
            wake.extend(self.review(&worker, now));
        }
        wake.extend(self.review_outages(now));
        self.fill_slots(now);
        for worker in self.unfinished().iter().filter(|worker| worker.phase == Phase::Running) {
            if !worker.briefed && (worker.spec.repo.is_none() || worker.worktree().is_some()) {
                self.brief(worker, now);
            }
            wake.push(now.saturating_add(self.time_left(worker, now)));
        }
        wake.into_iter().min()
    }

    fn unfinished(&self) -> Vec<Arc<Worker>> {
        self.workers.iter().filter(|worker| worker.phase.ending().is_none()).cloned().collect()
    }

    /// Moves one worker on if its wait is over, or says when it will be.
    fn review(&mut self, worker: &Worker, now: Millis) -> Option<Millis> {
        let id = &worker.id;
        let worker = self.worker(id).cloned()?;
        match &worker.phase {
            Phase::Held => self.review_held(&worker, now),
            Phase::Running if self.time_left(&worker, now) == 0 => {
                let cause = format!("it reached its limit of {} minutes", self.max_minutes(&worker));
                self.stop(id, Ending::new(Outcome::Stopped, cause), now);
            }
            // Mail brings another request even after a final answer.
            Phase::Running if self.mail_due(id).is_some() => self.enforce_cost(id, now),
            Phase::Restarting(at) if *at > now => return Some(*at),
            Phase::Restarting(_) => self.enter(id, Phase::Queued, now),
            Phase::Asking(_) if worker.since + QUESTION_PATIENCE > now => {
                return Some(worker.since + QUESTION_PATIENCE);
            }
            Phase::Asking(question) if question.dialog.is_some() => {
                self.stop(id, Ending::new(Outcome::Stopped, format!("nobody answered: {}", question.text)), now);
            }
            Phase::Asking(question) => {
                self.post(
                    id,
                    &[],
                    Purpose::Answer { key: question.key.clone(), dialog: false },
                    UNANSWERED.into(),
                    now,
                );
                self.leave_question(id, now);
            }
            Phase::Waiting => match self.mail_due(id) {
                Some(due) if due > now => return Some(due),
                Some(_) => self.enter(id, Phase::Queued, now),
                // The command may be a server, which will never report.
                None if !worker.was_reminded && self.awaits_monitor(id) => {
                    if worker.since + MONITOR_PATIENCE > now {
                        return Some(worker.since + MONITOR_PATIENCE);
                    }
                    self.edit(id).into_iter().for_each(|worker| worker.was_reminded = true);
                    self.instruct(id, STILL_MONITORED.into(), now);
                    self.enter(id, Phase::Queued, now);
                }
                None if self.has_staff_at_work(id) => {}
                None if worker.needs_check() && !self.has_room(&worker) => {}
                None => {
                    self.finish(id, now);
                    // Its parent or its dependents may have been passed already.
                    return Some(now);
                }
            },
            _ => {}
        }
        None
    }

    fn review_held(&mut self, worker: &Worker, now: Millis) {
        let current = |earlier: &Arc<Worker>| self.replacement(worker, earlier).unwrap_or(earlier).id.clone();
        let after: Vec<String> = self.predecessors(worker).map(current).collect();
        if after != worker.spec.after
            && let Some(record) = self.edit(&worker.id)
        {
            record.displaced.extend(worker.spec.after.iter().filter(|id| !after.contains(id)).cloned());
            record.displaced.retain(|id| !after.contains(id));
            Arc::make_mut(&mut record.spec).after = after;
            let record = record.clone();
            self.review_held(&record, now);
        } else if self.unmet(worker).is_empty() {
            self.enter(&worker.id, Phase::Queued, now);
        } else if let Some(closed) = self.lost_predecessor(worker) {
            let cause = format!("it came after {}, which was closed without success", closed.name);
            self.stop(&worker.id, Ending::new(Outcome::Failed, cause), now);
        }
    }

    /// The worker that has taken the todo or the name of a predecessor that failed.
    fn replacement(&self, worker: &Worker, earlier: &Worker) -> Option<&Arc<Worker>> {
        earlier.outcome().filter(|outcome| !outcome.is_success() && worker.worktree().is_none())?;
        let later = self.children(&earlier.parent).rev().take_while(|later| later.id != earlier.id);
        let namesake = later.filter(|later| later.name == earlier.name).last();
        // One that still waits for others may be waiting for this worker.
        let is_free = |later: &&Arc<Worker>| later.id != worker.id && (later.briefed || later.spec.after.is_empty());
        let has_todo_back = |former: &&Arc<Worker>| {
            former.outcome().is_none_or(Outcome::is_success)
                && self.successor(former).is_some_and(|later| later.id == earlier.id)
        };
        let mended = worker.displaced.iter().filter_map(|id| self.worker(id)).find(has_todo_back);
        mended.or(self.successor(earlier)).or(namesake).filter(is_free)
    }

    /// A predecessor that it needs to start, and that can no longer succeed.
    pub(super) fn lost_predecessor(&self, worker: &Worker) -> Option<&Arc<Worker>> {
        let is_lost = |earlier: &&Arc<Worker>| earlier.is_closed() && self.replacement(worker, earlier).is_none();
        self.unmet(worker).into_iter().filter(|_| !worker.briefed).find(is_lost)
    }

    pub fn predecessors(&self, worker: &Worker) -> impl Iterator<Item = &Arc<Worker>> {
        worker.spec.after.iter().filter_map(|id| self.worker(id))
    }

    /// The predecessors that it still waits for.
    pub fn unmet(&self, worker: &Worker) -> Vec<&Arc<Worker>> {
        self.predecessors(worker).filter(|earlier| !earlier.has_succeeded() || worker.cannot_see(earlier)).collect()
    }

    pub(super) fn dependents(&self, id: &str) -> impl Iterator<Item = &Arc<Worker>> {
        self.workers.iter().filter(move |worker| worker.phase == Phase::Held && worker.comes_after(id))
    }

    /// Whether a conflict of this worker's should wait. If several resolved theirs at once, only the first to
    /// finish could land, and the rest would have spent a repair on a merge that is out of date.
    pub fn is_behind_a_conflict(&self, worker: &Worker) -> bool {
        let target =
            |worker: &Worker| (worker.spec.repo.as_ref().map(|repo| repo.common.clone()), worker.land_on.clone());
        let is_ahead =
            |other: &Worker| other.is_resolving && other.phase.is_underway() && other.phase != Phase::Waiting;
        !worker.is_resolving && self.workers.iter().any(|other| is_ahead(other) && target(other) == target(worker))
    }

    pub(super) fn has_room(&self, worker: &Worker) -> bool {
        let taken = self.children(&worker.parent).filter(|sibling| sibling.phase.holds_slot()).count();
        taken < self.head.limits.max_workers as usize
    }

    fn fill_slots(&mut self, now: Millis) {
        let mut taken: HashMap<String, u32> = HashMap::new();
        let mut queued: Vec<_> =
            self.workers.iter().filter(|worker| worker.phase == Phase::Queued && !worker.is_paused).cloned().collect();
        if queued.is_empty() {
            return;
        }
        for worker in self.workers.iter().filter(|worker| worker.phase.holds_slot()) {
            *taken.entry(worker.parent.clone()).or_default() += 1;
        }
        // Work that has begun goes before work that has not.
        queued.sort_by_key(|worker| !worker.briefed);
        for worker in queued {
            let taken = taken.entry(worker.parent.clone()).or_default();
            if *taken < self.head.limits.max_workers {
                self.enforce_cost(&worker.id, now);
                if self.worker(&worker.id).is_some_and(|worker| worker.phase != Phase::Queued) {
                    // The stop may have reached workers that were counted as holding slots.
                    return self.fill_slots(now);
                }
                *taken += 1;
                self.enter(&worker.id, Phase::Running, now);
            }
        }
    }

    fn brief(&mut self, worker: &Worker, now: Millis) {
        let (id, to, text) = (worker.brief_id(), worker.id.clone(), self.brief_for(worker));
        // In front of any message that was sent while it waited.
        let letter = Letter { id, to, anchors: Vec::new(), purpose: Purpose::Instruction, text, at: now };
        self.letters.insert(0, Arc::new(letter));
        self.edit(&worker.id).into_iter().for_each(|worker| worker.briefed = true);
    }

    fn max_minutes(&self, worker: &Worker) -> f64 {
        let most = self.head.limits.max_minutes;
        worker.spec.max_minutes.map_or(most, |own| own.min(most))
    }

    fn time_left(&self, worker: &Worker, now: Millis) -> Millis {
        let allowed = (self.max_minutes(worker) * MINUTE as f64) as Millis;
        allowed.saturating_sub(worker.worked_at(now).saturating_sub(worker.renewed.0))
    }

    pub(super) fn session_overrun(&self) -> Option<String> {
        let limit = self.head.limits.max_cost_usd.filter(|limit| self.cost() >= *limit)?;
        Some(format!("this session's workers have spent kelpie.maxCostUsd ({})", text::money(limit)))
    }

    pub(super) fn find_prompt_overrun(&self) -> Option<String> {
        let limit = self.head.limits.max_prompt_cost_usd.filter(|limit| self.get_prompt_cost() >= *limit)?;
        Some(format!(
            "the workers have spent kelpie.maxPromptCostUsd ({}) since the user's last prompt. Ask the user whether \
             to go on: their next prompt renews the amount, and AgentSend then resumes a worker",
            text::money(limit)
        ))
    }

    pub fn get_prompt_cost(&self) -> f64 {
        self.head.prompt_cost_baseline.map_or(0.0, |baseline| self.cost() - baseline)
    }

    /// Stops a worker that is about to spend, or whichever worker above it has no budget left.
    pub(super) fn enforce_cost(&mut self, id: &str, now: Millis) {
        let overrun = |worker: &Arc<Worker>| {
            let limit =
                worker.spec.max_cost_usd.filter(|limit| self.usage(worker).cost - worker.renewed.1 >= *limit)?;
            Some((worker.id.clone(), format!("it reached its maxCostUsd of {}", text::money(limit))))
        };
        let found = self
            .lineage(id)
            .filter_map(overrun)
            .last()
            .or_else(|| Some((id.into(), self.session_overrun().or(self.find_prompt_overrun())?)));
        if let Some((over, cause)) = found {
            for id in [over.as_str(), id] {
                self.stop(id, Ending::new(Outcome::Stopped, &cause), now);
            }
        }
    }
}
