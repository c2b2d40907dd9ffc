//! The one way to standard error, which keeps the live display below everything else.
//!
//! Between frames the cursor rests above the display, on the line where the next message belongs.
//! So text that bypasses this module, such as an op's `println!`, is never erased.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use super::frame::Size;
use crate::model::sync::lock;

/// The frame on the screen. Whoever writes holds this lock.
static FRAME: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// Lines from those who must not wait for a write. They go out ahead of the next one.
static QUEUED: Mutex<String> = Mutex::new(String::new());
/// How many calls of [`suspend`] are under way.
static SUSPENDED: AtomicUsize = AtomicUsize::new(0);

const ERASE_BELOW: &str = "\x1b[J";
/// Down one line in the same column, scrolling at the bottom.
const DOWN: &str = "\x1bD";
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";

/// Whether standard error is a terminal that can move its cursor.
pub(super) fn is_live() -> bool {
    // On Windows, asking about colours is what switches escape sequences on.
    io::stderr().is_terminal()
        && !console::is_dumb()
        && (cfg!(not(windows)) || console::Term::stderr().features().colors_supported())
}

pub(super) fn size() -> Size {
    let (rows, columns) = console::Term::stderr().size();
    Size { rows: rows.into(), columns: columns.into() }
}

pub(super) fn queue(line: String) {
    lock(&QUEUED).extend([&line, "\n"]);
}

/// Writes whole lines above the display.
pub(in crate::cli) fn write(text: &[u8]) {
    let frame = lock(&FRAME);
    paint(!frame.is_empty(), text, &frame);
}

/// Replaces the display.
pub(super) fn draw(mut lines: Vec<String>) {
    let mut frame = lock(&FRAME);
    if SUSPENDED.load(Ordering::SeqCst) > 0 {
        lines.clear();
    }
    paint(!frame.is_empty(), b"", &lines);
    *frame = lines;
}

/// Takes the display away until the next frame.
pub(super) fn clear() {
    draw(Vec::new());
}

/// Writes a line without waiting for it.
pub(in crate::cli) fn say_soon(line: &str) {
    queue(line.to_owned());
    let _ = thread::Builder::new().spawn(|| write(b""));
}

/// Takes the display away for good. It does not wait long for a terminal that has stopped reading.
pub(in crate::cli) fn clear_at_exit(last_line: &str) {
    queue(last_line.to_owned());
    SUSPENDED.fetch_add(1, Ordering::SeqCst);
    let (done, is_done) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        clear();
        done.send(())
    });
    let _ = is_done.recv_timeout(Duration::from_millis(100));
}

/// Takes the display away while `print` writes to standard error on its own.
///
/// The screen is not locked meanwhile, because `print` may be the user's code, and may log.
pub(super) fn suspend(print: impl FnOnce()) {
    SUSPENDED.fetch_add(1, Ordering::SeqCst);
    clear();
    print();
    SUSPENDED.fetch_sub(1, Ordering::SeqCst);
}

/// All in one write, so that nothing flickers.
fn paint(erase: bool, text: &[u8], frame: &[String]) {
    let mut bytes = Vec::from(if erase { ERASE_BELOW } else { "" });
    bytes.extend(std::mem::take(&mut *lock(&QUEUED)).into_bytes());
    bytes.extend(text);
    if !frame.is_empty() {
        // Scrolling would move the display away from the saved cursor, so room is made first.
        let (room, height, lines) = (DOWN.repeat(frame.len()), frame.len(), frame.join("\n"));
        bytes.extend(format!("{room}\x1b[{height}A{SAVE_CURSOR}\n{lines}{RESTORE_CURSOR}").bytes());
    }
    // There is nowhere left to report that this failed.
    let _ = io::stderr().lock().write_all(&bytes);
}
