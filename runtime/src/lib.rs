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
//! An **op** is an annotated function. A **node** is one use of an op in a workflow, an **item** is
//! one element of a node that fans out, and an **attempt** is one try at a node or an item.
//!
//! # Where to look
//!
//! | To | See |
//! |---|---|
//! | write an op | [`#[op]`](macro@op), [`Context`], [`Items`], [`Failure`] |
//! | set up and run a workflow | [`Workflow`], [`RunHandle`] |
//! | read the outcome | [`Run`], [`Error`], [`Report`] |
//! | make a graph at run time | [`Builder`] |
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
//! | `profiler` | the module `profiler`, `render::HtmlReport` and `#[messages]` |
//! | `full` | those four |
//! | `temporal` | the module `temporal`: the same ops on many machines |
//! | `test-util` | `Workflow::explore`: a workflow under many seeds of faults |

// Much of the core serves the features. With all of them on, nothing may be left over.
#![cfg_attr(not(all(feature = "full", feature = "temporal")), allow(dead_code))]

// Lets generated code name this crate from inside it.
extern crate self as opweave;

// The layers, from the bottom. Imports only point upward in this list.
#[cfg(any(feature = "journal", feature = "temporal"))]
mod codec;
mod data;
mod kind;
#[cfg(feature = "profiler")]
mod message;
mod states;
#[cfg(feature = "yaml")]
mod tree;

mod graph;
mod message_faults;
mod op;
mod registry;

mod schedule;

mod driver;
mod fault;
#[cfg(feature = "journal")]
pub mod journal;
mod report;
mod seam;

pub mod controller;
#[cfg(feature = "yaml")]
mod pipeline;
#[cfg(feature = "profiler")]
pub mod profiler;
pub mod render;
#[cfg(feature = "temporal")]
pub mod temporal;
mod workflow;

#[cfg(feature = "cli")]
pub mod cli;

pub use controller::{Controller, ControllerState};
pub use data::event::{Attempt, Event, EventKind, Wait};
pub use data::failure::{Failure, FailureKind};
pub use data::items::Items;
pub use data::name::NodeName;
pub use data::problem::{Problem, ProblemKind};
pub use data::record::{ItemCounts, NodeState, Origin};
pub use data::value::BoxError;
pub use fault::FaultPlan;
#[cfg(feature = "profiler")]
pub use fault::{FaultySender, MessageSender};
pub use graph::{Builder, Inputs, Node, NodeOptions, OptionOf, OutcomeOf, WithContext};
pub use kind::UnknownKind;
#[cfg(feature = "profiler")]
pub use message::{DecodeError, EncodeError, Message};
#[cfg(feature = "profiler")]
pub use message_faults::SendError;
pub use op::{Context, List, NoParams, Op, Span};
#[doc = include_str!("states.md")]
pub use opweave_macros::States;
#[cfg(feature = "profiler")]
#[doc = include_str!("message/messages.md")]
pub use opweave_macros::messages;
#[doc = include_str!("op/op.md")]
pub use opweave_macros::op;
#[cfg(feature = "profiler")]
pub use profiler::ProfilerControlClient;
pub use report::{CriticalPath, Error, ErrorKind, NodeReport, Report, Run};
pub use states::{IllegalTransition, StateKind};
#[cfg(feature = "temporal")]
pub use temporal::ClientConfig;
pub use workflow::{Canceller, Events, RunHandle, Targets, Workflow};
#[cfg(feature = "test-util")]
pub use workflow::{Counterexample, Exploration, ExploreError};

/// What generated code uses. It may change in any release, together with the macros.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::kind::parse_kind;
    #[cfg(feature = "profiler")]
    pub use crate::message::{
        key::{Key, Optional, Probe, WithoutDefault, key},
        read::MapReader,
        write::{MapWriter, encode},
    };
    pub use crate::registry::MessageKinds;
    pub use crate::states::{state_diagram, transition};

    /// For `#[op]`.
    pub mod op {
        pub use inventory;

        pub use crate::data::topology::EdgeKind;
        pub use crate::op::cycle::{closes_cycle, describe_cycle};
        pub use crate::op::probe::{Fallback, Probe};
        pub use crate::op::typing::{Returns, finish, finish_item, lend_element, op_future};
        pub use crate::op::{BROKEN, Entry, Gather, Gathered, Link, List, NoParams, Op, OpDef};
        pub use crate::registry::Registered;
    }
}
