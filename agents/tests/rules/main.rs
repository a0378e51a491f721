//! The rules, driven through the crate's public interface.

mod arguments;
mod books;
mod configuration;
mod fuzz;
mod guidance;
mod outage;
mod replay;
mod safety;
mod settle;
mod simulation;
mod support;
mod task_list;
mod team;
mod works;
mod workspace;
