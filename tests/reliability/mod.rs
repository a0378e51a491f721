//! Killing things, and what must survive it.

mod campaign;
mod daemon;
mod parent;
mod socket;
mod storage;
mod worker;

use crate::support::*;

/// How often `words` stand in what the parent's session has been told.
fn times_told(session_file: &str, words: &str) -> usize {
    let lines = std::fs::read_to_string(session_file).unwrap();
    let entries = lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let told = |entry: Value| match (entry["type"].as_str(), entry["message"]["role"].as_str()) {
        (Some("custom_message"), _) => entry["content"].to_string(),
        (_, Some("toolResult")) => entry["message"]["content"].to_string(),
        _ => String::new(),
    };
    entries.map(|entry| told(entry).matches(words).count()).sum()
}

/// A shell command that waits until the file `name` exists in the home folder.
fn wait_for_file(name: &str) -> String {
    format!("until [ -e ~/{name} ]; do sleep 0.05; done")
}
