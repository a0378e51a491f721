//! The dock's first row: how the work stands as a whole.

use kelpie_agents::team::{Outcome, Worker};
use kelpie_agents::text;

use super::entries::{Entries, Urgency};
use crate::agents::item;
use crate::board::Board;
use crate::frame::Tone;
use crate::paint::{Row, chrome};

/// The workers on view, and those that were at work alongside them.
fn batch<'a>(board: &Board<'a>, entries: &Entries) -> Vec<&'a Worker> {
    let Some(start) = entries.workers().map(|worker| worker.created).min() else { return Vec::new() };
    let children = board.team.children(board.session).map(|worker| &**worker);
    children.filter(|worker| worker.phase.ending().is_none() || worker.since >= start).collect()
}

fn progress(batch: &[&Worker]) -> Row {
    if batch.is_empty() {
        return Row::default();
    }
    let done = batch.iter().filter(|worker| worker.has_succeeded()).count();
    let landed = batch.iter().filter(|worker| worker.outcome() == Some(Outcome::Landed)).count();
    let is_landing = landed > 0 || batch.iter().all(|worker| worker.land_on.is_some());
    let word = if is_landing && landed == done { "landed" } else { "done" };
    Row::of(format!("{done}/{} {word}", batch.len()), Tone::Muted)
}

fn spending(board: &Board, batch: &[&Worker]) -> Row {
    let Some(start) = batch.iter().map(|worker| worker.created).min() else { return Row::default() };
    let until = |worker: &&Worker| if worker.phase.is_active() { item::last_tick(board.now) } else { worker.since };
    let elapsed = batch.iter().map(until).max().unwrap_or(start).saturating_sub(start);
    let cost = batch.iter().map(|worker| board.team.usage(worker).cost).sum();
    item::cost(cost).beside(Row::of(text::duration(elapsed), Tone::Dim))
}

pub fn row(board: &Board, entries: &Entries, width: usize) -> Row {
    let batch = batch(board, entries);
    let title = Row::of("Active work", Tone::Accent).bold();
    let needs = item::needing_you(entries.count(Urgency::Asking));
    let failed = match entries.workers().filter(|worker| worker.outcome() == Some(Outcome::Failed)).count() {
        0 => Row::default(),
        failed => Row::of(format!("{failed} failed"), Tone::Error),
    };
    let alarms = needs.beside(failed);
    let left = title.clone().beside(progress(&batch)).beside(alarms.clone());
    if left.width() > width {
        return if alarms.width() > 0 { alarms } else { title };
    }
    let right = Some(spending(board, &batch)).filter(|right| left.width() + 2 + right.width() <= width);
    let right = right.unwrap_or_default();
    let git = chrome::git(board.git, width.saturating_sub(left.width() + right.width() + 5));
    left.beside(git).spread(right, width)
}
