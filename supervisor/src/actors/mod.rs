//! The actors. Each is a thin shell around the rules in `kelpie-agents`.
//!
//! ```text
//! root ─┬─ ledger
//!       ├─ herdr, per server
//!       └─ team, per user session ─┬─ worker, per delegation
//!                                  ├─ watcher, per monitor
//!                                  └─ hosts
//! connection ── session ── settle, screens
//! ```

pub mod access;
mod crew;
mod herdr;
pub mod hosts;
mod ledger;
pub mod orders;
mod root;
mod screens;
pub mod session;
mod settle;
mod shared_resources;
mod supervise;
mod team;
mod watcher;
mod worker;

pub use crew::Lease;
pub use root::Hub;
