use std::sync::Arc;

use kelpie_agents::tasks::Edit;
use kelpie_agents::team::Dialog;
use kelpie_tui::{Effect, Input, Ui};

use crate::world::*;

#[test]
fn keys_edit_the_selected_task() {
    for (keys, edit) in [
        ("space", Edit::Advance("t1".into())),
        ("j b", Edit::ToggleBlocked("t2".into())),
        ("down down up c", Edit::ToggleCancelled("t2".into())),
        ("j j j j j k p", Edit::CyclePriority("t3".into())),
        ("pageDown space", Edit::Advance("t4".into())),
        ("h space", Edit::Advance("t3".into())),
        ("h h space", Edit::Advance("t3".into())),
    ] {
        assert_eq!(World::busy().after("/tasks").press(keys), [Effect::EditTasks(edit)], "{keys}");
    }
}

#[test]
fn dialogs_edit_only_when_accepted() {
    let input = |prefill: &str| Dialog::Input { prefill: prefill.into() };
    for (keys, kind, accept, decline, edit) in [
        ("a", input(""), "New", " ", Edit::Add("New".into())),
        ("e", input("Agree on the API"), "New", "", Edit::Reword("t1".into(), "New".into())),
        ("d", Dialog::Confirm, "yes", "no", Edit::Delete("t1".into())),
        ("X", Dialog::Confirm, "yes", "no", Edit::Clear),
    ] {
        let mut world = World::busy().after("/tasks");
        assert!(matches!(&world.press(keys)[..], [Effect::Ask { dialog, .. }] if *dialog == kind));
        assert_eq!(world.reply(decline), []);
        world.press(keys);
        assert_eq!(world.input(Input::Reply { value: None }), []);
        assert_eq!(world.reply(accept), [], "a dismissed dialog is forgotten");
        world.press(keys);
        assert_eq!(world.reply(accept), [Effect::EditTasks(edit)]);
    }
}

#[test]
fn the_selection_follows_a_reordered_task() {
    let mut world = World::busy().after("/tasks");
    world.press("j");
    Arc::make_mut(&mut world.state.branch.tasks).tasks.reverse();
    assert_eq!(world.press("space"), [Effect::EditTasks(Edit::Advance("t2".into()))]);
}

#[test]
fn clear_is_guarded_and_opens_no_screen() {
    let mut world = World::busy();
    assert!(matches!(world.run("/tasks clear")[..], [Effect::Ask { dialog: Dialog::Confirm, .. }]));
    assert_eq!(world.screen(), "");
    assert_eq!(world.reply("yes"), [Effect::EditTasks(Edit::Clear)]);
    assert!(matches!(World::new().run("/tasks clear")[..], [Effect::Info(_)]));
}

#[test]
fn every_screen_closes_and_has_a_text_form() {
    for (command, summary) in
        [("/tasks", "2/4 completed"), ("/works", "1 work, 5 todos"), ("/agents", "rev (T4): asking")]
    {
        for key in ["cancel", "q"] {
            let mut world = World::busy().after(command);
            assert_ne!(world.screen(), "");
            world.press(key);
            assert_eq!(world.screen(), "");
        }
        let effects = World { ui: Ui::default(), ..World::busy() }.run(command);
        assert!(matches!(&effects[..], [Effect::Info(text)] if text.contains(summary)), "{effects:?}");
    }
}

#[test]
fn bad_arguments_list_the_right_ones() {
    for (line, right) in [
        ("/tasks purge", "status, clear"),
        ("/works all", "no arguments"),
        ("/works-panel", "floating, widget, off"),
        ("/works-panel delegate soon", "delegate T<n>"),
        ("/works-panel delegate T99", "T99 is not a todo"),
        ("/agents nobody", "shout, rev"),
    ] {
        refuses(World::busy().run(line), right);
    }
}

#[test]
fn keys_typed_ahead_of_a_dialog_are_not_commands() {
    let mut world = World::busy().after("/tasks");
    world.press("a");
    assert_eq!(world.press("b"), []);
    world.input(kelpie_tui::Input::Reply { value: None });
    assert_eq!(world.press("b").len(), 1);
}
