//! The eight Work and Todo tools. Each checks its arguments and names a change; none changes anything.

use serde::Deserialize;
use serde_json::{Value, json};

use super::report::bounded;
use super::{Change, MAX_INFO, MAX_NAME, MAX_TODOS, MAX_WORKS, Status, Todo, TodoPatch, Work, WorkPatch, Works, info};
use crate::text::{self, within};
use crate::{Millis, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkArgs {
    #[serde(default)]
    work_id: String,
    #[serde(flatten)]
    patch: WorkPatch,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TodoArgs {
    #[serde(default)]
    work_id: String,
    #[serde(default)]
    task_id: String,
    #[serde(flatten)]
    patch: TodoPatch,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    work_id: Option<String>,
    task_id: Option<String>,
    status: Option<Status>,
    limit: Option<usize>,
}

fn checked_name(field: &str, name: Option<String>) -> Result<Option<String>> {
    let name = name.as_deref().map(info::name);
    within(field, name.as_deref().unwrap_or_default(), MAX_NAME).map(|()| name)
}

fn checked_work(patch: WorkPatch) -> Result<WorkPatch> {
    within("workInfo", patch.work_info.as_deref().unwrap_or_default(), MAX_INFO)?;
    Ok(WorkPatch { work_name: checked_name("workName", patch.work_name)?, ..patch })
}

fn checked_todo(patch: TodoPatch, current: Status) -> Result<TodoPatch> {
    within("taskInfo", patch.task_info.as_deref().unwrap_or_default(), MAX_INFO)?;
    match (patch.status.unwrap_or(current) == Status::Completed, patch.completion_percent.flatten()) {
        (true, Some(0..100)) => Err("completionPercent must be 100, or left out, when status is completed.".into()),
        (false, Some(100)) => Err("completionPercent can be 100 only when status is completed.".into()),
        _ => Ok(TodoPatch { task_name: checked_name("taskName", patch.task_name)?, ..patch }),
    }
}

/// History can hold the highest ID there is, and a record above it would be dropped unseen.
fn usable(id: String, letter: char) -> Result<String> {
    match super::serial(&id, letter) {
        Some(_) => Ok(id),
        None => Err(format!("This branch has used every {letter} ID. Start a new session.")),
    }
}

fn matches<T: PartialEq>(wanted: &Option<T>, value: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == value)
}

/// The newest `limit` records, oldest first, with the counts that the result reports.
fn listed<T>(all: &[T], limit: Option<usize>, noun: &str, show: impl Fn(&T) -> String) -> (String, Value) {
    let shown = &all[all.len().saturating_sub(limit.unwrap_or(usize::MAX))..];
    let header = format!("{} of {} matching", shown.len(), text::count(all.len(), noun));
    (bounded(header, shown.iter().map(show)), json!({ "returned": shown.len(), "total": all.len() }))
}

impl Works {
    pub fn known_work(&self, id: &str) -> Result<&Work> {
        let known = || text::listing(self.works.iter().map(|work| &work.work_id));
        self.work(id).map(AsRef::as_ref).ok_or_else(|| format!("workId {id} does not exist. Works: {}.", known()))
    }

    pub fn known_todo(&self, id: &str) -> Result<&Todo> {
        let known = || text::listing(self.todos.iter().map(|todo| &todo.task_id));
        self.todo(id).map(AsRef::as_ref).ok_or_else(|| format!("taskId {id} does not exist. Todos: {}.", known()))
    }

    pub fn work_create(&self, args: WorkArgs, now: Millis) -> Result<Change> {
        if self.works.len() >= MAX_WORKS {
            return Err(format!("A branch holds at most {MAX_WORKS} works. Delete one with WorkDelete first."));
        }
        let patch = checked_work(args.patch)?;
        let work = Work {
            work_id: usable(self.next_work_id(), 'W')?,
            work_name: patch.work_name.unwrap_or_default(),
            work_info: patch.work_info.unwrap_or_default(),
            status: patch.status.unwrap_or_default(),
            created_at: now,
            updated_at: now,
        };
        Ok(Change::WorkCreated { work })
    }

    pub fn work_update(&self, args: WorkArgs) -> Result<Change> {
        self.known_work(&args.work_id)?;
        if args.patch == WorkPatch::default() {
            return Err("Nothing to change: give workName, workInfo or status.".into());
        }
        Ok(Change::WorkUpdated { work_id: args.work_id, patch: checked_work(args.patch)? })
    }

    pub fn work_delete(&self, args: WorkArgs) -> Result<Change> {
        self.known_work(&args.work_id)?;
        Ok(Change::WorkDeleted { work_id: args.work_id })
    }

    pub fn work_list(&self, filter: &Filter) -> (String, Value) {
        let wanted = |work: &Work| matches(&filter.work_id, &work.work_id) && matches(&filter.status, &work.status);
        let works: Vec<_> = self.works.iter().filter(|work| wanted(work)).collect();
        listed(&works, filter.limit, "work", |work| self.described(work))
    }

    pub fn todo_create(&self, args: TodoArgs, now: Millis) -> Result<Change> {
        self.known_work(&args.work_id)?;
        if self.todos.len() >= MAX_TODOS {
            return Err(format!("A branch holds at most {MAX_TODOS} todos. Delete one with TodoDelete first."));
        }
        let patch = checked_todo(args.patch, Status::Active)?;
        let mut todo = Todo {
            task_id: usable(self.next_todo_id(), 'T')?,
            work_id: args.work_id,
            task_name: patch.task_name.unwrap_or_default(),
            task_info: patch.task_info.unwrap_or_default(),
            status: patch.status.unwrap_or_default(),
            completion_percent: patch.completion_percent.flatten(),
            created_at: now,
            updated_at: now,
        };
        todo.settle_percent();
        Ok(Change::TodoCreated { todo })
    }

    pub fn todo_update(&self, args: TodoArgs) -> Result<Change> {
        let todo = self.known_todo(&args.task_id)?;
        if args.patch == TodoPatch::default() {
            return Err("Nothing to change: give taskName, taskInfo, status or completionPercent.".into());
        }
        let task_info = args.patch.task_info.map(|info| info::keep_links(&todo.task_info, &info));
        let patch = checked_todo(TodoPatch { task_info, ..args.patch }, todo.status)?;
        Ok(Change::TodoUpdated { task_id: args.task_id, patch })
    }

    pub fn todo_delete(&self, args: TodoArgs) -> Result<Change> {
        self.known_todo(&args.task_id)?;
        Ok(Change::TodoDeleted { task_id: args.task_id })
    }

    pub fn todo_list(&self, filter: &Filter) -> (String, Value) {
        let wanted = |todo: &Todo| {
            matches(&filter.task_id, &todo.task_id)
                && matches(&filter.work_id, &todo.work_id)
                && matches(&filter.status, &todo.status)
        };
        let todos: Vec<_> = self.todos.iter().filter(|todo| wanted(todo)).collect();
        listed(&todos, filter.limit, "todo", |todo| format!("{} {}", todo.work_id, todo.described("")))
    }

    /// What to tell the model once `change` has been applied.
    pub fn confirmation(&self, change: &Change) -> (String, Value) {
        let work = |verb: &str, id: &str| {
            let work = self.work(id);
            (format!("{verb} {}", work.map(|work| self.headline(work)).unwrap_or_default()), json!({ "work": work }))
        };
        let todo = |verb: &str, id: &str| {
            let todo = self.todo(id);
            (format!("{verb} {}", todo.map(|todo| todo.headline()).unwrap_or_default()), json!({ "todo": todo }))
        };
        match change {
            Change::WorkCreated { work: new } => work("Created", &new.work_id),
            Change::WorkUpdated { work_id, .. } => work("Updated", work_id),
            Change::WorkDeleted { work_id } => (format!("Deleted {work_id} and its todos."), json!({})),
            Change::TodoCreated { todo: new } => todo("Created", &new.task_id),
            Change::TodoUpdated { task_id, .. } => todo("Updated", task_id),
            Change::TodoDeleted { task_id } => (format!("Deleted {task_id}."), json!({})),
        }
    }
}
