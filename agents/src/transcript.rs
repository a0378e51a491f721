//! A worker's words and actions, read from the lines of its Pi session file.

use serde_json::Value;

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Voice {
    /// The parent, the user or Kelpie.
    Heard,
    Said,
    Called,
    Got,
    Fault,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub voice: Voice,
    pub text: String,
}

impl std::fmt::Display for Line {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sign = match self.voice {
            Voice::Heard => "> ",
            Voice::Said => "",
            Voice::Called => "→ ",
            Voice::Got => "  ",
            Voice::Fault => "! ",
        };
        write!(out, "{sign}{}", self.text)
    }
}

/// A tool call in a few words: its name and its most telling argument.
pub fn action(tool: &str, arguments: &Value) -> String {
    let keys = ["command", "pattern", "path", "question", "name", "agent", "assignment", "taskName", "workName"];
    let subject = keys.iter().find_map(|key| arguments[key].as_str()).unwrap_or_default();
    text::gist(&format!("{tool} {subject}"), 160)
}

fn words(content: &Value) -> String {
    match content.as_array() {
        Some(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
        None => content.as_str().unwrap_or_default().into(),
    }
}

/// Lines that do not parse, such as a torn last one, are passed over.
pub fn read(jsonl: &str) -> Vec<Line> {
    const RESULT_LINES: usize = 3;
    let mut out = Vec::new();
    let mut add = |voice, words: &str, most: usize| {
        let lines = words.trim().lines().take(most);
        out.extend(lines.map(|line| Line { voice, text: text::cut(&text::plain(line), 1000) }));
    };
    for entry in jsonl.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let message = entry.get("message").unwrap_or(&entry);
        let content = &message["content"];
        match message["role"].as_str() {
            Some("user") => add(Voice::Heard, &words(content), usize::MAX),
            Some("toolResult") if message["isError"] == true => add(Voice::Fault, &words(content), RESULT_LINES),
            Some("toolResult") => add(Voice::Got, &words(content), RESULT_LINES),
            Some("assistant") => {
                add(Voice::Said, &words(content), usize::MAX);
                for call in content.as_array().into_iter().flatten().filter(|part| part["type"] == "toolCall") {
                    add(Voice::Called, &action(call["name"].as_str().unwrap_or_default(), &call["arguments"]), 1);
                }
                add(Voice::Fault, message["errorMessage"].as_str().unwrap_or_default(), RESULT_LINES);
            }
            None if message["display"] == true => add(Voice::Heard, &words(content), usize::MAX),
            _ => {}
        }
    }
    out
}
