//! `/tasks`: the task list, for the user to edit.

use kelpie_agents::tasks::{Edit, Priority, Task, TaskList, TaskStatus};
use kelpie_agents::text;

use crate::ask::{Ask, Step};
use crate::board::Board;
use crate::event::{Effect, Key};
use crate::frame::Tone;
use crate::paint::chrome::{self, Border};
use crate::paint::{Cursor, Row, Size, around, wrap};

const PAGE: usize = 10;
const MAX_NOTE_ROWS: usize = 6;
/// The cells of a row's pointer, icon, status and priority.
const ROW_TRIMMINGS: usize = 25;
const GAUGE: usize = 16;

#[derive(Debug, Default)]
pub struct TasksScreen {
    cursor: Cursor,
    hide_finished: bool,
}

pub fn icon(status: TaskStatus) -> Row {
    match status {
        TaskStatus::Pending => Row::of("○", Tone::Dim),
        TaskStatus::InProgress => Row::of("▸", Tone::Accent),
        TaskStatus::Completed => Row::of("✓", Tone::Success),
        TaskStatus::Blocked => Row::of("!", Tone::Warning),
        TaskStatus::Cancelled => Row::of("–", Tone::Dim),
    }
}

pub fn clear(list: &TaskList) -> Step {
    if list.tasks.is_empty() {
        return Step::Do(Effect::Info(list.summary()));
    }
    let title = format!("Clear the list of {}?", text::count(list.tasks.len(), "task"));
    Step::Ask(Ask::confirm(&title, Effect::EditTasks(Edit::Clear)))
}

fn id<'a>(task: &'a &Task) -> &'a str {
    &task.id
}

fn row(task: &Task, width: usize) -> Row {
    let tone = if task.status.is_finished() { Tone::Muted } else { Tone::Text };
    let priority = if task.priority == Priority::High { Tone::Warning } else { Tone::Dim };
    let labels = Row::of(format!("{:<13}", task.status.name().replace('_', " ")), Tone::Dim)
        .put(format!("{:<6}", task.priority.name()), priority);
    icon(task.status).gap(1).quote(&task.content, tone).spread(labels, width)
}

/// What a task's row has no room for.
fn notes_on(task: &Task, width: usize) -> Vec<Row> {
    let is_cut = Row::quoted(&task.content, Tone::Text).width() + ROW_TRIMMINGS > width;
    let mut rows = if is_cut { wrap(&task.content, Tone::Text, width) } else { Vec::new() };
    rows.extend(task.note.iter().flat_map(|note| wrap(note, Tone::Muted, width)));
    rows
}

fn gauge(list: &TaskList) -> Row {
    let (done, all) = list.progress();
    let Some(filled) = (done * GAUGE).checked_div(all) else { return Row::default() };
    Row::default().repeat("▰", filled, Tone::Success).repeat("▱", GAUGE - filled, Tone::Dim)
}

impl TasksScreen {
    fn listed<'a>(&self, list: &'a TaskList) -> Vec<&'a Task> {
        list.tasks.iter().filter(|task| !(self.hide_finished && task.status.is_finished())).collect()
    }

    pub fn shift(&mut self, by: isize, list: &TaskList) {
        self.cursor.shift(by, &self.listed(list), id);
    }

    pub fn key(&mut self, key: &Key, list: &TaskList) -> Step {
        self.shift(key.step().or(key.page(PAGE)).unwrap_or(0), list);
        let tasks = self.listed(list);
        let edit = |edit: fn(String) -> Edit, task: &Task| Step::Do(Effect::EditTasks(edit(task.id.clone())));
        match (key.name(), tasks.get(self.cursor.index(&tasks, id))) {
            ("a", _) => Step::Ask(Ask::new_task()),
            ("X", _) => clear(list),
            ("h", _) => {
                self.hide_finished ^= true;
                Step::Stay
            }
            ("space", Some(task)) => edit(Edit::Advance, task),
            ("b", Some(task)) => edit(Edit::ToggleBlocked, task),
            ("c", Some(task)) => edit(Edit::ToggleCancelled, task),
            ("p", Some(task)) => edit(Edit::CyclePriority, task),
            ("e", Some(task)) => Step::Ask(Ask::reword_task(&task.id, &task.content)),
            ("d", Some(task)) => {
                let title = format!("Delete \"{}\"?", text::gist(&task.content, 80));
                Step::Ask(Ask::confirm(&title, Effect::EditTasks(Edit::Delete(task.id.clone()))))
            }
            _ => Step::Stay,
        }
    }

    fn hints(&self, board: &Board, width: usize) -> Vec<Row> {
        let hints = [
            (&*board.keys.arrows(), "select"),
            ("space", "advance"),
            ("b", "block"),
            ("c", "cancel"),
            ("p", "priority"),
            ("a", "add"),
            ("e", "edit"),
            ("d", "delete"),
            ("h", if self.hide_finished { "show finished" } else { "hide finished" }),
            ("X", "clear"),
            (&board.keys.cancel, "close"),
        ];
        chrome::hints(&hints, width)
    }

    pub fn rows(&self, board: &Board, size: Size) -> Vec<Row> {
        let (list, border) = (&*board.branch.tasks, Border(size.width, Tone::Border));
        let (tasks, inner) = (self.listed(list), border.inner());
        let (selected, room) = (self.cursor.index(&tasks, id), inner.saturating_sub(2));
        let hints = self.hints(board, inner);

        // As high for one task as for another, so that the list holds still under the selection.
        let why = list.explanation.as_ref().map(|why| wrap(&format!("Last change: {why}"), Tone::Dim, inner));
        let bulk = |task: &&&Task| task.content.len() + task.note.as_ref().map_or(0, |note| inner + note.len());
        let most = tasks.iter().max_by_key(bulk).map_or(0, |task| notes_on(task, inner).len());
        let mut notes = tasks.get(selected).map(|task| notes_on(task, inner)).unwrap_or_default();
        notes.resize_with(most.max(notes.len()), Row::default);
        notes.extend(why.unwrap_or_default());
        notes.truncate(MAX_NOTE_ROWS.min(size.height / 4));
        let height = size.height.saturating_sub(hints.len() + notes.len() + 4).max(1);
        let shown = around(selected, tasks.len(), height);

        let (done, all) = list.progress();
        let title = Row::of("Tasks", Tone::Accent).bold().beside(Row::of(format!("{done}/{all} done"), Tone::Muted));
        let mut rows = vec![border.top(title, gauge(list))];
        rows.extend(border.around(shown.clone().map(|at| row(tasks[at], room).choice(at == selected, inner))));
        if tasks.is_empty() {
            let why = if list.tasks.is_empty() { "No tasks yet." } else { "Every task is finished." };
            rows.push(border.sides(Row::of(why, Tone::Muted)));
        }
        if !notes.is_empty() {
            let id = tasks.get(selected).map(|task| Row::quoted(&task.id, Tone::Dim));
            rows.push(border.divider(id.unwrap_or_default(), Row::default()));
            rows.extend(border.around(notes));
        }
        rows.push(border.divider(Row::default(), Row::default()));
        rows.extend(border.around(hints));
        rows.push(border.bottom(Row::default(), chrome::range(shown, tasks.len())));
        rows
    }
}
