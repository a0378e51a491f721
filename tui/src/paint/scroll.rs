//! Keeping a place in content that changes, while laying out only what is on view.

use std::ops::Range;

use super::Row;

/// A selection that stays on its record when the list is reordered, and nearby when the record goes.
#[derive(Debug, Default)]
pub struct Cursor {
    id: String,
    index: usize,
}

impl Cursor {
    pub fn on(id: &str) -> Self {
        Self { id: id.into(), index: 0 }
    }

    /// 0 in an empty list.
    pub fn index<T>(&self, items: &[T], id: impl Fn(&T) -> &str) -> usize {
        let nearby = self.index.min(items.len().saturating_sub(1));
        items.iter().position(|item| id(item) == self.id).unwrap_or(nearby)
    }

    pub fn shift<T>(&mut self, by: isize, items: &[T], id: impl Fn(&T) -> &str) {
        let index = self.index(items, &id).saturating_add_signed(by).min(items.len().saturating_sub(1));
        if let Some(item) = items.get(index) {
            *self = Self { id: id(item).into(), index };
        }
    }
}

/// At most `height` of `count` items, with the selected one near the middle.
pub fn around(selected: usize, count: usize, height: usize) -> Range<usize> {
    let start = selected.saturating_sub(height / 2).min(count.saturating_sub(height));
    start..count.min(start + height)
}

/// A line, and a row among those that it wraps to.
type Place = (usize, usize);

/// A view of `count` lines that `rows_of` lays out. By default it follows the tail.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pager {
    top: Option<Place>,
}

type RowsOf<'a> = &'a dyn Fn(usize) -> Vec<Row>;

fn back((mut line, mut row): Place, mut by: usize, rows_of: RowsOf) -> Place {
    while by > row && line > 0 {
        by -= row;
        line -= 1;
        row = rows_of(line).len();
    }
    (line, row.saturating_sub(by))
}

fn forward((mut line, mut row): Place, by: usize, count: usize, rows_of: RowsOf) -> Place {
    row += by;
    while line < count {
        let Some(rest) = row.checked_sub(rows_of(line).len()) else { break };
        (line, row) = (line + 1, rest);
    }
    (line, row)
}

impl Pager {
    pub const START: Self = Self { top: Some((0, 0)) };

    /// The first line on view, and the rows.
    pub fn view(&self, count: usize, height: usize, rows_of: RowsOf) -> (usize, Vec<Row>) {
        if let Some((line, row)) = self.top {
            let rows: Vec<_> = (line..count).flat_map(rows_of).skip(row).take(height).collect();
            if rows.len() == height || (line, row) == (0, 0) {
                return (line, rows);
            }
        }
        let (mut first, mut rows) = (count, Vec::new());
        while first > 0 && rows.len() < height {
            first -= 1;
            rows.extend(rows_of(first).into_iter().rev());
        }
        rows.truncate(height);
        rows.reverse();
        (first, rows)
    }

    /// Reaching the end follows the tail again.
    pub fn scroll(&mut self, by: isize, count: usize, height: usize, rows_of: RowsOf) {
        let tail = back((count, 0), height, rows_of);
        let from = self.top.map_or(tail, |top| top.min(tail));
        let to = match usize::try_from(by) {
            Ok(by) => forward(from, by, count, rows_of),
            Err(_) => back(from, by.unsigned_abs(), rows_of),
        };
        self.top = (to < tail).then_some(to);
    }
}
