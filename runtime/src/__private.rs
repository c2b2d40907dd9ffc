//! What generated code uses. It may change in any release, together with the macros.

pub use inventory;
pub use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[cfg(feature = "messages")]
pub use crate::encoding::msgpack::{
    key::{Key, Optional, key},
    read::MapReader,
    write::{MapWriter, encode},
};
pub use crate::model::kind::{Generated, deserialize_kind, parse_kind};
pub use crate::model::states::{state_diagram, transition};
pub use crate::op::registry::MessageKinds;
#[cfg(all(feature = "temporal", feature = "test-util"))]
pub use crate::temporal::replay::{histories, queue_of, replay};

/// For `#[op]`.
pub mod op {
    pub use inventory;

    pub use crate::model::edges::EdgeKind;
    pub use crate::op::cycle::{closes_cycle, describe_cycle};
    pub use crate::op::levels::{describe_unrelated, joins_unrelated};
    pub use crate::op::parts::{Parts, SourceList};
    pub use crate::op::probe::{Fallback, Probe};
    pub use crate::op::registry::Registered;
    pub use crate::op::typing::{Returns, finish, finish_item, op_future, succeeded};
    pub use crate::op::typing::{lend_element, lend_elements};
    pub use crate::op::{BROKEN, Function, Gather, Gathered, Link, List, NoParams, Op, OpDef};
    pub use crate::op::{Lossy, LossyKind, Outlet, Shape, Used};

    /// What a bare `jitter` means.
    pub const JITTER: f64 = crate::model::policy::Policy::JITTER;
}
