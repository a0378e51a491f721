//! The task list: a session's own steps, replaced whole on each write.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::{self, within};
use crate::{Millis, Result};

pub const ENTRY: &str = "task-list-state";
const MAX_TASKS: usize = 64;
const MAX_ID: usize = 80;
const MAX_CONTENT: usize = 500;
const MAX_NOTE: usize = 1000;
/// Revisions pass through JavaScript, which cannot count further.
const MAX_REVISION: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    Pending,
    InProgress,
    Completed,
    Blocked,
    Cancelled,
}

impl TaskStatus {
    pub const NAMES: [&str; 5] = ["pending", "in_progress", "completed", "blocked", "cancelled"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", from = "Value")]
pub enum Priority {
    High,
    #[default]
    Medium,
    Low,
}

impl Priority {
    pub const NAMES: [&str; 3] = ["high", "medium", "low"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl From<Value> for Priority {
    fn from(value: Value) -> Self {
        match value.as_str() {
            Some("high") => Self::High,
            Some("low") => Self::Low,
            _ => Self::Medium,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: String,
    pub content: String,
    pub status: TaskStatus,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(default)]
    pub updated_at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskList {
    pub revision: u64,
    pub tasks: Vec<Task>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanation: Option<String>,
    #[serde(default)]
    pub updated_at: Millis,
}

/// The arguments of `task_list`.
#[derive(Deserialize)]
pub struct Write {
    pub tasks: Option<Vec<Draft>>,
    pub explanation: Option<String>,
}

#[derive(Deserialize)]
pub struct Draft {
    id: String,
    content: String,
    status: TaskStatus,
    priority: Option<Priority>,
    note: Option<String>,
}

/// What the user does in `/tasks`. Tasks are named by ID, since the model may reorder them meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    Advance(String),
    ToggleBlocked(String),
    ToggleCancelled(String),
    CyclePriority(String),
    Add(String),
    Reword(String, String),
    Delete(String),
    Clear,
}

impl TaskList {
    /// A stored snapshot, unless any part of it is invalid.
    pub fn restore(json: &str) -> Option<Self> {
        serde_json::from_str::<Self>(json).ok().filter(|list| list.revision < MAX_REVISION && list.validate().is_ok())
    }

    fn validate(&self) -> Result<()> {
        if self.tasks.len() > MAX_TASKS {
            return Err(format!("tasks has {} items; the limit is {MAX_TASKS}.", self.tasks.len()));
        }
        within("explanation", self.explanation.as_deref().unwrap_or_default(), MAX_NOTE)?;
        for (index, task) in self.tasks.iter().enumerate() {
            let field = |name| format!("tasks[{index}].{name}");
            within(&field("id"), &task.id, MAX_ID)?;
            within(&field("content"), &task.content, MAX_CONTENT)?;
            within(&field("note"), task.note.as_deref().unwrap_or_default(), MAX_NOTE)?;
            if task.id.is_empty() || !task.id.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
                return Err(format!("{} takes only letters, digits, dots, underscores and hyphens.", field("id")));
            }
            if self.tasks[..index].iter().any(|earlier| earlier.id == task.id) {
                return Err(format!("{} repeats \"{}\"; each id must be unique.", field("id"), task.id));
            }
            if task.content.trim().is_empty() {
                return Err(format!("{} must not be empty.", field("content")));
            }
        }
        Ok(())
    }

    fn find(&self, id: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.id == id)
    }

    fn revised(&self, mut tasks: Vec<Task>, explanation: Option<String>, now: Millis) -> Result<Self> {
        for task in &mut tasks {
            if self.find(&task.id) != Some(task) {
                task.updated_at = now;
            }
        }
        let list = Self { revision: self.revision.saturating_add(1), tasks, explanation, updated_at: now };
        list.validate().map(|()| list)
    }

    /// The list after a write by the model.
    pub fn replaced(&self, drafts: Vec<Draft>, explanation: Option<String>, now: Millis) -> Result<Self> {
        let task = |draft: Draft| {
            let earlier = self.find(&draft.id);
            Task {
                priority: draft.priority.or(earlier.map(|task| task.priority)).unwrap_or_default(),
                updated_at: earlier.map_or(now, |task| task.updated_at),
                id: draft.id,
                content: draft.content,
                status: draft.status,
                note: draft.note,
            }
        };
        let list = self.revised(drafts.into_iter().map(task).collect(), explanation, now)?;
        if list.count(TaskStatus::Pending) > 0 && list.count(TaskStatus::InProgress) == 0 {
            return Err("tasks has pending work, so at least one task needs the status in_progress.".into());
        }
        Ok(list)
    }

    /// The list after an edit by the user.
    pub fn edited(&self, edit: Edit, now: Millis) -> Result<Self> {
        use TaskStatus::{Blocked, Cancelled, Completed, InProgress, Pending};
        let mut tasks = self.tasks.clone();
        let mut change = |id: &str, change: &dyn Fn(&mut Task)| {
            let task = tasks.iter_mut().find(|task| task.id == id);
            task.map(change).ok_or_else(|| format!("The task {id} is no longer on the list."))
        };
        let toggle = |status| move |task: &mut Task| task.status = if task.status == status { Pending } else { status };
        match edit {
            Edit::Advance(id) => change(&id, &|task| {
                task.status = match task.status {
                    Pending | Blocked => InProgress,
                    InProgress => Completed,
                    Completed | Cancelled => Pending,
                }
            })?,
            Edit::ToggleBlocked(id) => change(&id, &toggle(Blocked))?,
            Edit::ToggleCancelled(id) => change(&id, &toggle(Cancelled))?,
            Edit::CyclePriority(id) => change(&id, &|task| {
                task.priority = [Priority::Medium, Priority::Low, Priority::High][task.priority as usize];
            })?,
            Edit::Reword(id, content) => change(&id, &|task| task.content = content.trim().into())?,
            Edit::Add(content) => tasks.push(Task {
                id: self.id_for(&content),
                content: content.trim().into(),
                status: Pending,
                priority: Priority::Medium,
                note: None,
                updated_at: now,
            }),
            Edit::Delete(id) => tasks.retain(|task| task.id != id),
            Edit::Clear => tasks.clear(),
        }
        if tasks.iter().all(|task| task.status != InProgress)
            && let Some(next) = tasks.iter_mut().find(|task| task.status == Pending)
        {
            next.status = InProgress;
        }
        self.revised(tasks, Some("Edited by the user.".into()), now)
    }

    fn id_for(&self, content: &str) -> String {
        let slug = text::slug(&content.to_lowercase(), |c| c.is_ascii_alphanumeric());
        let slug = slug[..slug.len().min(48)].trim_end_matches('-');
        text::unused(if slug.is_empty() { "task" } else { slug }, |id| self.find(id).is_some())
    }

    pub fn count(&self, status: TaskStatus) -> usize {
        self.tasks.iter().filter(|task| task.status == status).count()
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| !task.status.is_finished())
    }

    /// Completed tasks, and all that were not cancelled.
    pub fn progress(&self) -> (usize, usize) {
        (self.count(TaskStatus::Completed), self.tasks.len() - self.count(TaskStatus::Cancelled))
    }

    /// The `details` of a tool result, in the form that Pi Task List restores from.
    pub fn details(&self, action: &str) -> Value {
        let counts = json!({
            "total": self.tasks.len(),
            "pending": self.count(TaskStatus::Pending),
            "inProgress": self.count(TaskStatus::InProgress),
            "completed": self.count(TaskStatus::Completed),
            "blocked": self.count(TaskStatus::Blocked),
            "cancelled": self.count(TaskStatus::Cancelled),
        });
        json!({ "action": action, "state": self, "counts": counts })
    }

    pub fn summary(&self) -> String {
        if self.tasks.is_empty() {
            return "The task list is empty.".into();
        }
        let (done, all) = self.progress();
        let lines: String = self.tasks.iter().map(Task::line).collect();
        format!("Tasks: {done}/{all} completed{lines}")
    }

    /// For a model that can no longer see this revision. Finished tasks are only counted.
    pub fn continuity(&self) -> String {
        let lines: String = self.unfinished().map(Task::line).collect();
        format!(
            "Your task_list is at revision {}: {} completed and {} cancelled, which need no more work. Open:{}",
            self.revision,
            self.count(TaskStatus::Completed),
            self.count(TaskStatus::Cancelled),
            if lines.is_empty() { " nothing" } else { &lines },
        )
    }
}

impl Task {
    fn line(&self) -> String {
        let note = self.note.as_ref().map(|note| format!(" (note: {note})")).unwrap_or_default();
        let (status, priority) = (self.status.name(), self.priority.name());
        text::plain(&format!("\n- {} [{status}, {priority}] {}{note}", self.id, self.content))
    }
}
