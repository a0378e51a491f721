//! Questions put to the user, and what their replies lead to.

use kelpie_agents::tasks::Edit;
use kelpie_agents::team::{Dialog, Phase, Question, Team, Worker};
use kelpie_agents::text;

use crate::event::{Effect, Order};

/// What a screen makes of a key.
pub enum Step {
    Stay,
    Leave,
    Do(Effect),
    Ask(Ask),
}

#[derive(Debug)]
pub struct Ask {
    pub title: String,
    pub dialog: Dialog,
    then: Then,
}

#[derive(Debug)]
enum Then {
    Confirmed(Effect),
    AddTask,
    RewordTask(String),
    /// With the key of the question that was open when the user began to answer.
    Send {
        worker: String,
        question: Option<String>,
    },
}

pub fn question(worker: &Worker) -> Option<&Question> {
    if let Phase::Asking(question) = &worker.phase { Some(question) } else { None }
}

fn input(prefill: &str) -> Dialog {
    Dialog::Input { prefill: text::plain(prefill) }
}

impl Ask {
    pub fn confirm(title: &str, effect: Effect) -> Self {
        Self { title: text::line(title), dialog: Dialog::Confirm, then: Then::Confirmed(effect) }
    }

    pub fn new_task() -> Self {
        Self { title: "Add a task".into(), dialog: input(""), then: Then::AddTask }
    }

    pub fn reword_task(id: &str, content: &str) -> Self {
        Self { title: "Edit the task".into(), dialog: input(content), then: Then::RewordTask(id.into()) }
    }

    /// An answer if the worker has asked something, else a message.
    pub fn message(worker: &Worker) -> Self {
        let (name, question) = (text::line(&worker.name), question(worker));
        let title = match question {
            Some(question) => format!("{name} asks: {}", text::plain(&question.text)),
            None => format!("Message to {name}"),
        };
        let dialog = match question.and_then(|question| question.dialog.as_ref()) {
            Some(Dialog::Confirm) => Dialog::Confirm,
            Some(Dialog::Select { options }) => {
                Dialog::Select { options: options.iter().map(|option| text::line(option)).collect() }
            }
            Some(Dialog::Input { prefill }) => input(prefill),
            None => input(""),
        };
        let question = question.map(|question| question.key.clone());
        Self { title, dialog, then: Then::Send { worker: worker.id.clone(), question } }
    }

    pub fn replied(self, value: String, teams: &[Team]) -> Option<Effect> {
        let is_blank = value.trim().is_empty();
        match self.then {
            Then::Confirmed(effect) => (value == "yes").then_some(effect),
            Then::AddTask => (!is_blank).then_some(Effect::EditTasks(Edit::Add(value))),
            Then::RewordTask(id) => (!is_blank).then_some(Effect::EditTasks(Edit::Reword(id, value))),
            Then::Send { worker, question: asked } => {
                let open = teams.iter().find_map(|team| team.worker(&worker)).and_then(|worker| question(worker));
                // A "yes" must never approve something that the user has not read.
                if open.map(|question| &question.key) != asked.as_ref() {
                    return Some(Effect::Error("The worker's question has changed, so nothing was sent.".into()));
                }
                let may_be_blank = open.is_some_and(|question| question.dialog.is_some());
                (may_be_blank || !is_blank).then_some(Effect::Order { worker, order: Order::Send(value) })
            }
        }
    }
}
