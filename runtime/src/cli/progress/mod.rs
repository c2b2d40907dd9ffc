//! What a run looks like on standard error: a live display on a terminal, plain lines elsewhere.

mod board;
mod children;
mod frame;
mod logs;
mod observer;
mod pace;
mod rows;
mod screen;
pub(super) mod table;

pub(super) use self::logs::show_logs;
pub(super) use self::observer::Progress;
pub(super) use self::screen::{clear_at_exit, say_soon, write};
