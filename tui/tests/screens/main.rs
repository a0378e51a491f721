//! The screens, driven as their callers drive them.

mod agents;
mod dock;
mod hostile;
mod panel;
mod snapshots;
mod tasks;
mod top;
mod works;
mod world;
