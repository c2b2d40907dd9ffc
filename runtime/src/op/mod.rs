//! What an op is to the library: its descriptor, how it is called, and what it sees of the run.
//!
//! Items that are `pub` here but missing from the crate's docs are for generated code.

mod body;
mod call;
mod context;
pub(crate) mod cycle;
mod def;
mod estimate;
pub(crate) mod levels;
mod link;
mod list;
mod options;
pub(crate) mod parts;
mod port;
pub(crate) mod probe;
mod reader;
pub(crate) mod registry;
mod shape;
mod shared_map;
mod source;
mod span;
pub(crate) mod typing;
mod uses;

pub(crate) use body::{Body, Place, Work};

pub(crate) use call::{Attempted, Call, Element, Extras, FailedAttempt, Input, wired};
pub use context::Context;
pub(crate) use context::Scope;
pub use def::{Entry, OpDef};
pub(crate) use def::{ParamsType, ValueType};
pub(crate) use estimate::Estimating;
pub use link::{BROKEN, Link};
pub(crate) use list::{AsSource, FanType, GatherType, ListType};
pub use list::{Gather, Gathered, List};
pub(crate) use options::{Options, RetryIf};
pub(crate) use port::{Port, Pull};
pub use reader::{Reader, ReaderIter, ReaderStream};
pub use shape::{Lossy, LossyKind, Shape};
pub(crate) use shared_map::SharedMap;
#[cfg(feature = "journal")]
pub(crate) use shared_map::Use;
pub use source::Outlet;
pub use span::Span;
pub(crate) use span::SpanSink;
pub use uses::Used;
pub(crate) use uses::Uses;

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
