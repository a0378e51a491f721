//! The dock and the dashboards, in a real terminal.

mod agents;
mod dock;
mod escape;
mod scene;
mod tasks;
mod top;
mod transcript;
mod works;
