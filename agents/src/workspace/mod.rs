//! The rules that make a worktree behave like the user's checkout, and keep its commands out of that checkout.

pub mod file_names;
pub mod git_changes;
pub mod git_command;
pub mod path_map;
pub mod policy;
pub mod secrets;
