//! Workflows from annotated functions.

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
mod journal;
mod report;
mod seam;

mod controller;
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

pub use controller::{
    Controller, ControllerError, ControllerHandle, ControllerState, ControllerStateKind,
    ControllerTransition, ElasticScaling, FailureLimits, FailurePolicy, FixedScaling, GroupFailure,
    GroupPhase, LocalGroup, RunAttempt, ScalingDecision, ScalingPolicy, WorkerGroup,
};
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
#[cfg(feature = "journal")]
pub use journal::{
    Journal, JournalError, JournalErrorKind, JournalNode, JournalRun, Pruned, RunStatus,
};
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
