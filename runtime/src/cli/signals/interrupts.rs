//! What each signal does to a run.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::system::{self, Signals};
use crate::cli::output::{self, Status};
use crate::cli::progress;

/// Signals this close to the first are copies of it. GNU `timeout` signals its child and then the
/// child's group, and a wrapper may pass on a Ctrl-C that the terminal has sent to both.
const SAME_INTERRUPT: Duration = Duration::from_millis(250);

/// Listens for as long as the process lives, since a handler cannot be taken back.
pub(in crate::cli) struct Interrupts {
    seen: Arc<AtomicBool>,
}

impl Interrupts {
    /// `stop` is called at the first signal.
    pub(in crate::cli) fn listen(stop: impl FnOnce() + Send + 'static) -> Interrupts {
        let seen = Arc::new(AtomicBool::new(false));
        if let Err(error) = spawn_listener(Arc::clone(&seen), stop) {
            output::say(format_args!("warning: an interrupt will not run cleanup: {error}"));
        }
        Interrupts { seen }
    }

    pub(in crate::cli) fn were_seen(&self) -> bool {
        self.seen.load(Ordering::Acquire)
    }
}

/// The listener has a thread and a runtime of its own, so that it answers even when ops hog all
/// the workers of the main one.
fn spawn_listener(seen: Arc<AtomicBool>, stop: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (ready, is_ready) = std::sync::mpsc::channel();
    std::thread::Builder::new().name("opweave-signals".to_owned()).spawn(move || {
        let listen = || {
            tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
                let mut signals = Signals::new()?;
                let _ = ready.send(Ok(()));
                signals.any().await;
                seen.store(true, Ordering::Release);
                system::discard_output_once_gone();
                // Standard error may be blocked, which must keep neither signal from working.
                progress::say_soon("stopping; interrupt again to exit at once");
                stop();
                // A hangup never cuts cleanup short: nobody is there to ask for that.
                second_interrupt(async || signals.interrupt().await).await;
                progress::clear_at_exit("exiting; cleanup may not have finished");
                std::process::exit(Status::Interrupted as i32)
            })
        };
        let _ = ready.send(listen());
    })?;
    is_ready.recv().unwrap_or(Ok(()))
}

/// Waits for an interrupt that is no copy of the one that has just come.
async fn second_interrupt(mut next: impl AsyncFnMut()) {
    let first = Instant::now();
    loop {
        next().await;
        if first.elapsed() >= SAME_INTERRUPT {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn copies_of_the_first_signal_are_no_second_interrupt() {
        let first = Instant::now();
        let mut times = [0, 1, 200, 400, 5_000].map(Duration::from_millis).into_iter();
        second_interrupt(async || tokio::time::sleep_until(first + times.next().unwrap()).await)
            .await;
        assert_eq!(first.elapsed(), Duration::from_millis(400));
    }
}
