//! Monitors: a command or a pane that wakes its owner when it signals, falls silent or ends.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Purpose, Team};
use crate::profile::HerdrSeat;
use crate::{MINUTE, Millis, Result, text};

const MAX_RUNNING: usize = 64;
const MAX_KEPT: usize = 256;
const MAX_SIGNALS: u32 = 20;
const DEFAULT_SILENCE: Millis = 10 * MINUTE;

/// The arguments of `MonitorCreate`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MonitorRequest {
    pub command: Option<String>,
    pub herdr_pane_id: Option<String>,
    description: Option<String>,
    on_signal: Option<String>,
    on_done: Option<String>,
    timeout: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    Command { command: String, cwd: PathBuf },
    Pane(HerdrSeat),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub current: Option<f64>,
    pub total: Option<f64>,
    pub message: String,
}

impl Progress {
    pub fn percent(&self) -> Option<u8> {
        Some((self.current? / self.total.filter(|total| *total > 0.0)? * 100.0).clamp(0.0, 100.0) as u8)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MonitorEnd {
    pub success: bool,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Monitor {
    pub id: String,
    pub owner: String,
    pub call: String,
    pub anchors: Vec<String>,
    pub watched: Watched,
    pub description: String,
    pub on_signal: Option<String>,
    pub on_done: Option<String>,
    pub silence: Option<Millis>,
    pub created: Millis,
    /// It is being watched. A command that has been run must never be run again.
    pub started: bool,
    pub signals: u32,
    pub progress: Option<Progress>,
    pub output: String,
    pub end: Option<MonitorEnd>,
}

/// A line of output that means something to Kelpie.
#[derive(Debug, PartialEq)]
pub enum MonitorLine {
    Signal(String),
    Progress(Progress),
}

impl MonitorLine {
    /// The first signals and the last progress among `lines`. No more is parsed, since they may be a flood.
    pub fn scan(lines: &str) -> (Vec<String>, Option<Progress>) {
        let holding = |key| if lines.contains(key) { lines } else { "" }.lines().filter(move |line| line.contains(key));
        let signals = holding("\"monitorOutcome\"").filter_map(|line| match Self::read(line)? {
            Self::Signal(signal) => Some(signal),
            Self::Progress(_) => None,
        });
        let progress = holding("\"progress\"").rev().find_map(|line| match Self::read(line)? {
            Self::Progress(progress) => Some(progress),
            Self::Signal(_) => None,
        });
        (signals.take(MAX_SIGNALS as usize).collect(), progress)
    }

    pub fn read(line: &str) -> Option<Self> {
        if !line.contains("\"monitorOutcome\"") && !line.contains("\"progress\"") {
            return None;
        }
        let json: Value = serde_json::from_str(text::plain(line).trim()).ok()?;
        let words = |value: &Value| text::cut(&text::line(value.as_str().unwrap_or_default()), 1000);
        if let Some(outcome) = json.get("monitorOutcome") {
            let parts = [words(outcome), words(&outcome["status"]), words(&outcome["message"])];
            return Some(Self::Signal(
                parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "),
            ));
        }
        let progress = json.get("progress").filter(|progress| progress.is_object())?;
        let (current, total) = (progress["current"].as_f64(), progress["total"].as_f64());
        Some(Self::Progress(Progress { current, total, message: words(&progress["message"]) }))
    }
}

impl Monitor {
    /// A run waits for a monitor's first word, and no longer: the command may be a server.
    pub fn is_awaited(&self) -> bool {
        self.end.is_none() && self.signals == 0
    }

    pub fn may_signal(&self) -> bool {
        self.signals < MAX_SIGNALS
    }

    pub fn summary(&self) -> String {
        let state = match (&self.end, &self.progress) {
            (Some(end), _) => end.cause.clone(),
            (None, Some(progress)) => {
                let percent = progress.percent().map(|percent| format!(" {percent}%")).unwrap_or_default();
                format!("ready, running{percent} {}", progress.message)
            }
            (None, None) => "ready, running".into(),
        };
        format!("monitor {} ({}): {}", self.id, self.description, state.trim_end())
    }
}

impl MonitorRequest {
    pub fn into_monitor(self, watched: Watched, owner: &str, call: &str, anchor: Option<String>) -> Monitor {
        let subject = self.description.or(self.command).or(self.herdr_pane_id).unwrap_or_default();
        Monitor {
            id: String::new(),
            owner: owner.into(),
            call: call.into(),
            anchors: anchor.into_iter().collect(),
            watched,
            description: text::gist(&subject, 100),
            on_signal: self.on_signal,
            on_done: self.on_done,
            silence: Some(self.timeout.unwrap_or(DEFAULT_SILENCE)).filter(|silence| *silence > 0),
            created: 0,
            started: false,
            signals: 0,
            progress: None,
            output: String::new(),
            end: None,
        }
    }
}

impl Team {
    pub fn monitor(&self, id: &str) -> Option<&Arc<Monitor>> {
        self.monitors.iter().find(|monitor| monitor.id == id)
    }

    pub(super) fn awaits_monitor(&self, owner: &str) -> bool {
        self.monitors.iter().any(|monitor| monitor.owner == owner && monitor.is_awaited())
    }

    fn running_monitor(&mut self, id: &str) -> Option<&mut Monitor> {
        self.monitors.iter_mut().find(|monitor| monitor.id == id && monitor.end.is_none()).map(Arc::make_mut)
    }

    pub fn monitor_made_by(&self, owner: &str, call: &str) -> Option<&Arc<Monitor>> {
        self.monitors.iter().find(|monitor| monitor.owner == owner && monitor.call == call)
    }

    pub fn watch(&mut self, monitor: Monitor, now: Millis) -> Result<()> {
        if self.monitor_made_by(&monitor.owner, &monitor.call).is_some() {
            return Ok(());
        }
        if self.worker(&monitor.owner).is_some_and(|owner| !owner.phase.may_act()) {
            return Err("You have been stopped, and can start no monitor.".into());
        }
        if self.running_monitors().count() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} monitors are running, which is the limit. End one with MonitorStop."));
        }
        self.allow_message()?;
        let number = self.monitors.last().and_then(|last| last.id.parse::<u64>().ok()).unwrap_or(0) + 1;
        self.monitors.push(Arc::new(Monitor { id: number.to_string(), created: now, ..monitor }));
        if self.monitors.len() > MAX_KEPT
            && let Some(oldest) = self.monitors.iter().position(|monitor| monitor.end.is_some())
        {
            self.monitors.remove(oldest);
        }
        Ok(())
    }

    pub fn monitor_output(&mut self, id: &str, output: String, progress: Option<Progress>) {
        if let Some(monitor) = self.running_monitor(id) {
            (monitor.started, monitor.output) = (true, output);
            monitor.progress = progress.or(monitor.progress.take());
        }
    }

    /// `what` completes the sentence "the monitor …".
    pub fn monitor_signalled(&mut self, id: &str, what: &str, now: Millis) {
        let Some(monitor) = self.running_monitor(id).filter(|monitor| monitor.may_signal()) else {
            return;
        };
        monitor.signals += 1;
        let last = if monitor.signals == MAX_SIGNALS { " Until it ends, it will wake you no more." } else { "" };
        let monitor = monitor.clone();
        self.tell_owner(&monitor, &format!("{what}.{last}"), monitor.on_signal.as_deref(), now);
    }

    pub fn monitor_ended(&mut self, id: &str, end: MonitorEnd, now: Millis) {
        let Some(monitor) = self.running_monitor(id) else { return };
        monitor.end = Some(end.clone());
        let monitor = monitor.clone();
        self.tell_owner(&monitor, &format!("{}.\n{}", end.cause, monitor.output), monitor.on_done.as_deref(), now);
    }

    fn tell_owner(&mut self, monitor: &Monitor, what: &str, note: Option<&str>, now: Millis) {
        let note = note.map(|note| format!("\nYour note: {}", text::plain(note))).unwrap_or_default();
        let text = format!("monitor {} ({}) {}{note}", monitor.id, monitor.description, what.trim_end());
        self.post(&monitor.owner, &monitor.anchors, Purpose::Signal { monitor: monitor.id.clone() }, text, now);
    }

    pub fn unwatch(&mut self, owner: &str, id: &str) -> Result<()> {
        if self.monitor(id).is_none_or(|monitor| monitor.owner != owner) {
            let own = self.monitors.iter().filter(|monitor| monitor.owner == owner && monitor.end.is_none());
            let ids = text::listing(own.map(|monitor| &monitor.id));
            return Err(format!("monitorId \"{}\" is not yours. Your running monitors: {ids}.", text::gist(id, 80)));
        }
        if let Some(monitor) = self.running_monitor(id) {
            monitor.end = Some(MonitorEnd { success: true, cause: "was stopped".into() });
        }
        Ok(())
    }

    pub fn running_monitors(&self) -> impl Iterator<Item = &Arc<Monitor>> {
        self.monitors.iter().filter(|monitor| monitor.end.is_none())
    }

    /// On the user's order, which their owners would not know of otherwise.
    pub fn stop_monitors(&mut self, now: Millis) {
        for id in self.running_monitors().map(|monitor| monitor.id.clone()).collect::<Vec<_>>() {
            self.monitor_ended(&id, MonitorEnd { success: false, cause: "was stopped by the user".into() }, now);
        }
    }

    pub(super) fn drop_monitors(&mut self, owner: &str) {
        for monitor in self.monitors.clone().iter().filter(|monitor| monitor.owner == owner) {
            let _ = self.unwatch(owner, &monitor.id);
        }
    }
}
