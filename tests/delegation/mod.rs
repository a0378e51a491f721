//! Starting workers, speaking to them, and hearing from them.

mod command_line;
mod inheritance;
mod limits;
mod neighbours;
mod outcomes;
mod setup;
mod tools;
mod waking;
