//! Closures as the bodies of nodes.

use std::panic::Location;
use std::sync::Arc;

use super::Inputs;
use super::inputs::Feed;
use crate::data::failure::Failure;
use crate::data::value::BoxError;
use crate::op::{Attempted, Body, Call, Called, FanType, Fault, List, Place, wired};

/// `run` gets the inputs too, since they know the shape in which the values are wanted.
pub(super) struct Closure<I, F> {
    pub(super) inputs: I,
    pub(super) run: F,
    pub(super) location: &'static Location<'static>,
    pub(super) fan: Option<fn() -> FanType>,
}

impl<I: Inputs, F: Fn(&I, &mut Call) -> Called + Send + Sync> Body for Closure<I, F> {
    fn call(&self, call: &mut Call) -> Called {
        (self.run)(&self.inputs, call)
    }

    fn place(&self) -> Place<'static> {
        Place::Code { file: self.location.file(), line: self.location.line() }
    }

    fn fan(&self) -> Option<FanType> {
        self.fan.map(|fan| fan())
    }
}

pub(super) fn values<I: Inputs>(inputs: &I, call: &mut Call) -> I::Values {
    inputs.take(&mut Feed::new(call))
}

/// Calls `run` with the element of a fan-out, whose list is the first input.
pub(super) fn with_element<L: List, I: Inputs, R>(
    inputs: &I,
    call: &mut Call,
    run: impl FnOnce(&L::Element, I::Values) -> R,
) -> R {
    let (item, mut feed) = (call.item, Feed::new(call));
    let list = wired(feed.next::<L>().ok());
    run(wired(item.and_then(|item| list.element(item)?.ok())), inputs.take(&mut feed))
}

fn erase<T: Send + Sync + 'static>(returned: Result<T, BoxError>) -> Attempted {
    match returned {
        Ok(value) => Ok(Arc::new(value)),
        Err(error) => Err(Fault::passing(Failure::holding(error))),
    }
}

pub(super) fn returned<T: Send + Sync + 'static>(returned: Result<T, BoxError>) -> Called {
    Called::Returned(erase(returned))
}

pub(super) fn started<T: Send + Sync + 'static>(
    future: impl Future<Output = Result<T, BoxError>> + Send + 'static,
) -> Called {
    Called::Started(Box::pin(async move { erase(future.await) }))
}
