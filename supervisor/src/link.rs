//! The sending half of a connection. Sending never blocks: a client that does not read is dropped.

use std::time::Duration;

use kelpie_agents::Result;
use kelpie_agents::branch::Entry;
use serde::Serialize;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::protocol::{Level, Push};

const QUEUE: usize = 1024;
/// No further request is read while this many lines wait to be written.
const BACKLOG: usize = 32;
const WRITE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Link {
    queue: mpsc::Sender<String>,
    newest: watch::Sender<String>,
    closed: CancellationToken,
    pub pid: u32,
}

fn line(push: &Push) -> String {
    serde_json::to_string(push).unwrap_or_default() + "\n"
}

impl Link {
    pub fn open(mut socket: OwnedWriteHalf, pid: u32) -> Self {
        let (queue, mut queued) = mpsc::channel::<String>(QUEUE);
        let (newest, mut latest) = watch::channel(String::new());
        let closed = CancellationToken::new();
        let link = Self { queue, newest, closed: closed.clone(), pid };
        tokio::spawn(async move {
            let _close_on_exit = closed.drop_guard_ref();
            loop {
                let line = tokio::select! {
                    biased;
                    Some(line) = queued.recv() => line,
                    () = closed.cancelled() => return,
                    Ok(()) = latest.changed() => latest.borrow_and_update().clone(),
                };
                let written = tokio::time::timeout(WRITE_PATIENCE, socket.write_all(line.as_bytes())).await;
                if !matches!(written, Ok(Ok(()))) {
                    return;
                }
            }
        });
        link
    }

    pub fn push(&self, push: &Push) {
        if self.queue.try_send(line(push)).is_err() {
            self.close();
        }
    }

    /// Replaces whatever was last sent this way and has not been written yet.
    pub fn push_newest(&self, push: &Push) {
        self.newest.send_replace(line(push));
    }

    pub fn notify(&self, level: Level, text: impl AsRef<str>) {
        self.push(&Push::Notify { text: kelpie_agents::text::plain(text.as_ref()), level });
    }

    pub fn replier(&self, id: Option<u32>) -> Replier {
        Replier { link: self.clone(), id }
    }

    pub async fn drained(&self) {
        let _ = self.queue.reserve_many(QUEUE - BACKLOG).await;
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub fn is(&self, other: &Self) -> bool {
        self.queue.same_channel(&other.queue)
    }
}

/// The right to answer one request.
pub struct Replier {
    link: Link,
    id: Option<u32>,
}

impl Replier {
    pub fn give(self, result: Result<impl Serialize>) {
        match result {
            Ok(value) => self.give_with(value, Vec::new()),
            Err(reason) => self.link.push(&Push::Refusal { id: self.id, reason }),
        }
    }

    pub fn give_with(self, value: impl Serialize, entries: Vec<Entry>) {
        if let Some(id) = self.id {
            self.link.push(&Push::Reply { id, value: json!(value), entries });
        }
    }
}
