//! Workflows from annotated functions.

// Lets generated code name this crate from inside it.
extern crate self as opweave;

mod data;
mod kind;
#[cfg(feature = "profiler")]
mod message;
mod message_faults;
#[cfg(feature = "profiler")]
pub mod profiler;
mod states;

#[cfg(any(feature = "journal", feature = "temporal"))]
mod codec;
// Lets generated code name this crate from inside it.
extern crate self as opweave;

mod controller;
mod data;
mod kind;
mod message_faults;
mod states;

pub use controller::{
    Controller, ControllerError, ControllerHandle, ControllerState, ControllerStateKind,
    ControllerTransition, ElasticScaling, FailureLimits, FailurePolicy, FixedScaling, GroupFailure,
    GroupPhase, RunAttempt, ScalingDecision, ScalingPolicy, WorkerGroup,
};
pub use kind::UnknownKind;
pub use message_faults::SendError;
#[doc = include_str!("states.md")]
pub use opweave_macros::States;
#[cfg(feature = "profiler")]
#[doc = include_str!("message/messages.md")]
pub use opweave_macros::messages;
pub use states::{IllegalTransition, StateKind};
#[cfg(feature = "profiler")]
pub use {
    message::{DecodeError, EncodeError, Message},
    profiler::ProfilerControlClient,
};
pub use states::{IllegalTransition, StateKind};

#[doc(hidden)]
pub mod __private {
    pub use crate::kind::parse_kind;
    #[cfg(feature = "profiler")]
    pub use crate::message::{
        key::{Key, Optional, Probe, WithoutDefault, key},
        read::MapReader,
        write::{MapWriter, encode},
    };
    pub use crate::message_faults::MessageKinds;
    pub use crate::states::{state_diagram, transition};
    pub use inventory;
}
#[cfg(feature = "yaml")]
mod tree;
    pub use crate::message_faults::MessageKinds;
    pub use crate::states::{state_diagram, transition};
}
