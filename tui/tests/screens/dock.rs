use std::collections::HashSet;

use kelpie_agents::MINUTE;
use kelpie_agents::tasks::TaskStatus;
use kelpie_agents::team::*;
use kelpie_agents::works::Status;
use kelpie_tui::{Frames, Surface, Tone};

use crate::world::*;

#[test]
fn an_empty_session_draws_nothing() {
    let world = World::new();
    assert_eq!(world.ui.frames(&world.state.board()), Frames::default());
    assert_eq!(world.next_change(), None);
    assert!(!world.ui.shows_git(&world.state.board()));
}

#[test]
fn overflow_is_counted_and_spares_questions_and_the_current_task() {
    for (rows, height, more) in [(24, 6, "+ 18 more workers"), (45, 8, "+ 16 more"), (200, 8, "+ 16 more")] {
        let mut world = World::new().sized(80, rows);
        (0..20).for_each(|n| _ = world.worker(&format!("w{n}"), Phase::Running));
        world.worker("last", asking("Which?", None));
        world.task("Own step", TaskStatus::InProgress);
        let dock = world.dock();
        assert_eq!(dock.lines().count(), height);
        shows(dock.lines().nth(1).unwrap(), "? last");
        shows(&dock, "Own step");
        shows(&dock, more);
    }
}

#[test]
fn a_delegated_todo_and_its_worker_are_one_row() {
    let mut world = World::busy();
    lacks(&world.dock(), "[delegate]");
    world.todo("Check it", "owner: self", Status::Active, Some(10));
    shows(&world.dock(), "[self] Check it");
    lacks(&world.after("/works-panel off").dock(), "Check it");
}

#[test]
fn a_finished_list_lingers_four_seconds() {
    let mut world = World::new();
    world.task("Ship", TaskStatus::Completed);
    for (age, shown) in [(0, true), (3999, true), (4000, false), (9_000_000, false)] {
        world.state.now = NOW + age;
        assert_eq!(world.dock().contains("✓ Ship"), shown);
        assert_eq!(world.next_change(), shown.then_some(NOW + 4000));
    }
}

#[test]
fn successes_fade_and_trouble_stays_an_hour() {
    let hour = 60 * MINUTE;
    for (outcome, stay) in
        [(Outcome::Landed, 4000), (Outcome::Done, 4000), (Outcome::Failed, hour), (Outcome::Kept, hour)]
    {
        let mut world = World::new();
        world.worker("w", ended(outcome));
        let first = world.dock();
        shows(&first, outcome.name());
        assert_eq!(world.next_change(), Some(NOW + stay));
        world.state.now = NOW + stay - 1;
        assert_eq!(world.dock(), first);
        world.state.now += 1;
        assert_eq!((world.dock().as_str(), world.next_change()), ("", None));
    }
}

#[test]
fn closing_a_failure_clears_it() {
    let mut world = World::new();
    world.worker("w", Phase::Closed(Ending::new(Outcome::Failed, "")));
    assert_eq!(world.dock(), "");
}

#[test]
fn undelivered_results_stay() {
    let mut world = World::new();
    world.worker("w", ended(Outcome::Done));
    world.monitor("build").end = Some(MonitorEnd { success: false, cause: "exited with 2".into() });
    world.state.now += 600 * MINUTE;
    assert_eq!(world.dock(), "");
    world.letter(Purpose::Result { worker: "w".into(), outcome: Outcome::Done, quiet: false });
    world.letter(Purpose::Signal { monitor: "1".into() });
    assert_eq!(world.dock().matches("not yet delivered").count(), 2);
    shows(&world.dock(), "build · exited with 2");
    assert_eq!(world.next_change(), None);
}

#[test]
fn a_monitor_shows_its_progress_and_ticks_once_a_second() {
    let mut world = World::new();
    world.monitor("build").progress =
        Some(Progress { current: Some(3.0), total: Some(4.0), message: "linking".into() });
    let first = world.dock();
    shows(&first, "build · linking");
    shows(&first, "75%  0:05");
    world.state.now += 999;
    assert_eq!((world.dock(), world.next_change()), (first, Some(NOW + 1000)));
}

#[test]
fn a_nested_worker_shows_only_when_the_user_must_answer() {
    for (phase, shown) in
        [(Phase::Running, false), (asking("?", None), false), (asking("?", Some(Dialog::Confirm)), true)]
    {
        let mut world = World::new();
        world.worker("lead", Phase::Waiting);
        world.nested("inner", "lead", phase);
        assert_eq!(world.dock().contains("inner"), shown);
    }
}

#[test]
fn every_state_is_distinct_without_colour() {
    use Outcome::*;
    use Phase::*;
    let stopping = Stopping(Ending::new(Stopped, ""));
    let live = [Prepared, Held, Queued, Running, asking("", None), Waiting, Restarting(0), Checking, Landing, stopping];
    let mut seen = HashSet::new();
    for phase in live.into_iter().chain([Done, Verified, Landed, Kept, Incomplete, Failed, Stopped].map(ended)) {
        let mut world = World::new();
        world.worker("w", phase);
        let dock = world.dock();
        assert!(seen.insert(dock.lines().nth(1).unwrap().to_owned()), "{dock}");
    }
}

#[test]
fn a_name_opens_its_worker_and_minimizing_leaves_the_header() {
    let mut world = World::busy();
    world.click(Surface::Dock, "upper");
    shows(&world.screen(), "› ↻ upper");
    assert_eq!(World::busy().after("/works-panel minimize").dock().lines().count(), 1);
}

#[test]
fn spans_carry_the_theme_s_tones() {
    let spans = World::busy().after("/agents upper").frame(Surface::Screen).unwrap().rows.concat();
    for (text, tone, bold, selected) in [
        ("Agents", Tone::Accent, true, false),
        ("upper", Tone::Text, true, true),
        ("edit README.md", Tone::Muted, false, false),
        ("0:48", Tone::Dim, false, false),
        ("✓", Tone::Success, false, false),
        ("?", Tone::Warning, false, false),
        ("1 failed", Tone::Error, false, false),
        ("╭", Tone::Border, false, false),
        ("+24", Tone::ToolDiffAdded, false, false),
        (" -2", Tone::ToolDiffRemoved, false, false),
    ] {
        let span = spans.iter().find(|span| span.text == text).expect(text);
        assert_eq!((span.tone, span.bold, span.selected), (tone, bold, selected), "{text}");
    }
}
