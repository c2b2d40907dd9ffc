//! Which messages a fault plan fails and delays.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::model::kind::UnknownKind;
use crate::model::problem::{Problem, ProblemKind};
use crate::op::registry;

/// The library's own kinds. They are known under any features, so that one fault file serves
/// every build of a program.
const BUILT_IN: [&str; 5] = ["dispatch", "ping", "profiler_start", "profiler_stop", "result"];

/// Checks that some protocol in this program has a kind of that name.
pub(crate) fn check_kind(name: &str) -> Result<(), UnknownKind> {
    let known: BTreeSet<&str> = registry::message_kinds().chain(BUILT_IN).collect();
    if known.contains(name) {
        return Ok(());
    }
    Err(UnknownKind::new("message kind", name, known.iter().copied()))
}

/// The part of a fault plan that is about messages.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct MessageFaults {
    pub(super) failures: BTreeMap<String, u32>,
    pub(super) delays: BTreeMap<String, Duration>,
}

impl MessageFaults {
    /// Fails the first `sends` sends of each distinct message of `kind` to each destination.
    pub(crate) fn fail(&mut self, kind: &str, sends: u32) {
        self.failures.insert(kind.to_owned(), sends);
    }

    /// Waits before each write of a message of `kind`.
    pub(crate) fn delay(&mut self, kind: &str, delay: Duration) {
        self.delays.insert(kind.to_owned(), delay);
    }

    /// The sends to fail and the delay, for a sender that cannot use a `MessageInjector`.
    #[cfg(feature = "temporal")]
    pub(crate) fn of_kind(&self, kind: &str) -> (u32, Duration) {
        (
            self.failures.get(kind).copied().unwrap_or(0),
            self.delays.get(kind).copied().unwrap_or_default(),
        )
    }

    /// A problem for each name that [`check_kind`] refuses.
    pub(crate) fn problems(&self) -> impl Iterator<Item = Problem> {
        let named: BTreeSet<&String> = self.failures.keys().chain(self.delays.keys()).collect();
        let unknown = named.into_iter().filter_map(|kind| check_kind(kind).err());
        unknown.map(|kind| {
            Problem::new(ProblemKind::UnknownName, format!("in the fault plan: {kind}"))
        })
    }
}
