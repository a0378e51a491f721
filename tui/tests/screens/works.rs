use kelpie_agents::team::{Phase, TodoRef};
use kelpie_agents::works::Status;
use kelpie_tui::{Effect, Placement, Surface};

use crate::world::*;

const LINKED: &str = "owner: delegate\nherdr-pane: w1:p2";

fn with_todo(info: &str) -> World {
    let mut world = World::new();
    world.work("Work");
    world.todo("Name", info, Status::Active, None);
    world
}

#[test]
fn each_action_has_a_key_and_a_region() {
    let mut world = World::busy().after("/works");
    assert_eq!(world.ui.frames(&world.state.board()).placement, Placement::TopCentre);
    let copy = Effect::Copy(world.state.branch.works.markdown());
    for (key, label, effect) in [("c", "Copy", copy), ("o", "Open", Effect::OpenRepository)] {
        assert_eq!(world.press(key), world.click(Surface::Screen, label));
        assert_eq!(world.press(key), [effect]);
    }
    let whole = world.screen();
    world.click(Surface::Screen, "Minimize");
    assert_eq!(world.labels(Surface::Screen), ["Copy", "Open", "Maximize"]);
    shows(&world.screen(), "1 work, 5 todos");
    world.press("j confirm m");
    assert_eq!(world.screen(), whole);
}

#[test]
fn details_toggle_and_page() {
    let info: String = (1..=60).map(|n| format!("step {n}.\n")).collect();
    let mut world = with_todo(&info).after("/works");
    for (keys, shown, hidden) in [
        ("down confirm", "step 1.", "step 60."),
        ("pageDown pageDown pageDown", "step 60.", "step 1."),
        ("pageUp pageUp", "step 1.", "step 60."),
        ("up", "What it is for.", "step 1."),
        ("confirm", "[T1] [unassigned] Name · active · —", "What it is for."),
    ] {
        world.press(keys);
        shows(&world.screen(), shown);
        lacks(&world.screen(), hidden);
    }
}

#[test]
fn a_badge_leads_to_the_pane_or_the_worker_or_is_plain() {
    for (info, in_herdr, has_worker, pane) in [
        (LINKED, true, true, true),
        (LINKED, true, false, true),
        (LINKED, false, true, false),
        (LINKED, false, false, false),
        ("owner: delegate", true, true, false),
        ("owner: delegate", true, false, false),
    ] {
        for way in ["click", "key", "command"] {
            let mut world = with_todo(info).after("/works");
            world.state.in_herdr = in_herdr;
            if has_worker {
                world.worker("w", Phase::Running).todo = Some(TodoRef { id: "T1".into(), ..TodoRef::default() });
            }
            let leads = pane || has_worker;
            let spans = world.frame(Surface::Screen).unwrap().rows.concat();
            assert_eq!(spans.iter().find(|span| span.text == "[delegate]").unwrap().underline, leads);
            assert_eq!(world.labels(Surface::Screen).contains(&"[delegate]".into()), leads);
            let effects = match way {
                "click" if leads => world.click(Surface::Screen, "[delegate]"),
                "command" => world.run("/works-panel delegate t1"),
                _ => world.press("j d"),
            };
            match (pane, has_worker) {
                (true, _) => assert_eq!(effects, [Effect::FocusPane("w1:p2".into())]),
                (_, true) => shows(&world.screen(), "› ● w"),
                _ => refuses(effects, "T1 has no worker"),
            }
        }
    }
}

#[test]
fn only_a_whole_badge_is_a_link() {
    for columns in 1..60 {
        let mut world = with_todo(LINKED).sized(columns, 24).after("/works");
        world.state.in_herdr = true;
        world.press("j confirm");
        let whole = world.screen().matches("[delegate]").count();
        let spans = world.frame(Surface::Screen).unwrap().rows.concat();
        assert_eq!(spans.iter().filter(|span| span.underline && span.text.starts_with("[d")).count(), whole);
        assert_eq!(world.labels(Surface::Screen).iter().filter(|label| label.starts_with("[d")).count(), whole);
    }
}

#[test]
fn hints_name_the_configured_keys() {
    let mut world = World::busy().after("/works");
    world.state.keys.confirm = "ctrl+y".into();
    shows(&world.screen(), "ctrl+y details");
}
