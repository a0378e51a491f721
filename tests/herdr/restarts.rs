//! Herdr stopping and starting under its workers.

use kelpie_monitor::process::is_alive;

use super::*;

#[test]
fn sessions_that_herdr_reopens_go_on_in_their_panes() {
    let (world, mut herdr) = inside(Kind::Replaying.or_real());
    herdr.integrate(&world);
    let mut pi = world.pi();
    pi.play([together([busy("one"), create("idle", [say("RESTING")], json!({}))])]);
    world.parent_hears("RESTING");
    world.request_of("one", 1);
    let before = ["one", "idle"].map(|name| (name, pane_of(&world, name)));
    for (_, pane) in &before {
        until("Herdr knowing the session", || herdr.pane(&pane.id)["agent_session"]["value"].is_string());
    }
    let first = world.worker("one", "working").process.unwrap();
    herdr.stop();
    herdr.start();

    assert_has(world.request_of("one", 2).heard(), "has been restarted");
    assert!(!is_alive(first));
    for (name, old) in &before {
        until("its new terminal", || pane_of(&world, name).terminal != old.terminal);
        assert_eq!(pane_of(&world, name).id, old.id);
    }
    assert_eq!(herdr.panes().len(), 3);
    assert_has(todo(&mut pi, "T2"), &format!("herdr-pane: {}", before[1].1.id));
    assert_has(pi.call("AgentClose", json!({ "agent": "idle" })), "Closed idle");
    assert!(herdr.pane(&before[1].1.id).is_null());

    // No launcher stands behind a reopened Pi, yet closing its pane is still the user's stop.
    herdr.call("pane.close", json!({ "pane_id": before[0].1.id }));
    assert_has(world.parent_hears("one (T1): stopped"), "by the user");
    assert_eq!((herdr.panes().len(), world.requests_of("one").len()), (1, 2));
}

#[test]
fn a_session_that_herdr_does_not_reopen_gets_a_new_tab_and_the_old_id_is_left_alone() {
    let (world, mut herdr) = inside(Kind::Lossy.or_real());
    let mut pi = world.pi();
    pi.play([busy("one")]);
    world.request_of("one", 1);
    let old = pane_of(&world, "one");
    herdr.stop();
    herdr.start();
    assert_has(world.request_of("one", 2).heard(), "has been restarted");
    let new = pane_of(&world, "one");
    assert_ne!(new.id, old.id);
    world.open("go");
    world.parent_hears("FINISHED");
    pi.call("AgentClose", json!({ "agent": "one" }));
    until("its pane closing", || herdr.pane(&new.id).is_null());
    assert!(herdr.pane(&old.id)["terminal_id"].as_str().is_some_and(|now| now != old.terminal));
}

#[test]
fn work_goes_on_headless_without_herdr_and_a_late_reopening_is_turned_away() {
    let (world, mut herdr) = inside(Kind::Replaying.or_real());
    herdr.integrate(&world);
    let mut pi = world.pi();
    pi.play([busy("one")]);
    world.request_of("one", 1);
    let old = pane_of(&world, "one");
    until("Herdr knowing the session", || herdr.pane(&old.id)["agent_session"]["value"].is_string());
    herdr.stop();
    world.request_of("one", 2);
    let headless = world.worker("one", "working");
    assert_eq!(headless.pane, None);
    herdr.start();
    herdr.shows(&old.id, "Kelpie: This is the session of the worker one");
    world.open("go");
    assert_has(world.parent_hears("FINISHED"), "restarted: 1 time");
    assert_eq!(world.requests_of("one").len(), 2);
}

#[test]
fn a_parent_that_goes_down_with_herdr_is_reopened_and_gets_its_result() {
    let (world, mut herdr) = inside(Kind::Replaying.or_real());
    herdr.integrate(&world);
    let parent = herdr.open(&["pi", &script([busy("one")])]);
    world.request_of("one", 1);
    let (daemon, pane) = (world.daemon(), pane_of(&world, "one"));
    herdr.shows(&parent, "Noted.");
    for pane in [&parent, &pane.id] {
        until("Herdr knowing the session", || herdr.pane(pane)["agent_session"]["value"].is_string());
    }
    herdr.stop();
    herdr.start();
    world.request_of("one", 2);
    until("a busy parent", || herdr.pane(&parent)["state_labels"]["idle"] == "1 worker running");
    assert!(is_alive(daemon), "the daemon was started from a pane, and must outlive it");
    world.open("go");
    assert_eq!(world.parent_hears("FINISHED").matches("one (T1): done").count(), 1);
}
