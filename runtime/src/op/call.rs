//! What goes into one attempt, and what comes out.

use std::any::type_name;
use std::sync::Arc;

use super::Op;
use super::context::Context;
use super::list::{List, Reads};
use super::port::Port;
use super::reader::Reader;
use super::typing::{Gives, Lends, Take};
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
    /// What its items read of the lists among those, item by item, each with the number of its input.
    pub(crate) elements: Vec<(usize, Element)>,
    pub(crate) extras: Option<Box<Extras>>,
}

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
        wired(self.each_element::<L>(slot).next())
    }

    /// The elements of a batch, or those that an item gathers.
    pub fn elements<L: List>(&self, slot: usize) -> Vec<&L::Element> {
        self.each_element::<L>(slot).collect()
    }

    fn each_element<L: List>(&self, slot: usize) -> impl Iterator<Item = &L::Element> {
        let own = self.elements.iter().filter(move |(own, _)| *own == slot);
        own.filter_map(move |(_, element)| element.of::<L>(&self.inputs[slot]))
    }

    /// For a parameter `Reader<T>`. The list leaves the call, so that the reader may be its last holder.
    /// `copy` clones an element, if it can be.
    #[expect(
        clippy::extra_unused_type_parameters,
        reason = "its bound checks the type of the list"
    )]
    pub fn reader<O: Op<Output: Reads<T>>, T: Send + Sync + 'static>(
        &mut self,
        slot: usize,
        copy: Option<fn(&T) -> T>,
    ) -> Reader<T> {
        let list = std::mem::replace(&mut self.inputs[slot], Ok(Arc::new(())));
        Reader::new(&wired(list.ok()), self.port(), copy)
    }

    pub(super) fn port(&self) -> &Arc<dyn Port> {
        wired(self.extras().port.as_ref())
    }

    /// Whether it holds none of the run's values.
    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        self.inputs.is_empty() && self.elements.is_empty()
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

    /// For a `#[resource]` parameter that is a trait object.
    pub fn resource_dyn<R: ?Sized + 'static>(&self) -> &R {
        self.resource::<Arc<R>>()
    }

    /// For a `#[context]` parameter.
    pub fn context(&self) -> &Context {
        wired(self.extras().context.as_ref())
    }
}
