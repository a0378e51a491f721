//! One `pi --mode rpc` process.

use std::fs::OpenOptions;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::{Step, Value, World, json, script, until, until_some};

pub struct Pi {
    pub process: Child,
    events: Arc<(Mutex<Vec<Value>>, Condvar)>,
    asked: u32,
}

impl Pi {
    pub fn start(world: &World, args: &[&str]) -> Self {
        let stderr = OpenOptions::new().create(true).append(true).open(world.home.join("pi.stderr")).unwrap();
        let mut command = world.command("pi");
        command.args(["--mode", "rpc"]).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut pi = Self { process: command.spawn().unwrap(), events: Arc::default(), asked: 0 };
        let (output, events) = (BufReader::new(pi.process.stdout.take().unwrap()), Arc::clone(&pi.events));
        std::thread::spawn(move || {
            for event in output.split(b'\n').map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok())
            {
                events.0.lock().unwrap().push(event);
                events.1.notify_all();
            }
        });
        pi.ask("get_state", json!({}));
        pi
    }

    pub fn write(&mut self, record: &Value) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{record}").unwrap();
    }

    /// Sends an RPC command, and returns the data of its response.
    #[track_caller]
    pub fn ask(&mut self, kind: &str, mut fields: Value) -> Value {
        self.asked += 1;
        let id = self.asked.to_string();
        (fields["type"], fields["id"]) = (kind.into(), id.as_str().into());
        let seen = self.events.0.lock().unwrap().len();
        self.write(&fields);
        let is_response = |event: &&Value| event["type"] == "response" && event["id"] == *id;
        let response = until_some(&format!("a response to {kind}"), || {
            let is_awaited = |events: &mut Vec<Value>| !events[seen..].iter().any(|event| is_response(&event));
            let waited =
                self.events.1.wait_timeout_while(self.events.0.lock().unwrap(), Duration::from_secs(1), is_awaited);
            let found = waited.unwrap().0[seen..].iter().find(is_response).cloned();
            assert!(found.is_some() || self.process.try_wait().unwrap().is_none(), "Pi has exited");
            found
        });
        assert_eq!(response["success"], true, "{response}");
        response["data"].clone()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.events.0.lock().unwrap().iter().filter(|event| event["type"] == kind).cloned().collect()
    }

    /// Sends a prompt or a slash command, without waiting for its run.
    #[track_caller]
    pub fn send(&mut self, message: &str) {
        self.ask("prompt", json!({ "message": message, "streamingBehavior": "followUp" }));
    }

    #[track_caller]
    pub fn wait_idle(&mut self) {
        until("Pi at rest", || self.ask("get_state", json!({}))["isStreaming"] == false);
    }

    /// Has the model play `steps`, and returns the text of each tool result, in the order of the calls.
    #[track_caller]
    pub fn play(&mut self, steps: impl IntoIterator<Item = Step>) -> Vec<String> {
        self.results_of(steps)
            .iter()
            .map(|result| result["content"][0]["text"].as_str().unwrap_or_default().into())
            .collect()
    }

    /// Like [`Self::play`], giving whole results, with their `details` and `isError`.
    #[track_caller]
    pub fn results_of(&mut self, steps: impl IntoIterator<Item = Step>) -> Vec<Value> {
        self.wait_idle();
        let before = self.events("message_end").len();
        self.send(&script(steps));
        self.wait_idle();
        let messages = self.events("message_end").split_off(before).into_iter().map(|event| event["message"].clone());
        messages.filter(|message| message["role"] == "toolResult").collect()
    }

    /// The result of one tool call.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.play([super::call(tool, arguments)]).remove(0)
    }

    /// What extensions have told the user, a line each.
    pub fn notifications(&self) -> String {
        let notices = self.events("extension_ui_request").into_iter().filter(|event| event["method"] == "notify");
        notices.map(|event| format!("{}\n", event["message"].as_str().unwrap_or_default())).collect()
    }

    pub fn session_file(&mut self) -> String {
        self.ask("get_state", json!({}))["sessionFile"].as_str().unwrap().into()
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Ends its input, as a user who quits.
    pub fn quit(&mut self) {
        drop(self.process.stdin.take());
        until("Pi exiting", || self.process.try_wait().unwrap().is_some());
    }
}

impl Drop for Pi {
    fn drop(&mut self) {
        self.kill();
    }
}
