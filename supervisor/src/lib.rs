//! The daemon, its protocol and ledger, the command line, and the Pi extension that they embed.
//! `docs/architecture.md` is the map.

mod actors;
pub mod cli;
pub mod client;
mod connection;
mod daemon;
pub mod demo;
mod detail;
pub mod extension;
pub mod ledger;
mod link;
mod log;
pub mod paths;
pub mod protocol;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

fn now() -> kelpie_agents::Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// An actor that panicked while it held a lock must not take its siblings along.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// An error with its causes, as a refusal.
fn explain(error: impl Into<anyhow::Error>) -> String {
    format!("{:#}", error.into())
}
