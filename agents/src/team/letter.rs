//! Mail in both directions. A letter stays in the ledger until its session is seen to hold it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Outcome, Phase, Team};
use crate::Millis;

/// How long a result waits for those of workers that the same message started.
const SIBLING_HOLD: Millis = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Letter {
    pub id: String,
    /// A session ID.
    pub to: String,
    /// Empty when any branch will do.
    pub anchors: Vec<String>,
    pub purpose: Purpose,
    pub text: String,
    pub at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// Words for a worker: its brief, a message, a repair.
    Instruction,
    /// For the call or dialog with this key. A dialog's answer is never shown to a model.
    Answer {
        key: String,
        dialog: bool,
    },
    /// A quiet one wakes nobody while other work goes on.
    Result {
        worker: String,
        outcome: Outcome,
        quiet: bool,
    },
    Question {
        worker: String,
    },
    Signal {
        monitor: String,
    },
    /// A provider has been unavailable for long.
    Outage,
}

impl Letter {
    /// Whether it reports to a parent, as opposed to instructing a worker.
    pub fn is_notice(&self) -> bool {
        !matches!(self.purpose, Purpose::Instruction | Purpose::Answer { .. })
    }

    pub fn is_question_of(&self, id: &str) -> bool {
        matches!(&self.purpose, Purpose::Question { worker } if worker == id)
    }

    pub fn is_from(&self, id: &str) -> bool {
        matches!(&self.purpose, Purpose::Result { worker, .. } | Purpose::Question { worker } if worker == id)
    }
}

/// A session's undelivered letters, and when they justify a model request.
#[derive(Debug, Default)]
pub struct Mail {
    pub letters: Vec<Arc<Letter>>,
    pub due: Option<Millis>,
}

impl Mail {
    pub fn is_due(&self, now: Millis) -> bool {
        self.due.is_some_and(|due| due <= now)
    }
}

impl Team {
    pub(super) fn post(&mut self, to: &str, anchors: &[String], purpose: Purpose, text: String, now: Millis) {
        let id = format!("{now:x}-{}", self.next_serial());
        self.letters.push(Arc::new(Letter { id, to: to.into(), anchors: anchors.into(), purpose, text, at: now }));
    }

    pub(super) fn instruct(&mut self, worker: &str, text: String, now: Millis) {
        self.post(worker, &[], Purpose::Instruction, text, now);
    }

    pub fn delivered(&mut self, session: &str, ids: &[String]) {
        self.letters.retain(|letter| letter.to != session || !ids.contains(&letter.id));
    }

    pub fn mail(&self, session: &str, deliverable: impl Fn(&Letter) -> bool) -> Mail {
        let for_model = |letter: &Letter| !matches!(letter.purpose, Purpose::Answer { dialog: true, .. });
        let letters = self.letters.iter().filter(|letter| letter.to == session && for_model(letter));
        let letters: Vec<_> = letters.filter(|letter| deliverable(letter)).cloned().collect();
        if letters.is_empty() {
            return Mail::default();
        }
        let underway: Vec<_> = self.children(session).filter(|worker| worker.phase.is_underway()).collect();
        let due = |letter: &Arc<Letter>| match letter.purpose {
            Purpose::Result { quiet: true, .. } if !underway.is_empty() => None,
            Purpose::Result { .. } if underway.iter().any(|other| other.anchors.last() == letter.anchors.last()) => {
                Some(letter.at + SIBLING_HOLD)
            }
            _ => Some(0),
        };
        Mail { due: letters.iter().filter_map(due).min(), letters }
    }

    /// When a worker's mail justifies a request. It does not wait for what it cannot be given.
    pub(super) fn mail_due(&self, id: &str) -> Option<Millis> {
        let worker = self.worker(id)?;
        self.mail(id, |letter| !worker.stranded.contains(&letter.id)).due
    }

    pub fn strand(&mut self, id: &str, letters: Vec<String>) {
        if self.worker(id).is_some_and(|worker| worker.stranded != letters)
            && let Some(worker) = self.edit(id)
        {
            worker.stranded = letters;
        }
    }

    pub fn answer_to(&self, worker: &str, question: &str) -> Option<&Arc<Letter>> {
        let is_running = self.worker(worker).is_some_and(|worker| worker.phase == Phase::Running);
        let answers = |letter: &Letter| matches!(&letter.purpose, Purpose::Answer { key, .. } if key == question);
        self.letters.iter().find(|letter| is_running && letter.to == worker && answers(letter))
    }

    /// Whether `session` has more to hear, if it only waits.
    pub fn is_awaited_by(&self, session: &str, on_branch: impl Fn(&[String]) -> bool) -> bool {
        self.children(session).any(|worker| worker.phase.is_underway() && on_branch(&worker.anchors))
            || self.awaits_monitor(session)
    }
}
