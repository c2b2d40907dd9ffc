//! What an op is to the library: its descriptor, how it is called, and what it sees of the run.
//!
//! Items that are `pub` here but missing from the crate's docs are for generated code.

mod arguments;
mod body;
mod call;
mod context;
pub(crate) mod cycle;
mod def;
mod describe;
mod estimate;
pub(crate) mod levels;

mod list;
mod options;
pub(crate) mod parts;
mod place;
mod port;
pub(crate) mod probe;
mod reader;
pub(crate) mod registry;
mod shape;
mod shared_map;
mod source;
mod span;
pub(crate) mod typing;
pub(crate) mod uses;
pub(crate) mod value_type;

pub(crate) use body::{Body, Work};

pub(crate) use call::{Attempted, Call, Element, Elements, Extras, FailedAttempt, Input};
pub use context::Context;
pub(crate) use context::Scope;
pub use def::{BROKEN, Function, Link, NoParams, Op, OpDef};

pub(crate) use estimate::Estimating;
pub(crate) use list::{AsSource, FanType, GatherType, ListType};
pub use list::{Gather, Gathered, List};
pub(crate) use options::{Options, RetryIf};
pub(crate) use place::Place;
pub(crate) use port::{Port, Pull};
pub use reader::{Reader, ReaderIter, ReaderStream};
pub use shape::{Lossy, LossyKind, Shape};
pub(crate) use shared_map::{SharedMap, Use};
pub use source::Outlet;
pub use span::Span;
pub(crate) use span::SpanSink;
pub use uses::Used;

pub(crate) use value_type::{ParamsType, ValueType};
