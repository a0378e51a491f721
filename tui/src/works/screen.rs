//! `/works`: every work and todo, with the details of the selected one.

use kelpie_agents::text;

use super::{Delegates, Record, outline, title_bar};
use crate::board::Board;
use crate::event::Key;
use crate::frame::Tone;
use crate::paint::chrome::{self, Border};
use crate::paint::{Action, Cursor, Pager, Row, Size, around, wrap};

#[derive(Debug, Default)]
pub struct WorksScreen {
    cursor: Cursor,
    /// Set while details are open.
    details: Option<Pager>,
    pub minimized: bool,
}

pub fn size(terminal: Size) -> Size {
    // A narrow margin would show only scraps of what lies beneath.
    let width = if terminal.width < 110 { terminal.width } else { (terminal.width * 4 / 5).min(120) };
    Size { width, height: terminal.height.saturating_sub(2).max(1) }
}

fn id<'a>(record: &'a Record) -> &'a str {
    record.id()
}

impl WorksScreen {
    fn hints(&self, board: &Board, width: usize) -> Vec<Row> {
        let keys = board.keys;
        let hints = [
            (&*keys.arrows(), "select"),
            (&keys.confirm, "details"),
            (&keys.pages(), "scroll"),
            ("d", "delegate"),
            ("c", "copy"),
            ("o", "open"),
            ("m", "minimize"),
            (&keys.cancel, "close"),
        ];
        chrome::hints(&hints, width)
    }

    /// The rows for the list, and for the text of the details.
    fn heights(&self, board: &Board, count: usize, size: Size) -> (usize, usize) {
        let hints = self.hints(board, size.width.saturating_sub(chrome::SIDES));
        let body = size.height.saturating_sub(hints.len() + 3).max(1);
        let list = if self.details.is_some() { (body / 3).min(count).max(1) } else { body };
        (list, body.saturating_sub(list + 2).max(1))
    }

    /// Scrolls the details if they are open, else the list.
    pub fn scroll(&mut self, by: isize, board: &Board, size: Size) {
        let records = outline(&board.branch.works);
        let (_, height) = self.heights(board, records.len(), size);
        match (&mut self.details, records.get(self.cursor.index(&records, id))) {
            (Some(pager), Some(record)) => {
                let lines: Vec<_> = record.info().lines().collect();
                let width = size.width.saturating_sub(chrome::SIDES);
                pager.scroll(by, lines.len(), height, &|at| wrap(lines[at], Tone::Text, width));
            }
            _ => self.cursor.shift(by, &records, id),
        }
    }

    /// Returns what a click would, where the key stands for one.
    pub fn key(&mut self, key: &Key, board: &Board, size: Size) -> Option<Action> {
        let records = outline(&board.branch.works);
        let (list, details) = self.heights(board, records.len(), size);
        match key.name() {
            "c" => return Some(Action::Copy),
            "o" => return Some(Action::OpenRepository),
            "m" => return Some(Action::FoldScreen),
            _ if self.minimized => return None,
            "d" => return Some(Action::Delegate(records.get(self.cursor.index(&records, id))?.id().into())),
            _ => {}
        }
        if let Some(by) = key.step() {
            self.cursor.shift(by, &records, id);
            self.details = self.details.and(Some(Pager::START));
        } else if let Some(by) = key.page(if self.details.is_some() { details } else { list }) {
            self.scroll(by, board, size);
        } else if *key == Key::Confirm {
            self.details = self.details.xor(Some(Pager::START));
        }
        None
    }

    pub fn rows(&self, board: &Board, size: Size) -> Vec<Row> {
        let (works, border) = (&*board.branch.works, Border(size.width, Tone::Border));
        let totals = format!("{}, {}", text::count(works.works.len(), "work"), text::count(works.todos.len(), "todo"));
        let (totals, inner) = (Row::of(totals, Tone::Muted), border.inner());
        if self.minimized {
            let hints = chrome::hints(&[("m", "maximize"), (&board.keys.cancel, "close")], inner);
            let bottom = border.bottom(hints.into_iter().next().unwrap_or_default(), Row::default());
            return vec![title_bar(border, totals, board, Action::FoldScreen, true), bottom];
        }

        let (records, delegates) = (outline(works), Delegates::of(board));
        let selected = self.cursor.index(&records, id);
        let (list, details) = self.heights(board, records.len(), size);
        let shown = around(selected, records.len(), list);
        let labelled = |name: Row, record: Record, width: usize| {
            let labels = Row::of(record.status().name(), Tone::Dim).beside(record.percent(works));
            name.clip(width.saturating_sub(labels.width() + 3).max(width / 2)).beside(labels)
        };
        let row = |at: usize| {
            let row = labelled(records[at].listed(&delegates), records[at], inner.saturating_sub(2));
            row.choice(at == selected, inner)
        };

        let title = Row::of("Works", Tone::Accent).bold();
        let mut rows = vec![title_bar(border, title, board, Action::FoldScreen, false)];
        rows.extend(border.around(shown.clone().map(row)));
        if records.is_empty() {
            rows.push(border.sides(Row::of("No works yet.", Tone::Muted)));
        }
        let mut more = Row::default();
        if let (Some(pager), Some(record)) = (self.details, records.get(selected)) {
            let lines: Vec<_> = record.info().lines().collect();
            let (first, body) = pager.view(lines.len(), details, &|at| wrap(lines[at], Tone::Text, inner));
            if body.len() == details {
                more = Row::of(format!("line {} of {}", first + 1, lines.len()), Tone::Dim);
            }
            rows.push(border.divider(Row::default(), Row::default()));
            rows.push(border.sides(labelled(record.heading(&delegates), *record, inner)));
            rows.extend(border.around(body));
        }
        rows.push(border.divider(Row::default(), more));
        rows.extend(border.around(self.hints(board, inner)));
        rows.push(border.bottom(totals, chrome::range(shown, records.len())));
        rows
    }
}
