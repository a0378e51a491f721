//! A worker as one row of a table.

use kelpie_agents::team::{Outcome, Phase, Team, Worker};
use kelpie_agents::{Millis, text};

use crate::frame::Tone;
use crate::paint::table::Item;
use crate::paint::{Action, Row};

const SECOND: Millis = 1000;

/// All clocks read this time, so that they tick together and cost one frame a second.
pub fn last_tick(now: Millis) -> Millis {
    now - now % SECOND
}

pub fn next_tick(now: Millis) -> Millis {
    last_tick(now) + SECOND
}

pub fn clock(millis: Millis) -> String {
    match millis / SECOND {
        seconds @ 0..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        _ => text::duration(millis),
    }
}

pub fn percent(percent: Option<u8>) -> Row {
    percent.map(|percent| Row::of(format!("{percent}%"), Tone::Accent)).unwrap_or_default()
}

pub fn cost(usd: f64) -> Row {
    if usd > 0.0 { Row::of(text::money(usd), Tone::Muted) } else { Row::default() }
}

pub fn needing_you(count: usize) -> Row {
    match count {
        0 => Row::default(),
        1 => Row::of("1 needs you", Tone::Warning).bold(),
        _ => Row::of(format!("{count} need you"), Tone::Warning).bold(),
    }
}

fn look(worker: &Worker) -> (&'static str, Tone) {
    match &worker.phase {
        Phase::Asking(_) => ("?", Tone::Warning),
        Phase::Running if worker.repairs > 0 => ("↻", Tone::Warning),
        Phase::Restarting(_) => ("↻", Tone::Warning),
        Phase::Running => ("●", Tone::Accent),
        Phase::Checking => ("◆", Tone::Accent),
        Phase::Landing => ("↓", Tone::Accent),
        Phase::Waiting => ("◐", Tone::Muted),
        Phase::Queued if worker.is_paused => ("‖", Tone::Warning),
        Phase::Prepared | Phase::Held | Phase::Queued => ("○", Tone::Dim),
        Phase::Stopping(_) => ("■", Tone::Muted),
        Phase::Closing { .. } | Phase::Closed(_) => ("–", Tone::Dim),
        Phase::Ended(ending) => match ending.outcome {
            Outcome::Done | Outcome::Verified | Outcome::Landed => ("✓", Tone::Success),
            Outcome::Kept | Outcome::Incomplete => ("!", Tone::Warning),
            Outcome::Failed => ("✗", Tone::Error),
            Outcome::Stopped => ("■", Tone::Muted),
        },
    }
}

pub fn of(team: &Team, worker: &Worker, now: Millis) -> Item {
    let ((icon, tone), now) = (look(worker), last_tick(now));
    let detail = team.detail(worker, now);
    let detail = detail.trim_end_matches([' ', '·']);
    let mut item = Item {
        lead: Row::of(icon, tone),
        name: Row::quoted(&worker.name, Tone::Text).bold().on_click(Action::Worker(worker.id.clone())),
        // Where neither icon nor detail tells the state, a word does.
        detail: match worker.phase {
            Phase::Asking(_) => Row::quoted(detail, Tone::Warning),
            Phase::Running if !worker.is_setting_up() => Row::quoted(detail, Tone::Muted),
            Phase::Held => Row::quoted(detail, Tone::Dim),
            _ => Row::of(worker.state(), tone).beside(Row::quoted(detail, Tone::Muted)),
        },
        ..Item::default()
    };
    if matches!(worker.phase, Phase::Asking(_)) {
        item.tag = Row::of(format!("waiting {}", clock(now.saturating_sub(worker.since))), Tone::Warning);
        return item;
    }
    let changes = worker.checkout.as_ref().filter(|checkout| checkout.added > 0 || checkout.removed > 0);
    let changes = changes.map(|checkout| {
        Row::of(format!("+{}", checkout.added), Tone::ToolDiffAdded)
            .put(format!(" -{}", checkout.removed), Tone::ToolDiffRemoved)
    });
    let worked = worker.worked_at(now);
    item.figures = [
        percent(worker.percent.filter(|_| worker.phase.ending().is_none())),
        changes.unwrap_or_default(),
        if worked > 0 { Row::of(clock(worked), Tone::Dim) } else { Row::default() },
        cost(team.usage(worker).cost),
    ];
    item
}
