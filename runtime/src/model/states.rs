//! What `#[derive(States)]` builds on.

use std::fmt::{self, Debug, Display};

use crate::model::kind::Generated;

/// The payload-free enum that [`States`](crate::States) generates, for code that is generic over
/// state machines. The enum has the same items inherently, so other code need not import this.
///
/// Only the macro implements this trait.
pub trait StateKind: Generated + Copy + Eq + Debug + Send + Sync + 'static {
    /// Every state, in the order of declaration.
    const ALL: &'static [Self];
    /// The state that the machine starts in.
    const INITIAL: Self;

    /// The name in upper case, like `TIMED_OUT`.
    fn name(self) -> &'static str;
    /// Whether no move leads out of this state.
    fn is_terminal(self) -> bool;
    /// Whether the move to `next` is declared.
    fn can_go_to(self, next: Self) -> bool;
}

/// A move that a state machine does not declare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct IllegalTransition<K> {
    /// The state that the machine was in, and still is in.
    pub from: K,
    /// The state that it was asked to move to.
    pub to: K,
}

impl<K: StateKind> Display for IllegalTransition<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to) = (self.from.name(), self.to.name());
        write!(f, "illegal transition from {from} to {to}: {from} ")?;
        if self.from.is_terminal() {
            return f.write_str("is terminal");
        }
        let exits: Vec<&str> = exits(self.from).map(K::name).collect();
        write!(f, "can only go to {}", exits.join(", "))
    }
}

impl<K: StateKind> std::error::Error for IllegalTransition<K> {}

fn exits<K: StateKind>(from: K) -> impl Iterator<Item = K> {
    K::ALL.iter().copied().filter(move |&to| from.can_go_to(to))
}

/// The generated `transition` method.
pub fn transition<S, K: StateKind>(
    state: &mut S,
    next: S,
    kind: fn(&S) -> K,
) -> Result<(), IllegalTransition<K>> {
    let (from, to) = (kind(state), kind(&next));
    if !from.can_go_to(to) {
        return Err(IllegalTransition { from, to });
    }
    *state = next;
    Ok(())
}

/// The generated `mermaid` function.
pub fn state_diagram<K: StateKind>() -> String {
    // Mermaid takes these for keywords in any case, so such a state needs an id besides its name.
    const KEYWORDS: [&str; 8] =
        ["AS", "CLASS", "CLICK", "DEFAULT", "NOTE", "SCALE", "STATE", "STYLE"];
    let id = |state: K| match state.name() {
        name if KEYWORDS.contains(&name) => format!("s_{name}"),
        name => name.to_owned(),
    };
    let mut lines = vec!["stateDiagram-v2".to_owned()];
    for &state in K::ALL.iter().filter(|&&state| id(state) != state.name()) {
        lines.push(format!("state \"{}\" as {}", state.name(), id(state)));
    }
    lines.push(format!("[*] --> {}", id(K::INITIAL)));
    for &from in K::ALL {
        lines.extend(exits(from).map(|to| format!("{} --> {}", id(from), id(to))));
        if from.is_terminal() {
            lines.push(format!("{} --> [*]", id(from)));
        }
    }
    lines.join("\n    ") + "\n"
}
