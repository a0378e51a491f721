//! Whatever the text and the size, every row fits and nothing is obeyed.

use fastrand::Rng;
use kelpie_agents::tasks::TaskStatus;
use kelpie_agents::team::{Dialog, Ending, Outcome, Phase};
use kelpie_agents::works::Status;
use kelpie_tui::{Frames, Input, Overview, Surface, Top};
use ratatui::buffer::CellWidth;
use unicode_segmentation::UnicodeSegmentation;

use crate::world::*;

const SCRAPS: &str =
    "日本語|👩‍👩‍👧|🇳🇿|❤️|ｶﾞ|e\u{301}|\t|\n|\r|\x1b[31m|\x1b]0;x\x07|\x1b|\u{9b}2J|\u{202e}|\u{2028}|\0| |word|a-long-run";
const COMMANDS: [&str; 6] =
    ["/tasks", "/works", "/agents", "/works-panel floating", "/works-panel widget", "/works-panel dock"];
const KEYS: [&str; 11] = ["j", "j", "k", "tab", "confirm", "pageUp", "pageDown", "h", "m", "d", "s"];
const SURFACES: [Surface; 3] = [Surface::Dock, Surface::Panel, Surface::Screen];

fn junk(rng: &mut Rng) -> String {
    let scraps: Vec<_> = SCRAPS.split('|').collect();
    (0..rng.usize(..14)).map(|_| scraps[rng.usize(..scraps.len())]).collect()
}

fn littered(rng: &mut Rng) -> World {
    let mut world = World::new();
    world.work(&junk(rng));
    world.monitor(&junk(rng));
    (world.state.git, world.state.keys.cancel) = (branch(&junk(rng), [1, 2, 3]), junk(rng));
    (world.state.team.head.cwd, world.state.in_herdr) = (junk(rng).into(), true);
    for n in 0..40 {
        let phase = match rng.u8(..12) {
            0 => asking(&junk(rng), Some(Dialog::Select { options: vec![junk(rng)] })),
            1 => Phase::Ended(Ending { outcome: Outcome::Failed, reason: junk(rng), silent: false }),
            2..6 => Phase::Running,
            _ => Phase::Closed(Ending::new(Outcome::Done, "")),
        };
        let worker = world.worker(&n.to_string(), phase);
        (worker.name, worker.activity, worker.verify_output) = (junk(rng), junk(rng), junk(rng).into());
        (worker.percent, worker.usage.cost) = (Some(rng.u8(..100)), rng.f64() * 99.0);
        world.task(&junk(rng), TaskStatus::InProgress).note = Some(junk(rng));
        let info = format!("owner: delegate\nherdr-pane: w1:p1\n{}", junk(rng));
        world.todo(&junk(rng), &info, Status::Active, None);
    }
    world.state.detail.transcript = said((0..30).map(|_| junk(rng)));
    world.state.detail.diff = Some(junk(rng));
    world
}

fn is_harmless(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() || matches!(c, '\u{202e}' | '\u{2028}'))
}

fn check(frames: Frames, columns: u16, rows: u16) {
    let json = serde_json::to_string(&frames).unwrap();
    assert_eq!(serde_json::from_str::<Frames>(&json).unwrap(), frames);
    assert!(frames.screen.iter().chain(&frames.panel).all(|frame| frame.rows.len() <= rows.into()));
    for frame in [frames.dock, frames.panel, frames.screen].into_iter().flatten() {
        assert!(frame.width <= columns);
        for row in &frame.rows {
            let text: String = row.iter().map(|span| &*span.text).collect();
            assert!(is_harmless(&text), "{text:?}");
            let width: u16 = text.graphemes(true).map(CellWidth::cell_width).sum();
            assert!(width <= frame.width, "{text:?} is wider than {}", frame.width);
        }
        for region in &frame.regions {
            assert!(region.x + region.width <= frame.width && usize::from(region.y) < frame.rows.len());
        }
    }
}

#[test]
fn every_row_fits_at_every_width() {
    for columns in 1..=200 {
        let rng = &mut Rng::with_seed(columns.into());
        let rows = rng.u16(1..50);
        let mut world = littered(rng).sized(columns, rows);
        for command in COMMANDS {
            world.run(command);
            for _ in 0..3 {
                let surface = SURFACES[rng.usize(..3)];
                world.press(KEYS[rng.usize(..KEYS.len())]);
                world.input(Input::Wheel { surface, rows: rng.i16(-9..9) });
                world.input(Input::Click { surface, x: rng.u16(..=columns), y: rng.u16(..9) });
            }
            if let Some(wanted) = world.ui.wanted(&world.state.board()) {
                world.state.detail.worker = wanted.worker;
            }
            check(world.ui.frames(&world.state.board()), columns, rows);
            // A new session can empty everything under an open screen.
            check(world.ui.frames(&State::default().board()), columns, rows);
            world.press("cancel");
        }
        let (teams, mut top) = ([world.state.team], Top::default());
        let overview = Overview { now: NOW, teams: &teams, cost_today: 0.0, detail: Some(&world.state.detail) };
        top.key(&key(KEYS[rng.usize(..KEYS.len())]), &overview);
        assert!(draw(&mut top, &overview, columns, rows).lines().all(is_harmless));
    }
}
