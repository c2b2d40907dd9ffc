//! Ctrl-C, SIGTERM and SIGHUP: the first asks for an orderly stop, and a second interrupt ends the
//! process.

mod interrupts;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(super) use interrupts::Interrupts;
