//! A scripted model: an OpenAI-compatible endpoint on loopback whose answers come from a function.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{locked, random_id};

#[derive(Clone, Debug)]
pub struct Request {
    pub body: Value,
    pub arrived: Instant,
    /// When the last part of its answer was sent.
    pub answered: OnceLock<Instant>,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Text(String),
    Calls(Vec<(String, Value)>),
    /// Calls whose arguments take this long to write, all together, as a real model's do.
    Typed(Duration, Vec<(String, Value)>),
    /// An answer that hits the output limit.
    Cut(String),
    /// An HTTP error, with the provider's words.
    Refuse(u16, String),
    /// The content as a JSON literal, for what a Rust string cannot hold.
    Literal(String),
}

impl Reply {
    pub fn text(words: impl Into<String>) -> Self {
        Self::Text(words.into())
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Calls(vec![(tool.into(), arguments)])
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({ "command": command }))
    }
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The text of each message with one of these roles.
    pub fn said(&self, roles: &[&str]) -> Vec<String> {
        let words = |content: &Value| match content.as_array() {
            Some(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            None => content.as_str().unwrap_or_default().to_owned(),
        };
        let chosen = self.messages().iter().filter(|message| roles.iter().any(|role| message["role"] == *role));
        chosen.map(|message| words(&message["content"])).collect()
    }

    /// All that users, extensions and tools have told this agent.
    pub fn heard(&self) -> String {
        self.said(&["user", "tool"]).join("\n")
    }

    pub fn system(&self) -> String {
        self.said(&["system", "developer"]).join("\n")
    }

    /// How many answers this agent has had before.
    pub fn turn(&self) -> usize {
        self.said(&["assistant"]).len()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    pub fn is_worker(&self) -> bool {
        self.tools().contains(&"AgentAsk")
    }
}

type Brain = dyn Fn(&Request) -> Reply + Send + Sync;

pub struct Model {
    pub port: u16,
    requests: Arc<Mutex<Vec<Arc<Request>>>>,
    is_over: Arc<AtomicBool>,
}

impl Model {
    pub fn start(brain: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let model = Self { port: listener.local_addr()?.port(), requests: Arc::default(), is_over: Arc::default() };
        let (brain, requests, is_over): (Arc<Brain>, _, _) =
            (Arc::new(brain), Arc::clone(&model.requests), Arc::clone(&model.is_over));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let (brain, requests) = (Arc::clone(&brain), Arc::clone(&requests));
                std::thread::spawn(move || answer(&stream, &*brain, &requests));
            }
        });
        Ok(model)
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        locked(&self.requests).clone()
    }

    pub fn forget_requests(&self) {
        locked(&self.requests).clear();
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn answer(mut stream: &TcpStream, brain: &Brain, requests: &Mutex<Vec<Arc<Request>>>) -> Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), Vec::new());
    while !head.ends_with(b"\r\n\r\n") && reader.read_until(b'\n', &mut head)? > 0 {}
    let mut headers = [httparse::EMPTY_HEADER; 64];
    httparse::Request::new(&mut headers).parse(&head)?;
    let length =
        headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length")).context("no length")?;
    let mut body = vec![0; std::str::from_utf8(length.value)?.parse()?];
    reader.read_exact(&mut body)?;
    let (arrived, answered) = (Instant::now(), OnceLock::new());
    let request = Arc::new(Request { body: serde_json::from_slice(&body)?, arrived, answered });
    locked(requests).push(Arc::clone(&request));
    let words = |content: String, finish| vec![event(&format!(r#"{{"content":{content}}}"#)) + &end(finish)];
    let (status, typing, parts) = match brain(&request) {
        Reply::Refuse(status, cause) => {
            (status, Duration::ZERO, vec![json!({ "error": { "message": cause } }).to_string()])
        }
        Reply::Text(text) => (200, Duration::ZERO, words(json!(text).to_string(), "stop")),
        Reply::Cut(text) => (200, Duration::ZERO, words(json!(text).to_string(), "length")),
        Reply::Literal(json) => (200, Duration::ZERO, words(json, "stop")),
        Reply::Calls(calls) => (200, Duration::ZERO, call_parts(calls)),
        Reply::Typed(typing, calls) => (200, typing, call_parts(calls)),
    };
    let kind = if status == 200 { "text/event-stream" } else { "application/json" };
    let length: usize = parts.iter().map(String::len).sum();
    let head =
        format!("HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n");
    stream.set_nodelay(true)?;
    stream.write_all(head.as_bytes())?;
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            std::thread::sleep(typing / (parts.len() as u32 - 1));
        }
        if index + 1 == parts.len() {
            request.answered.get_or_init(Instant::now);
        }
        stream.write_all(part.as_bytes())?;
    }
    Ok(())
}

/// The answer in parts, each but the last ending where a tool has just been named.
fn call_parts(calls: Vec<(String, Value)>) -> Vec<String> {
    let (mut parts, mut part) = (Vec::new(), String::new());
    for (index, (name, arguments)) in calls.into_iter().enumerate() {
        let id = format!("call_{}", random_id());
        let named = json!({ "index": index, "id": id, "type": "function", "function": { "name": name } });
        let filled = json!({ "index": index, "function": { "arguments": arguments.to_string() } });
        let [named, filled] = [named, filled].map(|call| event(&json!({ "tool_calls": [call] }).to_string()));
        parts.push(std::mem::replace(&mut part, filled) + &named);
    }
    parts.push(part + &end("tool_calls"));
    parts
}

fn event(delta: &str) -> String {
    format!("data: {{\"choices\":[{{\"index\":0,\"delta\":{delta}}}]}}\n\n")
}

/// Every answer uses 1,000 tokens in and 100 out.
fn end(finish: &str) -> String {
    let usage = json!({ "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100 });
    let end = json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }], "usage": usage });
    format!("data: {end}\n\ndata: [DONE]\n\n")
}
