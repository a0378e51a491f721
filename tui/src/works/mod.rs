//! Works and todos as rows, shared by the dock, the panel and `/works`.

pub mod panel;
pub mod screen;

use std::collections::HashMap;
use std::sync::Arc;

use kelpie_agents::books;
use kelpie_agents::team::Worker;
use kelpie_agents::works::info::{self, Owner};
use kelpie_agents::works::{Status, Todo, Work, Works};

use crate::board::Board;
use crate::frame::Tone;
use crate::paint::chrome::{self, Border};
use crate::paint::{Action, Row};

#[derive(Clone, Copy)]
pub enum Record<'a> {
    Work(&'a Work),
    Todo(&'a Todo),
}

/// Each work, followed by its todos.
pub fn outline(works: &Works) -> Vec<Record<'_>> {
    let mut todos: HashMap<&str, Vec<Record>> = HashMap::new();
    for todo in &works.todos {
        todos.entry(&todo.work_id).or_default().push(Record::Todo(todo));
    }
    let mut records = Vec::with_capacity(works.works.len() + works.todos.len());
    for work in &works.works {
        records.push(Record::Work(work));
        records.extend(todos.remove(work.work_id.as_str()).unwrap_or_default());
    }
    records
}

/// Where a `[delegate]` badge leads.
pub enum Destination<'a> {
    Pane(&'a str),
    Worker(&'a str),
}

pub struct Delegates<'a> {
    pub holders: HashMap<&'a str, &'a Arc<Worker>>,
    in_herdr: bool,
}

impl<'a> Delegates<'a> {
    pub fn of(board: &Board<'a>) -> Self {
        Self { holders: books::holders(board.branch, board.team, board.session), in_herdr: board.in_herdr }
    }

    pub fn destination(&self, todo: &'a Todo) -> Option<Destination<'a>> {
        let pane = info::pane(&todo.task_info).filter(|_| self.in_herdr).map(Destination::Pane);
        pane.or_else(|| Some(Destination::Worker(&self.holders.get(todo.task_id.as_str())?.id)))
    }

    pub fn badge(&self, todo: &'a Todo) -> Row {
        let owner = info::owner(&todo.task_info);
        let badge = ["[", owner.name(), "]"].concat();
        if owner == Owner::Delegate && self.destination(todo).is_some() {
            Row::of(badge, Tone::Accent).link(Action::Delegate(todo.task_id.clone()))
        } else {
            Row::of(badge, Tone::Dim)
        }
    }
}

impl<'a> Record<'a> {
    pub fn id(&self) -> &'a str {
        match self {
            Self::Work(work) => &work.work_id,
            Self::Todo(todo) => &todo.task_id,
        }
    }

    pub fn status(self) -> Status {
        match self {
            Self::Work(work) => work.status,
            Self::Todo(todo) => todo.status,
        }
    }

    fn info(self) -> &'a str {
        match self {
            Self::Work(work) => &work.work_info,
            Self::Todo(todo) => &todo.task_info,
        }
    }

    pub fn progress(self, works: &Works) -> Option<u8> {
        match self {
            Self::Work(work) => works.progress(work),
            Self::Todo(todo) => todo.completion_percent,
        }
    }

    fn percent(self, works: &Works) -> Row {
        match self.progress(works) {
            Some(100) => Row::of("100%", Tone::Success),
            Some(percent) => Row::of(format!("{percent}%"), Tone::Muted),
            None => Row::of("—", Tone::Dim),
        }
    }

    pub fn icon(self) -> Row {
        match self.status() {
            Status::Active => Row::of("◇", Tone::Accent),
            Status::Blocked => Row::of("!", Tone::Warning),
            Status::Completed => Row::of("✓", Tone::Success),
            Status::Cancelled => Row::of("–", Tone::Dim),
        }
    }

    /// Its name, after a todo's owner.
    pub fn name(self, delegates: &Delegates<'a>) -> Row {
        let tone = if self.status().is_finished() { Tone::Muted } else { Tone::Text };
        match self {
            Self::Work(work) => Row::quoted(&work.work_name, tone).bold(),
            Self::Todo(todo) => delegates.badge(todo).gap(1).quote(&todo.task_name, tone),
        }
    }

    fn heading(self, delegates: &Delegates<'a>) -> Row {
        Row::quoted(&["[", self.id(), "]"].concat(), Tone::Muted).gap(1).then(self.name(delegates))
    }

    fn listed(self, delegates: &Delegates<'a>) -> Row {
        let indent = if matches!(self, Self::Todo(_)) { 2 } else { 0 };
        Row::long().gap(indent).then(self.icon()).gap(1).then(self.heading(delegates))
    }
}

/// Such as `2/5`: the completed among those that were not cancelled.
fn tally(statuses: impl Iterator<Item = Status>) -> String {
    let counted = statuses.filter(|status| *status != Status::Cancelled);
    let (done, all) =
        counted.fold((0, 0), |(done, all), status| (done + usize::from(status == Status::Completed), all + 1));
    format!("{done}/{all}")
}

/// A top border with its actions. The last one folds the box, and shortens when room is scarce.
fn title_bar(border: Border, title: Row, board: &Board, fold: Action, minimized: bool) -> Row {
    let link = |row: Row, label, action| row.put(label, Tone::Accent).link(action);
    let mut actions = link(Row::default(), "Copy", Action::Copy).gap(1);
    if fold == Action::FoldPanel {
        actions = link(actions, "Open session", Action::OpenSession).gap(1);
    }
    actions = link(actions, "Open", Action::OpenRepository).gap(1);
    let (long, short) = if minimized { ("Maximize", "[+]") } else { ("Minimize", "[-]") };
    let labels = title.width() + chrome::git(board.git, 24).width() + actions.width() + long.len();
    let label = if labels + 10 <= border.0 { long } else { short };
    border.top_with_git(title, board.git, link(actions, label, fold))
}
