//! The dock above the editor: tasks, works, workers and monitors in a few rows.

mod entries;
mod header;

use kelpie_agents::team::Monitor;
use kelpie_agents::{Millis, text};

use entries::Entry;
pub use entries::{Entries, Urgency};

use crate::agents::item;
use crate::board::Board;
use crate::frame::Tone;
use crate::paint::table::{self, Item};
use crate::paint::{Row, Size};
use crate::tasks;
use crate::works::{Delegates, Record};

/// Any wider, and the eye loses the row between a name and its figures.
const MAX_WIDTH: usize = 120;

fn monitor_item(monitor: &Monitor, now: Millis) -> Item {
    let description = Row::quoted(&monitor.description, Tone::Muted);
    let mut item = Item { name: Row::quoted(&format!("#{}", monitor.id), Tone::Text).bold(), ..Item::default() };
    if let Some(end) = &monitor.end {
        let (icon, tone) = if end.success { ("✓", Tone::Success) } else { ("✗", Tone::Error) };
        item.detail = description.beside(Row::quoted(&end.cause, tone));
        return Item { lead: Row::of(icon, tone), tag: undelivered(), ..item };
    }
    let progress = monitor.progress.as_ref();
    item.lead = Row::of("◎", Tone::Accent);
    item.detail = description.beside(Row::quoted(progress.map_or("", |progress| &progress.message), Tone::Dim));
    item.figures[0] = item::percent(progress.and_then(|progress| progress.percent()));
    item.figures[2] = Row::of(item::clock(item::last_tick(now).saturating_sub(monitor.created)), Tone::Dim);
    item
}

fn undelivered() -> Row {
    Row::of("not yet delivered", Tone::Accent)
}

fn items<'a>(board: &Board<'a>, entries: &[(Urgency, Entry<'a>)]) -> Vec<Item> {
    let delegates = Delegates::of(board);
    let (done, all) = board.branch.tasks.progress();
    let mut tally = Some(Row::of(format!("tasks {done}/{all}"), Tone::Dim));
    let item = |(_, entry): &(Urgency, Entry<'a>)| match *entry {
        Entry::Worker { worker, undelivered: false } => item::of(board.team, worker, board.now),
        Entry::Worker { worker, .. } => {
            Item { figures: Default::default(), tag: undelivered(), ..item::of(board.team, worker, board.now) }
        }
        Entry::Monitor(monitor) => monitor_item(monitor, board.now),
        Entry::Task(task) => Item {
            lead: tasks::icon(task.status),
            detail: Row::quoted(&task.content, Tone::Text),
            tag: tally.take().unwrap_or_default(),
            ..Item::default()
        },
        Entry::Record(record) => {
            let (name, detail) = (Row::quoted(record.id(), Tone::Muted), record.name(&delegates));
            let mut item = Item { lead: record.icon(), name, detail, ..Item::default() };
            item.figures[0] = item::percent(record.progress(&board.branch.works));
            item
        }
    };
    entries.iter().map(item).collect()
}

/// What did not fit, by kind, with the commands that show it.
fn overflow(hidden: &[(Urgency, Entry)], width: usize) -> Row {
    let mut counts = [0; 5];
    for (_, entry) in hidden {
        counts[match entry {
            Entry::Worker { .. } => 0,
            Entry::Monitor(_) => 1,
            Entry::Task(_) => 2,
            Entry::Record(Record::Work(_)) => 3,
            Entry::Record(Record::Todo(_)) => 4,
        }] += 1;
    }
    let kinds = [("worker", " /agents"), ("monitor", ""), ("task", " /tasks"), ("work", ""), ("todo", " /works")];
    let present = || counts.into_iter().zip(kinds).filter(|(count, _)| *count > 0);
    let nouns = text::listing(present().map(|(count, (noun, _))| text::count(count, noun)));
    let commands: String = present().map(|(_, (_, command))| command).collect();
    let more = match present().count() {
        1 => Row::of(format!("+ {}", nouns.replacen(' ', " more ", 1)), Tone::Muted),
        _ => Row::of(format!("+ {} more", hidden.len()), Tone::Muted).beside(Row::of(nouns, Tone::Dim)),
    };
    more.spread(Row::of(commands, Tone::Dim), width)
}

pub fn rows<'a>(board: &Board<'a>, mut entries: Entries<'a>, minimized: bool, terminal: Size) -> Vec<Row> {
    if entries.list.is_empty() {
        return Vec::new();
    }
    // Pi's own messages keep a column free on each side.
    let width = terminal.width.saturating_sub(2).min(MAX_WIDTH);
    let mut rows = vec![header::row(board, &entries, width)];
    let room = if minimized { 0 } else { (terminal.height / 4).clamp(1, 8) - 1 };
    let list = &mut entries.list;
    // What only lingers pushes nothing out.
    while list.len() > room && list.pop_if(|(urgency, _)| *urgency == Urgency::Finished).is_some() {}
    let shown = if list.len() <= room { list.len() } else { room.saturating_sub(1) };
    // The session's current task keeps a row, unless that would hide something that needs the user.
    if let Some(task) = list.iter().position(|(urgency, _)| *urgency == Urgency::OwnTask)
        && (2..=task).contains(&shown)
        && list[shown - 1].0 > Urgency::Undelivered
    {
        list.swap(shown - 1, task);
    }
    rows.extend(table::lay_out(items(board, &list[..shown]), width));
    if shown < list.len() && room > 0 {
        rows.push(overflow(&list[shown..], width));
    }
    rows.into_iter().map(|row| Row::default().gap(1).then(row.clip(width))).collect()
}
