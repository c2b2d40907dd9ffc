//! Failures and delays injected into the sending of messages, whatever carries them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::data::duration::Rounded;
use crate::kind::UnknownKind;

/// The library's own kinds. They are known under any features, so that one fault file serves
/// every build of a program.
const BUILT_IN: [&str; 5] = ["dispatch", "ping", "profiler_start", "profiler_stop", "result"];

/// The least time that a write gets after its delay, when its sender may have stopped waiting.
const LATE_WRITE: Duration = Duration::from_secs(60);

/// The names of the kinds of one `#[messages]` enum, which registers them.
pub struct MessageKinds(pub &'static [&'static str]);

inventory::collect!(MessageKinds);

/// Checks that some protocol in this program has a kind of that name.
pub(crate) fn check_kind(name: &str) -> Result<(), UnknownKind> {
    let declared = inventory::iter::<MessageKinds>().flat_map(|kinds| kinds.0);
    let known: BTreeSet<&str> = declared.copied().chain(BUILT_IN).collect();
    if known.contains(name) {
        return Ok(());
    }
    Err(UnknownKind::new("message kind", name, known.iter().copied()))
}

/// The part of a fault plan that is about messages.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct MessageFaults {
    failures: BTreeMap<String, u32>,
    delays: BTreeMap<String, Duration>,
}

impl MessageFaults {
    /// Fails the first `sends` sends of each distinct message of `kind` to each destination.
    pub(crate) fn fail(&mut self, kind: &str, sends: u32) {
        self.failures.insert(kind.to_owned(), sends);
    }

    /// Waits before each write of a message of `kind`.
    pub(crate) fn delay(&mut self, kind: &str, delay: Duration) {
        self.delays.insert(kind.to_owned(), delay);
    }

    /// An error for each name that [`check_kind`] refuses.
    pub(crate) fn unknown_kinds(&self) -> impl Iterator<Item = UnknownKind> {
        let named: BTreeSet<&String> = self.failures.keys().chain(self.delays.keys()).collect();
        named.into_iter().filter_map(|kind| check_kind(kind).err())
    }
}

/// Why a message was not sent, or not in time. `E` is the error of the transport.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError<E> {
    /// The fault plan failed this send. Nothing was sent.
    #[error("injected failure: the fault plan fails send {send} of this `{kind}` message")]
    #[non_exhaustive]
    Injected {
        /// The name of the message's kind.
        kind: &'static str,
        /// Which send of this message to this destination it was, from 1.
        send: u32,
    },
    /// The send took longer than this timeout. The message may still arrive; one that the fault
    /// plan delayed will, as long as the runtime lives.
    #[error("the send timed out after {}", Rounded(*.0))]
    TimedOut(Duration),
    /// The transport failed.
    #[error(transparent)]
    Transport(E),
}

/// Applies [`MessageFaults`] to sends, and counts them.
#[derive(Debug, Default)]
pub(crate) struct Injector {
    faults: MessageFaults,
    /// The failures so far, by a hash of kind, destination and message: messages may be large.
    failed: Mutex<HashMap<u64, u32>>,
}

impl Injector {
    pub(crate) fn new(faults: MessageFaults) -> Self {
        Self { faults, failed: Mutex::default() }
    }

    /// Runs `write` within `limit`, unless the plan fails this send. Sends with equal `kind`,
    /// `destination` and `identity` are sends of one message.
    ///
    /// A delayed write is a task of its own, which outlives a timeout and a drop of this future.
    /// Any other write ends with them.
    pub(crate) async fn send<T: Send + 'static, E: Send + 'static>(
        &self,
        kind: &'static str,
        destination: &str,
        identity: impl Hash,
        limit: Duration,
        write: impl Future<Output = Result<T, E>> + Send + 'static,
    ) -> Result<T, SendError<E>> {
        if let Some(send) = self.fails(kind, destination, identity) {
            return Err(SendError::Injected { kind, send });
        }
        let in_time = match self.faults.delays.get(kind) {
            None => timeout(limit, write).await.ok(),
            Some(&delay) => {
                let late = tokio::spawn(async move {
                    sleep(delay).await;
                    timeout(limit.max(LATE_WRITE), write).await.ok()
                });
                match timeout(limit, late).await {
                    Ok(Ok(written)) => written,
                    Ok(Err(error)) if error.is_panic() => {
                        std::panic::resume_unwind(error.into_panic())
                    }
                    _ => None,
                }
            }
        };
        in_time.ok_or(SendError::TimedOut(limit))?.map_err(SendError::Transport)
    }

    /// The number of this send, if it is one of those to fail.
    fn fails(&self, kind: &str, destination: &str, identity: impl Hash) -> Option<u32> {
        let &to_fail = self.faults.failures.get(kind).filter(|&&sends| sends > 0)?;
        let mut hasher = DefaultHasher::new();
        (kind, destination, identity).hash(&mut hasher);
        let mut failed = self.failed.lock().unwrap_or_else(PoisonError::into_inner);
        let failed = failed.entry(hasher.finish()).or_default();
        (*failed < to_fail).then(|| {
            *failed += 1;
            *failed
        })
    }
}
