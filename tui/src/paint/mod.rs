//! The pieces that every screen is composed of, and their conversion for Pi or a terminal.

pub mod chrome;
mod palette;
mod row;
mod scroll;
pub mod table;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Modifier;
use ratatui::text::Line;

pub use row::{Row, wrap};
pub use scroll::{Cursor, Pager, around};

use crate::agents::Tab;
use crate::frame::{Frame, Region, Span};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

/// What a click does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Copy,
    OpenRepository,
    OpenSession,
    FoldPanel,
    FoldScreen,
    Delegate(String),
    Worker(String),
    Tab(Tab),
}

/// A composed surface. Making one clips its rows, so nothing can overflow.
pub struct Canvas {
    width: usize,
    rows: Vec<Row>,
}

impl Canvas {
    pub fn new(rows: Vec<Row>, size: Size) -> Self {
        let rows = rows.into_iter().take(size.height).map(|row| row.clip(size.width)).collect();
        Self { width: size.width, rows }
    }

    fn links(&self) -> impl Iterator<Item = (Region, &Action)> {
        self.rows.iter().zip(0..).flat_map(|(row, y)| {
            row.links().map(move |(x, width, action)| (Region { x: x as u16, y, width: width as u16 }, action))
        })
    }

    pub fn action_at(&self, x: u16, y: u16) -> Option<Action> {
        let hit = |region: &Region| region.y == y && (region.x..region.x + region.width).contains(&x);
        self.links().find(|(region, _)| hit(region)).map(|(_, action)| action.clone())
    }

    pub fn into_frame(self) -> Frame {
        let regions = self.links().map(|(region, _)| region).collect();
        let spans = |row: Row| {
            let spans = row.into_spans().map(|(span, selected)| Span {
                tone: palette::tone_of(span.style),
                bold: span.style.add_modifier.contains(Modifier::BOLD),
                underline: span.style.add_modifier.contains(Modifier::UNDERLINED),
                selected,
                text: span.content,
            });
            spans.collect()
        };
        Frame { width: self.width as u16, rows: self.rows.into_iter().map(spans).collect(), regions }
    }

    pub fn draw(self, area: Rect, buffer: &mut Buffer) {
        for (row, y) in self.rows.into_iter().zip(area.top()..area.bottom()) {
            // No ANSI background suits both dark and light terminals.
            let spans =
                row.into_spans().map(|(span, selected)| if selected { span.patch_style(Modifier::BOLD) } else { span });
            buffer.set_line(area.x, y, &spans.collect::<Line>(), area.width);
        }
    }
}
