//! Workflows from annotated functions.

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
pub use states::{IllegalTransition, StateKind};

#[doc(hidden)]
pub mod __private {
    pub use crate::kind::parse_kind;
    pub use crate::message_faults::MessageKinds;
    pub use crate::states::{state_diagram, transition};
}
