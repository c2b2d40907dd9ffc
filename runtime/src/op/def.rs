//! An op's type, its link and its descriptor. They are one whole, since each leads to the others.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::call::{Attempted, Call};
use super::estimate::Estimating;
use super::list::{FanType, GatherType, ListType};
use super::options::Options;
use super::place::Place;
use super::uses::Uses;
use super::value_type::{ParamsReader, ParamsType, ValueType};
use crate::model::edges::EdgeKind;
use crate::model::value::{BoxFuture, Type};

/// The type that [`#[op]`](macro@crate::op) adds beside a function, under the same name.
///
/// It names the op in `deps` and in calls such as [`Workflow::of`](crate::Workflow::of). Only the
/// macro implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an op",
    label = "not an op",
    note = "an op is a function with `#[op]` on it"
)]
pub trait Op: 'static {
    /// What its dependants read: the return value without its `Result`, or a list of those under `each`.
    type Output: Send + Sync + 'static;
    /// The type of its `#[params]` parameter, or [`NoParams`].
    type Params: Send + Sync + 'static;

    #[doc(hidden)]
    fn link() -> &'static Link;
}

/// The [`Op::Params`] of an op that has no `#[params]` parameter. It has no values.
#[derive(Debug)]
pub enum NoParams {}

/// An op's static node in the graph of all ops. Statics may refer to each other in a circle, which
/// constants may not, so a cycle compiles far enough to be reported in our own words.
///
/// Two links are equal if they are the same static.
pub struct Link {
    /// The default id of its node.
    pub name: &'static str,
    /// Its module.
    pub module: &'static str,
    /// Its file.
    pub file: &'static str,
    /// Its line.
    pub line: u32,
    /// Its place in a total order of all ops. See [`Link::order`].
    pub order: u128,
    /// Its deps as declared, then its guards.
    pub deps: &'static [&'static Link],
    /// The positions in `deps` of the lists that it fans out over.
    pub each: &'static [usize],
    /// Those of the lists that it gathers.
    pub gather: &'static [usize],
    /// Each item gives any number of elements.
    pub flatten: bool,
    /// Its own options or return type make its output an `Items`.
    pub items: bool,
    /// It is a cleanup.
    pub always: bool,
    /// Everything else about it.
    pub describe: fn() -> OpDef,
}

/// The link of an op whose attribute has an error, so that its dependants have none. No program
/// that names it compiles.
pub static BROKEN: Link = Link {
    name: "",
    module: "",
    file: "",
    line: 0,
    order: 0,
    deps: &[],
    each: &[],
    gather: &[],
    flatten: false,
    items: false,
    always: false,
    describe: || unreachable!("an op with a compile error cannot run"),
};

impl Link {
    /// Orders ops by module, then by `position`, which the macro makes from the place in the source
    /// and the name, and which fits in 96 bits. The low 32 bits serve as a hash.
    pub const fn order(module: &str, position: u128) -> u128 {
        let bytes = module.as_bytes();
        let (mut hash, mut at) = (0x811c_9dc5_u32, 0);
        while at < bytes.len() {
            hash = (hash ^ bytes[at] as u32).wrapping_mul(0x0100_0193);
            at += 1;
        }
        ((hash as u128) << 96 | position) ^ hash as u128
    }

    pub(crate) fn place(&self) -> Place<'static> {
        Place::Code { file: self.file, line: self.line }
    }
}

impl PartialEq for Link {
    fn eq(&self, other: &Link) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Link {}

impl Hash for Link {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.module, self.name)
    }
}

/// The generated code that calls the function.
#[derive(Clone, Copy)]
pub enum Function {
    /// For an `async fn`.
    Async(fn(Call) -> BoxFuture<'static, Attempted>),
    /// For a plain `fn`.
    Blocking(fn(Call) -> Attempted),
}

impl Function {
    /// For an op without a body.
    pub const INPUT: Function =
        Function::Async(|_| unreachable!("a run without its inputs is refused"));
}

/// A parameter that reads a dep. A fan-out has one for its list even if the function ignores it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct InputDef {
    /// Without leading underscores.
    pub(crate) name: &'static str,
    pub(crate) dep: &'static Link,
    pub(crate) kind: EdgeKind,
}

impl InputDef {
    /// The output type of the declared dep, which any other source must have too.
    pub(crate) fn ty(&self) -> Type {
        (self.dep.describe)().output.ty
    }
}

/// All that is known of an op.
pub struct OpDef {
    pub(crate) link: &'static Link,
    /// Its doc comment.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) doc: &'static str,
    /// A hash of the function's tokens, without comments or formatting. Journals of format 1 recorded it.
    #[cfg_attr(not(feature = "journal"), allow(dead_code))]
    pub(crate) code: u128,
    /// A hash of the function and of all that it can reach in the source. Without a feature that
    /// stores results it is `code`.
    pub(crate) reach: u128,
    /// `None` without the option, and `Some` for `uses = []`.
    pub(crate) uses: Option<Uses>,
    pub(crate) entry: Function,
    pub(crate) output: ValueType,
    pub(crate) inputs: Vec<InputDef>,
    /// `When` and `Unless` edges.
    pub(crate) guards: Vec<(&'static Link, EdgeKind)>,
    pub(crate) fan: Option<FanType>,
    /// After the list of `fan`, the others that its items take elements from, in the order of its inputs.
    pub(crate) further_lists: Vec<ListType>,
    /// How its items are put together, if its code gives them one by one.
    pub(crate) source: Option<GatherType>,
    /// One element of what it gives, if it can be a source or has `flatten`.
    pub(crate) element: Option<ValueType>,
    /// One element of what its `Reader` reads.
    pub(crate) element_read: Option<ValueType>,
    /// Works out `cost` and `key`.
    pub(crate) estimate: Option<fn(&Call, &mut Estimating)>,
    /// The names in `cost(..)`.
    pub(crate) units: &'static [&'static str],
    /// It has a `Reader` of elements that are not `Clone`.
    pub(crate) reads_originals: bool,
    /// It has no body, so its output has to be provided. It can be read from text if its type can.
    pub(crate) input: Option<Option<ParamsReader>>,
    pub(crate) params: Option<ParamsType>,
    pub(crate) resources: Vec<Type>,
    pub(crate) context: bool,
    pub(crate) options: Options,
}

impl OpDef {
    /// Whether it runs on the async threads.
    pub(crate) fn is_async(&self) -> bool {
        matches!(self.entry, Function::Async(_))
    }

    /// The deps as declared that are neither read nor guards.
    pub(crate) fn order_only(&self) -> impl Iterator<Item = &'static Link> {
        self.link.deps.iter().copied().filter(|&dep| {
            self.inputs.iter().all(|input| input.dep != dep)
                && self.guards.iter().all(|&(guard, _)| guard != dep)
        })
    }

    /// The edges as declared, inputs first.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (&'static Link, EdgeKind)> {
        let inputs = self.inputs.iter().map(|input| (input.dep, input.kind));
        inputs
            .chain(self.order_only().map(|dep| (dep, EdgeKind::Order)))
            .chain(self.guards.iter().copied())
    }
}
