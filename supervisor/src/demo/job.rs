//! The demo's job. Two workers edit the same line, one of them wrongly at first, and a third needs both.

use serde_json::json;

use super::model::{Reply, Request};

pub const PROMPT: &str = "Add the commands upper, rev and shout to text.sh.";

pub const FILES: [(&str, &str); 2] = [
    ("text.sh", "commands=\"same\"\nfor name in $commands; do . \"./commands/$name.sh\"; done\n\"$1\" \"$2\"\n"),
    ("commands/same.sh", "same() { echo \"$1\"; }\n"),
];

const UPPER: &str = r#"upper() { echo "$1" | tr a-z A-Z; }"#;
const UPPER_GONE_WRONG: &str = r#"upper() { echo "$1" | tr A-Z a-z; }"#;
const REV: &str =
    r#"rev() { echo "$1" | awk "{ for (i = length; i > 0; i--) out = out substr(\$0, i, 1); print out }"; }"#;
const SHOUT: &str = r#"shout() { echo "$(upper "$(rev "$1")")!"; }"#;

fn define(name: &str, definition: &str) -> String {
    format!("echo '{definition}' > commands/{name}.sh")
}

fn add(name: &str, definition: &str) -> Reply {
    let register = format!(r#"sed '1s/"$/ {name}"/' text.sh > new && mv new text.sh"#);
    Reply::bash(&format!("{} && {register}", define(name, definition)))
}

pub fn brain(request: &Request) -> Reply {
    if request.is_worker() { work(request) } else { lead(request) }
}

fn lead(request: &Request) -> Reply {
    let create = |name: &str, job: &str, expected: &str, after: &[&str]| {
        let verify = format!(r#"got=$(sh text.sh {name} dog); echo "got $got"; test "$got" = '{expected}'"#);
        let assignment = format!("Add the command {name}, which {job}.");
        let arguments =
            json!({ "name": name, "assignment": assignment, "verify": verify, "land": true, "after": after });
        ("AgentCreate".to_owned(), arguments)
    };
    match request.turn() {
        0 => Reply::Calls(vec![
            create("upper", "prints its argument in capitals", "DOG", &[]),
            create("rev", "prints its argument backwards", "god", &[]),
            create("shout", "uses upper and rev", "GOD!", &["upper", "rev"]),
        ]),
        1 if !request.heard().contains("[Kelpie notice") => Reply::text(
            "I am a scripted model, not a real one. I have started three real workers, and will wait for Kelpie to wake me.",
        ),
        _ => {
            let heard = request.heard();
            let results: Vec<_> = heard.lines().filter(|line| line.contains("): ") && line.contains(", $")).collect();
            Reply::text(format!("Scripted model: Kelpie woke me with these results.\n- {}", results.join("\n- ")))
        }
    }
}

fn work(request: &Request) -> Reply {
    let heard = request.said(&["user", "tool"]);
    let (brief, latest) = (heard.first().cloned().unwrap_or_default(), heard.last().cloned().unwrap_or_default());
    let name = ["shout", "upper", "rev"]
        .into_iter()
        .find(|name| brief.contains(&format!("Add the command {name}")))
        .unwrap_or_default();
    match (name, request.turn()) {
        ("upper", 0) => add(name, UPPER_GONE_WRONG),
        ("rev", 0) => add(name, REV),
        (_, 0) => add(name, SHOUT),
        _ if latest.contains("gave a conflict") => {
            Reply::bash(r#"{ echo 'commands="same upper rev"'; tail -n 2 text.sh; } > new && mv new text.sh"#)
        }
        _ if latest.contains("got dog") => Reply::bash(&define(name, UPPER)),
        _ => Reply::text(format!("Scripted worker: {name} is in commands/{name}.sh and is listed in text.sh.")),
    }
}
