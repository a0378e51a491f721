//! The model's tools: their definitions, how a call is read, and the calls that only touch lists.

pub mod args;
mod catalog;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ts_rs::TS;

pub use catalog::TOOLS;

use crate::branch::{Branch, Entry};
use crate::delegate::Request;
use crate::team::MonitorRequest;
use crate::works::Event;
use crate::works::tools::{Filter, TodoArgs, WorkArgs};
use crate::{Millis, Result, tasks};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Tasks,
    Works,
    Agents,
    Monitors,
    /// Only inside Herdr.
    Herdr,
    /// Only for workers.
    Worker,
}

pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    pub params: &'static [args::Param],
    pub family: Family,
}

pub fn family(name: &str) -> Option<Family> {
    TOOLS.iter().find(|tool| tool.name == name).map(|tool| tool.family)
}

pub fn names(family: Family) -> impl Iterator<Item = &'static str> {
    TOOLS.iter().filter(move |tool| tool.family == family).map(|tool| tool.name)
}

/// Whether a tool changes files: Pi's own, or one that an extension has in their place, such as `apply_patch`.
pub fn is_editing_tool(name: &str) -> bool {
    let name = name.to_lowercase();
    matches!(name.as_str(), "write" | "write_file" | "multiedit")
        || (!name.starts_with("mcp_")
            && name.split(['_', '-']).any(|part| ["edit", "patch", "replace"].contains(&part)))
}

/// Whether a call does something, as opposed to looking at a status.
pub fn is_substantive(name: &str) -> bool {
    !matches!(name, "task_list" | "WorkList" | "TodoList" | "AgentList" | "AgentStatus" | "AgentOutput" | "MonitorList")
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Call {
    List(ListCall),
    Team(TeamCall),
}

#[derive(Deserialize)]
pub enum ListCall {
    #[serde(rename = "task_list")]
    TaskList(tasks::Write),
    WorkCreate(WorkArgs),
    WorkList(Filter),
    WorkUpdate(WorkArgs),
    WorkDelete(WorkArgs),
    TodoCreate(TodoArgs),
    TodoList(Filter),
    TodoUpdate(TodoArgs),
    TodoDelete(TodoArgs),
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum TeamCall {
    AgentCreate(Box<Request>),
    AgentSend { agent: String, message: String, verify: Option<String> },
    AgentList {},
    AgentStatus { agent: String },
    AgentOutput { agent: String, lines: Option<usize> },
    AgentInterrupt { agent: String },
    AgentLand { agent: String, verify: Option<String> },
    AgentClose { agent: String, discard: Option<bool> },
    AgentFocus { agent: String },
    AgentAsk { question: String },
    MonitorCreate(MonitorRequest),
    MonitorList {},
    MonitorStop { monitor_id: String },
}

impl TeamCall {
    /// The shell command that the call would have Kelpie run.
    pub fn get_command_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::AgentCreate(request) => request.verify.as_mut(),
            Self::AgentSend { verify, .. } | Self::AgentLand { verify, .. } => verify.as_mut(),
            Self::MonitorCreate(request) => request.command.as_mut(),
            _ => None,
        }
    }
}

impl Call {
    pub fn read(name: &str, arguments: &Value) -> Result<Self> {
        let tool = TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| format!("{name} is not a tool."))?;
        let clean = args::read(tool.params, arguments, "")?;
        if clean["fast"] == true {
            return Err("fast is not supported. Leave it out, and name a quicker model if you need one.".into());
        }
        serde_json::from_value(json!({ name: clean })).map_err(|error| format!("{name}: {error}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub text: String,
    pub details: Value,
    pub is_error: bool,
}

impl ToolResult {
    pub fn new(text: impl Into<String>, details: Value) -> Self {
        Self { text: text.into(), details, is_error: false }
    }

    pub fn say(text: impl Into<String>) -> Self {
        Self::new(text, json!({}))
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::say(text) }
    }

    /// Once this result is in the session, these letters count as delivered.
    pub fn delivering(mut self, letters: Vec<String>) -> Self {
        if !letters.is_empty() {
            self.details["kelpieLetters"] = letters.into();
        }
        self
    }
}

impl ListCall {
    /// The result, and the entry that must be in the session before the model sees it.
    pub fn run(self, branch: &mut Branch, now: Millis) -> Result<(ToolResult, Option<Entry>)> {
        let read = |(text, details): (String, Value)| Ok((ToolResult::new(text, details), None));
        let works = &branch.works;
        let change = match self {
            Self::TaskList(write) => return task_list(write, branch, now),
            Self::WorkList(filter) => return read(works.work_list(&filter)),
            Self::TodoList(filter) => return read(works.todo_list(&filter)),
            Self::WorkCreate(args) => works.work_create(args, now)?,
            Self::WorkUpdate(args) => works.work_update(args)?,
            Self::WorkDelete(args) => works.work_delete(args)?,
            Self::TodoCreate(args) => works.todo_create(args, now)?,
            Self::TodoUpdate(args) => works.todo_update(args)?,
            Self::TodoDelete(args) => works.todo_delete(args)?,
        };
        let entry = branch.record(Event::new(change.clone(), now));
        let (text, details) = branch.works.confirmation(&change);
        Ok((ToolResult::new(text, details), Some(entry)))
    }
}

fn task_list(write: tasks::Write, branch: &mut Branch, now: Millis) -> Result<(ToolResult, Option<Entry>)> {
    let Some(drafts) = write.tasks else {
        return Ok((ToolResult::new(branch.tasks.summary(), branch.tasks.details("read")), None));
    };
    let entry = branch.record_tasks(branch.tasks.replaced(drafts, write.explanation, now)?);
    Ok((ToolResult::new(branch.tasks.summary(), branch.tasks.details("update")), Some(entry)))
}
