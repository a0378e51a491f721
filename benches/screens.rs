//! Screens with 500 todos and 64 workers: composing a frame, a key's way to the screen, and doing nothing.

use std::thread::sleep;
use std::time::Duration;

use kelpie_agents::branch::{Branch, Fact};
use kelpie_tui::{Board, Git, Input, KeyNames, Ui};

use crate::support::terminal::Terminal;
use crate::support::*;
use crate::{header, lists, median, row, time};

const VIEWS: [(&str, &str, &str); 6] = [
    ("the dock", "works-panel", "dock"),
    ("the floating panel", "works-panel", "floating"),
    ("the widget, with every row", "works-panel", "widget"),
    ("/tasks", "tasks", ""),
    ("/works", "works", ""),
    ("/agents", "agents", ""),
];

fn replayed(session: &str) -> Branch {
    let fact = |line: &str| {
        let entry: Value = serde_json::from_str(line).ok()?;
        let fact = match entry["customType"].as_str()? {
            "pi-tasks-state" => json!({ "works": entry["data"] }),
            "task-list-state" => json!({ "tasks": entry["data"]["state"] }),
            _ => json!({ "paused": false }),
        };
        serde_json::from_str::<Fact>(&fact.to_string()).ok()
    };
    let mut branch = Branch::default();
    branch.replay(std::fs::read_to_string(session).unwrap().lines().filter_map(fact).collect());
    branch
}

fn compose(world: &World, session: &str) {
    let (mut branch, team) = (replayed(session), world.teams().remove(0));
    branch.replay(team.workers[0].anchors.iter().cloned().map(Fact::Anchor).collect());
    let (git, keys) = (Git::Loading, KeyNames::default());
    let now = team.workers[0].created + 1000;
    let board = Board {
        now,
        session: &team.id,
        branch: &branch,
        team: &team,
        in_herdr: false,
        git: &git,
        keys: &keys,
        detail: None,
    };
    header(&["Composing a frame at 160x45", "ms"]);
    for (label, command, args) in VIEWS {
        let mut ui = Ui::default();
        ui.input(Input::Size { columns: 160, rows: 45 }, &board);
        ui.command(command, args, &board);
        row(label, &[median((0..200).map(|_| time(|| ui.frames(&board))))]);
    }
}

/// Milliseconds until the screen differs, colours included.
fn answer_to(terminal: &Terminal, key: &str) -> f64 {
    sleep(Duration::from_millis(70));
    let before = terminal.screen().contents_formatted();
    let mut written = terminal.bytes_written();
    time(|| {
        terminal.press(key);
        loop {
            sleep(Duration::from_micros(200));
            let now = terminal.bytes_written();
            if std::mem::replace(&mut written, now) != now && terminal.screen().contents_formatted() != before {
                break;
            }
        }
    })
}

pub fn run() {
    let world = World::new().with(json!({ "maxWorkers": 64 }));
    let session = lists::session(&world, 598, 0);
    let terminal = Terminal::pi(&world, &["--session", &session], 160, 45);
    let worker = |index| create(&format!("w{index}"), [after("go", say("done"))], json!({ "taskId": index }));
    terminal.play([together((1..=64).map(worker))]);
    until("64 workers", || world.model.requests().len() == 66);
    compose(&world, &session);

    println!();
    header(&["From a key to the screen", "median ms", "slowest ms"]);
    for command in ["/tasks", "/works", "/agents"] {
        terminal.submit(command);
        sleep(Duration::from_millis(500));
        let samples: Vec<f64> =
            (0..40).map(|index| answer_to(&terminal, if index % 2 == 0 { "\x1b[B" } else { "\x1b[A" })).collect();
        row(command, &[median(samples.clone()), samples.into_iter().fold(0.0, f64::max)]);
        terminal.press("q");
        sleep(Duration::from_millis(200));
    }

    world.open("go");
    until("all to end", || world.workers().iter().all(|worker| worker.has_succeeded()));
    sleep(Duration::from_secs(8));
    let before = terminal.bytes_written();
    sleep(Duration::from_secs(5));
    println!();
    header(&["With nothing running", "bytes"]);
    row("written to the terminal in 5 s", &[(terminal.bytes_written() - before) as f64]);
}
