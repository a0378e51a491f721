//! Whether a pane that has gone was closed, or lost its command. Only Herdr's events tell the two apart.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

use super::PaneInfo;

const REMEMBERED: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Closed,
    Exited,
}

/// Herdr 0.8 replays old events, so one counts only for a pane that was seen open and has gone since.
#[derive(Debug, Default)]
pub struct Fates {
    open: Arc<Vec<PaneInfo>>,
    gone: VecDeque<(PaneInfo, Option<Fate>)>,
}

impl Fates {
    /// `panes` were listed after `event` came.
    pub fn observe(&mut self, event: &Value, panes: Arc<Vec<PaneInfo>>) {
        let before = std::mem::replace(&mut self.open, panes);
        for pane in before.iter().filter(|pane| self.open.iter().all(|it| it.terminal_id != pane.terminal_id)) {
            self.gone.truncate(REMEMBERED);
            self.gone.push_front((pane.clone(), None));
        }
        let data = &event["data"];
        for (pane, fate) in self.gone.iter_mut().filter(|(_, fate)| fate.is_none()) {
            *fate = match event["event"].as_str() {
                Some("pane_exited") if data["pane_id"] == pane.pane_id => Some(Fate::Exited),
                Some("pane_closed") if data["pane_id"] == pane.pane_id => Some(Fate::Closed),
                Some("tab_closed") if data["tab_id"] == pane.tab_id => Some(Fate::Closed),
                Some("workspace_closed") if data["workspace_id"] == pane.workspace_id => Some(Fate::Closed),
                _ => None,
            };
        }
    }

    /// How it went, once Herdr has said so.
    pub fn of(&self, terminal: &str) -> Option<Fate> {
        self.gone.iter().find(|(pane, _)| pane.terminal_id == terminal)?.1
    }
}
