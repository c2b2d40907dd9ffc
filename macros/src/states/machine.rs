//! A state machine, as it was read.

use syn::{DeriveInput, Ident, Path};

use crate::kinds::Kinds;

/// A state machine as the user declared it.
pub(super) struct Machine<'a> {
    pub(super) input: &'a DeriveInput,
    pub(super) library: Path,
    pub(super) flags: Vec<Ident>,
    pub(super) from_any: Vec<Ident>,
    pub(super) states: Vec<State<'a>>,
}

pub(super) struct State<'a> {
    pub(super) ident: &'a Ident,
    /// `TIMED_OUT`.
    pub(super) name: String,
    /// The word `initial`, where the state has it.
    pub(super) initial: Option<Ident>,
    pub(super) terminal: bool,
    pub(super) flags: Vec<Ident>,
    pub(super) to: Vec<Ident>,
}

impl Machine<'_> {
    /// Whether the move is declared, by `to` or by `from_any`.
    pub(super) fn allows(&self, from: &State, to: &State) -> bool {
        !from.terminal && (from.to.contains(to.ident) || self.from_any.contains(to.ident))
    }

    pub(super) fn kinds(&self) -> Kinds<'_> {
        Kinds {
            library: &self.library,
            attrs: &self.input.attrs,
            vis: &self.input.vis,
            of: &self.input.ident,
            noun: "state",
            variants: self.states.iter().map(|state| (state.ident, &*state.name)).collect(),
        }
    }
}
