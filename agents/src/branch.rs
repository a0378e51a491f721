//! One session's active branch, as far as Kelpie cares: replayed on attach, then kept in step.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use ts_rs::TS;

use crate::tasks::{self, TaskList};
use crate::usage::Usage;
use crate::works::{self, Event, Works};

/// What the bridge reads off one session entry.
#[derive(Debug, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub enum Fact {
    Works(#[ts(type = "unknown")] Box<RawValue>),
    Tasks(#[ts(type = "unknown")] Box<RawValue>),
    /// The entry ID of an assistant message that calls tools.
    Anchor(String),
    Letters(Vec<String>),
    Billed {
        note: String,
        usage: Usage,
    },
    /// The user pressed Esc, or has spoken since.
    Paused(bool),
    /// The model's context holds this revision of the task list.
    Shown(f64),
    /// A compaction has happened, or the model has been told what it hid.
    Compacted(bool),
}

/// Something for the bridge to append.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Entry {
    Custom { custom_type: String, data: Value },
    Usage { provider: String, model: String, note: String, usage: Usage },
}

impl Entry {
    fn custom(custom_type: &str, data: impl Serialize) -> Self {
        Self::Custom { custom_type: custom_type.into(), data: json!(data) }
    }
}

/// The larger parts are shared, so that a snapshot of the whole costs little.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Branch {
    pub tasks: Arc<TaskList>,
    pub works: Arc<Works>,
    pub anchors: Arc<HashSet<String>>,
    pub letters: Arc<HashSet<String>>,
    pub booked: Arc<HashMap<String, String>>,
    pub billed: Arc<HashMap<String, Usage>>,
    pub paused: bool,
    pub shown: u64,
    pub compacted: bool,
}

impl Branch {
    pub fn replay(&mut self, facts: Vec<Fact>) {
        let mut snapshots = Vec::new();
        for fact in facts {
            match fact {
                Fact::Works(json) => Event::restore(json.get()).into_iter().for_each(|event| self.apply(event)),
                Fact::Tasks(json) => snapshots.push(json),
                Fact::Anchor(id) => drop(Arc::make_mut(&mut self.anchors).insert(id)),
                Fact::Letters(ids) => Arc::make_mut(&mut self.letters).extend(ids),
                Fact::Billed { note, usage } => self.add_bill(note, usage),
                Fact::Paused(paused) => self.paused = paused,
                Fact::Shown(revision) => self.shown = revision as u64,
                Fact::Compacted(compacted) => self.compacted = compacted,
            }
        }
        if let Some(tasks) = snapshots.iter().rev().find_map(|json| TaskList::restore(json.get())) {
            self.tasks = Arc::new(tasks);
        }
    }

    fn apply(&mut self, event: Event) {
        if let Some(mark) = event.booked {
            Arc::make_mut(&mut self.booked).insert(mark.worker, mark.state);
        }
        Arc::make_mut(&mut self.works).apply(event.change, event.at);
    }

    fn add_bill(&mut self, note: String, usage: Usage) {
        let paid = Arc::make_mut(&mut self.billed).entry(note).or_default();
        *paid = paid.plus(usage);
    }

    pub fn record(&mut self, event: Event) -> Entry {
        let entry = Entry::custom(works::ENTRY, &event);
        self.apply(event);
        entry
    }

    pub fn record_tasks(&mut self, tasks: TaskList) -> Entry {
        self.tasks = Arc::new(tasks);
        Entry::custom(tasks::ENTRY, json!({ "state": self.tasks }))
    }

    /// Brings Pi's totals for one worker up to `spent`.
    pub fn record_usage(&mut self, note: String, model: &str, spent: Usage) -> Option<Entry> {
        let usage = spent.beyond(self.billed.get(&note).copied().unwrap_or_default())?;
        self.add_bill(note.clone(), usage);
        let (provider, model) = model.split_once('/').unwrap_or_default();
        Some(Entry::Usage { provider: provider.into(), model: model.into(), note, usage })
    }

    pub fn holds_any(&self, anchors: &[String]) -> bool {
        anchors.is_empty() || anchors.iter().any(|anchor| self.anchors.contains(anchor))
    }
}
