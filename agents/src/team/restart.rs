//! What follows when a worker's process ends unexpectedly.

use super::{Ending, Outcome, Phase, Team};
use crate::Millis;

/// Without a completed turn in between.
const MAX_CONSECUTIVE_RESTARTS: u32 = 5;
const MAX_RESTARTS: u32 = 50;
/// If the culprit of a shared host's deaths has not been found by then, each of its workers is isolated.
const MAX_SHARED_RESTARTS: u32 = 3;
const FIRST_BACKOFF: Millis = 100;

const RESTART_NOTICE: &str = "[Kelpie] Your process ended unexpectedly and has been restarted.";
const COMMANDS_KILLED: &str = "Commands that were running have been killed, and your last step may be half done. \
Check its effects, then carry on with your assignment. If you had finished, give your final report again.";
const RESULT_LOST: &str = "Your last command was no longer running, so it has probably completed and only its \
result was lost. Do not repeat it without checking its effects. Then carry on with your assignment.";

/// Whether a worker made its process end.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Responsibility {
    #[default]
    Unknown,
    /// Its code was running when the host blocked, ran out of memory or exited.
    Own,
    /// Another worker's code was.
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessExit {
    pub cause: String,
    pub responsibility: Responsibility,
    /// Its `bash` call had no result yet, but no process either.
    pub has_lost_result: bool,
}

impl ProcessExit {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }
}

impl Team {
    /// Its session is gone, and what it had started has been killed.
    pub fn record_process_exit(&mut self, id: &str, exit: ProcessExit, now: Millis) {
        let has_slot = self.worker(id).is_some_and(|worker| worker.phase.holds_slot() || self.has_room(worker));
        let Some(worker) = self.edit(id) else { return };
        let was_interrupted = worker.process.take().is_some() && worker.briefed;
        worker.running_tool = None;
        if !worker.phase.is_live() {
            // One that has its answer and waits for a slot was still in the middle of a run.
            if was_interrupted && worker.phase == Phase::Queued {
                self.enqueue_restart_notice(id, &exit, now);
            }
            return;
        }
        worker.restarts += 1;
        worker.consecutive_restart_count += u32::from(exit.responsibility != Responsibility::Other);
        if worker.consecutive_restart_count > MAX_CONSECUTIVE_RESTARTS || worker.restarts > MAX_RESTARTS {
            let reason = format!("its process died {} times. The last time: {}", worker.restarts, exit.cause);
            return self.stop(id, Ending::new(Outcome::Failed, reason), now);
        }
        worker.alone |=
            exit.responsibility == Responsibility::Own || worker.consecutive_restart_count > MAX_SHARED_RESTARTS;
        let backoff = FIRST_BACKOFF * 3u64.pow(worker.consecutive_restart_count.saturating_sub(1));
        worker.enter(if has_slot { Phase::Restarting(now + backoff) } else { Phase::Queued }, now);
        self.withdraw_questions(id);
        if was_interrupted {
            self.enqueue_restart_notice(id, &exit, now);
        }
    }

    /// Under a new ID each time: the last one may be in the session already, and only its receipt lost.
    fn enqueue_restart_notice(&mut self, id: &str, exit: &ProcessExit, now: Millis) {
        self.letters.retain(|letter| letter.to != id || !letter.text.starts_with(RESTART_NOTICE));
        let advice = if exit.has_lost_result { RESULT_LOST } else { COMMANDS_KILLED };
        self.instruct(id, format!("{RESTART_NOTICE} {advice}"), now);
    }
}
