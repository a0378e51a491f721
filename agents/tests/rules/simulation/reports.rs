//! The daemon's part: doing what each phase asks for, and reporting on it.

use kelpie_agents::team::{
    Check, Checkout, Dialog, Landing, Outcome, Phase, Process, Purpose, Question, Setup, Stop, Turn, Worker,
};

use super::World;
use crate::support::{answer, costing};

#[derive(Clone)]
pub enum Report {
    Checked(u64, Check),
    Landed(u64, Landing),
    WoundUp(u64),
    Delivered(Vec<String>),
    Spent(f64),
}

impl World {
    fn report(&mut self, id: &str, report: Report) {
        self.count_ending(id, &report);
        if self.one_in(2) {
            self.echoes.push((id.into(), report.clone()));
        }
        self.apply(|team, now| match report {
            Report::Checked(step, check) => team.checked(id, step, check, now),
            Report::Landed(step, landing) => team.landed(id, step, landing, now),
            Report::WoundUp(step) => team.wound_up(id, step, now),
            Report::Delivered(ids) => team.delivered(id, &ids),
            Report::Spent(cost) => team.spent(id, costing(cost)),
        });
    }

    fn report_soon(&mut self, id: &str, report: Report) {
        if self.one_in(4) { self.echoes.push((id.into(), report)) } else { self.report(id, report) }
    }

    pub fn echo(&mut self) {
        if !self.echoes.is_empty() {
            let (id, report) = self.echoes.swap_remove(self.rng.usize(..self.echoes.len()));
            self.report(&id, report);
        }
    }

    /// Says whether any mail was due.
    pub fn deliver(&mut self, id: &str) -> bool {
        let mail = self.team.mail(id, |_| true);
        if !mail.is_due(self.now) {
            return false;
        }
        for letter in &mail.letters {
            if !self.seat(id).letters.insert(letter.id.clone()) {
                continue;
            }
            self.seat(id).busy = true;
            self.seat(id).briefs += u32::from(letter.text.ends_with("Build it"));
            if let Purpose::Result { worker, outcome, .. } = &letter.purpose {
                self.seat(worker).results_read += 1;
                self.seat(worker).landings_read += u32::from(*outcome == Outcome::Landed);
            }
        }
        self.report_soon(id, Report::Delivered(mail.letters.iter().map(|letter| letter.id.clone()).collect()));
        true
    }

    fn check(&mut self) -> Check {
        if self.one_in(3) {
            Check::Fault { cause: "verify failed".into(), output: String::new() }
        } else if self.one_in(10) {
            Check::Broken("no disk".into())
        } else {
            Check::Passed(self.rng.bool().then(String::new))
        }
    }

    pub fn drive(&mut self, id: &str) {
        let worker = self.team.worker(id).unwrap().clone();
        if worker.is_setting_up() && self.one_in(2) {
            let (has_failed, setup) = (self.one_in(20), Setup { is_complete: true, ..Setup::default() });
            return self.apply(|team, now| match has_failed {
                true => team.fail_setup(id, "no registry", now),
                false => team.record_setup(id, setup, now),
            });
        }
        let report = match worker.phase {
            Phase::Running => return self.run(&worker),
            Phase::Checking => Report::Checked(worker.step, self.check()),
            Phase::Landing if self.one_in(4) => {
                let fault = Check::Fault { cause: "conflict".into(), output: String::new() };
                let refusal = if self.rng.bool() { Landing::Rejected } else { Landing::Conflict };
                Report::Landed(worker.step, refusal(fault))
            }
            Phase::Landing if self.one_in(4) => Report::Landed(worker.step, Landing::Kept("edits".into())),
            Phase::Landing => {
                self.seat(id).landings += 1;
                Report::Landed(worker.step, Landing::Landed)
            }
            _ => {
                self.seat(id).busy = false;
                Report::WoundUp(worker.step)
            }
        };
        self.report_soon(id, report);
    }

    fn run(&mut self, worker: &Worker) {
        let id = &worker.id;
        if worker.spec.repo.is_some() && worker.worktree().is_none() {
            return self.apply(|team, _| team.checked_out(id, Checkout::default()));
        }
        if worker.process.is_none() {
            self.apply(|team, _| team.runs_in(id, Some(Process { pid: 1, started: 1, start_id: None })));
        }
        let is_running = |world: &Self| world.team.worker(id).unwrap().phase == Phase::Running;
        if is_running(self) {
            self.deliver(id);
        }
        if !is_running(self) {
            return;
        }
        if !self.seat(id).busy {
            let failures = [Stop::Error, Stop::Length, Stop::Aborted];
            let stop = if self.one_in(8) { failures[self.rng.usize(..3)] } else { Stop::Stop };
            for _ in 0..1 + u8::from(self.one_in(4)) {
                self.apply(|team, now| team.rested(id, answer(stop), now));
            }
            return;
        }
        self.check_request(id);
        let calls_tools = self.one_in(2);
        if calls_tools && self.one_in(2) {
            self.delegate(id);
        }
        let seat = self.seat(id);
        (seat.cost, seat.busy) = (seat.cost + 1.0, calls_tools);
        let cost = seat.cost;
        let turn = Turn { usage: costing(cost), digest: calls_tools.then(|| "same".into()) };
        self.apply(|team, now| team.turned(id, turn, now));
        if self.one_in(4) {
            self.echoes.push((id.clone(), Report::Spent(cost)));
        }
        if calls_tools && self.one_in(4) {
            let dialog = self.one_in(3).then_some(Dialog::Confirm);
            let question = Question { key: format!("ask-{cost}"), text: "Which?".into(), dialog };
            self.apply(|team, now| team.ask(id, question, now));
        }
    }
}
