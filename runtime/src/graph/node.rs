//! How a graph keeps its nodes: a small row for each, which points into the code that they share.

use std::num::NonZeroU32;

use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::topology::Class;
use crate::op::{
    Body, Call, Estimating, FanType, GatherType, ListType, OpDef, Options, Outlet, Place, Work,
};

/// The bodies and options of a graph's nodes.
#[derive(Default)]
pub(super) struct Code {
    bodies: Vec<Box<dyn Body>>,
    options: Vec<Options>,
}

/// One node. It owns nothing, so a huge graph is cheap to build and to drop.
#[derive(Clone, Copy)]
pub(super) struct Row {
    /// From [`Code::add_body`].
    pub(super) body: u32,
    /// Which of the body's closures it is.
    pub(super) slot: u32,
    /// One more than the position of its options, unless it has those of its body.
    pub(super) options: Option<NonZeroU32>,
    pub(super) class: Class,
    /// Its calls need params, resources, a context or a port.
    pub(super) extras: bool,
    pub(super) context: bool,
    /// It is a closure that neither fans out nor has options, so there is nothing to check.
    pub(super) bare: bool,
}

impl Row {
    pub(super) fn not_bare(rows: &[Row]) -> Vec<NodeIndex> {
        NodeIndex::all(rows.len())
            .zip(rows)
            .filter(|(_, row)| !row.bare)
            .map(|(node, _)| node)
            .collect()
    }
}

impl Code {
    pub(super) fn add_body(&mut self, body: Box<dyn Body>) -> u32 {
        self.bodies.push(body);
        self.bodies.len() as u32 - 1
    }

    #[inline]
    pub(super) fn body_mut(&mut self, body: u32) -> &mut dyn Body {
        &mut *self.bodies[body as usize]
    }

    /// Options that belong to this node alone. They begin as a copy of its body's.
    pub(super) fn options_mut(&mut self, row: &mut Row) -> &mut Options {
        row.bare = false;
        let position = row.options.get_or_insert_with(|| {
            let own = self.bodies[row.body as usize].options().clone();
            self.options.push(own);
            NonZeroU32::MIN.saturating_add(self.options.len() as u32 - 1)
        });
        &mut self.options[position.get() as usize - 1]
    }

    #[inline]
    pub(super) fn node<'a>(&'a self, row: &'a Row) -> NodeDef<'a> {
        NodeDef { code: self, row }
    }
}

/// One node's code and options.
#[derive(Clone, Copy)]
pub(crate) struct NodeDef<'a> {
    code: &'a Code,
    row: &'a Row,
}

impl<'a> NodeDef<'a> {
    #[inline]
    fn body(self) -> &'a dyn Body {
        &*self.code.bodies[self.row.body as usize]
    }

    /// Makes one attempt. This runs the user's code, which may panic.
    #[inline]
    pub(crate) fn call(self, call: &mut Call) -> Work {
        let streamed = || self.options().as_source?.split.filter(|_| self.options().policy.stream);
        match self.row.extras.then(streamed).flatten() {
            Some(split) => Outlet::of(call).after(self.body().call(self.row.slot, call), split),
            None => self.body().call(self.row.slot, call),
        }
    }

    pub(crate) fn class(self) -> Class {
        self.row.class
    }

    /// Whether its calls need params, resources, a context or a port.
    pub(crate) fn needs_extras(self) -> bool {
        self.row.extras
    }

    pub(crate) fn takes_context(self) -> bool {
        self.row.context
    }

    /// Whether it is a closure that neither fans out nor has options.
    pub(super) fn is_bare(self) -> bool {
        self.row.bare
    }

    pub(crate) fn options(self) -> &'a Options {
        match self.row.options {
            Some(position) => &self.code.options[position.get() as usize - 1],
            None => self.body().options(),
        }
    }

    /// Its list and its items, if it fans out.
    pub(crate) fn fan(self) -> Option<FanType> {
        self.body().fan()
    }

    /// Whether it has items, and its output is an `Items`.
    pub(crate) fn gives_items(self) -> bool {
        let is_tolerant = self.options().policy.max_failed_items.is_some();
        self.gather().is_some() && (is_tolerant || self.fan().is_some_and(|fan| fan.over_items))
    }

    /// The lists that its items take elements from, in the order of its inputs.
    pub(crate) fn lists(self) -> impl Iterator<Item = ListType> + use<'a> {
        let further = self.op().into_iter().flat_map(|op| op.further_lists.iter().copied());
        self.fan().map(|fan| fan.list).into_iter().chain(further)
    }

    /// How its output is made of single elements, if it fans out or is a source.
    pub(crate) fn gather(self) -> Option<GatherType> {
        let listed =
            || Some(self.options().as_source.filter(|_| self.options().policy.stream)?.output);
        self.fan().map(|fan| fan.output).or_else(|| self.op()?.source).or_else(listed)
    }

    /// Whether it gives its items one by one, be they passed on that way or, under `stream: false`, whole.
    pub(crate) fn is_source(self) -> bool {
        self.options().policy.stream || self.op().is_some_and(|op| op.source.is_some())
    }

    pub(crate) fn has_reader(self) -> bool {
        self.op().is_some_and(|op| op.inputs.iter().any(|input| input.kind == EdgeKind::Reader))
    }

    pub(crate) fn has_port(self) -> bool {
        self.is_source() || self.has_reader()
    }

    /// Whether it has a `cost` or a `key`.
    pub(crate) fn is_estimated(self) -> bool {
        self.op().is_some_and(|op| op.estimate.is_some())
    }

    /// Works out its `cost` and `key`. This runs the user's code, which may panic.
    pub(crate) fn estimate(self, call: &Call, into: &mut Estimating) {
        if let Some(estimate) = self.op().and_then(|op| op.estimate) {
            estimate(call, into);
        }
    }

    /// The descriptor, if it is an op.
    #[inline]
    pub(crate) fn op(self) -> Option<&'a OpDef> {
        if self.row.bare { None } else { self.body().op() }
    }

    /// Its stage in a pipeline file, else its code.
    pub(crate) fn place(self) -> Place<'a> {
        self.options().place.as_deref().map_or_else(|| self.body().place(), Place::File)
    }
}
