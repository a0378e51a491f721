//! One line of styled, clickable spans, measured in terminal cells.

use std::borrow::Cow;

use kelpie_agents::text;
use ratatui::buffer::CellWidth;
use ratatui::style::Modifier;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;

use super::{Action, palette};
use crate::frame::Tone;

/// Most spans are gaps, which borrow from here.
const SPACES: &str = match str::from_utf8(&[b' '; 256]) {
    Ok(spaces) => spaces,
    Err(_) => unreachable!(),
};

#[derive(Clone)]
struct Piece {
    span: Span<'static>,
    width: usize,
    action: Option<Action>,
    selected: bool,
}

#[derive(Clone, Default)]
pub struct Row(Vec<Piece>);

/// The bytes and cells of the longest start of `text` that fits in `room`.
fn fitting(text: &str, room: usize) -> (usize, usize) {
    if text.is_ascii() {
        return (text.len().min(room), text.len().min(room));
    }
    // Segmenting is slow, and these never join their neighbours or take two cells.
    let is_simple = |c| matches!(c, ' '..='~' | '·' | '…' | '–' | '—' | '◇' | '✓' | '─'..='╿');
    if text.chars().all(is_simple) {
        return text.chars().take(room).fold((0, 0), |(bytes, cells), c| (bytes + c.len_utf8(), cells + 1));
    }
    let (mut bytes, mut cells) = (0, 0);
    for grapheme in text.graphemes(true) {
        let width = usize::from(grapheme.cell_width());
        if cells + width > room {
            break;
        }
        (bytes, cells) = (bytes + grapheme.len(), cells + width);
    }
    (bytes, cells)
}

impl Row {
    /// Kelpie's own words. Anyone else's go through [`Row::quote`].
    pub fn of(text: impl Into<Cow<'static, str>>, tone: Tone) -> Self {
        Self::default().put(text, tone)
    }

    /// Empty, with room for a long row's spans.
    pub fn long() -> Self {
        Self(Vec::with_capacity(16))
    }

    pub fn quoted(text: &str, tone: Tone) -> Self {
        Self::default().quote(text, tone)
    }

    pub fn put(self, text: impl Into<Cow<'static, str>>, tone: Tone) -> Self {
        let text = text.into();
        let width = fitting(&text, usize::MAX).1;
        self.push(text, width, tone)
    }

    pub fn quote(self, text: &str, tone: Tone) -> Self {
        let is_tidy = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
            && text.trim_ascii().len() == text.len()
            && !text.contains("  ");
        self.put(if is_tidy { text.to_owned() } else { text::line(text) }, tone)
    }

    fn push(mut self, text: Cow<'static, str>, width: usize, tone: Tone) -> Self {
        if width > 0 {
            let span = Span::styled(text, palette::style(tone));
            self.0.push(Piece { span, width, action: None, selected: false });
        }
        self
    }

    /// Repeats a symbol that is one cell wide.
    pub fn repeat(self, symbol: &str, cells: usize, tone: Tone) -> Self {
        self.push(symbol.repeat(cells).into(), cells, tone)
    }

    pub fn gap(self, cells: usize) -> Self {
        match SPACES.get(..cells) {
            Some(spaces) => self.push(spaces.into(), cells, Tone::Text),
            None => self.repeat(" ", cells, Tone::Text),
        }
    }

    pub fn then(mut self, mut other: Self) -> Self {
        self.0.append(&mut other.0);
        self
    }

    /// Appends `other` after a dot, where there is something on both sides of it.
    pub fn beside(self, other: Self) -> Self {
        if self.0.is_empty() || other.0.is_empty() { self } else { self.put(" · ", Tone::Dim) }.then(other)
    }

    /// Puts one span before the others.
    pub fn behind(self, text: &'static str, tone: Tone) -> Self {
        let count = self.0.len();
        let mut row = self.put(text, tone);
        row.0.rotate_left(count);
        row
    }

    fn last(mut self, change: impl FnOnce(&mut Piece)) -> Self {
        self.0.last_mut().map(change);
        self
    }

    /// Makes the last span bold.
    pub fn bold(self) -> Self {
        self.last(|piece| piece.span.style.add_modifier |= Modifier::BOLD)
    }

    /// Makes the last span clickable.
    pub fn on_click(self, action: Action) -> Self {
        self.last(|piece| piece.action = Some(action))
    }

    /// Makes the last span clickable, and underlines it to say so.
    pub fn link(self, action: Action) -> Self {
        self.on_click(action).last(|piece| piece.span.style.add_modifier |= Modifier::UNDERLINED)
    }

    /// Fills `width`, behind a pointer if it is the selected row of a list.
    pub fn choice(self, selected: bool, width: usize) -> Self {
        let mut row = Self::of(if selected { "› " } else { "  " }, Tone::Accent).then(self).fit(width);
        row.0.iter_mut().for_each(|piece| piece.selected = selected);
        row
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|piece| piece.width).sum()
    }

    /// At most `width` cells, ending in an ellipsis if there were more. A link that is cut stops being one.
    pub fn clip(mut self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let Some(mut room) = width.checked_sub(1) else { return Self::default() };
        for (index, piece) in self.0.iter_mut().enumerate() {
            if piece.width > room {
                let (bytes, cells) = fitting(&piece.span.content, room);
                piece.span.content = format!("{}…", &piece.span.content[..bytes]).into();
                piece.span.style.add_modifier.remove(Modifier::UNDERLINED);
                (piece.width, piece.action) = (cells + 1, None);
                self.0.truncate(index + 1);
                break;
            }
            room -= piece.width;
        }
        self
    }

    /// Exactly `width` cells.
    pub fn fit(self, width: usize) -> Self {
        let row = self.clip(width);
        let spare = width - row.width();
        row.gap(spare)
    }

    pub fn align_right(self, width: usize) -> Self {
        let (count, spare) = (self.0.len(), width.saturating_sub(self.width()));
        let mut row = self.gap(spare);
        row.0.rotate_left(count);
        row
    }

    /// Puts `right` at the far end, unless it would take more than half of a row that has no room for it.
    pub fn spread(self, right: Self, width: usize) -> Self {
        let taken = right.width() + 2;
        if right.0.is_empty() || (taken > width / 2 && self.width() + taken > width) {
            return self.clip(width);
        }
        self.fit(width - taken).gap(2).then(right)
    }

    pub(super) fn links(&self) -> impl Iterator<Item = (usize, usize, &Action)> {
        let mut end = 0;
        self.0.iter().filter_map(move |piece| {
            end += piece.width;
            Some((end - piece.width, piece.width, piece.action.as_ref()?))
        })
    }

    /// Each span, and whether it is selected.
    pub(super) fn into_spans(self) -> impl Iterator<Item = (Span<'static>, bool)> {
        self.0.into_iter().map(|piece| (piece.span, piece.selected))
    }
}

/// Anyone's text as at least one row, with its indentation kept.
pub fn wrap(words: &str, tone: Tone, width: usize) -> Vec<Row> {
    let clean = text::plain(words).replace('\t', "    ").replace(['\u{2028}', '\u{2029}'], " ");
    let row = |line: Cow<str>| Row::of(line.into_owned(), tone);
    textwrap::wrap(&clean, width.max(2)).into_iter().map(row).collect()
}
