//! Makes a worktree ready for use: copies of ignored files, and toolchains that point at the worktree.

pub mod classify;
pub mod copy_plan;
pub mod dependency_cache;
pub(crate) mod file_tree;
mod include_file;
mod mirror;
pub mod ports;
pub mod python;
pub mod resync;
mod state;
pub mod toolchains;

pub use file_tree::measure_disk_use;
pub use state::{CopyRecord, StateDirectory};
