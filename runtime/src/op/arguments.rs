//! How generated code takes each parameter out of a [`Call`].

use std::sync::Arc;

use super::call::Call;
use super::context::Context;
use super::def::Op;
use super::list::{List, Reads};
use super::reader::Reader;
use super::typing::{Gives, Lends, Take};
use crate::model::failure::Failure;
use crate::model::value::wired;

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
