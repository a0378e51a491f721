//! What a parent or the user asks for. An order that is refused changes nothing.

use std::sync::Arc;

use super::{Dialog, Ending, Outcome, Phase, Purpose, Question, Team, Worker};
use crate::{Millis, Result, text};

/// Messages and monitors allowed per prompt, for each worker that `maxSpawns` allows.
const MESSAGES_PER_SPAWN: u32 = 4;
const REMEMBERED_CALLS: usize = 64;
const REMEMBERED_WORDS: usize = 5;
const DISCARDED: &str = "its work was discarded";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum By {
    Parent,
    User,
}

impl By {
    fn name(self) -> &'static str {
        ["its parent", "the user"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Message {
    /// Unique to the call, and the ID of the letter.
    pub key: String,
    pub anchor: Option<String>,
    pub text: String,
    pub by: By,
    /// Replaces the worker's check.
    pub verify: Option<String>,
}

impl Team {
    /// The user has spoken, which renews what models may start.
    pub fn prompted(&mut self) {
        (self.head.spawns, self.head.messages) = (0, 0);
        self.head.prompt_cost_baseline = Some(self.cost());
    }

    pub(super) fn allow_message(&mut self) -> Result<()> {
        let limit = self.head.limits.max_spawns.saturating_mul(MESSAGES_PER_SPAWN);
        if self.head.messages >= limit {
            return Err(format!(
                "{limit} messages, landings and monitors since the user last spoke is the limit \
                 ({MESSAGES_PER_SPAWN} times kelpie.maxSpawns). Report to the user instead."
            ));
        }
        self.head.messages += 1;
        Ok(())
    }

    /// The user's own message counts as a prompt.
    fn allow_spending(&self, by: By) -> Result<()> {
        match (self.session_overrun(), self.find_prompt_overrun().filter(|_| by == By::Parent)) {
            (Some(cause), _) => Err(format!("Refused: {cause}. Only the user can raise it.")),
            (None, Some(cause)) => Err(format!("Refused: {cause}.")),
            (None, None) => Ok(()),
        }
    }

    pub fn made_by(&self, parent: &str, call: &str) -> Option<&Arc<Worker>> {
        self.children(parent).rfind(|worker| worker.call == call)
    }

    pub fn create(&mut self, mut worker: Worker, now: Millis) -> Result<()> {
        if self.made_by(&worker.parent, &worker.call).is_some() {
            return Ok(());
        }
        let limits = &self.head.limits;
        let parent = self.worker(&worker.parent);
        if parent.is_some_and(|parent| !parent.phase.may_act()) {
            return Err("You have been stopped, and can start no worker.".into());
        }
        worker.depth = parent.map_or(1, |parent| parent.depth + 1);
        if worker.depth > limits.max_depth {
            return Err(format!("kelpie.maxDepth allows {} levels of workers. Do this yourself.", limits.max_depth));
        }
        if self.head.spawns >= limits.max_spawns {
            return Err(format!(
                "kelpie.maxSpawns allows {} workers per user prompt, and all are used. \
                 Do this yourself, or reuse a worker with AgentSend.",
                limits.max_spawns
            ));
        }
        self.allow_spending(By::Parent)?;
        self.head.spawns += 1;
        if worker.land_on.is_some() && worker.spec.verify.is_none() {
            Arc::make_mut(&mut worker.spec).verify.clone_from(&self.head.limits.default_verify);
        }
        (worker.created, worker.since, worker.alone) = (now, now, self.head.limits.process_each);
        if let Some(parent) = self.edit(&worker.parent) {
            parent.has_delegated = true;
        }
        self.workers.push(Arc::new(worker));
        Ok(())
    }

    /// Steers, answers or resumes.
    pub fn send(&mut self, id: &str, message: Message, now: Millis) -> Result<()> {
        let worker = self.known(id)?;
        if worker.sent.contains(&message.key) {
            return Ok(());
        }
        let Message { key, anchor, text: mut words, by, verify } = message;
        let mut purpose = Purpose::Instruction;
        match &worker.phase {
            Phase::Closing { .. } | Phase::Closed(_) => {
                return Err(format!("{} is closed. Start another worker.", worker.name));
            }
            Phase::Asking(Question { dialog: Some(_), text, .. }) if by == By::Parent => {
                return Err(format!("{} waits on a dialog that only the user may answer: {text}", worker.name));
            }
            // The message was written before the question, and must not pass for its answer.
            Phase::Asking(_) if by == By::Parent && self.letters.iter().any(|letter| letter.is_question_of(id)) => {
                return Err(format!(
                    "Not sent: {} has asked a question that you have not read, and would take this for the answer. \
                     Read it, in the next notice or with AgentStatus, and then send both.",
                    worker.name
                ));
            }
            Phase::Asking(Question { key, dialog, .. }) => {
                words = dialog.as_ref().map_or(Ok(words.clone()), |dialog| dialog.interpret(&words))?;
                purpose = Purpose::Answer { key: key.clone(), dialog: dialog.is_some() };
            }
            // The parent has not heard of this stop yet, so its message cannot be meant to undo it.
            Phase::Stopping(ending) if by == By::Parent && ending.is_by_user() => {
                return Err(format!(
                    "The user has just stopped {}. Leave it stopped unless the user says otherwise.",
                    worker.name
                ));
            }
            Phase::Ended(_)
                if by == By::Parent
                    && let Some(later) = self
                        .successor(&worker)
                        .filter(|later| later.phase.ending().is_none() && !later.comes_after(id)) =>
            {
                return Err(format!("{} has taken over the todo of {}. Send to that worker.", later.name, worker.name));
            }
            Phase::Ended(_) if let Some(closed) = self.lost_predecessor(&worker) => {
                return Err(format!(
                    "{} can never start, since {} was closed. Create it anew.",
                    worker.name, closed.name
                ));
            }
            Phase::Ended(_) | Phase::Stopping(_) | Phase::Prepared => self.allow_spending(by)?,
            _ => {}
        }
        let mut overheard = None;
        if by == By::Parent {
            self.allow_message()?;
        } else if !matches!(purpose, Purpose::Answer { dialog: true, .. }) {
            overheard = Some(format!("\"{}\"", text::cut(&text::line(&words), 300)));
            words = format!("From the user: {words}");
        }
        if by == By::User {
            self.head.prompt_cost_baseline = Some(self.cost());
            self.retry_provider(&worker, now);
        }
        let cost = self.usage(&worker).cost;
        let Some(record) = self.edit(id) else { return Ok(()) };
        record.sent.push(key.clone());
        record.sent.drain(..record.sent.len().saturating_sub(REMEMBERED_CALLS));
        record.add_anchor(anchor);
        if let Some(verify) = verify {
            words += &format!("\n\n[Kelpie] The command that must pass when you stop is now: {verify}");
            Arc::make_mut(&mut record.spec).verify = Some(verify);
            record.verified = false;
        }
        match worker.phase {
            Phase::Prepared if words.contains(worker.spec.assignment.as_str()) => {
                Arc::make_mut(&mut record.spec).assignment = words;
                record.enter(Phase::Held, now);
                return Ok(());
            }
            Phase::Prepared => record.enter(Phase::Held, now),
            Phase::Ended(_) => record.reopen(cost, now),
            Phase::Asking(_) => self.leave_question(id, now),
            // The check that is running has been replaced, so its result must neither land nor cost a repair.
            Phase::Checking | Phase::Landing if record.spec.verify != worker.spec.verify => {
                record.forget_order_to_land();
                record.enter(Phase::Queued, now);
            }
            Phase::Checking | Phase::Landing | Phase::Stopping(_) => record.resume = true,
            _ => {}
        }
        overheard.into_iter().for_each(|words| self.overhear(id, words));
        let letter = super::Letter { id: key, to: id.into(), anchors: Vec::new(), purpose, text: words, at: now };
        self.letters.push(Arc::new(letter));
        Ok(())
    }

    /// Notes for its next report that the user has spoken to it.
    pub fn overhear(&mut self, id: &str, words: String) {
        if let Some(Worker { from_user, .. }) = self.edit(id).filter(|worker| !worker.from_user.contains(&words)) {
            from_user.push(words);
            from_user.drain(..from_user.len().saturating_sub(REMEMBERED_WORDS));
        }
    }

    pub fn interrupt(&mut self, id: &str, by: By, now: Millis) -> Result<()> {
        self.known(id)?;
        let ending = Ending::new(Outcome::Stopped, format!("by {}", by.name()));
        self.stop(id, Ending { silent: by == By::Parent, ..ending }, now);
        Ok(())
    }

    /// Ends an unfinished worker, and all the work below it.
    pub(super) fn stop(&mut self, id: &str, ending: Ending, now: Millis) {
        let Some(worker) = self.edit(id).filter(|worker| worker.phase.ending().is_none()) else { return };
        worker.resume = false;
        if !matches!(worker.phase, Phase::Stopping(_)) {
            worker.enter(Phase::Stopping(ending), now);
            self.withdraw_questions(id);
            self.dismiss_staff(id, now);
        }
    }

    pub(super) fn dismiss_staff(&mut self, id: &str, now: Millis) {
        let unfinished = self.children(id).filter(|child| child.phase.ending().is_none());
        for child in unfinished.map(|child| child.id.clone()).collect::<Vec<_>>() {
            self.stop(&child, Ending::new(Outcome::Stopped, "along with its parent"), now);
        }
        self.drop_monitors(id);
    }

    pub fn close(&mut self, id: &str, discard: bool, by: By, now: Millis) -> Result<()> {
        let worker = self.known(id)?;
        if worker.is_closed() && !(discard && worker.worktree().is_some()) {
            return Ok(());
        }
        let ending = worker.phase.ending().cloned();
        let unfinished = ending.is_none();
        let mut ending = ending.unwrap_or_else(|| Ending::closed_by(by));
        if discard && worker.worktree().is_some() && worker.has_unlanded_success() {
            // As a success, it would reach the user's branch by way of a worker that comes after it.
            ending = Ending::new(Outcome::Stopped, DISCARDED);
            let is_due = |later: &Worker| later.phase == Phase::Queued && !later.briefed && later.comes_after(id);
            for later in self.workers.iter_mut().filter(|later| is_due(later)) {
                Arc::make_mut(later).enter(Phase::Held, now);
            }
        }
        self.withdraw_questions(id);
        // A landing can reopen it, and it must not then work without its assignment.
        if self.letters.iter().any(|letter| letter.id == worker.brief_id()) {
            self.edit(id).into_iter().for_each(|worker| worker.briefed = false);
        }
        self.letters.retain(|letter| letter.to != id);
        self.drop_monitors(id);
        self.enter(id, Phase::Closing { ending: ending.clone(), discard }, now);
        if unfinished && by == By::User {
            self.announce(id, &ending, now);
        }
        for child in self.children(id).map(|child| child.id.clone()).collect::<Vec<_>>() {
            self.close(&child, false, By::Parent, now)?;
        }
        Ok(())
    }

    /// Verifies and lands a finished worker on `target`.
    pub fn land(&mut self, id: &str, target: String, order: Message, now: Millis) -> Result<()> {
        let worker = self.known(id)?;
        let name = &worker.name;
        match &worker.phase {
            _ if worker.sent.contains(&order.key) => return Ok(()),
            // The user may have edited its folder since.
            _ if worker.outcome() == Some(Outcome::Landed)
                && (order.by == By::Parent || worker.worktree().is_none()) =>
            {
                return Err(format!("{name} has already landed."));
            }
            _ if worker.worktree().is_some_and(|checkout| checkout.branch == target) => {
                return Err(format!("{target} is the branch of {name} itself. Check out the one to land on first."));
            }
            Phase::Ended(_) | Phase::Closed(_) if worker.worktree().is_some() => {}
            Phase::Ended(_) | Phase::Closed(_) => {
                return Err(format!("{name} has no worktree, so nothing to land."));
            }
            _ => return Err(worker.too_early_to_land()),
        }
        if order.by == By::Parent {
            self.allow_message()?;
        }
        let cost = self.usage(&worker).cost;
        let verify = order.verify.or(worker.spec.verify.clone()).or(self.head.limits.default_verify.clone());
        if let Some(worker) = self.edit(id) {
            Arc::make_mut(&mut worker.spec).verify = verify;
            worker.sent.push(order.key);
            worker.add_anchor(order.anchor);
            worker.lands_once |= worker.land_on.replace(target.clone()) != Some(target);
            worker.renew(cost);
            worker.enter(Phase::Checking, now);
        }
        Ok(())
    }

    /// Does nothing while another question is open; the caller asks again until it has its answer.
    pub fn ask(&mut self, id: &str, question: Question, now: Millis) {
        let Some(worker) = self.worker(id).filter(|worker| worker.phase == Phase::Running).cloned() else {
            return;
        };
        if self.answer_to(id, &question.key).is_some() {
            return;
        }
        let question = Question { text: text::cut(&text::plain(&question.text), 8000), ..question };
        if question.dialog.is_none() {
            let text = format!("{} asks: {}\nIt waits for your answer by AgentSend.", worker.name, question.text);
            self.post(&worker.parent, &worker.anchors, Purpose::Question { worker: id.into() }, text, now);
        }
        self.enter(id, Phase::Asking(question), now);
    }

    /// The asker has given up.
    pub fn unask(&mut self, id: &str, key: &str, now: Millis) {
        if self.worker(id).is_some_and(|worker| matches!(&worker.phase, Phase::Asking(open) if open.key == key)) {
            self.leave_question(id, now);
        }
        // Keys are unique only within a session.
        self.letters.retain(|letter| {
            letter.to != id || !matches!(&letter.purpose, Purpose::Answer { key: own, .. } if own == key)
        });
    }

    pub(super) fn leave_question(&mut self, id: &str, now: Millis) {
        self.withdraw_questions(id);
        self.enter(id, Phase::Queued, now);
    }

    pub(super) fn withdraw_questions(&mut self, id: &str) {
        self.letters.retain(|letter| !letter.is_question_of(id));
    }
}

impl Ending {
    pub(super) fn closed_by(by: By) -> Self {
        Self::new(Outcome::Stopped, format!("closed by {}", by.name()))
    }

    pub(super) fn is_by_user(&self) -> bool {
        self.outcome == Outcome::Stopped && self.reason.strip_prefix("by ") == Some(By::User.name())
    }
}

impl Worker {
    /// The first anchor stays, since it says where the todo is; the last says who its siblings are.
    fn add_anchor(&mut self, anchor: Option<String>) {
        if anchor.is_some() && anchor.as_ref() != self.anchors.last() {
            self.anchors.extend(anchor);
        }
        if self.anchors.len() > REMEMBERED_CALLS {
            self.anchors.remove(1);
        }
    }

    pub fn is_discarded(&self) -> bool {
        self.is_closed() && self.phase.ending().is_some_and(|ending| ending.reason == DISCARDED)
    }

    fn renew(&mut self, cost: f64) {
        self.renewed = (self.worked, cost);
        (self.repairs, self.restarts, self.resume, self.verified, self.owes_repair) = Default::default();
        (self.consecutive_restart_count, self.request_failures, self.needs_signature) = Default::default();
        self.turn_digests.clear();
        (self.rut, self.from_user, self.was_prodded, self.was_reminded, self.is_resolving) = Default::default();
    }

    /// It has ended, and is given more to do.
    pub(super) fn begin_again(&mut self, cost: f64) {
        self.renew(cost);
        self.forget_order_to_land();
    }

    pub(super) fn forget_order_to_land(&mut self) {
        if std::mem::take(&mut self.lands_once) {
            self.land_on = None;
        }
    }

    pub(super) fn reopen(&mut self, cost: f64, now: Millis) {
        self.begin_again(cost);
        self.is_catching_up = self.briefed && !self.spec.after.is_empty() && self.worktree().is_some();
        self.enter(if self.briefed { Phase::Queued } else { Phase::Held }, now);
    }
}

impl Dialog {
    /// The user's words as the value that the dialog returns.
    fn interpret(&self, words: &str) -> Result<String> {
        let is = |options: &[&str]| options.iter().any(|option| text::alike(option, words));
        match self {
            Self::Confirm if is(&["yes", "y"]) => Ok("yes".into()),
            Self::Confirm if is(&["no", "n"]) => Ok("no".into()),
            Self::Confirm => Err("That worker waits on a confirmation. Answer yes or no.".into()),
            Self::Input { .. } => Ok(words.into()),
            Self::Select { options } => {
                let exact = options.iter().find(|option| *option == words);
                let similar = || options.iter().find(|option| text::line(option).eq_ignore_ascii_case(words));
                let numbered = || options.get(words.parse::<usize>().ok()?.checked_sub(1)?);
                let choice = exact.or_else(similar).or_else(numbered).cloned();
                choice.ok_or_else(|| format!("That worker waits on a choice among: {}.", text::listing(options)))
            }
        }
    }
}
