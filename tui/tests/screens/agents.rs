use kelpie_agents::team::{Dialog, Pane, Phase};
use kelpie_tui::{Effect, Input, Order, Part, Surface, Wanted};

use crate::world::*;

#[test]
fn keys_give_orders_for_the_selected_worker() {
    for (keys, reply, effects) in [
        ("i", "", vec![order("upper", Order::Interrupt)]),
        ("up up up l", "yes", vec![order("slug", Order::Land)]),
        ("up up up l", "no", vec![]),
        ("s", "Use casefold", vec![order("upper", Order::Send("Use casefold".into()))]),
        ("s", " ", vec![]),
        ("j confirm", "Grapheme", vec![order("rev", Order::Send("Grapheme".into()))]),
        ("x", "yes", vec![order("upper", Order::Close)]),
        ("x", "no", vec![]),
    ] {
        let mut world = World::busy().after("/agents upper");
        let mut got = world.press(keys);
        if matches!(got[..], [Effect::Ask { .. }]) {
            got = world.reply(reply);
        }
        assert_eq!(got, effects, "{keys}");
    }
}

#[test]
fn d_focuses_the_pane_if_there_is_one() {
    let mut world = World::busy().after("/agents links");
    refuses(world.press("d"), "no pane");
    world.edit("links").pane = Some(Pane { id: "w1:p2".into(), ..Pane::default() });
    assert_eq!(world.press("d"), [Effect::FocusPane("w1:p2".into())]);
}

#[test]
fn an_extension_s_dialog_is_answered_in_kind() {
    let select = Dialog::Select { options: vec!["a".into(), "b".into()] };
    for (dialog, reply) in [(Dialog::Confirm, "no"), (select, "b"), (Dialog::Input { prefill: "x".into() }, "")] {
        let mut world = World::new();
        world.worker("w", asking("Go on?", Some(dialog.clone())));
        world.run("/agents");
        assert_eq!(world.press("a"), [Effect::Ask { title: "w asks: Go on?".into(), dialog }]);
        assert_eq!(world.reply(reply), [order("w", Order::Send(reply.into()))]);
    }
}

#[test]
fn an_answer_never_reaches_another_question() {
    for next in [asking("Delete everything?", Some(Dialog::Confirm)), Phase::Running] {
        let mut world = World::new();
        world.worker("w", asking("Read the file?", Some(Dialog::Confirm)));
        world.run("/agents w");
        world.press("confirm");
        world.edit("w").phase = next;
        refuses(world.reply("yes"), "has changed");
    }
}

#[test]
fn it_wants_what_its_tab_shows() {
    let wanted = |world: &World| world.ui.wanted(&world.state.board());
    assert_eq!(wanted(&World::busy()), None);
    let mut world = World::busy().after("/agents upper");
    for (keys, worker, part) in [
        ("", "upper", Some(Part::Transcript)),
        ("tab j", "rev", Some(Part::Diff)),
        ("tab", "rev", None),
        ("shift+tab", "rev", Some(Part::Diff)),
    ] {
        world.press(keys);
        assert_eq!(wanted(&world), part.map(|part| Wanted { worker: worker.into(), part }));
    }
    lacks(&world.screen(), "s.upper()");
    world.click(Surface::Screen, "upper");
    shows(&world.screen(), "s.upper()");
    world.click(Surface::Screen, "Verify");
    shows(&world.screen(), "1 failed in");
}

#[test]
fn the_transcript_follows_its_tail_until_scrolled() {
    let mut world = World::busy().after("/agents upper");
    let grow = |world: &mut World, lines| {
        world.state.detail.transcript = said((1..=lines).map(|n| format!("line {n}.")));
        world.screen()
    };
    shows(&grow(&mut world, 100), "line 100.");
    shows(&grow(&mut world, 101), "line 101.");
    world.input(Input::Wheel { surface: Surface::Screen, rows: -1 });
    let held = world.screen();
    lacks(&held, "line 101.");
    assert_eq!(grow(&mut world, 110), held);
    world.press("pageDown");
    shows(&grow(&mut world, 120), "line 120.");
}

#[test]
fn all_of_a_line_taller_than_the_view_can_be_read() {
    let mut world = World::busy().sized(40, 24).after("/agents upper");
    world.state.detail.transcript = said([format!("first {}last", "word ".repeat(150))]);
    shows(&world.screen(), "last");
    world.press(&"pageUp ".repeat(9));
    shows(&world.screen(), "first");
}
