//! Closures as the bodies of nodes.

use std::any::Any;
use std::panic::Location;
use std::sync::{Arc, OnceLock};

use super::Inputs;
use super::inputs::Feed;
use crate::data::failure::Failure;
use crate::data::value::BoxError;
use crate::op::{Attempted, Body, Call, Called, FanType, Fault, List, Place, wired};

/// The closures of one call site. They are kept together because an allocation for each would be a
/// good part of what a trivial node costs.
struct Batch<I, F> {
    /// Each gets its inputs too, since they know the shape in which the values are wanted.
    closures: Box<[OnceLock<(I, F)>]>,
    location: &'static Location<'static>,
    fan: Option<fn() -> FanType>,
}

/// The batches that are being filled, the latest last.
#[derive(Default)]
pub(super) struct Batches(Vec<(Arc<dyn Any + Send + Sync>, usize)>);

impl Batches {
    /// How many call sites may take turns and still share batches.
    const OPEN: usize = 8;
    const LARGEST: usize = 512;

    /// Stores a closure. Gives its body, and its slot in that.
    pub(super) fn add<I: Inputs, F: Fn(&I, &mut Call) -> Called + Send + Sync + 'static>(
        &mut self,
        closure: (I, F),
        location: &'static Location<'static>,
        fan: Option<fn() -> FanType>,
    ) -> (Arc<dyn Body>, u32) {
        let is_here = |batch: &&Batch<I, F>| std::ptr::eq(batch.location, location);
        let own = self.0.iter().enumerate().rev().find_map(|(at, (batch, used))| {
            Some((at, *used, batch.downcast_ref().filter(is_here)?.closures.len()))
        });
        let at = match own {
            Some((at, used, size)) if used < size => at,
            full => {
                if full.is_some() || self.0.len() == Self::OPEN {
                    self.0.remove(full.map_or(0, |(at, ..)| at));
                }
                let size = full.map_or(1, |(_, _, size)| (size * 2).min(Self::LARGEST));
                let closures = std::iter::repeat_with(OnceLock::new).take(size).collect();
                self.0.push((Arc::new(Batch::<I, F> { closures, location, fan }), 0));
                self.0.len() - 1
            }
        };
        let (batch, used) = &mut self.0[at];
        let batch = wired(Arc::clone(batch).downcast::<Batch<I, F>>().ok());
        let slot = std::mem::replace(used, *used + 1);
        batch.closures[slot].get_or_init(|| closure);
        (batch, slot as u32)
    }
}

impl<I: Inputs, F: Fn(&I, &mut Call) -> Called + Send + Sync> Body for Batch<I, F> {
    fn call(&self, slot: u32, call: &mut Call) -> Called {
        let (inputs, run) = wired(self.closures[slot as usize].get());
        run(inputs, call)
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
