//! What a run looks like on standard error: a live display on a terminal, plain lines elsewhere.

mod board;
mod frame;
mod logs;
mod observer;
mod screen;
mod table;

pub(super) use self::logs::show_logs;
pub(super) use self::observer::show;
pub(super) use self::screen::{clear_at_exit, say_soon, write};
pub(super) use self::table::closing_table;
#[cfg(feature = "journal")]
pub(super) use table::failed_item;
