use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::scene::*;
use crate::support::terminal::*;
use crate::support::*;

fn kelpie(world: &World, verb: &str) -> Terminal {
    let mut command = world.command(KELPIE);
    command.arg(verb);
    Terminal::start(command, 100, 30)
}

#[test]
fn top_shows_closed_sessions_with_questions_first_and_takes_a_pasted_answer() {
    let world = World::new();
    let top = kelpie(&world, "top");
    top.sees("No workers yet");
    let mut older = world.pi();
    older.play([create("asker", [call("AgentAsk", json!({ "question": "Oats or rye?" }))], json!({}))]);
    world.parent_hears("Oats or rye?");
    older.quit();
    let mut newer = world.pi();
    newer.play([create("digger", [after("never", say("Dug."))], json!({}))]);
    row(&top, &["● digger"]);
    row(&top, &["Kelpie", "1 needs you"]);
    assert!(top.find("? asker").1 < top.find("● digger").1);
    top.sees("→ AgentAsk Oats or rye?");

    // Taken for keys, the second line would interrupt, land and close.
    top.press(&format!("{ENTER}\x1b[200~Rye,\rmixed well.\x1b[201~"));
    top.sees("› Rye, mixed well.");
    top.press(ENTER);
    assert_has(world.request_of("asker", 2).heard(), "Rye,\nmixed well.");
    row(&top, &["› ✓ asker"]);
    row(&top, &["Kelpie", "today $0.02"]);
    row(&top, &["/repo · ", "$0.02"]);
    top.resize(60, 20);
    top.when("a narrower frame", |text| text.lines().next().is_some_and(|line| line.ends_with('╮')));
    top.press("ki");
    row(&top, &["› ■ digger", "stopped"]);
}

#[test]
fn top_restores_the_terminal_however_it_ends() {
    let world = World::new();
    let start = || {
        let top = kelpie(&world, "top");
        top.sees("No workers yet");
        assert!(!top.is_restored());
        top
    };
    for key in ["q", "\x1b", "\x03"] {
        let mut top = start();
        top.press(key);
        assert!(top.exit().success() && top.is_restored(), "{key:?}");
    }
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT] {
        let mut top = start();
        kill(Pid::from_raw(top.process.id() as i32), signal).unwrap();
        assert!(top.exit().success() && top.is_restored(), "{signal}");
    }
}

#[test]
fn the_demo_plays_in_a_terminal_and_clears_up() {
    let world = World::new();
    let mut demo = kelpie(&world, "demo");
    row(&demo, &["○ shout", "after"]);
    demo.sees("◆ shout (T3): landed");
    demo.press("\x04");
    assert!(demo.exit().success() && demo.is_restored());
    demo.sees("GOD!");
    let left = std::fs::read_dir(world.home.join("tmp")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.filter(|name| name.to_string_lossy().starts_with("kelpie")).count(), 0);
}

#[test]
fn a_question_that_is_taller_than_the_screen_can_be_read_whole() {
    let world = World::new();
    let question: String = (1..=60).map(|n| format!("Option {n}: one of many.\n")).collect();
    let mut pi = world.pi();
    pi.play([create("asker", [call("AgentAsk", json!({ "question": question }))], json!({}))]);
    world.worker("asker", "asking");
    assert_has(world.kelpie(&["log", "asker"]).unwrap(), "Option 60:");
    let top = kelpie(&world, "top");
    top.sees("│ Option 60:");
    top.press(&PAGE_UP.repeat(2));
    top.sees("│ Option 10:");
}
