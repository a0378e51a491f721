//! What the bridge paints.

use std::borrow::Cow;
use std::fmt;

use kelpie_agents::Millis;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::event::Key;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Frames {
    /// The widget above the editor.
    pub dock: Option<Frame>,
    /// Floats at the top right, and takes no keys.
    pub panel: Option<Frame>,
    /// Has the keyboard.
    pub screen: Option<Frame>,
    /// Where `screen` goes.
    pub placement: Placement,
    /// On these the bridge takes `screen` away at once, so that the next keys are the editor's.
    pub closers: Vec<Key>,
    /// When `screen` was opened, which tells a new one from a late frame of one that was closed.
    #[ts(type = "number")]
    pub opened: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Placement {
    /// At the bottom, in the place of Pi's editor.
    #[default]
    FullWidth,
    TopCentre,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Frame {
    /// The columns that it wants. No row is wider.
    pub width: u16,
    pub rows: Vec<Vec<Span>>,
    pub regions: Vec<Region>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Span {
    #[ts(type = "string")]
    pub text: Cow<'static, str>,
    pub tone: Tone,
    pub bold: bool,
    pub underline: bool,
    /// On the theme's selection background.
    pub selected: bool,
}

/// Cells that answer to a click.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Region {
    pub x: u16,
    pub y: u16,
    pub width: u16,
}

/// Tokens of Pi's theme.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Tone {
    Text,
    Accent,
    Muted,
    Dim,
    Success,
    Warning,
    Error,
    Border,
    BorderMuted,
    ToolDiffAdded,
    ToolDiffRemoved,
}

/// Its text without styles.
impl fmt::Display for Frame {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows
            .iter()
            .try_for_each(|row| writeln!(out, "{}", row.iter().map(|span| &*span.text).collect::<String>().trim_end()))
    }
}
