//! Kelpie's screens: state and size in, frames out; input in, effects out. No I/O, clock or runtime.
//!
//! Keep one [`Ui`] per Pi session, and lend it a fresh [`Board`] with each call.
//!
//! 1. Give it the terminal's size, then keys, clicks and dialog replies, through [`Ui::input`], and slash
//!    commands through [`Ui::command`]. Carry out the [`Effect`]s that they return.
//! 2. After that, after any change of state, and at [`Ui::next_change`], paint [`Ui::frames`] if they
//!    differ from the last.
//! 3. Poll Git while [`Ui::shows_git`], and keep what [`Ui::wanted`] names loaded in [`Board::detail`].
//!
//! [`Top`] is the `/agents` screen over every session, drawn into a ratatui buffer and driven alike.

mod agents;
mod ask;
mod board;
mod command;
mod dock;
mod event;
mod frame;
mod paint;
mod tasks;
mod top;
mod ui;
mod works;

pub use board::{Board, Detail, Git, KeyNames, Part, Wanted};
pub use event::{Effect, Input, Key, Layout, Order, Preference, Surface};
pub use frame::{Frame, Frames, Placement, Region, Span, Tone};
pub use top::{Overview, Top};
pub use ui::Ui;
