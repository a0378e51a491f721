//! What a worker did to the branches, tags and configuration that its worktree shares with the user.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::secrets::{has_url_password, is_sensitive_key};
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GitItem {
    Branch(String),
    Tag(String),
    Configuration(String),
}

/// A reference has one value, its object ID. A configuration key can have several.
pub type GitSnapshot = BTreeMap<GitItem, Vec<String>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitChange {
    pub item: GitItem,
    /// Empty if the item did not exist.
    pub previous_values: Vec<String>,
}

pub fn compare_snapshots(before: &GitSnapshot, after: &GitSnapshot) -> Vec<GitChange> {
    let items: BTreeSet<&GitItem> = before.keys().chain(after.keys()).collect();
    let changed_items = items.into_iter().filter(|item| before.get(item) != after.get(item));
    changed_items
        .map(|item| GitChange { item: item.clone(), previous_values: before.get(item).cloned().unwrap_or_default() })
        .collect()
}

/// A sentence for each item of the user's that still differs, with the command that restores it.
/// `changes` is in chronological order, and `log_path` is the file that holds it.
pub fn describe_changes(changes: &[GitChange], current: &GitSnapshot, log_path: &str) -> Vec<String> {
    let original: BTreeMap<_, _> = changes.iter().rev().map(|change| (&change.item, &change.previous_values)).collect();
    let is_workers_branch = |name: &str| {
        name.starts_with("kelpie/") || original.get(&GitItem::Branch(name.into())).is_some_and(|ids| ids.is_empty())
    };
    let mut sentences = Vec::new();
    for (&item, &previous_values) in &original {
        if *previous_values == current.get(item).cloned().unwrap_or_default() {
            continue;
        }
        let verb = if current.contains_key(item) { "moved" } else { "deleted" };
        let describe_reference = |kind: &str, namespace: &str, name: &str| {
            let reference = text::quote_for_shell(&format!("refs/{namespace}/{name}"));
            let id = previous_values.first()?;
            Some(format!("It {verb} the {kind} {name}. To restore it: git update-ref {reference} {id}"))
        };
        sentences.extend(match item {
            GitItem::Branch(name) if is_workers_branch(name) => None,
            GitItem::Branch(name) => describe_reference("branch", "heads", name),
            GitItem::Tag(name) => describe_reference("tag", "tags", name),
            GitItem::Configuration(key) if get_configured_branch(key).is_some_and(is_workers_branch) => None,
            GitItem::Configuration(key) => Some(describe_configuration_change(key, previous_values, log_path)),
        });
    }
    sentences
}

/// `name` in `branch.<name>.remote`.
fn get_configured_branch(key: &str) -> Option<&str> {
    Some(key.strip_prefix("branch.")?.rsplit_once('.')?.0)
}

fn describe_configuration_change(key: &str, previous_values: &[String], log_path: &str) -> String {
    let summary = format!("It changed {key} in the repository's configuration.");
    let is_credential = key.ends_with(".extraheader") || (is_sensitive_key(key) && !key.ends_with("signingkey"));
    if previous_values.iter().any(|value| is_credential || has_url_password(value)) {
        return format!("{summary} The previous value may hold a credential, and is saved in {log_path}");
    }
    let key = text::quote_for_shell(key);
    let mut commands = Vec::new();
    for (index, value) in previous_values.iter().enumerate() {
        let option = if index == 0 { "--replace-all" } else { "--add" };
        commands.push(format!("git config {option} {key} {}", text::quote_for_shell(value)));
    }
    if commands.is_empty() {
        commands.push(format!("git config --unset-all {key}"));
    }
    format!("{summary} To restore it: {}", commands.join(" && "))
}
