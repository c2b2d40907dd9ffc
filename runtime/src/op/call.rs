//! What goes into one attempt, and what comes out.

use std::sync::Arc;

use super::context::Context;
use super::list::List;
use super::port::Port;
use crate::model::failure::{Failure, FailureKind};
use crate::model::few::Few;
use crate::model::value::{Value, wired};

/// How a dep ended.
pub(crate) type Input = Result<Value, Failure>;

/// What an attempt comes back with.
pub(crate) type Attempted = Result<Value, FailedAttempt>;

/// A failed attempt. It is boxed so that an `Attempted` fits into two registers.
#[derive(Debug)]
pub struct FailedAttempt(Box<(Failure, bool)>);

impl FailedAttempt {
    /// `retry` says whether it may be tried again, if retries are left.
    pub(crate) fn new(failure: Failure, retry: bool) -> FailedAttempt {
        FailedAttempt(Box::new((failure, retry)))
    }

    pub(crate) fn fatal(failure: Failure) -> FailedAttempt {
        FailedAttempt::new(failure, false)
    }

    pub(crate) fn passing(failure: Failure) -> FailedAttempt {
        FailedAttempt::new(failure, true)
    }

    pub(crate) fn failure(&self) -> &Failure {
        &self.0.0
    }

    /// What it was made of.
    pub(crate) fn into_parts(self) -> (Failure, bool) {
        *self.0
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
    pub(crate) elements: Elements,
    pub(crate) extras: Option<Arc<Extras>>,
}

/// What items read of the lists among their inputs, item by item, each with the number of its input.
pub(crate) type Elements = Few<(usize, Element)>;

/// One element of an input.
#[derive(Clone)]
pub(crate) enum Element {
    /// Of a whole list.
    At(usize),
    /// Of a stream.
    Own(Value),
}

impl Element {
    /// `None` for a position that has failed.
    pub(crate) fn of<'a, L: List>(&'a self, list: &'a Input) -> Option<&'a L::Element> {
        match self {
            Element::At(position) => {
                wired(list.as_ref().ok()?.downcast_ref::<L>()).element(*position)?.ok()
            }
            Element::Own(value) => Some(wired(value.downcast_ref())),
        }
    }
}

/// What only some nodes ask for.
pub(crate) struct Extras {
    pub(crate) params: Option<Value>,
    pub(crate) resources: Arc<[Value]>,
    /// Only for code that takes one.
    pub(crate) context: Option<Context>,
    /// Only for a source or a reader.
    pub(crate) port: Option<Arc<dyn Port>>,
}

impl Call {
    pub(super) fn port(&self) -> &Arc<dyn Port> {
        wired(self.extras().port.as_ref())
    }

    /// Whether it holds none of the run's values.
    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        self.inputs.is_empty() && self.elements.is_empty()
    }

    pub(super) fn extras(&self) -> &Extras {
        wired(self.extras.as_deref())
    }
}
