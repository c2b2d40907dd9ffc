//! Applies message faults to sends on tokio.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::MessageFaults;
use crate::model::duration::Rounded;
use crate::model::sync::lock;
use crate::report::Error;

/// The least time that a write gets after its delay, when its sender may have stopped waiting.
const LATE_WRITE: Duration = Duration::from_secs(60);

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
    Timeout(Duration),
    /// The transport failed.
    #[error(transparent)]
    Transport(E),
}

/// Applies [`MessageFaults`] to sends, and counts them.
#[derive(Debug, Default)]
pub(crate) struct MessageInjector {
    faults: MessageFaults,
    /// The failures so far, by a hash of kind, destination and message: messages may be large.
    failed: Mutex<HashMap<u64, u32>>,
}

impl MessageInjector {
    pub(crate) fn new(faults: &MessageFaults) -> Result<Self, Error> {
        let problems = Vec::from_iter(faults.problems());
        if !problems.is_empty() {
            return Err(Error::invalid(problems));
        }
        Ok(Self { faults: faults.clone(), failed: Mutex::default() })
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
        in_time.ok_or(SendError::Timeout(limit))?.map_err(SendError::Transport)
    }

    /// The number of this send, if it is one of those to fail.
    fn fails(&self, kind: &str, destination: &str, identity: impl Hash) -> Option<u32> {
        let &to_fail = self.faults.failures.get(kind).filter(|&&sends| sends > 0)?;
        let mut hasher = DefaultHasher::new();
        (kind, destination, identity).hash(&mut hasher);
        let mut failed = lock(&self.failed);
        let failed = failed.entry(hasher.finish()).or_default();
        (*failed < to_fail).then(|| {
            *failed += 1;
            *failed
        })
    }
}
