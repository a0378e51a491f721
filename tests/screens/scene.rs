//! A session with a little of everything, which holds still until a gate is opened.

use crate::support::terminal::Terminal;
use crate::support::*;

const PROMPT: &str = "Add upper, rev and shout to text.sh, and document them.";
pub const QUESTION: &str = "Reverse by code point or by grapheme?";

fn calls(steps: impl IntoIterator<Item = Step>) -> Reply {
    let Step::Calls(calls) = together(steps) else { unreachable!() };
    Reply::Calls(calls)
}

pub fn tasks(tasks: &[(&str, &str)]) -> Step {
    let task = |((content, status), id): (&(&str, &str), u32)| json!({ "id": id.to_string(), "content": content, "status": status });
    call("task_list", json!({ "tasks": tasks.iter().zip(1..).map(task).collect::<Vec<_>>() }))
}

pub fn work(name: &str) -> Step {
    call("WorkCreate", json!({ "workName": name, "workInfo": "Each comes with a test." }))
}

pub fn todo(name: &str, info: &str) -> Step {
    call("TodoCreate", json!({ "workId": "W1", "taskName": name, "taskInfo": info }))
}

fn lead(request: &Request) -> Reply {
    let create = |name: &str, job: &str, mut more: Value| {
        (more["name"], more["assignment"], more["land"]) = (name.into(), job.into(), true.into());
        more["workId"] = "W1".into();
        call("AgentCreate", more)
    };
    let verify = "sh t_upper.sh";
    match request.turn() {
        0 => calls([
            tasks(&[
                ("Read text.sh", "completed"),
                ("Plan the commands", "completed"),
                ("Write the release notes", "in_progress"),
                ("Tag the release", "pending"),
            ]),
            work("Text commands"),
        ]),
        1 => calls([
            create("usage", "Print the usage", json!({})),
            create("rev", "Add the command rev", json!({})),
            create("upper", "Add the command upper", json!({ "verify": verify })),
            create("docs", "Document the commands", json!({})),
            create("shout", "Add the command shout", json!({ "after": ["upper", "rev"] })),
        ]),
        2 => Reply::text("Five workers have their briefs. I will write the release notes meanwhile."),
        _ => Reply::text("rev has a question that only you can answer."),
    }
}

fn follow(request: &Request, gates: &Gates) -> Option<Reply> {
    let brief = request.said(&["user"]).into_iter().next()?;
    let write = |path: &str, text: &str| call("write", json!({ "path": path, "content": text }));
    let name = ["usage", "command rev", "command upper", "Document"].into_iter().find(|it| brief.contains(it));
    Some(match (name.filter(|_| !brief.contains("shout")).unwrap_or_default(), request.turn()) {
        ("usage", 0) => calls([write("usage.sh", "echo 'text.sh COMMAND WORD'\n")]),
        ("command rev", 0) => {
            gates.pass("ask");
            calls([call("AgentAsk", json!({ "question": QUESTION }))])
        }
        ("command upper", 0) => calls([write("upper.sh", "# Prints a word in capitals.\nword=$1\necho \"$word\"\n")]),
        ("command upper", 2) => {
            gates.pass("repair");
            calls([write("upper.sh", "echo \"$1\" | tr a-z A-Z\n")])
        }
        ("Document", 0) => calls([tasks(&[
            ("a", "completed"),
            ("b", "completed"),
            ("c", "in_progress"),
            ("d", "pending"),
            ("e", "pending"),
        ])]),
        ("Document", 1) => calls([write("README.md", &"A line of the manual.\n".repeat(24))]),
        ("Document", 2) => {
            gates.pass("docs");
            Reply::text("The manual is written.")
        }
        _ => Reply::text("It is written, and its test passes."),
    })
}

/// One worker has landed, one asks, one repairs, one writes and one waits for two others.
pub fn busy(settings: Value, columns: u16, rows: u16) -> (World, Terminal) {
    let mut world = World::with_brain(|request, gates| match request.is_worker() {
        _ if request.heard().contains("DIRECTIONS") => None,
        true => follow(request, gates),
        false => Some(lead(request)),
    });
    // Pi completes `@file` with this program.
    install(&mut world, "fd", "echo review.txt");
    world.configure(settings).unwrap();
    let check = "grep -q A-Z upper.sh || { echo expected DOG, got dog; exit 1; }";
    world.commit("Test upper", &[("t_upper.sh", check)]).unwrap();
    let pi = Terminal::pi(&world, &[], columns, rows);
    pi.submit(PROMPT);
    pi.sees("Five workers");
    world.worker("usage", "landed");
    world.worker_when("upper", |worker| worker.repairs == 1);
    world.worker_when("docs", |worker| worker.activity.contains("README.md"));
    world.open("ask");
    world.parent_hears(QUESTION);
    pi.sees("only you can answer");
    (world, pi)
}

pub fn mode(mode: &str) -> World {
    let world = World::new();
    world.configure(json!({ "tuiMode": mode })).unwrap();
    world
}

/// Puts a shell script ahead of everything on the PATH.
pub fn install(world: &mut World, name: &str, script: &str) {
    let program = world.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let (_, path) = world.sandbox.env.iter_mut().find(|(name, _)| name == "PATH").unwrap();
    let folders = std::iter::once(program.parent().unwrap().to_owned()).chain(std::env::split_paths(path));
    *path = std::env::join_paths(folders).unwrap();
}

/// A file below the home folder, or nothing.
pub fn read(world: &World, path: &str) -> String {
    std::fs::read_to_string(world.home.join(path)).unwrap_or_default()
}

/// Waits for one row to hold all of `parts`.
#[track_caller]
pub fn row(terminal: &Terminal, parts: &[&str]) {
    let is_it = |line: &str| parts.iter().all(|part| line.contains(part));
    terminal.when(&format!("a row with {parts:?}"), |text| text.lines().any(is_it));
}

/// Closes the screen on view.
#[track_caller]
pub fn leave(pi: &Terminal) {
    pi.press("q");
    pi.sees_no("↑/↓ select");
}
