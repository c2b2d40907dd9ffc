//! Follows a run, and keeps its display up to date.
//!
//! Events only change a [`Board`] in memory, because the run waits for them. A thread of its own asks
//! the run how it stands and does the writing, so a slow terminal never slows the scheduler.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::board::{Board, Detail, one_line};
use super::frame::{self, Reminders};
use super::screen;
use super::table::closing_table;
use crate::model::event::Event;
use crate::model::sync::lock;
use crate::observe::order::places;
use crate::observe::{LiveRun, Observer, RunInfo, Watcher};
use crate::report::Report;
use crate::workflow::Workflow;

const FRAME_PERIOD: Duration = Duration::from_millis(100);

/// Shows the progress of runs. Clones share what it has seen of the last one.
#[derive(Clone, Default)]
pub(in crate::cli) struct Progress {
    held_up: Arc<Mutex<Option<String>>>,
}

impl Progress {
    /// Makes every run of `workflow` show its progress.
    pub(in crate::cli) fn show(&self, mut workflow: Workflow) -> Workflow {
        workflow.observers.push(Arc::new(self.clone()));
        workflow
    }

    /// The table of the run that has ended last.
    pub(in crate::cli) fn closing_table(&self, report: &Report) -> String {
        closing_table(report, lock(&self.held_up).clone())
    }
}

impl Observer for Progress {
    fn watch(&self, run: &RunInfo<'_>) -> Box<dyn Watcher> {
        let detail = if screen::is_live() { Detail::Failures } else { Detail::Everything };
        let depths = places(run.graph, |_| Duration::ZERO).into_iter().map(|(_, depth)| depth);
        let board = Arc::new(Mutex::new(Board::new(depths.collect(), detail)));
        screen::queue(format!("run {} started", one_line(run.run_id)));
        let (stop, stopped) = mpsc::channel();
        // A run that is elsewhere may have begun long ago.
        let (shown, age) = (Arc::clone(&board), run.started.elapsed().unwrap_or_default());
        let watched = Instant::now();
        let live = Arc::new(OnceLock::<Weak<dyn LiveRun>>::new());
        let asked = Arc::clone(&live);
        // Without the thread there is no live display, and the lines come with the next message.
        let painter = thread::Builder::new().name("opweave-progress".to_owned()).spawn(move || {
            let mut reminders = Reminders::default();
            while stopped.recv_timeout(FRAME_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let now = age + watched.elapsed();
                if let Some(standing) = asked.get().and_then(|run| Some(run.upgrade()?.standing()))
                {
                    lock(&shown).update(now, standing);
                }
                if detail == Detail::Failures {
                    let size = screen::size();
                    let lines = frame::frame(&lock(&shown), now, size);
                    screen::draw(lines);
                    continue;
                }
                reminders.due(&lock(&shown), now).into_iter().for_each(screen::queue);
                screen::draw(Vec::new());
            }
            screen::clear();
        });
        Box::new(Watching { progress: self.clone(), board, live, stop, painter: painter.ok() })
    }
}

struct Watching {
    progress: Progress,
    board: Arc<Mutex<Board>>,
    live: Arc<OnceLock<Weak<dyn LiveRun>>>,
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

    fn attach(&mut self, run: Weak<dyn LiveRun>, _started: tokio::time::Instant) {
        self.live.get_or_init(|| run);
    }

    fn finish(self: Box<Self>, report: &Report) {
        drop(self.stop);
        // A panic of the painter has been printed, and does not concern the run.
        let _ = self.painter.map(JoinHandle::join);
        *lock(&self.progress.held_up) = lock(&self.board).hold_ups.line(report);
    }
}
