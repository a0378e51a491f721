//! Works and their todos. The state is a fold over `pi-tasks-state` events, live and on replay alike.

mod event;
pub mod info;
mod report;
pub mod tools;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use event::{Change, ENTRY, Event, Mark, TodoPatch, WorkPatch};

use crate::Millis;

pub const MAX_WORKS: usize = 100;
pub const MAX_TODOS: usize = 500;
pub const MAX_NAME: usize = 240;
pub const MAX_INFO: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    #[serde(alias = "planned", alias = "pending")]
    Active,
    Blocked,
    Completed,
    Cancelled,
}

impl Status {
    pub const NAMES: [&str; 4] = ["active", "blocked", "completed", "cancelled"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub work_id: String,
    pub work_name: String,
    pub work_info: String,
    #[serde(default)]
    pub status: Status,
    pub created_at: Millis,
    pub updated_at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Todo {
    pub task_id: String,
    pub work_id: String,
    pub task_name: String,
    pub task_info: String,
    #[serde(default)]
    pub status: Status,
    #[serde(default, deserialize_with = "event::percent")]
    pub completion_percent: Option<u8>,
    pub created_at: Millis,
    pub updated_at: Millis,
}

impl Todo {
    /// Only a completed todo stands at 100%, and it always does.
    fn settle_percent(&mut self) {
        self.completion_percent = match self.status {
            Status::Completed => Some(100),
            _ => self.completion_percent.filter(|percent| *percent < 100),
        };
    }
}

/// Records are shared, so that a snapshot of the whole costs little.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Works {
    pub works: Vec<Arc<Work>>,
    pub todos: Vec<Arc<Todo>>,
    last_work: u64,
    last_todo: u64,
}

fn serial(id: &str, letter: char) -> Option<u64> {
    let digits = id.strip_prefix(letter).filter(|digits| !digits.starts_with(['0', '+']))?;
    digits.parse::<u32>().ok().map(u64::from)
}

impl Works {
    pub fn work(&self, id: &str) -> Option<&Arc<Work>> {
        self.works.iter().find(|work| work.work_id == id)
    }

    pub fn todo(&self, id: &str) -> Option<&Arc<Todo>> {
        self.todos.iter().find(|todo| todo.task_id == id)
    }

    pub fn todos_of(&self, work: &str) -> impl Iterator<Item = &Arc<Todo>> {
        self.todos.iter().filter(move |todo| todo.work_id == work)
    }

    pub fn next_work_id(&self) -> String {
        format!("W{}", self.last_work + 1)
    }

    pub fn next_todo_id(&self) -> String {
        format!("T{}", self.last_todo + 1)
    }

    /// Whether a work or todo ID was ever given out on this branch.
    pub fn has_issued(&self, id: &str) -> bool {
        serial(id, 'W').is_some_and(|n| n <= self.last_work) || serial(id, 'T').is_some_and(|n| n <= self.last_todo)
    }

    /// The mean of the todos that count, unknown if any of them is.
    pub fn progress(&self, work: &Work) -> Option<u8> {
        let (mut sum, mut count) = (0, 0);
        for todo in self.todos_of(&work.work_id).filter(|todo| todo.status != Status::Cancelled) {
            sum += usize::from(todo.completion_percent?);
            count += 1;
        }
        sum.checked_div(count).map(|mean| mean as u8).or((work.status == Status::Completed).then_some(100))
    }

    pub fn apply(&mut self, change: Change, at: Millis) {
        match change {
            Change::WorkCreated { mut work } => {
                let Some(number) = serial(&work.work_id, 'W') else { return };
                if number <= self.last_work {
                    self.works.retain(|earlier| earlier.work_id != work.work_id);
                }
                self.last_work = self.last_work.max(number);
                work.work_name = info::name(&work.work_name);
                self.works.push(Arc::new(work));
            }
            Change::WorkUpdated { work_id, patch } => {
                let Some(work) = self.works.iter_mut().find(|work| work.work_id == work_id) else { return };
                let work = Arc::make_mut(work);
                set(&mut work.work_name, patch.work_name.as_deref().map(info::name));
                set(&mut work.work_info, patch.work_info);
                set(&mut work.status, patch.status);
                work.updated_at = at;
            }
            Change::WorkDeleted { work_id } => {
                self.works.retain(|work| work.work_id != work_id);
                self.todos.retain(|todo| todo.work_id != work_id);
            }
            Change::TodoCreated { mut todo } => {
                let Some(number) = serial(&todo.task_id, 'T') else { return };
                let is_reissued = number <= self.last_todo;
                self.last_todo = self.last_todo.max(number);
                if self.work(&todo.work_id).is_some() {
                    if is_reissued {
                        self.todos.retain(|earlier| earlier.task_id != todo.task_id);
                    }
                    todo.task_name = info::name(&todo.task_name);
                    todo.settle_percent();
                    self.todos.push(Arc::new(todo));
                }
            }
            Change::TodoUpdated { task_id, patch } => {
                let Some(todo) = self.todos.iter_mut().find(|todo| todo.task_id == task_id) else { return };
                let todo = Arc::make_mut(todo);
                set(&mut todo.task_name, patch.task_name.as_deref().map(info::name));
                set(&mut todo.task_info, patch.task_info);
                set(&mut todo.status, patch.status);
                set(&mut todo.completion_percent, patch.completion_percent);
                todo.settle_percent();
                todo.updated_at = at;
            }
            Change::TodoDeleted { task_id } => self.todos.retain(|todo| todo.task_id != task_id),
        }
    }
}

fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}
