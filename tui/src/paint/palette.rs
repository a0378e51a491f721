//! Each tone as a ratatui style. No two are alike, so a style also names its tone.

use ratatui::style::{Color, Modifier, Style};

use crate::frame::Tone;

/// In the order of [`Tone`]: its colour, and whether it is faint.
const PALETTE: [(Tone, Color, bool); 11] = [
    (Tone::Text, Color::Reset, false),
    (Tone::Accent, Color::Cyan, false),
    (Tone::Muted, Color::Reset, true),
    (Tone::Dim, Color::DarkGray, false),
    (Tone::Success, Color::Green, false),
    (Tone::Warning, Color::Yellow, false),
    (Tone::Error, Color::Red, false),
    (Tone::Border, Color::Blue, false),
    (Tone::BorderMuted, Color::Blue, true),
    (Tone::ToolDiffAdded, Color::LightGreen, false),
    (Tone::ToolDiffRemoved, Color::LightRed, false),
];

pub fn style(tone: Tone) -> Style {
    let (_, color, faint) = PALETTE[tone as usize];
    Style::new().fg(color).add_modifier(if faint { Modifier::DIM } else { Modifier::empty() })
}

pub fn tone_of(style: Style) -> Tone {
    let look = (style.fg, style.add_modifier.contains(Modifier::DIM));
    PALETTE.iter().find(|(_, color, faint)| (Some(*color), *faint) == look).map_or(Tone::Text, |entry| entry.0)
}
