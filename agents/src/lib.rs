//! What agents keep and may do. Everything here is pure: no I/O, no clock, no runtime.
//!
//! A [`branch::Branch`] is one session's lists, replayed from Pi's entries. A [`team::Team`] is every
//! delegation under one user session. The other modules are functions of those two.

pub mod books;
pub mod branch;
pub mod delegate;
pub mod guidance;
pub mod models;
pub mod profile;
pub mod roles;
pub mod settings;
pub mod settle;
pub mod tasks;
pub mod team;
pub mod text;
pub mod tools;
pub mod transcript;
pub mod usage;
pub mod works;
pub mod workspace;

/// A time since the Unix epoch, or a duration.
pub type Millis = u64;

pub const MINUTE: Millis = 60_000;

/// A refusal is a sentence for the model or the user: the cause, then what would work.
pub type Result<T> = std::result::Result<T, String>;
