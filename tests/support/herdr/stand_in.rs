//! A server that answers as Herdr does, as far as Kelpie and its tests ask, and can be made to fail.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{sleep, spawn};
use std::time::Duration;

use super::pane::Terminal;
use super::{Kind, Surroundings, Value, json};

pub const INTEGRATION: &str = r#"
import { connect } from "node:net";
export default (pi) => pi.on("session_start", (_, ctx) => {
  const { HERDR_SOCKET_PATH: socket, HERDR_PANE_ID: pane_id } = process.env;
  if (ctx.mode !== "tui" || !pane_id) return;
  const params = { pane_id, agent: "pi", state: "idle", agent_session_path: ctx.sessionManager.getSessionFile() };
  const request = JSON.stringify({ id: "pi", method: "pane.report_agent", params });
  connect(socket).on("error", () => {}).resume().write(`${request}\n`);
});
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Carries the request out only when the fault is lifted.
    Hang,
    Refuse,
    /// Carries the request out, and closes the connection without an answer.
    Drop,
}

type Answer = Result<Value, (&'static str, String)>;

struct Pane {
    info: Value,
    /// The IDs that it had before it moved.
    aliases: Vec<Value>,
    terminal: Option<Terminal>,
}

#[derive(Default)]
struct State {
    is_up: bool,
    /// Goes up to end every subscription.
    epoch: u32,
    panes: Vec<Pane>,
    workspaces: u32,
    tabs: u32,
    terminals: u32,
    events: Vec<Value>,
    faults: HashMap<String, Fault>,
    requests: Vec<Value>,
}

#[derive(Clone)]
pub struct StandIn {
    kind: Kind,
    surroundings: Surroundings,
    state: Arc<Mutex<State>>,
}

impl State {
    /// `id` is that of the pane or the tab, whichever `kind` starts with.
    fn emit(&mut self, kind: &str, id: &Value) {
        let key = format!("{}_id", kind.split('_').next().unwrap());
        self.events.push(json!({ "event": kind, "data": { "type": kind, key: id } }));
    }

    fn find(&self, id: &Value) -> Result<usize, (&'static str, String)> {
        let found = self.panes.iter().position(|it| it.info["pane_id"] == *id || it.aliases.contains(id));
        found.ok_or_else(|| ("pane_not_found", format!("pane {} not found", id.as_str().unwrap_or_default())))
    }

    fn new_workspace(&mut self) -> String {
        self.workspaces += 1;
        format!("w{}", self.workspaces)
    }

    fn place(&mut self, info: &mut Value, workspace: &str) {
        self.tabs += 1;
        info["workspace_id"] = workspace.into();
        info["tab_id"] = format!("{workspace}:t{:X}", self.tabs).into();
        info["pane_id"] = format!("{workspace}:p{:X}", self.tabs).into();
    }
}

impl StandIn {
    pub(super) fn new(kind: Kind, surroundings: Surroundings) -> Self {
        Self { kind, surroundings, state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Sets or lifts the fault of one method, or of `*`.
    pub fn fault(&self, method: &str, fault: Option<Fault>) {
        match fault {
            Some(fault) => self.state().faults.insert(method.into(), fault),
            None => self.state().faults.remove(method),
        };
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Value> {
        self.state().requests.clone()
    }

    /// Treats every subscriber as too slow.
    pub fn lose_events(&self) {
        self.state().epoch += 1;
    }

    pub(super) fn start(&self) {
        let listener = UnixListener::bind(&self.surroundings.socket).unwrap();
        let mut state = self.state();
        state.is_up = true;
        for old in std::mem::take(&mut state.panes) {
            let kept = ["pane_id", "tab_id", "workspace_id", "label", "cwd", "focused"];
            let info = kept.iter().map(|key| (*key, old.info[key].clone())).collect();
            self.add(&mut state, info, &["sh"]).unwrap();
            if let Some(session) = old.info["agent_session"]["value"].as_str() {
                let shell = state.panes.last().and_then(|pane| pane.terminal.as_ref()).unwrap();
                shell.type_in(&format!("pi --session '{session}'\r"));
            }
        }
        let server = self.clone();
        spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let server = server.clone();
                if !server.state().is_up {
                    return;
                }
                spawn(move || server.serve(&stream));
            }
        });
    }

    pub(super) fn stop(&self) {
        let terminals: Vec<_> = {
            let mut state = self.state();
            (state.is_up, state.epoch) = (false, state.epoch + 1);
            state.events.clear();
            state.panes.iter_mut().filter_map(|pane| pane.terminal.take()).collect()
        };
        // A last connection wakes the listener, which then ends.
        if let Ok(last) = UnixStream::connect(&self.surroundings.socket) {
            let _ = BufReader::new(last).read_line(&mut String::new());
        }
        let _ = std::fs::remove_file(&self.surroundings.socket);
        terminals.into_iter().for_each(Terminal::close);
    }

    fn serve(&self, mut stream: &UnixStream) -> anyhow::Result<()> {
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        let request: Value = serde_json::from_str(&line)?;
        let (method, params) = (request["method"].as_str().unwrap_or_default(), &request["params"]);
        self.state().requests.push(request.clone());
        let fault = loop {
            let state = self.state();
            anyhow::ensure!(state.is_up);
            match state.faults.get(method).or(state.faults.get("*")).copied() {
                Some(Fault::Hang) => drop(state),
                other => break other,
            }
            sleep(Duration::from_millis(10));
        };
        let answer = match fault {
            Some(Fault::Refuse) => Err(("internal_error", "out of order".into())),
            _ if method == "events.subscribe" => return self.stream_events(stream, &request),
            _ => self.answer(method, params),
        };
        anyhow::ensure!(fault != Some(Fault::Drop));
        let answer = match answer {
            Ok(result) => json!({ "id": request["id"], "result": result }),
            Err((code, message)) => {
                let is_nameless = code == "invalid_request" && self.kind == Kind::Replaying;
                let id = if is_nameless { &json!("") } else { &request["id"] };
                json!({ "id": id, "error": { "code": code, "message": message } })
            }
        };
        Ok(stream.write_all(format!("{answer}\n").as_bytes())?)
    }

    fn stream_events(&self, mut stream: &UnixStream, request: &Value) -> anyhow::Result<()> {
        let mut send = |line: Value| stream.write_all(format!("{line}\n").as_bytes());
        let wanted = request["params"]["subscriptions"].to_string().replace('.', "_");
        let (epoch, count) = {
            let state = self.state();
            (state.epoch, state.events.len())
        };
        let replays = self.kind == Kind::Replaying;
        let mut next = if replays { count.saturating_sub(512) } else { count };
        send(json!({ "id": request["id"], "result": { "type": "subscription_started" } }))?;
        while self.state().epoch == epoch {
            let event = self.state().events.get(next).cloned();
            next += usize::from(event.is_some());
            if let Some(event) = event.filter(|event| wanted.contains(&event["event"].to_string())) {
                send(event)?;
            }
            sleep(Duration::from_millis(if replays { 100 } else { 10 }));
        }
        if self.state().is_up && !replays {
            send(json!({ "id": request["id"], "error": { "code": "events_lost", "message": "too slow" } }))?;
        }
        Ok(())
    }

    fn add(&self, state: &mut State, mut info: Value, argv: &[&str]) -> Answer {
        state.terminals += 1;
        let id = format!("term_{}", state.terminals);
        (info["terminal_id"], info["agent_status"]) = (id.as_str().into(), "unknown".into());
        let mut command = self.surroundings.command(argv[0]);
        command.args(&argv[1..]).env("HERDR_ENV", "1").env("HERDR_SOCKET_PATH", &self.surroundings.socket);
        for key in ["pane_id", "tab_id", "workspace_id"] {
            command.env(format!("HERDR_{}", key.to_uppercase()), info[key].as_str().unwrap());
        }
        if let Some(cwd) = info["cwd"].as_str().filter(|cwd| Path::new(cwd).is_dir()) {
            command.current_dir(cwd);
        }
        let server = self.clone();
        let on_exit = move || {
            let mut state = server.state();
            let is_it = |pane: &Pane| pane.info["terminal_id"] == *id && pane.terminal.is_some();
            if let Some(index) = state.panes.iter().position(is_it) {
                let pane = state.panes.remove(index);
                state.emit("pane_exited", &pane.info["pane_id"]);
            }
        };
        let terminal = Terminal::run(command, on_exit).map_err(|error| ("layout_apply_failed", error.to_string()))?;
        state.emit("pane_created", &info["pane_id"]);
        state.panes.push(Pane { info: info.clone(), aliases: Vec::new(), terminal: Some(terminal) });
        Ok(info)
    }

    fn answer(&self, method: &str, params: &Value) -> Answer {
        let state = &mut *self.state();
        let infos = state.panes.iter().map(|pane| &pane.info);
        match method {
            "ping" => Ok(json!({ "protocol": if self.kind == Kind::Lossy { 22 } else { 20 } })),
            "pane.list" => Ok(json!({ "panes": infos.collect::<Vec<_>>() })),
            "agent.list" => Ok(json!({ "agents": infos.filter(|it| it["agent"].is_string()).collect::<Vec<_>>() })),
            "workspace.create" => {
                let mut info = json!({ "cwd": params["cwd"], "focused": state.panes.is_empty() });
                let workspace = state.new_workspace();
                state.place(&mut info, &workspace);
                Ok(json!({ "root_pane": self.add(state, info, &["sh"])? }))
            }
            "layout.apply" => {
                let (root, workspace) = (&params["root"], &params["workspace_id"]);
                if !infos.clone().any(|it| it["workspace_id"] == *workspace) {
                    return Err(("workspace_not_found", format!("workspace {workspace} not found")));
                }
                let mut info = json!({ "cwd": root["cwd"], "label": root["label"], "focused": false });
                info["tab_label"] = params["tab_label"].clone();
                state.place(&mut info, workspace.as_str().unwrap());
                let argv: Vec<_> = root["command"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
                let info = self.add(state, info, &argv)?;
                Ok(json!({ "layout": { "tab_id": info["tab_id"], "root": { "pane_id": info["pane_id"] } } }))
            }
            "tab.get" | "tab.focus" | "tab.close" => Self::answer_about_tab(state, method, &params["tab_id"]),
            _ => Self::answer_about_pane(state, method, params),
        }
    }

    fn answer_about_tab(state: &mut State, method: &str, tab: &Value) -> Answer {
        let index = state.panes.iter().position(|pane| pane.info["tab_id"] == *tab);
        let index = index.ok_or(("tab_not_found", format!("tab {tab} not found")))?;
        let answer = json!({ "tab": { "tab_id": tab, "label": state.panes[index].info["tab_label"] } });
        if method == "tab.focus" {
            state.panes.iter_mut().for_each(|it| it.info["focused"] = (it.info["tab_id"] == *tab).into());
        } else if method == "tab.close" {
            state.panes.remove(index).terminal.into_iter().for_each(Terminal::close);
            state.emit("tab_closed", tab);
        }
        Ok(answer)
    }

    fn answer_about_pane(state: &mut State, method: &str, params: &Value) -> Answer {
        let id = params.get("pane_id").or(params.get("caller_pane_id"));
        let id = id.ok_or(("invalid_request", format!("invalid request: {method}")))?;
        let index = state.find(id)?;
        let Pane { info, terminal, .. } = &mut state.panes[index];
        match method {
            // Only `tab.focus` changes what is on view.
            "pane.get" | "pane.current" | "pane.focus" => {}
            "pane.read" if params["source"].is_string() => {
                return Ok(json!({ "read": { "text": terminal.as_ref().map(Terminal::text) } }));
            }
            "pane.send_text" => terminal.iter().for_each(|it| it.type_in(params["text"].as_str().unwrap())),
            "pane.report_agent" => {
                (info["agent"], info["agent_status"]) = (params["agent"].clone(), params["state"].clone());
                info["agent_session"] = json!({ "value": params["agent_session_path"] });
            }
            "pane.report_metadata" => {
                for key in ["title", "tokens", "state_labels"] {
                    if !params[key].is_null() || params[format!("clear_{key}")] == true {
                        info[key] = params[key].clone();
                    }
                }
            }
            "pane.move" => {
                let mut info = info.clone();
                state.panes[index].aliases.push(info["pane_id"].clone());
                let workspace = state.new_workspace();
                state.place(&mut info, &workspace);
                state.emit("pane_moved", &info["pane_id"]);
                state.panes[index].info = info.clone();
                return Ok(json!({ "move_result": { "pane": info } }));
            }
            "pane.close" => {
                state.panes.remove(index).terminal.into_iter().for_each(Terminal::close);
                state.emit("pane_closed", id);
                return Ok(json!({ "type": "ok" }));
            }
            _ => return Err(("invalid_request", format!("invalid request: {method}"))),
        }
        Ok(json!({ "pane": info }))
    }
}
