//! Borders, key hints and the Git label.

use std::ops::Range;

use ratatui::symbols::border::ROUNDED;

use super::Row;
use crate::board::Git;
use crate::frame::Tone;

/// The cells that a box's sides take from each row.
pub const SIDES: usize = 4;

/// The label in `room` cells: first the branch is shortened, then the label goes.
pub fn git(git: &Git, room: usize) -> Row {
    let label = match git {
        Git::Loading => Row::of("git loading…", Tone::Dim),
        Git::NoRepository => Row::default(),
        Git::Unavailable => Row::of("git unavailable", Tone::Dim),
        Git::Branch { name, staged, unstaged, untracked } => {
            let changes = match (staged, unstaged, untracked) {
                (0, 0, 0) => Row::of("clean", Tone::Dim),
                _ => Row::of(format!("S{staged} U{unstaged} ?{untracked}"), Tone::Warning),
            };
            let branch = Row::quoted(name, Tone::Muted).clip(room.saturating_sub(changes.width() + 7).max(2));
            Row::of("git ", Tone::Dim).then(branch).beside(changes)
        }
    };
    if label.width() <= room { label } else { Row::default() }
}

/// Such as `3–9 of 20`, if some are out of view.
pub fn range(shown: Range<usize>, count: usize) -> Row {
    if shown.len() >= count {
        return Row::default();
    }
    Row::of(format!("{}–{} of {count}", shown.start + 1, shown.end), Tone::Dim)
}

/// Keys with what they do, on as many rows as they need.
pub fn hints(hints: &[(&str, &'static str)], width: usize) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for (key, effect) in hints {
        let hint = Row::quoted(key, Tone::Muted).gap(1).put(*effect, Tone::Dim);
        match rows.pop_if(|row| row.width() + 2 + hint.width() <= width) {
            Some(row) => rows.push(row.gap(2).then(hint)),
            None => rows.push(hint),
        }
    }
    rows.truncate(3);
    rows
}

/// A box, by its outer width and the tone of its border.
#[derive(Clone, Copy)]
pub struct Border(pub usize, pub Tone);

fn spaced(label: Row) -> Row {
    if label.width() == 0 { label } else { Row::default().gap(1).then(label).gap(1) }
}

impl Border {
    pub fn inner(self) -> usize {
        self.0.saturating_sub(SIDES)
    }

    /// The right label keeps its room first, then the left. The middle one is told what remains.
    fn edge(self, ends: [&'static str; 2], left: Row, middle: impl Fn(usize) -> Row, right: Row) -> Row {
        let Self(width, tone) = self;
        let span = width.saturating_sub(2);
        let right = spaced(right.clip(span.saturating_sub(2)));
        let left = spaced(left.clip(span.saturating_sub(right.width() + 3)));
        let free = span - left.width() - right.width();
        let middle = spaced(middle(free.saturating_sub(4)));
        let line = free - middle.width();
        let centred = ((span - middle.width()) / 2).saturating_sub(left.width());
        let before = centred.max(1).min(line.saturating_sub(1));
        let row = Row::of(ends[0], tone).then(left).repeat(ROUNDED.horizontal_top, before, tone).then(middle);
        row.repeat(ROUNDED.horizontal_top, line - before, tone).then(right).put(ends[1], tone)
    }

    pub fn top(self, title: Row, right: Row) -> Row {
        self.top_with_git(title, &Git::NoRepository, right)
    }

    pub fn top_with_git(self, title: Row, state: &Git, right: Row) -> Row {
        self.edge([ROUNDED.top_left, ROUNDED.top_right], title, |room| git(state, room), right)
    }

    pub fn divider(self, left: Row, right: Row) -> Row {
        self.edge(["├", "┤"], left, |_| Row::default(), right)
    }

    pub fn bottom(self, left: Row, right: Row) -> Row {
        self.edge([ROUNDED.bottom_left, ROUNDED.bottom_right], left, |_| Row::default(), right)
    }

    pub fn sides(self, row: Row) -> Row {
        row.fit(self.inner()).behind("│ ", self.1).put(" │", self.1)
    }

    pub fn around(self, rows: impl IntoIterator<Item = Row>) -> impl Iterator<Item = Row> {
        rows.into_iter().map(move |row| self.sides(row))
    }
}
