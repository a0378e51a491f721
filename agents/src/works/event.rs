//! The stored form of a change to works, shared with pi-tasks.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::{Status, Todo, Work};
use crate::Millis;

pub const ENTRY: &str = "pi-tasks-state";
const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    version: u8,
    #[serde(flatten)]
    pub change: Change,
    pub at: Millis,
    /// Set when Kelpie made the change for a worker. Other readers ignore it.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub booked: Option<Mark>,
}

/// The state of a worker that its todo last reflected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub worker: String,
    pub state: String,
}

impl Event {
    pub fn new(change: Change, at: Millis) -> Self {
        Self { version: VERSION, change, at, booked: None }
    }

    /// Nothing unless it is a well-formed change that this version knows.
    pub fn restore(json: &str) -> Option<Self> {
        serde_json::from_str::<Self>(json).ok().filter(|event| event.version == VERSION)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Change {
    WorkCreated { work: Work },
    WorkUpdated { work_id: String, patch: WorkPatch },
    WorkDeleted { work_id: String },
    TodoCreated { todo: Todo },
    TodoUpdated { task_id: String, patch: TodoPatch },
    TodoDeleted { task_id: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkPatch {
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub work_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub work_info: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub status: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TodoPatch {
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub task_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub task_info: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "if_valid")]
    pub status: Option<Status>,
    /// `Some(None)` clears the estimate.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "given_percent")]
    pub completion_percent: Option<Option<u8>>,
}

fn if_valid<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(Value::deserialize(from)?).ok())
}

pub(super) fn percent<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u8>, D::Error> {
    Ok(if_valid(from)?.filter(|percent| *percent <= 100))
}

fn given_percent<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<u8>>, D::Error> {
    percent(from).map(Some)
}
