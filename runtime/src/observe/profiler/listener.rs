//! A stage's PULL socket. It has a thread of its own, so it answers while ops hog the runtime.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::endpoint::Endpoint;
use super::socket::{Access, Socket};
use super::zmtp::{Connection, Incoming, MAX_MESSAGE_BYTES, Role, Stream};
use super::{Control, ControlHandler, ProfilerError, thread};

/// With the limit on a message, this bounds the memory. One more connection closes the oldest,
/// whose client connects again when it has something to say.
const MAX_CONNECTIONS: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves control messages until it is dropped.
#[derive(Debug)]
#[must_use = "the listener stops when it is dropped"]
pub struct Listener {
    endpoint: String,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Listener {
    pub(super) fn bind(
        endpoint: &str,
        access: Access,
        handler: impl ControlHandler + Clone + Send + 'static,
    ) -> Result<Self, ProfilerError> {
        let failed = |cause| ProfilerError::Listen { endpoint: endpoint.to_owned(), cause };
        let wanted = Endpoint::parse(endpoint)?;
        let (tell_bound, bound) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let body = move || {
            let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime,
                Err(cause) => {
                    let endpoint = wanted.to_string();
                    return drop(tell_bound.send(Err(ProfilerError::Listen { endpoint, cause })));
                }
            };
            runtime.block_on(async {
                let bound = Socket::bind(&wanted, access).map(|(socket, endpoint)| {
                    tokio::spawn(accept(socket, handler));
                    endpoint.to_string()
                });
                let _ = tell_bound.send(bound);
                let _ = stopped.await;
            });
        };
        let thread = thread::spawn("opweave-control", body).map_err(failed)?;
        let endpoint = bound.recv().map_err(|error| failed(io::Error::other(error)))??;
        Ok(Self { endpoint, running: Some((stop, thread)) })
    }

    /// Where it listens. If port 0 was asked for, this has the real one.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }
}

impl Drop for Listener {
    /// Waits for the thread, so that the endpoint is free afterwards.
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn accept(socket: Socket, handler: impl ControlHandler + Clone + Send + 'static) {
    let mut connections = VecDeque::<tokio::task::JoinHandle<()>>::new();
    loop {
        let stream = match socket.accept().await {
            Ok(stream) => stream,
            Err(error) => {
                warn!("profiler control: cannot accept a connection: {error}");
                // Out of file descriptors, most likely, which a tight loop would not mend.
                sleep(Duration::from_millis(500)).await;
                continue;
            }
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            warn!("profiler control: more than {MAX_CONNECTIONS} connections; closed the oldest");
            oldest.abort();
        }
        let handler = handler.clone();
        connections.push_back(tokio::spawn(async move {
            if let Err(error) = serve(stream, handler).await {
                warn!("profiler control: closed a connection: {error}");
            }
        }));
    }
}

/// A message is handled before the next frame is read, so a pong tells that it has taken effect.
async fn serve(stream: Box<dyn Stream>, mut handler: impl ControlHandler) -> io::Result<()> {
    let mut connection = match timeout(HANDSHAKE_TIMEOUT, Connection::open(stream, Role::Pull))
        .await
    {
        Ok(Ok(connection)) => connection,
        Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => return Err(error),
        // It hung up: a probe of whether anything listens here.
        Ok(Err(_)) => return Ok(()),
        Err(_) => return Err(io::Error::new(ErrorKind::TimedOut, "the peer sent no handshake")),
    };
    loop {
        match connection.receive().await? {
            Incoming::Message(bytes) => match Control::decode(&bytes) {
                Ok(message) => message.dispatch(&mut handler),
                Err(error) => warn!("profiler control: ignored a message: {error}"),
            },
            Incoming::Oversized(bytes) => warn!(
                "profiler control: ignored a frame of {bytes} bytes; the limit is {MAX_MESSAGE_BYTES}"
            ),
            Incoming::Multipart => {
                warn!("profiler control: ignored a message of several frames; send one frame");
            }
            Incoming::Pong => {}
            Incoming::Closed => return Ok(()),
        }
    }
}
