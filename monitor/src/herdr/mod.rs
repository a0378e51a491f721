//! Herdr's socket: one JSON line per connection, and one line back.

mod fates;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use kelpie_agents::team::Pane;
use kelpie_agents::text;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

pub use fates::{Fate, Fates};

/// Herdr sets no deadline on its answers.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_LINE: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct Herdr {
    socket: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PaneInfo {
    pub pane_id: String,
    pub terminal_id: String,
    pub tab_id: String,
    pub workspace_id: String,
    pub label: Option<String>,
    pub name: Option<String>,
    pub agent: Option<String>,
    pub agent_status: Option<String>,
}

/// Herdr answered, and said no.
#[derive(Debug)]
pub struct Refusal(String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// An open connection, from which lines can be read.
pub struct Lines(BufReader<UnixStream>);

impl Lines {
    pub async fn next(&mut self) -> Result<Value> {
        let mut line = String::new();
        (&mut self.0).take(MAX_LINE).read_line(&mut line).await?;
        anyhow::ensure!(!line.is_empty(), "Herdr closed the connection");
        serde_json::from_str(&line).context("Herdr's answer is not JSON")
    }
}

impl Herdr {
    pub fn new(socket: &Path) -> Self {
        Self { socket: socket.into() }
    }

    /// Differs between runs of the server, each of which makes its socket anew.
    pub fn run(&self) -> Option<SystemTime> {
        self.socket.metadata().and_then(|socket| socket.modified()).ok()
    }

    pub fn record(&self, info: &PaneInfo) -> Pane {
        let (id, tab, terminal) = (info.pane_id.clone(), info.tab_id.clone(), info.terminal_id.clone());
        Pane { id, tab, terminal, run: self.run() }
    }

    async fn exchange(&self, method: &str, params: Value) -> Result<(Value, Lines)> {
        // The server sleeps whenever no bytes wait, so the request is ready before the connection is.
        let request = format!("{}\n", json!({ "id": "kelpie", "method": method, "params": params }));
        let exchange = async {
            let connecting = UnixStream::connect(&self.socket).await;
            let mut stream =
                connecting.with_context(|| format!("Herdr is not reachable at {}", self.socket.display()))?;
            stream.write_all(request.as_bytes()).await?;
            let mut lines = Lines(BufReader::new(stream));
            anyhow::Ok((lines.next().await?, lines))
        };
        let timed = tokio::time::timeout(PATIENCE, exchange).await;
        let (mut answer, lines) =
            timed.ok().with_context(|| format!("Herdr did not answer {method} within {PATIENCE:?}"))??;
        if let Some(error) = answer.get("error") {
            let words = |key: &str| text::cut(&text::line(error[key].as_str().unwrap_or_default()), 300);
            bail!(Refusal(format!("Herdr refused {method}: {} ({})", words("message"), words("code"))));
        }
        Ok((answer.get_mut("result").map(Value::take).unwrap_or_default(), lines))
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value> {
        Ok(self.exchange(method, params).await?.0)
    }

    async fn read<T: for<'a> Deserialize<'a>>(&self, method: &str, params: Value, pointer: &str) -> Result<T> {
        let answer = self.call(method, params).await?;
        let part = answer.pointer(pointer).and_then(|part| T::deserialize(part).ok());
        part.with_context(|| format!("Herdr's answer to {method} has no {pointer}"))
    }

    /// Each line that follows is a reason to read the panes again. It may be old news.
    pub async fn subscribe(&self) -> Result<Lines> {
        let kinds = ["pane.created", "pane.closed", "pane.exited", "pane.moved", "tab.closed", "workspace.closed"];
        let subscriptions = kinds.map(|kind| json!({ "type": kind }));
        Ok(self.exchange("events.subscribe", json!({ "subscriptions": subscriptions })).await?.1)
    }

    pub async fn panes(&self) -> Result<Vec<PaneInfo>> {
        self.read("pane.list", json!({}), "/panes").await
    }

    pub async fn agents(&self) -> Result<Vec<PaneInfo>> {
        self.read("agent.list", json!({}), "/agents").await
    }

    /// The pane that had this ID when its process started, even if it has moved since.
    pub async fn current(&self, pane: &str) -> Result<PaneInfo> {
        self.read("pane.current", json!({ "caller_pane_id": pane }), "/pane").await
    }

    pub async fn pane(&self, pane: &str) -> Result<PaneInfo> {
        self.read("pane.get", json!({ "pane_id": pane }), "/pane").await
    }

    /// Runs `command` in a new, unfocused tab. The terminal ID is left for [`Self::pane`] to tell.
    pub async fn open_tab(&self, workspace: &str, label: &str, cwd: &Path, command: &[String]) -> Result<Pane> {
        let root = json!({ "type": "pane", "label": label, "cwd": cwd, "command": command });
        let params = json!({ "workspace_id": workspace, "tab_label": label, "focus": false, "root": root });
        let layout: Value = self.read("layout.apply", params, "/layout").await?;
        let id = |value: &Value| value.as_str().map(String::from).context("Herdr's new layout has no IDs");
        Ok(Pane { id: id(&layout["root"]["pane_id"])?, tab: id(&layout["tab_id"])?, ..Pane::default() })
    }

    /// Focusing a pane does not always switch the tab that is on view.
    pub async fn focus(&self, pane: &str) -> Result<()> {
        let tab: String = self.read("pane.focus", json!({ "pane_id": pane }), "/pane/tab_id").await?;
        self.call("tab.focus", json!({ "tab_id": tab })).await.map(drop)
    }

    /// Closes the pane that holds this terminal. Pane IDs change and are reused; terminal IDs are not.
    pub async fn close(&self, terminal: &str) -> Result<()> {
        match self.panes().await?.iter().find(|pane| pane.terminal_id == terminal) {
            Some(pane) => self.call("pane.close", json!({ "pane_id": pane.pane_id })).await.map(drop),
            None => Ok(()),
        }
    }

    pub async fn screen(&self, pane: &str) -> Result<String> {
        let params = json!({ "pane_id": pane, "source": "recent_unwrapped", "lines": 200 });
        self.read("pane.read", params, "/read/text").await
    }

    pub async fn annotate(&self, pane: &str, note: &PaneNote) -> Result<()> {
        let short = |words: &Option<String>| words.as_deref().map(|words| text::cut(words, 80));
        let mut params =
            json!({ "pane_id": pane, "source": "kelpie", "tokens": { "progress": short(&note.progress) } });
        match short(&note.title) {
            Some(title) => params["title"] = title.into(),
            None => params["clear_title"] = true.into(),
        }
        match short(&note.resting) {
            Some(label) => params["state_labels"] = json!({ "idle": label, "done": label }),
            None => params["clear_state_labels"] = true.into(),
        }
        self.call("pane.report_metadata", params).await.map(drop)
    }
}

/// What Herdr's sidebar says about a pane.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PaneNote {
    pub title: Option<String>,
    pub progress: Option<String>,
    /// Shown in place of "idle" and "done".
    pub resting: Option<String>,
}
