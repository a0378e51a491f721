//! Reading slash commands.

use kelpie_agents::tools::args::record_id;
use kelpie_agents::{Result, text};

use crate::event::Layout;
use crate::paint::Action;

const PANEL_ARGUMENTS: &str = "dock, floating, widget, off, minimize, maximize, open, open-session or delegate T<n>";

pub enum Command<'a> {
    Tasks,
    TasksStatus,
    ClearTasks,
    Works,
    Agents(Option<&'a str>),
    Layout(Layout),
    Minimize(bool),
    Act(Action),
}

impl<'a> Command<'a> {
    pub fn read(name: &str, arguments: &'a str) -> Result<Self> {
        let (name, lower) = (name.trim_start_matches('/'), arguments.to_lowercase());
        let words: Vec<_> = lower.split_whitespace().collect();
        let refusal = |right: &str| match text::gist(arguments, 60).as_str() {
            "" => format!("/{name} takes {right}."),
            wrong => format!("/{name} takes {right}, not \"{wrong}\"."),
        };
        Ok(match (name, words.as_slice()) {
            ("tasks", []) => Self::Tasks,
            ("tasks", ["status"]) => Self::TasksStatus,
            ("tasks", ["clear"]) => Self::ClearTasks,
            ("tasks", _) => return Err(refusal("status, clear or nothing")),
            ("works", []) => Self::Works,
            ("works", _) => return Err(refusal("no arguments")),
            ("agents", _) => Self::Agents(Some(arguments.trim()).filter(|name| !name.is_empty())),
            ("works-panel", ["dock"]) => Self::Layout(Layout::Dock),
            ("works-panel", ["floating"]) => Self::Layout(Layout::Floating),
            ("works-panel", ["widget"]) => Self::Layout(Layout::Widget),
            ("works-panel", ["off"]) => Self::Layout(Layout::Off),
            ("works-panel", ["minimize"]) => Self::Minimize(true),
            ("works-panel", ["maximize"]) => Self::Minimize(false),
            ("works-panel", ["open"]) => Self::Act(Action::OpenRepository),
            ("works-panel", ["open-session"]) => Self::Act(Action::OpenSession),
            ("works-panel", ["delegate", id]) => {
                Self::Act(Action::Delegate(record_id(id, 'T').ok_or_else(|| refusal(PANEL_ARGUMENTS))?))
            }
            ("works-panel", _) => return Err(refusal(PANEL_ARGUMENTS)),
            _ => return Err("The commands are /tasks, /works, /works-panel and /agents.".into()),
        })
    }
}
