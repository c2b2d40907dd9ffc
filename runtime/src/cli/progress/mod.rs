//! What a run looks like on standard error: a live display on a terminal, plain lines elsewhere.
//!
//! Events only change a [`Board`] in memory, because they come while the run is locked. A thread of
//! its own does the writing, so a slow terminal never slows the scheduler.

mod board;
mod frame;
mod logs;
mod screen;
mod table;

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use self::board::{Board, Detail};
pub(super) use self::logs::show_logs;
pub(super) use self::screen::{clear_at_exit, say_soon, write};
pub(super) use self::table::closing_table;
use crate::model::event::Event;
use crate::model::sync::lock;
use crate::observe::{Observer, RunInfo, Watcher};
use crate::report::Report;
use crate::workflow::Workflow;

const FRAME_PERIOD: Duration = Duration::from_millis(100);
/// How often plain lines say how far each fan-out has come.
const REMINDER_PERIOD: Duration = Duration::from_secs(10);

/// Makes every run of `workflow` show its progress.
pub(super) fn show(mut workflow: Workflow) -> Workflow {
    workflow.observers.push(Arc::new(Progress));
    workflow
}

struct Progress;

impl Observer for Progress {
    fn watch(&self, run: &RunInfo<'_>) -> Box<dyn Watcher> {
        let detail = if screen::is_live() { Detail::Trouble } else { Detail::Everything };
        let board = Arc::new(Mutex::new(Board::new(run.graph.len(), detail)));
        screen::queue(format!("run {} started", crate::model::text::Printable(run.run_id)));
        let (stop, stopped) = mpsc::channel();
        let (shown, started) = (Arc::clone(&board), Instant::now());
        // Without the thread there is no live display, and the lines come with the next message.
        let painter = thread::Builder::new().name("opweave-progress".to_owned()).spawn(move || {
            let mut reminded = Duration::ZERO;
            while stopped.recv_timeout(FRAME_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let now = started.elapsed();
                if detail == Detail::Trouble {
                    let size = screen::size();
                    let lines = frame::frame(&lock(&shown), now, size);
                    screen::draw(lines);
                    continue;
                }
                if now >= reminded + REMINDER_PERIOD {
                    reminded = now;
                    frame::reminders(&lock(&shown), now).for_each(screen::queue);
                }
                screen::draw(Vec::new());
            }
            screen::clear();
        });
        Box::new(Watching { board, stop, painter: painter.ok() })
    }
}

struct Watching {
    board: Arc<Mutex<Board>>,
    /// Dropping it stops the painter.
    stop: Sender<()>,
    painter: Option<JoinHandle<()>>,
}

impl Watcher for Watching {
    fn event(&mut self, event: &Event) {
        if let Some(line) = lock(&self.board).apply(event) {
            screen::queue(line);
        }
    }

    fn finish(self: Box<Self>, _report: &Report) {
        drop(self.stop);
        // A panic of the painter has been printed, and does not concern the run.
        let _ = self.painter.map(JoinHandle::join);
    }
}
