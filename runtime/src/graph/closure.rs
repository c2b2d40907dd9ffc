//! Closures as the bodies of nodes.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use foldhash::fast::FixedState;

use super::inputs::Feed;
use super::{Code, Inputs};
use crate::model::failure::Failure;
use crate::model::value::{BoxError, wired};
use crate::op::{Attempted, Body, Call, FailedAttempt, FanType, List, Outlet, Place, Work};

/// The closures of one call site. They are kept together because an allocation for each would be a
/// good part of what a trivial node costs.
struct Closures<I, F> {
    /// Each gets its inputs too, since they know the shape in which the values are wanted.
    closures: Vec<(I, F)>,
    location: &'static Location<'static>,
    fan: Option<fn() -> FanType>,
}

/// A place in the source, and the type of its closures: generic code has several at one place.
type Site = (usize, TypeId);

/// Which body holds the closures of each call site.
#[derive(Default)]
pub(super) struct Sites {
    bodies: HashMap<Site, u32, FixedState>,
    /// Most nodes are added in a loop.
    last: Option<(Site, u32)>,
}

impl Sites {
    /// Stores a closure. Gives its body, and its slot in that.
    #[inline]
    pub(super) fn add<I: Inputs, F: Fn(&I, &mut Call) -> Work + Send + Sync + 'static>(
        &mut self,
        code: &mut Code,
        closure: (I, F),
        location: &'static Location<'static>,
        fan: Option<fn() -> FanType>,
    ) -> (u32, u32) {
        let site = (std::ptr::from_ref(location).addr(), TypeId::of::<Closures<I, F>>());
        let body = match self.last {
            Some((last, body)) if last == site => body,
            _ => self.turn_to(site, code, &|| {
                Box::new(Closures::<I, F> { closures: Vec::with_capacity(1), location, fan })
            }),
        };
        let batch: &mut dyn Any = code.body_mut(body);
        let closures = &mut wired(batch.downcast_mut::<Closures<I, F>>()).closures;
        closures.push(closure);
        (body, closures.len() as u32 - 1)
    }

    fn turn_to(&mut self, site: Site, code: &mut Code, open: &dyn Fn() -> Box<dyn Body>) -> u32 {
        let body = *self.bodies.entry(site).or_insert_with(|| code.add_body(open()));
        self.last = Some((site, body));
        body
    }
}

impl<I: Inputs, F: Fn(&I, &mut Call) -> Work + Send + Sync + 'static> Body for Closures<I, F> {
    fn call(&self, slot: u32, call: &mut Call) -> Work {
        let (inputs, run) = &self.closures[slot as usize];
        run(inputs, call)
    }

    fn place(&self) -> Place<'static> {
        Place::Code { file: self.location.file(), line: self.location.line() }
    }

    fn fan(&self) -> Option<FanType> {
        self.fan.map(|fan| fan())
    }
}

#[inline]
pub(super) fn values<I: Inputs>(inputs: &I, call: &mut Call) -> I::Values {
    inputs.take(&mut Feed::new(call))
}

/// Calls `run` with the element of a fan-out, whose list is the first input.
pub(super) fn with_element<L: List, I: Inputs, R>(
    inputs: &I,
    call: &mut Call,
    run: impl FnOnce(&L::Element, I::Values) -> R,
) -> R {
    let (elements, mut feed) = (std::mem::take(&mut call.elements), Feed::new(call));
    let list = feed.next_input();
    run(wired(elements[0].1.of::<L>(&list)), inputs.take(&mut feed))
}

/// Calls `run` with the elements of a batch.
pub(super) fn with_batch<L: List, I: Inputs, R>(
    inputs: &I,
    call: &mut Call,
    run: impl FnOnce(&[&L::Element], I::Values) -> R,
) -> R {
    let (elements, mut feed) = (std::mem::take(&mut call.elements), Feed::new(call));
    let list = feed.next_input();
    let elements =
        Vec::from_iter(elements.iter().map(|(_, element)| wired(element.of::<L>(&list))));
    run(&elements, inputs.take(&mut feed))
}

/// Calls a source, and hands its items on.
pub(super) fn iterated<I: Inputs, S: IntoIterator<Item: Send + Sync + 'static>>(
    inputs: &I,
    call: &mut Call,
    run: impl FnOnce(I::Values) -> Result<S, BoxError>,
) -> Work {
    let outlet = Outlet::of(call);
    match run(values(inputs, call)) {
        Ok(items) => Work::Done(outlet.iter_blocking(items, |item| Ok(Arc::new(item)))),
        Err(error) => returned::<()>(Err(error)),
    }
}

fn erase<T: Send + Sync + 'static>(returned: Result<T, BoxError>) -> Attempted {
    match returned {
        Ok(value) => Ok(Arc::new(value)),
        Err(error) => Err(FailedAttempt::passing(Failure::holding(error))),
    }
}

pub(super) fn returned<T: Send + Sync + 'static>(returned: Result<T, BoxError>) -> Work {
    Work::Done(erase(returned))
}

pub(super) fn started<T: Send + Sync + 'static>(
    future: impl Future<Output = Result<T, BoxError>> + Send + 'static,
) -> Work {
    Work::Async(Box::pin(Erased { future }))
}

pin_project_lite::pin_project! {
    /// An `async` block around the future would be twice its size, and copy it on the first poll.
    struct Erased<F> {
        #[pin]
        future: F,
    }
}

impl<T: Send + Sync + 'static, F: Future<Output = Result<T, BoxError>>> Future for Erased<F> {
    type Output = Attempted;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Attempted> {
        self.project().future.poll(cx).map(erase)
    }
}
