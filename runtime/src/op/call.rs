//! What goes into one attempt, and what comes out.

use std::any::{Any, type_name};
use std::sync::Arc;

use super::typing::{Gives, Lends, Take};
use super::{Context, List, Op};
use crate::model::failure::{Failure, FailureKind};
use crate::model::value::Value;

/// How a dep ended.
pub(crate) type Input = Result<Value, Failure>;

/// What an attempt comes back with.
pub(crate) type Attempted = Result<Value, FailedAttempt>;

/// A failed attempt.
#[derive(Debug)]
pub struct FailedAttempt {
    pub(crate) failure: Failure,
    /// Whether it may be tried again, if retries are left.
    pub(crate) retry: bool,
}

impl FailedAttempt {
    pub(crate) fn fatal(failure: Failure) -> FailedAttempt {
        FailedAttempt { failure, retry: false }
    }

    pub(crate) fn passing(failure: Failure) -> FailedAttempt {
        FailedAttempt { failure, retry: true }
    }

    /// Whoever interrupted the attempt has a verdict on it already, and ignores this one.
    pub(crate) fn interrupted() -> FailedAttempt {
        FailedAttempt::fatal(Failure::with_kind(FailureKind::Cancelled, "interrupted"))
    }
}

/// The arguments of one attempt.
///
/// The methods panic if a value is missing or of another type. Validation rules that out, and they
/// run inside the attempt, where a panic is a failure of the node.
#[derive(Default)]
pub struct Call {
    /// One per edge that reads, in order.
    pub(crate) inputs: Vec<Input>,
    /// Under `each`: which element. The input is the whole list, or just that element.
    pub(crate) item: Option<usize>,
    pub(crate) extras: Option<Box<Extras>>,
}

/// What only some nodes ask for.
pub(crate) struct Extras {
    pub(crate) params: Option<Value>,
    pub(crate) resources: Arc<[Value]>,
    /// Only for code that takes one.
    pub(crate) context: Option<Context>,
}

#[track_caller]
pub(crate) fn wired<T>(value: Option<T>) -> T {
    value.unwrap_or_else(|| panic!("opweave wired no `{}` to this node", type_name::<T>()))
}

impl Call {
    fn output<O: Op>(&self, slot: usize) -> Result<&O::Output, &Failure> {
        self.inputs[slot].as_ref().map(|value| wired(value.downcast_ref()))
    }

    /// For a parameter `&P`.
    pub fn lent<O: Op<Output: Lends<P>>, P: ?Sized>(&self, slot: usize) -> &P {
        wired(self.output::<O>(slot).ok()).lend()
    }

    /// For a parameter `Option<&P>`.
    pub fn optional<O: Op<Output: Lends<P>>, P: ?Sized>(&self, slot: usize) -> Option<&P> {
        self.outcome::<O, P>(slot).ok()
    }

    /// For a parameter `Result<&P, &Failure>`.
    pub fn outcome<O: Op<Output: Lends<P>>, P: ?Sized>(&self, slot: usize) -> Result<&P, &Failure> {
        self.output::<O>(slot).map(Lends::lend)
    }

    /// For a parameter `P` or `Arc<_>`.
    pub fn given<O: Op<Output: Gives<P, Way: Take<O::Output, P>>>, P>(&self, slot: usize) -> P {
        let value = wired(self.inputs[slot].as_ref().ok());
        <O::Output as Gives<P>>::Way::take(wired(Arc::clone(value).downcast().ok()))
    }

    /// The element of a fan-out.
    pub fn element<L: List>(&self, slot: usize) -> &L::Element {
        let input: &dyn Any = &**wired(self.inputs[slot].as_ref().ok());
        wired(match input.downcast_ref::<L>() {
            Some(list) => self.item.and_then(|item| list.element(item)?.ok()),
            None => input.downcast_ref(),
        })
    }

    fn extras(&self) -> &Extras {
        wired(self.extras.as_deref())
    }

    /// For a `#[params]` parameter.
    pub fn params<O: Op>(&self) -> &O::Params {
        wired(self.extras().params.as_ref().and_then(|params| params.downcast_ref()))
    }

    /// For a `#[resource]` parameter.
    pub fn resource<R: 'static>(&self) -> &R {
        wired(self.extras().resources.iter().find_map(|resource| resource.downcast_ref()))
    }

    /// For a `#[context]` parameter.
    pub fn context(&self) -> &Context {
        wired(self.extras().context.as_ref())
    }
}
