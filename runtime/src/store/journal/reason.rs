//! Why a node runs although it has run before.

use super::node_plan::NotReusable;
use super::recipe::{Change, Flaw};
use crate::model::rerun::{RerunKind, RerunReason};
use crate::store::values::BadValue;

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Reason {
    #[error(transparent)]
    NotReusable(NotReusable),
    #[error(transparent)]
    Change(Change),
    #[error(transparent)]
    Flaw(Flaw),
    #[error("its output holds a `{0}`, which can change behind `&`")]
    Mutable(String),
    #[error("its stored value is unusable: {0}")]
    Unusable(BadValue),
}

impl Reason {
    pub(super) fn kind(&self) -> RerunKind {
        match self {
            Reason::NotReusable(_) | Reason::Flaw(_) | Reason::Mutable(_) => RerunKind::NotReusable,
            Reason::Unusable(_) => RerunKind::Unreadable,
            Reason::Change(change) => match change {
                Change::Params => RerunKind::ParamsChanged,
                Change::Op | Change::Output(_) | Change::Code | Change::Version => {
                    RerunKind::CodeChanged
                }
                Change::Asked => RerunKind::Asked,
                Change::Age => RerunKind::Expired,
                Change::Deps
                | Change::Limit
                | Change::Shapes
                | Change::Input(_)
                | Change::DepRan(_) => RerunKind::InputsChanged,
                Change::File(_) => RerunKind::FilesChanged,
                Change::Uses => RerunKind::UsesChanged,
                Change::Released => RerunKind::Released,
            },
        }
    }
}

impl From<Reason> for RerunReason {
    fn from(reason: Reason) -> RerunReason {
        RerunReason { kind: reason.kind(), words: reason.to_string() }
    }
}
