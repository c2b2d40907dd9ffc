//! The signals of Windows. Closing the console is its hangup.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::signal::windows::{CtrlC, CtrlClose, ctrl_c, ctrl_close};

pub(super) struct Signals {
    interrupt: CtrlC,
    hangup: CtrlClose,
}

impl Signals {
    pub(super) fn new() -> io::Result<Signals> {
        Ok(Signals { interrupt: ctrl_c()?, hangup: ctrl_close()? })
    }

    /// Waits for Ctrl-C, or for the console to close.
    pub(super) async fn any(&mut self) {
        poll_fn(|cx| match self.interrupt.poll_recv(cx) {
            Poll::Pending => self.hangup.poll_recv(cx),
            came => came,
        })
        .await;
    }

    /// Waits for Ctrl-C.
    pub(super) async fn interrupt(&mut self) {
        self.interrupt.recv().await;
    }
}

/// Output is left as it is here.
pub(super) fn discard_output_once_gone() {}
