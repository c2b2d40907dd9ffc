//! The rules for an op's parameter and return types, as traits whose errors speak the user's words.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::sync::Arc;

use super::{Attempted, FailedAttempt, Op};
use crate::model::failure::Failure;
use crate::model::value::{BoxError, BoxFuture};

/// An output that a parameter `&P` can read.
#[diagnostic::on_unimplemented(
    message = "this parameter takes `&{P}`, but its dep gives `{Self}`",
    label = "the dep gives `{Self}`",
    note = "take `&{Self}`, or a reference to something that it borrows as; \
            to take a list's elements one by one, add `each = <dep>`"
)]
pub trait Lends<P: ?Sized> {
    /// The reference.
    fn lend(&self) -> &P;
}

#[diagnostic::do_not_recommend]
impl<T: Borrow<P>, P: ?Sized> Lends<P> for T {
    fn lend(&self) -> &P {
        self.borrow()
    }
}

/// An output that a parameter `P` can read by value.
#[diagnostic::on_unimplemented(
    message = "this parameter takes `{P}`, but its dep gives `{Self}`",
    label = "the dep gives `{Self}`",
    note = "take `&{Self}`, `Arc<{Self}>`, or `{Self}` for a clone; \
            after a branch, `Option<&{Self}>`"
)]
pub trait Gives<P> {
    /// How. It is a second step, so that a missing `Clone` gets a message of its own.
    type Way;
}

/// The parameter is a clone of the output.
pub enum Cloned {}

/// The parameter is an `Arc` of the output.
pub enum Shared {}

#[diagnostic::do_not_recommend]
impl<T> Gives<T> for T {
    type Way = Cloned;
}

#[diagnostic::do_not_recommend]
impl<T> Gives<Arc<T>> for T {
    type Way = Shared;
}

/// A way from an output `T` to a parameter `P`.
#[diagnostic::on_unimplemented(
    message = "a parameter of type `{P}` gets a clone of its dep's output, but `{T}` is not `Clone`",
    label = "would need a clone",
    note = "take `&{T}` or `Arc<{T}>` instead"
)]
pub trait Take<T, P> {
    /// The argument.
    fn take(output: Arc<T>) -> P;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> Take<T, T> for Cloned {
    fn take(output: Arc<T>) -> T {
        Arc::unwrap_or_clone(output)
    }
}

#[diagnostic::do_not_recommend]
impl<T> Take<T, Arc<T>> for Shared {
    fn take(output: Arc<T>) -> Arc<T> {
        output
    }
}

/// An element that a fan-out's parameter `&P` can read.
#[diagnostic::on_unimplemented(
    message = "under `each` this parameter takes one element, a `&{Self}`, not `&{P}`",
    label = "the list holds `{Self}`"
)]
pub trait LendsElement<P: ?Sized>: Borrow<P> {}

#[diagnostic::do_not_recommend]
impl<T: Borrow<P>, P: ?Sized> LendsElement<P> for T {}

/// Lends an element to the parameter of a fan-out.
pub fn lend_element<T: LendsElement<P>, P: ?Sized>(element: &T) -> &P {
    element.borrow()
}

/// Lends elements to a parameter `&[&P]`.
pub fn lend_elements<T: LendsElement<P>, P: ?Sized>(elements: Vec<&T>) -> Vec<&P> {
    elements.into_iter().map(T::borrow).collect()
}

/// The trait object of a `#[resource]` parameter.
#[diagnostic::on_unimplemented(
    message = "ops share a resource across threads, but `{Self}` is not `Send + Sync`",
    label = "not `Send + Sync`",
    note = "declare the trait as in `trait Chat: Send + Sync`"
)]
pub trait SharedObject: 'static {}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + ?Sized + 'static> SharedObject for T {}

/// The output of a guard.
#[diagnostic::on_unimplemented(
    message = "a guard must give `bool`, but this op gives `{Self}`",
    label = "used as a guard",
    note = "`when` and `unless` name an op that returns `bool`, or a `Result` of one"
)]
pub trait Guard {}

#[diagnostic::do_not_recommend]
impl Guard for bool {}

/// The error of an op.
#[diagnostic::on_unimplemented(
    message = "an op cannot fail with `{Self}`",
    label = "the error type is `{Self}`",
    note = "the error must convert into `Box<dyn Error + Send + Sync>`: \
            use a type that implements `Error`, a `String`, `anyhow::Error` or `opweave::BoxError`"
)]
pub trait OpError: Into<BoxError> {}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> OpError for E {}

/// Splits a return type into its value and its error. `FALLIBLE` comes from a probe, and so a
/// `Result` is known under any alias.
pub trait Returns<const FALLIBLE: bool> {
    /// What the op gives.
    type Value;
    /// What it fails with.
    type Error;

    /// The return value as a `Result`.
    fn split(self) -> Result<Self::Value, Self::Error>;
}

impl<T> Returns<false> for T {
    type Value = T;
    type Error = Infallible;

    fn split(self) -> Result<T, Infallible> {
        Ok(self)
    }
}

impl<T, E> Returns<true> for Result<T, E> {
    type Value = T;
    type Error = E;

    fn split(self) -> Result<T, E> {
        self
    }
}

/// Erases the types of what an op returned. `hold` comes from a probe.
pub fn finish<O: Op, E: OpError>(
    returned: Result<O::Output, E>,
    hold: Option<fn(E) -> Failure>,
    retry_if: Option<fn(&E) -> bool>,
) -> Attempted {
    finish_item::<O::Output, E>(returned, hold, retry_if)
}

/// Like [`finish`], for an item. That one takes its bounds from the op, so that an output which
/// does not meet them is reported only once.
pub fn finish_item<T: Send + Sync + 'static, E: OpError>(
    returned: Result<T, E>,
    hold: Option<fn(E) -> Failure>,
    retry_if: Option<fn(&E) -> bool>,
) -> Attempted {
    Ok(Arc::new(succeeded(returned, hold, retry_if)?))
}

/// Erases the type of an op's error alone.
pub fn succeeded<T, E: OpError>(
    returned: Result<T, E>,
    hold: Option<fn(E) -> Failure>,
    retry_if: Option<fn(&E) -> bool>,
) -> Result<T, FailedAttempt> {
    returned.map_err(|error| {
        let retry = retry_if.is_none_or(|retry_if| retry_if(&error));
        FailedAttempt::new(hold.unwrap_or(Failure::new)(error), retry)
    })
}

/// Boxes an op's future. This is where the compiler says that one is not `Send`.
pub fn op_future(
    future: impl Future<Output = Attempted> + Send + 'static,
) -> BoxFuture<'static, Attempted> {
    Box::pin(future)
}
