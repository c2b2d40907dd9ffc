//! Ctrl-C and SIGTERM: the first asks for an orderly stop, and the second ends the process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::output::{self, Status};
use super::progress;

/// Listens for as long as the process lives, since a handler cannot be taken back.
pub(super) struct Interrupts {
    seen: Arc<AtomicBool>,
}

impl Interrupts {
    /// `stop` is called at the first signal.
    pub(super) fn listen(stop: impl FnOnce() + Send + 'static) -> Interrupts {
        let seen = Arc::new(AtomicBool::new(false));
        if let Err(error) = spawn_listener(Arc::clone(&seen), stop) {
            output::say(format_args!("warning: an interrupt will not run cleanup: {error}"));
        }
        Interrupts { seen }
    }

    pub(super) fn were_seen(&self) -> bool {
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
                signals.next().await;
                seen.store(true, Ordering::Release);
                // Standard error may be blocked, which must keep neither signal from working.
                progress::say_soon("stopping; interrupt again to exit at once");
                stop();
                signals.next().await;
                progress::clear_at_exit("exiting; cleanup may not have finished");
                std::process::exit(Status::Interrupted as i32)
            })
        };
        let _ = ready.send(listen());
    })?;
    is_ready.recv().unwrap_or(Ok(()))
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Signals> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Signals([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }
}

#[cfg(windows)]
struct Signals([tokio::signal::windows::CtrlC; 1]);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Signals> {
        Ok(Signals([tokio::signal::windows::ctrl_c()?]))
    }
}

impl Signals {
    async fn next(&mut self) {
        std::future::poll_fn(|cx| {
            let came = self.0.iter_mut().any(|signal| signal.poll_recv(cx).is_ready());
            if came { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await;
    }
}
