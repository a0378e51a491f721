//! The invariants, counted apart from the team's own records wherever that can be done.

use std::sync::Arc;

use kelpie_agents::team::{Landing, Outcome, Phase, Purpose, Worker};

use super::{Report, World};
use crate::support::ROOT;

impl World {
    #[track_caller]
    fn require(&self, holds: bool, rule: &str, id: &str) {
        assert!(holds, "seed {}: {id}: {rule}\n{:#?}", self.seed, self.team);
    }

    /// An ending that is resumed at once never shows as a phase, so it is told from its report.
    pub(super) fn count_ending(&mut self, id: &str, report: &Report) {
        use kelpie_agents::team::Check::{Broken, Fault};
        let Some(worker) = self.team.worker(id).filter(|worker| worker.resume) else { return };
        let is_last = worker.repairs >= self.team.head.limits.max_repairs;
        let ends = match (report, &worker.phase) {
            (Report::WoundUp(step), Phase::Stopping(ending)) => *step == worker.step && !ending.silent,
            (Report::Landed(step, Landing::Landed), Phase::Stopping(_)) => step + 1 == worker.step,
            (
                Report::Checked(step, Fault { .. }) | Report::Landed(step, Landing::Rejected(_) | Landing::Conflict(_)),
                _,
            ) => *step == worker.step && is_last,
            (Report::Checked(step, Broken(_)) | Report::Landed(step, _), _) => *step == worker.step,
            _ => false,
        };
        self.seat(id).results_owed += u32::from(ends);
    }

    pub(super) fn check_step(&mut self, before: &[Arc<Worker>]) {
        for (at, worker) in self.team.workers.clone().iter().enumerate() {
            let earlier = before.get(at);
            if earlier.is_some_and(|earlier| Arc::ptr_eq(earlier, worker)) {
                continue;
            }
            let (id, phase) = (&worker.id, &worker.phase);
            let moved = earlier.is_none_or(|earlier| earlier.step != worker.step);
            let seat = self.seat(id);
            seat.results_owed += u32::from(moved && matches!(phase, Phase::Ended(ending) if !ending.silent));
            seat.ordered_to_land &= *phase == Phase::Checking;
            seat.was_closed |= worker.is_closed();
            let (stopped, cost) = (seat.stopped_by_user, seat.cost);
            let at_rest = phase.ending().is_some() || matches!(phase, Phase::Stopping(_));
            self.require(!stopped || at_rest, "what the user stopped stays stopped", id);
            self.require(worker.usage.cost == cost, "no spending is forgotten", id);
            self.require(*id == format!("w{at}"), "it is created once", id);
            self.require(worker.depth <= self.team.head.limits.max_depth, "depth is bounded", id);
            if *phase == Phase::Running && earlier.is_none_or(|earlier| earlier.phase == Phase::Held) {
                self.require(self.team.unmet(worker).is_empty(), "predecessors come first", id);
            }
            let holders = || self.team.children(&worker.parent).filter(|other| other.phase.holds_slot());
            let most = self.team.head.limits.max_workers as usize;
            let ordered = |other: &Worker| self.seats.get(&other.id).is_some_and(|seat| seat.ordered_to_land);
            self.require(holders().filter(|other| !ordered(other)).count() <= most, "slots are bounded", id);
            let queued = self.team.children(&worker.parent).any(|other| other.phase == Phase::Queued);
            self.require(!queued || holders().count() >= most, "no slot lies idle", id);
        }
    }

    /// One request may have been under way when another worker spent the last of a budget.
    pub(super) fn check_request(&mut self, id: &str) {
        let team = &self.team;
        let spent = |worker: &Arc<Worker>| {
            worker.spec.max_cost_usd.is_some_and(|most| team.usage(worker).cost - worker.renewed.1 >= most)
        };
        let over = team.head.limits.max_cost_usd.is_some_and(|most| team.cost() >= most)
            || std::iter::successors(team.worker(id), |worker| team.worker(&worker.parent)).any(spent);
        let seat = self.seat(id);
        seat.overdrawn = if over { seat.overdrawn + 1 } else { 0 };
        let overdrawn = seat.overdrawn;
        self.require(overdrawn <= 1, "budgets hold", id);
    }

    pub(super) fn check_rest(&self) {
        self.require(!self.team.is_busy(), "nothing waits forever", ROOT);
        self.require(self.team.letters.iter().all(|letter| letter.to != ROOT), "all mail is read", ROOT);
        for worker in &self.team.workers {
            let (id, seat) = (&worker.id, &self.seats[&worker.id]);
            self.require(seat.briefs <= 1 && (seat.cost == 0.0 || seat.briefs == 1), "one brief", id);
            self.require(worker.phase != Phase::Held || !self.team.unmet(worker).is_empty(), "it is released", id);
            self.require(seat.landings_read <= seat.landings, "only what landed is called so", id);
            self.require(worker.outcome() != Some(Outcome::Landed) || seat.landings > 0, "it did land", id);
            // A parent that has ended keeps its mail for when it is resumed. Closing it drops that mail.
            let is_read = |letter: &String| self.seats.get(&worker.parent).is_some_and(|s| s.letters.contains(letter));
            let kept = self.team.letters.iter().filter(|letter| {
                matches!(letter.purpose, Purpose::Result { .. }) && letter.is_from(id) && !is_read(&letter.id)
            });
            let told = seat.results_read + kept.count() as u32;
            let dropped = self.seats.get(&worker.parent).is_some_and(|parent| parent.was_closed);
            self.require(told == seat.results_owed || (dropped && told < seat.results_owed), "each outcome once", id);
        }
    }
}
