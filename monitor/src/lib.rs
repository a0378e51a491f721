//! What Kelpie starts and watches outside itself. Each function does one job within a deadline, and
//! decides nothing: the rules are in `kelpie-agents`.

pub mod command;
pub mod files;
pub mod git;
pub mod herdr;
pub mod pi;
pub mod process;
pub mod sandbox;
pub mod workspace;
