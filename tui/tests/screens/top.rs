use kelpie_agents::team::{Dialog, Outcome, Team};
use kelpie_tui::{Effect, Order, Overview, Top};

use crate::world::*;

fn overview(teams: &[Team]) -> Overview<'_> {
    Overview { now: NOW, teams, cost_today: 1.0, detail: None }
}

fn press(top: &mut Top, teams: &[Team], keys: &str) -> Vec<Effect> {
    keys.split_whitespace().filter_map(|name| top.key(&key(name), &overview(teams))).collect()
}

#[test]
fn the_prompt_stands_in_for_dialogs() {
    let teams = [World::busy().state.team];
    for (keys, effects, done) in [
        ("confirm q space 語 x backspace j confirm", vec![order("rev", Order::Send("q 語j".into()))], false),
        ("s a cancel", vec![], false),
        ("x y", vec![order("rev", Order::Close)], false),
        ("x confirm n", vec![], false),
        ("j i", vec![order("upper", Order::Interrupt)], false),
        ("q", vec![], true),
    ] {
        let mut top = Top::default();
        assert_eq!((press(&mut top, &teams, keys), top.is_done()), (effects, done), "{keys}");
    }
}

#[test]
fn the_last_row_shows_typing_and_errors() {
    let (teams, mut top) = ([World::busy().state.team], Top::default());
    for (keys, footer) in
        [("d", "✗ That worker has no pane."), ("j s h i", "Message to upper › hi▏"), ("cancel x", "(y/n)")]
    {
        press(&mut top, &teams, keys);
        shows(draw(&mut top, &overview(&teams), 80, 24).lines().last().unwrap(), footer);
    }
}

#[test]
fn a_choice_is_listed_and_answered_by_number() {
    let mut world = World::new();
    world.worker("w", asking("Which?", Some(Dialog::Select { options: vec!["red".into(), "blue".into()] })));
    let (teams, mut top) = ([world.state.team], Top::default());
    shows(&draw(&mut top, &overview(&teams), 80, 24), "2. blue");
    assert_eq!(press(&mut top, &teams, "a 2 confirm"), [order("w", Order::Send("2".into()))]);
}

#[test]
fn only_running_work_asks_for_frames() {
    let mut idle = World::new();
    idle.worker("w", ended(Outcome::Done));
    for (world, next) in [(idle, None), (World::busy(), Some(NOW + 1000))] {
        assert_eq!(Top::default().next_change(&overview(&[world.state.team])), next);
    }
}

#[test]
fn a_key_goes_to_the_worker_that_was_drawn_selected() {
    let (mut world, mut top) = (World::busy(), Top::default());
    draw(&mut top, &overview(&[world.state.team.clone()]), 80, 24);
    world.edit("docs").phase = asking("Me first?", None);
    assert_eq!(press(&mut top, &[world.state.team], "i"), [order("rev", Order::Interrupt)]);
}
