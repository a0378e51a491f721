//! The state that screens are drawn from.

use kelpie_agents::branch::Branch;
use kelpie_agents::team::Team;
use kelpie_agents::{Millis, transcript};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

#[derive(Clone, Copy)]
pub struct Board<'a> {
    pub now: Millis,
    pub session: &'a str,
    pub branch: &'a Branch,
    pub team: &'a Team,
    pub in_herdr: bool,
    pub git: &'a Git,
    pub keys: &'a KeyNames,
    pub detail: Option<&'a Detail>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Git {
    #[default]
    Loading,
    NoRepository,
    Unavailable,
    /// A detached HEAD is named `@<short hash>`.
    Branch {
        name: String,
        staged: u32,
        unstaged: u32,
        untracked: u32,
    },
}

/// What hints call the keys that the user has configured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct KeyNames {
    pub up: String,
    pub down: String,
    pub page_up: String,
    pub page_down: String,
    pub confirm: String,
    pub cancel: String,
}

impl Default for KeyNames {
    fn default() -> Self {
        let [up, down, page_up, page_down, confirm, cancel] =
            ["↑", "↓", "pgup", "pgdn", "enter", "esc"].map(String::from);
        Self { up, down, page_up, page_down, confirm, cancel }
    }
}

impl KeyNames {
    /// From Pi's names for keys, such as `pageUp`, to those on a keyboard.
    pub fn shortened(self) -> Self {
        let short = |name: String| match name.as_str() {
            "up" => "↑".into(),
            "down" => "↓".into(),
            _ => name.replace("pageUp", "pgup").replace("pageDown", "pgdn").replace("escape", "esc"),
        };
        let [up, down, page_up, page_down, confirm, cancel] =
            [self.up, self.down, self.page_up, self.page_down, self.confirm, self.cancel].map(short);
        Self { up, down, page_up, page_down, confirm, cancel }
    }

    pub(crate) fn arrows(&self) -> String {
        format!("{}/{}", self.up, self.down)
    }

    pub(crate) fn pages(&self) -> String {
        format!("{}/{}", self.page_up, self.page_down)
    }
}

/// What has been loaded about one worker. It is shown only while that worker is selected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub worker: String,
    pub transcript: Option<Vec<transcript::Line>>,
    pub diff: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub worker: String,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Transcript,
    Diff,
}
