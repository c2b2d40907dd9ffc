//! The signals of Unix, and output that has gone with whoever read it.

use std::fs::{self, File};
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Command, Stdio};
use std::task::{Context, Poll};
use std::thread;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{dup2_stderr, dup2_stdout};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Signals {
    interrupts: [Signal; 2],
    /// `None` under `nohup`, which a handler would undo, for child processes too.
    hangup: Option<Signal>,
}

impl Signals {
    pub(super) fn new() -> io::Result<Signals> {
        Ok(Signals {
            interrupts: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?],
            hangup: (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// Waits for SIGINT, SIGTERM or SIGHUP.
    pub(super) async fn any(&mut self) {
        poll_fn(|cx| poll_any(self.interrupts.iter_mut().chain(&mut self.hangup), cx)).await;
    }

    /// Waits for SIGINT or SIGTERM.
    pub(super) async fn interrupt(&mut self) {
        poll_fn(|cx| poll_any(self.interrupts.iter_mut(), cx)).await;
    }
}

fn poll_any<'a>(mut signals: impl Iterator<Item = &'a mut Signal>, cx: &mut Context) -> Poll<()> {
    let came = signals.any(|signal| signal.poll_recv(cx).is_ready());
    if came { Poll::Ready(()) } else { Poll::Pending }
}

/// `sigaction` would tell, but has no safe wrapper.
fn is_hangup_ignored() -> bool {
    let from_proc = || {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
        // SIGHUP is signal 1, and so the lowest bit.
        Some(u128::from_str_radix(mask.trim(), 16).ok()? & 1 == 1)
    };
    // Without /proc: a child inherits what is ignored, and only then outlives its own hangup.
    from_proc().unwrap_or_else(|| {
        let mut child = Command::new("/bin/sh");
        child.args(["-c", "kill -HUP $$"]).stdin(Stdio::null());
        child.status().is_ok_and(|status| status.success())
    })
}

/// From now on, sends standard output and error to /dev/null once nobody is left to read them.
///
/// What stops a run often ends its terminal or its `tee` too, and a `println!` would then panic in
/// the middle of a cleanup.
pub(super) fn discard_output_once_gone() {
    discard_once_gone(io::stdout(), dup2_stdout);
    discard_once_gone(io::stderr(), dup2_stderr);
}

fn discard_once_gone(stream: impl AsFd + Send + 'static, replace: fn(File) -> nix::Result<()>) {
    let discard_if_gone = move |wait| {
        is_gone(stream.as_fd(), wait)
            && File::options().write(true).open("/dev/null").is_ok_and(|null| replace(null).is_ok())
    };
    // The first look is over before any cleanup starts.
    if !discard_if_gone(PollTimeout::ZERO) {
        let watcher = thread::Builder::new().name("opweave-output".to_owned());
        let _ = watcher.spawn(move || discard_if_gone(PollTimeout::NONE));
    }
}

fn is_gone(stream: BorrowedFd<'_>, wait: PollTimeout) -> bool {
    let gone = PollFlags::POLLHUP | PollFlags::POLLERR;
    let mut watched = [PollFd::new(stream, PollFlags::POLLHUP)];
    while poll(&mut watched, wait) == Err(Errno::EINTR) {}
    watched[0].revents().is_some_and(|events| events.intersects(gone))
}
