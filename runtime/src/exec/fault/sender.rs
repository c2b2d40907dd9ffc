//! Message faults around any sender of `#[messages]` types.

use std::sync::Arc;
use std::time::Duration;

use super::FaultPlan;
use crate::encoding::msgpack::Message;
use crate::exec::fault::messages::{MessageInjector, SendError};
use crate::report::Error;

/// Carries messages of type `M` to named destinations. [`FaultySender`] wraps one.
pub trait MessageSender<M>: Send + Sync + 'static {
    /// Why the transport failed.
    type Error: Send + 'static;

    /// Makes one try at sending `message`. The future may be dropped, on a timeout.
    fn send(
        &self,
        destination: &str,
        message: M,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// A sender whose sends fail and wait as a [`FaultPlan`] says, and that time out.
///
/// ```
/// use opweave::FaultPlan;
/// use opweave::message::{FaultySender, MessageSender, SendError};
///
/// #[opweave::messages]
/// enum Order { Halt }
///
/// struct Console;
///
/// impl MessageSender<Order> for Console {
///     type Error = std::convert::Infallible;
///
///     async fn send(&self, to: &str, order: Order) -> Result<(), Self::Error> {
///         Ok(println!("{to}: {order:?}"))
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let sender = FaultySender::new(Console, &FaultPlan::new().fail_messages([OrderKind::Halt], 1))?;
/// assert!(matches!(sender.send("w1", Order::from(Halt)).await, Err(SendError::Injected { .. })));
/// assert!(sender.send("w1", Order::from(Halt)).await.is_ok());
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct FaultySender<S> {
    inner: Arc<S>,
    injector: MessageInjector,
    timeout: Duration,
}

impl<S> FaultySender<S> {
    /// Wraps `sender`, with a timeout of 60 s for each send.
    ///
    /// # Errors
    ///
    /// If the plan names a kind of message that the program does not have.
    pub fn new(sender: S, plan: &FaultPlan) -> Result<Self, Error> {
        let injector = MessageInjector::new(&plan.messages)?;
        Ok(Self { inner: Arc::new(sender), injector, timeout: Duration::from_secs(60) })
    }

    /// Sets the timeout of [`send`](MessageSender::send).
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The sender inside.
    pub fn inner(&self) -> &S {
        &self.inner
    }

    /// Sends with a timeout of its own. Messages with the same bytes count as the same message.
    ///
    /// Dropping the future drops the inner send, unless the plan delays it: that one still happens.
    ///
    /// # Errors
    ///
    /// If the plan fails this send, `timeout` passes, or the inner sender fails.
    pub async fn send_within<M>(
        &self,
        destination: &str,
        message: M,
        timeout: Duration,
    ) -> Result<(), SendError<S::Error>>
    where
        M: Message + Send + 'static,
        S: MessageSender<M>,
    {
        let (kind, identity) = (message.kind_name(), message.try_encode().ok());
        let (inner, to) = (Arc::clone(&self.inner), destination.to_owned());
        let write = async move { inner.send(&to, message).await };
        self.injector.send(kind, destination, identity, timeout, write).await
    }
}

impl<M: Message + Send + 'static, S: MessageSender<M>> MessageSender<M> for FaultySender<S> {
    type Error = SendError<S::Error>;

    async fn send(&self, destination: &str, message: M) -> Result<(), Self::Error> {
        self.send_within(destination, message, self.timeout).await
    }
}
