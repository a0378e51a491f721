//! What comes in from the user, and what goes out to the caller.

use kelpie_agents::tasks::Edit;
use kelpie_agents::team::Dialog;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Input {
    Size {
        columns: u16,
        rows: u16,
    },
    Key {
        key: Key,
    },
    /// A left click, counted from the frame's top left cell.
    Click {
        surface: Surface,
        x: u16,
        y: u16,
    },
    /// Negative is up.
    Wheel {
        surface: Surface,
        rows: i16,
    },
    /// To the latest [`Effect::Ask`]: "yes" or "no" for a confirmation, nothing if it was dismissed.
    Reply {
        value: Option<String>,
    },
    /// How [`Effect::Copy`] went.
    Copied {
        error: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Key {
    Up,
    Down,
    PageUp,
    PageDown,
    Confirm,
    Cancel,
    /// A character, or a name such as "space", "tab", "shift+tab" or "backspace".
    Named(String),
}

impl Key {
    pub(crate) fn name(&self) -> &str {
        if let Self::Named(name) = self { name } else { "" }
    }

    /// The keys that close any screen, whatever it is doing.
    pub(crate) fn closers() -> [Self; 2] {
        [Self::Cancel, Self::Named("q".into())]
    }

    pub(crate) fn closes(&self) -> bool {
        Self::closers().contains(self)
    }

    /// How far it moves a selection.
    pub(crate) fn step(&self) -> Option<isize> {
        match (self, self.name()) {
            (Self::Up, _) | (_, "k") => Some(-1),
            (Self::Down, _) | (_, "j") => Some(1),
            _ => None,
        }
    }

    pub(crate) fn page(&self, height: usize) -> Option<isize> {
        let rows = height.saturating_sub(1).max(1) as isize;
        match self {
            Self::PageUp => Some(-rows),
            Self::PageDown => Some(rows),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Surface {
    Dock,
    Panel,
    Screen,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    EditTasks(Edit),
    /// Open a dialog, and bring back [`Input::Reply`].
    Ask {
        title: String,
        dialog: Dialog,
    },
    Copy(String),
    OpenRepository,
    OpenSession,
    FocusPane(String),
    Order {
        worker: String,
        order: Order,
    },
    Info(String),
    Error(String),
    Remember(Preference),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Steers, resumes or answers.
    Send(String),
    Interrupt,
    Land,
    Close,
}

/// Where works are shown. Tasks, workers and monitors are always in the dock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Layout {
    #[default]
    Dock,
    Floating,
    Widget,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preference {
    pub layout: Layout,
    pub minimized: bool,
}
