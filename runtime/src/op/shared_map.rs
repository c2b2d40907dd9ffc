//! The map that all the ops of a run share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use serde::{Deserialize, Serialize};

use crate::model::name::NodeIndex;
use crate::model::sync::lock;
use crate::model::value::Value;

#[derive(Default)]
pub(crate) struct SharedMap {
    state: Mutex<State>,
    /// Held for the whole of a write, while `state` is not: so the closure of an update may use the map.
    writing: Mutex<()>,
    /// Why the map may not be used at all.
    refusal: Option<&'static str>,
}

#[derive(Default)]
struct State {
    values: BTreeMap<String, Value>,
    /// The keys that ops have written, as against the caller.
    written: BTreeSet<String>,
    uses: BTreeSet<(NodeIndex, Use)>,
    /// The thread that holds `writing`.
    writer: Option<ThreadId>,
}

/// A use of the context that limits where a stored result may be reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Use {
    Write,
    /// Of a key that an op wrote.
    Read,
    /// Of any other key, which the caller may have set.
    ReadGiven,
    Position,
    RunId,
    /// A child that ran where the journal is not.
    UnrecordedChild,
}

/// Clears [`State::writer`], also when an update panics.
struct Writing<'a>(&'a Mutex<State>);

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        lock(self.0).writer = None;
    }
}

impl SharedMap {
    pub(crate) fn new(values: BTreeMap<String, Value>) -> SharedMap {
        SharedMap {
            state: Mutex::new(State { values, ..State::default() }),
            ..SharedMap::default()
        }
    }

    /// A map whose every use ends the attempt, as a panic with this message would.
    #[cfg(feature = "temporal")]
    pub(crate) fn refusing(why: &'static str) -> SharedMap {
        SharedMap { refusal: Some(why), ..SharedMap::default() }
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self, key: &str) -> Option<Arc<T>> {
        if let Some(why) = self.refusal {
            std::panic::resume_unwind(Box::new(why));
        }
        let value = lock(&self.state).values.get(key).cloned();
        value?.downcast().ok()
    }

    pub(crate) fn update<T: Send + Sync + 'static>(
        &self,
        writer: NodeIndex,
        key: &str,
        change: impl FnOnce(Option<&T>) -> T,
    ) -> Arc<T> {
        let thread = Some(thread::current().id());
        let nested = lock(&self.state).writer == thread;
        let _exclusive = (!nested).then(|| {
            let guard = lock(&self.writing);
            lock(&self.state).writer = thread;
            (Writing(&self.state), guard)
        });
        let new = Arc::new(change(self.get(key).as_deref()));
        let mut state = lock(&self.state);
        state.uses.insert((writer, Use::Write));
        state.written.insert(key.to_owned());
        let old = state.values.insert(key.to_owned(), new.clone());
        // The old value's destructor is the user's code, and may use the map.
        drop(state);
        drop(old);
        new
    }

    pub(crate) fn note(&self, node: NodeIndex, what: Use) {
        lock(&self.state).uses.insert((node, what));
    }

    /// Call it after the read, so that a write in between is not missed.
    pub(crate) fn note_read(&self, node: NodeIndex, key: &str) {
        let mut state = lock(&self.state);
        let what = if state.written.contains(key) { Use::Read } else { Use::ReadGiven };
        state.uses.insert((node, what));
    }

    /// All that the attempts of any node have done so far.
    #[cfg(feature = "temporal")]
    pub(crate) fn uses(&self) -> Vec<Use> {
        lock(&self.state).uses.iter().map(|&(_, what)| what).collect()
    }

    /// Whether any attempt of `node` has made this use of its context.
    #[cfg(feature = "journal")]
    pub(crate) fn was_used(&self, node: NodeIndex, what: Use) -> bool {
        lock(&self.state).uses.contains(&(node, what))
    }
}
