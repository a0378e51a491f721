use kelpie_agents::team::Outcome;
use kelpie_tui::{Overview, Surface, Top};

use crate::world::*;

const SIZES: [(u16, u16); 2] = [(80, 24), (160, 45)];

#[test]
fn every_screen_in_pi() {
    for (name, commands, keys, surface) in [
        ("dock", &[][..], "", Surface::Dock),
        ("widget", &["/works-panel widget"], "", Surface::Dock),
        ("widget_minimized", &["/works-panel widget", "/works-panel minimize"], "", Surface::Dock),
        ("tasks", &["/tasks"], "j j", Surface::Screen),
        ("works", &["/works"], "", Surface::Screen),
        ("works_details", &["/works"], "j j confirm", Surface::Screen),
        ("works_minimized", &["/works"], "m", Surface::Screen),
        ("agents_question", &["/agents"], "", Surface::Screen),
        ("agents_transcript", &["/agents upper"], "", Surface::Screen),
        ("agents_diff", &["/agents upper"], "tab", Surface::Screen),
        ("agents_verify", &["/agents upper"], "tab tab", Surface::Screen),
    ] {
        for (columns, rows) in SIZES {
            let mut world = commands.iter().fold(World::busy().sized(columns, rows), |world, line| world.after(line));
            world.press(keys);
            insta::assert_snapshot!(format!("{name}_{columns}x{rows}"), world.text(surface));
        }
    }
}

#[test]
fn the_floating_panel() {
    for (columns, rows) in [(90, 18), (160, 45)] {
        let world = World::busy().sized(columns, rows).after("/works-panel floating");
        insta::assert_snapshot!(format!("floating_{columns}x{rows}"), world.text(Surface::Panel));
    }
}

#[test]
fn the_dock_as_it_narrows() {
    let docks = [64, 50, 36, 20].map(|columns| World::busy().sized(columns, 40).dock());
    insta::assert_snapshot!("dock_narrow", docks.join("\n"));
}

#[test]
fn top() {
    let mut other = World::new();
    other.state.team.head.cwd = "/home/dev/site".into();
    other.worker("deploy", ended(Outcome::Failed)).usage.cost = 1.5;
    let teams = [other.state.team, World::busy().state.team];
    let overview = Overview { now: NOW, teams: &teams, cost_today: 3.2, detail: None };
    for (columns, rows) in SIZES {
        insta::assert_snapshot!(format!("top_{columns}x{rows}"), draw(&mut Top::default(), &overview, columns, rows));
    }
}
