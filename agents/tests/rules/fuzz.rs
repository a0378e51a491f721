//! Mutations of valid input. `KELPIE_FUZZ_ROUNDS` makes the run longer.

use fastrand::Rng;
use kelpie_agents::branch::Entry;
use kelpie_agents::roles::Role;
use kelpie_agents::tasks::Edit;
use kelpie_agents::tools::TOOLS;
use serde_json::{Value, json};

use crate::support::{Session, event, reopened, replayed, says, select_arguments, snapshot, task};

const PIECES: [&str; 28] = [
    "",
    " ",
    "\n",
    "\r",
    "\t",
    "\0",
    "é",
    "İ",
    "🐕",
    "\u{2028}",
    "\u{feff}",
    "\u{1b}]",
    "---\n",
    ": ",
    "- ",
    "[",
    "{",
    "\"",
    "'",
    "&a ",
    "*a",
    "!!",
    "|",
    "#",
    "0",
    "4294967295",
    "owner: delegate\n",
    "\nherdr-pane: w1:p1",
];

fn seeds() -> impl Iterator<Item = Rng> {
    let rounds = std::env::var("KELPIE_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap());
    (0..rounds).map(Rng::with_seed)
}

fn mutate_text(text: &str, rng: &mut Rng) -> String {
    let letters: Vec<char> = text.chars().collect();
    let start = rng.usize(..=letters.len());
    let end = letters.len().min(start + rng.usize(..4));
    let times = if rng.u8(..20) == 0 { 300 } else { 1 };
    let piece = PIECES[rng.usize(..PIECES.len())].repeat(times);
    letters[..start].iter().copied().chain(piece.chars()).chain(letters[end..].iter().copied()).collect()
}

fn mutate(value: &mut Value, rng: &mut Rng) {
    let goes_deeper = rng.u8(..10) > 0;
    match value {
        Value::Object(map) if goes_deeper && !map.is_empty() => {
            let key = map.keys().nth(rng.usize(..map.len())).unwrap().clone();
            if rng.u8(..6) == 0 { drop(map.remove(&key)) } else { mutate(&mut map[&key], rng) }
        }
        Value::Array(items) if goes_deeper && !items.is_empty() => {
            let at = rng.usize(..items.len());
            mutate(&mut items[at], rng);
        }
        Value::String(text) if goes_deeper => *text = mutate_text(text, rng),
        _ => {
            let odd = json!([
                null,
                true,
                -1,
                0,
                0.5,
                100,
                u64::MAX,
                1e308,
                "",
                [],
                {},
                [value],
                value.to_string(),
                "T4294967295",
                "W4294967295"
            ]);
            *value = rng.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

fn arguments() -> Value {
    json!({
        "tasks": [task("a", "in_progress"), task("b", "pending")], "explanation": "Why",
        "workId": "W1", "workName": "Goal", "workInfo": "Details", "status": "active", "limit": 2,
        "taskId": "T1", "taskName": "Step", "taskInfo": "owner: delegate", "completionPercent": 5,
        "assignment": "Go", "name": "one", "model": "deep:low", "role": "scout", "after": [], "maxMinutes": 5,
        "agent": "one", "message": "Hi", "question": "Which?", "command": "make", "timeout": 5, "monitorId": "1",
    })
}

#[test]
fn any_arguments_are_taken_or_refused_whole() {
    let start = Session::with_todos(2);
    for mut rng in seeds() {
        let mut session = start.clone();
        for _ in 0..3 {
            let tool = TOOLS[rng.usize(..TOOLS.len())].name;
            let mut arguments = select_arguments(tool, arguments());
            (0..rng.u8(1..8)).for_each(|_| mutate(&mut arguments, &mut rng));
            if let Err(fault) = session.call(tool, arguments) {
                assert!(fault.len() < 2000 && !fault.contains("untagged"), "{tool}: {fault}");
            }
        }
        assert_eq!(reopened(&session.entries), session.branch);
    }
}

#[test]
fn any_history_leaves_lists_that_can_be_used() {
    let mut source = Session::with_todos(2);
    for tool in ["TodoUpdate", "WorkUpdate", "AgentCreate", "TodoDelete", "task_list"] {
        source.ok(tool, select_arguments(tool, arguments()));
    }
    for mut rng in seeds() {
        let mut session = Session::new();
        session.branch = replayed(source.entries.iter().map(|entry| {
            let Entry::Custom { data, .. } = entry else { unreachable!() };
            let mut stored = data.get("state").unwrap_or(data).clone();
            (0..rng.u8(..3)).for_each(|_| mutate(&mut stored, &mut rng));
            if data.get("state").is_some() { snapshot(&stored) } else { event(&stored) }
        }));
        let works = session.branch.works.clone();
        for todo in &works.todos {
            assert!(works.work(&todo.work_id).is_some() && !todo.task_name.contains(char::is_control));
            says(&session.ok("TodoDelete", json!({ "taskId": todo.task_id })).text, &[&todo.task_id]);
        }
        assert!(!works.markdown().contains('\u{1b}'));
        for tool in ["WorkCreate", "TodoCreate"] {
            let created = session.call(tool, select_arguments(tool, arguments()));
            assert!(created.is_err() || created.unwrap().text.starts_with("Created ["));
        }
        let tasks = &session.branch.tasks;
        assert!(tasks.edited(Edit::Add("More".into()), 0).unwrap().revision > tasks.revision, "{tasks:?}");
    }
}

#[test]
fn any_role_file_is_read_or_named() {
    let source = "---\nname: guide\ndescription: Use when: lost\nthinking: low\ntools:\n  - read\ndeny-tools: [a, b]\n---\nBody\n";
    for mut rng in seeds() {
        let text = (0..rng.u8(1..5)).fold(source.to_owned(), |text, _| mutate_text(&text, &mut rng));
        match Role::parse("guide.md", &text) {
            Ok(role) => assert!(!role.name.is_empty() && !role.name.contains(char::is_control), "{text:?}"),
            Err(fault) => {
                assert!(fault.starts_with("guide.md, line ") && !fault.contains(char::is_control), "{fault}")
            }
        }
    }
}
