//! The compact panel of works, floating or as a widget.

use kelpie_agents::works::Works;

use super::{Delegates, Record, outline, tally, title_bar};
use crate::board::Board;
use crate::frame::Tone;
use crate::paint::chrome::{self, Border};
use crate::paint::{Action, Pager, Row, Size};

const PERCENT_COLUMN: usize = 7;

pub fn width(terminal: Size) -> usize {
    (terminal.width / 2).clamp(64, 80).min(terminal.width)
}

/// How many records float on such a terminal, unless it is too small for the panel.
pub fn viewport(terminal: Size) -> Option<usize> {
    (terminal.width >= 90 && terminal.height >= 18).then(|| terminal.height / 2 - 2)
}

pub fn scroll(pager: &mut Pager, by: isize, works: &Works, height: usize) {
    pager.scroll(by, works.works.len() + works.todos.len(), height, &|_| vec![Row::default()]);
}

/// The first of `records`, which a work's todos follow.
fn row<'a>(records: &[Record<'a>], works: &Works, delegates: &Delegates<'a>, width: usize) -> Row {
    let record = records[0];
    let todos = records[1..].iter().take_while(|record| matches!(record, Record::Todo(_)));
    let count = match record {
        Record::Work(_) => Row::of(tally(todos.map(|todo| todo.status())), Tone::Dim),
        Record::Todo(_) => Row::default(),
    };
    let room = width.saturating_sub(PERCENT_COLUMN);
    let name = record.listed(delegates).spread(count, room).fit(room);
    name.put(" │ ", Tone::BorderMuted).then(record.percent(works).align_right(4))
}

pub fn rows(board: &Board, pager: Pager, minimized: bool, size: Size) -> Vec<Row> {
    let (works, border) = (&*board.branch.works, Border(size.width, Tone::BorderMuted));
    let title = Row::of("Works", Tone::Accent).bold();
    let mut rows = vec![title_bar(border, title, board, Action::FoldPanel, minimized)];
    let mut range = Row::default();
    if !minimized {
        let (records, delegates) = (outline(works), Delegates::of(board));
        let rows_of = |at: usize| vec![row(&records[at..], works, &delegates, border.inner())];
        let (first, body) = pager.view(records.len(), size.height, &rows_of);
        range = chrome::range(first..first + body.len(), records.len());
        rows.extend(border.around(body));
    }
    let done_works = tally(works.works.iter().map(|work| work.status));
    let done_todos = tally(works.todos.iter().map(|todo| todo.status));
    rows.push(border.bottom(Row::of(format!("{done_works} works · {done_todos} todos"), Tone::Muted), range));
    rows
}
