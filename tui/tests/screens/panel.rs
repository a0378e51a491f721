use kelpie_agents::works::Status;
use kelpie_tui::{Effect, Git, Input, Layout, Preference, Surface, Ui};

use crate::world::*;

fn floating() -> World {
    World::busy().sized(160, 45).after("/works-panel floating")
}

fn long() -> World {
    let mut world = World::new().sized(100, 24);
    world.work("Work");
    (0..29).for_each(|_| _ = world.todo("Name", "owner: self", Status::Active, Some(5)));
    world
}

#[test]
fn it_floats_from_90_by_18() {
    for (columns, rows, shown) in [(90, 18, true), (89, 18, false), (90, 17, false), (80, 24, false)] {
        let mut world = World::busy().sized(columns, rows);
        let explained = world.run("/works-panel floating").iter().any(|effect| matches!(effect, Effect::Info(_)));
        assert_eq!((world.frame(Surface::Panel).is_some(), explained), (shown, !shown));
    }
}

#[test]
fn the_preference_is_remembered_and_keeps_minimized() {
    let mut world = floating();
    let remember = |layout, minimized| [Effect::Remember(Preference { layout, minimized })];
    assert_eq!(world.click(Surface::Panel, "Minimize"), remember(Layout::Floating, true));
    assert_eq!(world.labels(Surface::Panel), ["Copy", "Open session", "Open", "Maximize"]);
    shows(&world.text(Surface::Panel), "git main · clean");
    for (word, layout, minimized) in [
        ("widget", Layout::Widget, true),
        ("maximize", Layout::Widget, false),
        ("off", Layout::Off, false),
        ("minimize", Layout::Off, true),
        ("dock", Layout::Dock, true),
    ] {
        assert_eq!(world.run(&format!("/works-panel {word}")), remember(layout, minimized));
    }
    world.ui = Ui::new(serde_json::from_str(r#"{"layout":"floating"}"#).unwrap());
    shows(&world.sized(100, 30).text(Surface::Panel), "[W1] Text helpers");
}

#[test]
fn title_actions_work_in_both_layouts_and_as_commands() {
    for (layout, surface) in [("floating", Surface::Panel), ("widget", Surface::Dock)] {
        let mut world = floating().after(&format!("/works-panel {layout}"));
        for (label, word, effect) in
            [("Open", "open", Effect::OpenRepository), ("Open session", "open-session", Effect::OpenSession)]
        {
            assert_eq!(world.click(surface, label), world.run(&format!("/works-panel {word}")));
            assert_eq!(world.click(surface, label), [effect]);
        }
        assert_eq!(world.click(surface, "Copy"), [Effect::Copy(world.state.branch.works.markdown())]);
        assert_eq!(world.input(Input::Click { surface, x: 0, y: 0 }), []);
    }
}

#[test]
fn a_narrow_title_keeps_every_action() {
    let mut world = long().sized(32, 24).after("/works-panel widget");
    assert_eq!(world.labels(Surface::Dock), ["Copy", "Open session", "Open", "[-]"]);
    assert_eq!(world.dock().lines().count(), 32, "a widget has every row");
    world.click(Surface::Dock, "[-]");
    shows(&world.dock(), "[+]");
}

#[test]
fn it_follows_the_tail_until_scrolled_up() {
    let mut world = long().after("/works-panel floating");
    for (rows, range) in [(0, "22–31 of 31"), (-3, "19–28 of 32"), (-99, "1–10 of 33"), (99, "25–34 of 34")] {
        world.input(Input::Wheel { surface: Surface::Panel, rows });
        world.todo("New", "owner: self", Status::Active, None);
        shows(&world.text(Surface::Panel), range);
    }
}

#[test]
fn the_git_label_has_a_form_for_each_state() {
    for (git, label) in [
        (Git::Loading, " git loading… "),
        (Git::Unavailable, " git unavailable "),
        (Git::NoRepository, "──────────────────────────────"),
        (branch("@1a2b3c4", [0; 3]), " git @1a2b3c4 · clean "),
        (branch("main", [1, 0, 3]), " git main · S1 U0 ?3 "),
        (branch(&"long/".repeat(30), [1, 2, 3]), "… · S1 U2 ?3 "),
    ] {
        for (mut world, surface) in [(floating(), Surface::Panel), (floating().after("/works"), Surface::Screen)] {
            world.state.git = git.clone();
            shows(world.text(surface).lines().next().unwrap(), label);
        }
    }
}

#[test]
fn git_is_wanted_only_while_a_label_is_on_view() {
    for (line, wanted) in [
        ("/works-panel dock", true),
        ("/works-panel floating", true),
        ("/works-panel widget", true),
        ("/works-panel off", false),
        ("/works", true),
        ("/tasks", false),
    ] {
        let world = long().after(line);
        assert_eq!(world.ui.shows_git(&world.state.board()), wanted, "{line}");
    }
}
