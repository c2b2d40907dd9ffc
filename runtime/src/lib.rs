//! Workflows from ordinary Rust functions: checked by the compiler, run concurrently on tokio.
//!
//! ```
//! use opweave::{Workflow, op};
//!
//! #[op]
//! async fn users() -> Vec<String> {
//!     vec!["ada".into(), "grace".into()]
//! }
//!
//! #[op(retries = 3, timeout = "30s")]
//! async fn orders() -> Result<Vec<u32>, std::io::Error> {
//!     Ok(vec![20, 22])
//! }
//!
//! #[op(deps = [users, orders])]
//! fn summary(users: &[String], orders: &[u32]) -> String {
//!     format!("{} users spent {}", users.len(), orders.iter().sum::<u32>())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), opweave::Error> {
//!     let run = Workflow::of::<summary>().run().await?;
//!     assert_eq!(run.output::<summary>()?, "2 users spent 42");
//!     Ok(())
//! }
//! ```
//!
//! # Words
//!
//! | Word | Means |
//! |---|---|
//! | op | a function with `#[op]` on it |
//! | node | one use of an op, or of a closure, in a workflow. Its **id** is the op's name unless it is given another |
//! | dep | a node that another one runs after, and may read |
//! | item | one element of a node that fans out over a list |
//! | stream | a list whose items flow on one by one: from a **source**, through **stages**, to a **reader** |
//! | attempt | one try at a node or an item |
//! | settled | has reached its final [`NodeState`] |
//! | guard | a dep whose `bool` says whether a node runs or is skipped |
//! | cleanup | an op that says `always` |
//! | lease | an output that a cleanup takes, to release it |
//! | pool | the limits of one provider, which the ops that name it keep to together |
//! | child | a workflow that an op runs with [`Context::run`] |
//! | target | a node that the run is for. Its output is **kept** for the caller; others are dropped after their last reader |
//! | slot | room for one attempt, among the workflow's `max_workers` or in a pool |
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | write an op | [`#[op]`](macro@op), [`Context`], [`Items`], [`Reader`], [`Failure`] |
//! | set up and run a workflow | [`Workflow`], [`Pool`], [`RunHandle`] |
//! | read the outcome | [`Run`], [`Error`], [`Report`] |
//! | make a graph at run time | [`builder`] |
//! | test against failures | [`FaultPlan`] |
//! | restart and resize a run | [`controller`] |
//! | draw a graph | [`render`] |
//! | declare a state machine | [`States`] |
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `yaml` | `Workflow::from_yaml`: pipeline files |
//! | `cli` | the module `cli`: a command line for your binary. Includes `yaml` |
//! | `journal` | `Workflow::journal` and the module `journal`: resume and cache, in one SQLite file |
//! | `messages` | `#[messages]` and the module `message` |
//! | `profiler` | the module `profiler` and `render::HtmlReport`; it turns on `messages` |
//! | `full` | those five |
//! | `temporal` | the module `temporal`: the same ops on many machines |
//! | `test-util` | the module `explore`: a workflow under many seeds of faults |
//!
//! The API names three other crates: serde 1, futures-core 0.3 for [`Events`], and clap 4 for
//! `cli::Args`. With `temporal`, the plain enums of a report implement serde's traits, in snake case.

#![cfg_attr(docsrs, feature(doc_cfg))]

// Lets generated code name this crate from inside it.
extern crate self as opweave;

// `docs/architecture.md` gives the order in which these may import each other.
#[cfg(feature = "cli")]
pub mod cli;
mod config;
pub mod controller;
mod encoding;
// The engine knows no features, and answers questions that only some of them ask.
#[cfg_attr(not(all(feature = "full", feature = "temporal")), allow(dead_code, unused_imports))]
mod engine;
mod exec;
mod graph;
mod host;
mod model;
mod observe;
mod op;
mod report;
mod store;
#[cfg(feature = "temporal")]
pub mod temporal;
mod workflow;

#[cfg(feature = "profiler")]
pub use observe::profiler;
pub use observe::render;
#[cfg(feature = "journal")]
pub use store::journal;

#[doc(no_inline)]
pub use controller::Controller;
pub use exec::fault::FaultPlan;
pub use host::local::drain;
pub use model::event::{Attempt, Event, EventKind, Wait};
pub use model::failure::{Failure, FailureKind};
pub use model::items::Items;
pub use model::kind::UnknownKind;
pub use model::name::NodeId;
pub use model::pool::Amount;
pub use model::problem::{Problem, ProblemKind};
pub use model::record::{FailedItem, ItemCounts, NodeState, Origin};
pub use model::rerun::{RerunKind, RerunReason};
pub use model::states::{IllegalTransition, StateKind};
pub use model::value::BoxError;
pub use op::{Context, NoParams, Op, Reader, Span};
#[doc = include_str!("model/states.md")]
pub use opweave_macros::States;
#[cfg(feature = "messages")]
#[doc = include_str!("encoding/msgpack/messages.md")]
pub use opweave_macros::messages;
#[doc = include_str!("op/op.md")]
pub use opweave_macros::op;
#[cfg(feature = "profiler")]
#[doc(no_inline)]
pub use profiler::ProfilerControlClient;
pub use report::{
    ChildReport, CriticalPath, DryRun, DryRunNode, Error, ErrorKind, NodeReport, Report, Run,
    Verdict,
};
#[cfg(feature = "temporal")]
#[doc(no_inline)]
pub use temporal::ClientConfig;
pub use workflow::{Canceller, Events, IntoPool, Pool, RunHandle, Targets, Workflow};

/// Workflows of closures, for graphs that are known only at run time. Start at [`Builder`](builder::Builder).
pub mod builder {
    pub use crate::graph::{Builder, Inputs, Node, NodeOptions, OptionOf, OutcomeOf, WithContext};
    pub use crate::op::List;
}

/// A workflow under many seeds of failures and delays, from [`Workflow::explore`]. It needs the
/// feature `test-util`.
#[cfg(feature = "test-util")]
pub mod explore {
    pub use crate::workflow::{Counterexample, Exploration, ExploreError};
}

/// What a [`Reader`] can be turned into.
pub mod reader {
    pub use crate::op::{ReaderIter, ReaderStream};
}

/// The iterators of [`Items`].
pub mod items {
    pub use crate::model::items::{IntoIter, Iter};
}

/// What goes with [`#[messages]`](macro@messages): its trait and errors, and sending with faults. It
/// needs the feature `messages`.
#[cfg(feature = "messages")]
pub mod message {
    pub use crate::encoding::msgpack::{DecodeError, EncodeError, Message};
    pub use crate::exec::fault::messages::SendError;
    pub use crate::exec::fault::{FaultySender, MessageSender};
}

#[doc(hidden)]
pub mod __private;
