//! What makes a state machine valid.

use syn::{Error, Ident};

use super::machine::{Machine, State};
use crate::kinds::suggest;

/// The errors of the first check that fails. Later checks would report its consequences: a
/// misspelt target also leaves a state unreachable.
pub(super) fn first_problems(machine: &Machine) -> Vec<Error> {
    let checks: [fn(&Machine) -> Vec<Error>; 5] =
        [distinct_names, known_names, one_initial_state, exits, reachable];
    checks.iter().map(|check| check(machine)).find(|errors| !errors.is_empty()).unwrap_or_default()
}

fn at(ident: &Ident, message: String) -> Error {
    Error::new(ident.span(), message)
}

fn distinct_names(machine: &Machine) -> Vec<Error> {
    let mut errors = machine.kinds().clashes(&["ALL", "INITIAL"]);
    for (index, State { ident, name, .. }) in machine.states.iter().enumerate() {
        if let Some(State { ident: first, .. }) =
            machine.states[..index].iter().find(|other| other.name == *name)
        {
            errors.push(at(
                ident,
                format!("`{first}` and `{ident}` are both named `{name}`; rename one"),
            ));
        }
    }
    errors
}

fn known_names(machine: &Machine) -> Vec<Error> {
    let mut errors = Vec::new();
    let states: Vec<String> = machine.states.iter().map(|state| state.ident.to_string()).collect();
    for target in machine.from_any.iter().chain(machine.states.iter().flat_map(|state| &state.to)) {
        let word = target.to_string();
        if !states.contains(&word) {
            errors.push(at(target, format!("unknown state `{word}`; {}", suggest(&word, &states))));
        }
    }

    let declared: Vec<String> = machine.flags.iter().map(Ident::to_string).collect();
    for flag in machine.states.iter().flat_map(|state| &state.flags) {
        let word = flag.to_string();
        if declared.contains(&word) {
            continue;
        }
        let known = declared.iter().map(String::as_str).chain(["initial", "terminal"]);
        let hint = match crate::common::nearest(&word, known) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("declare it on the enum: `#[states(flags = [{word}])]`"),
        };
        errors.push(at(flag, format!("unknown flag `{word}`; {hint}")));
    }
    errors
}

fn one_initial_state(machine: &Machine) -> Vec<Error> {
    let mut marked =
        machine.states.iter().filter_map(|state| Some((state.ident, state.initial.as_ref()?)));
    let Some((first, _)) = marked.next() else {
        let of = &machine.input.ident;
        return vec![at(
            of,
            format!("`{of}` has no initial state; mark one with `#[state(initial)]`"),
        )];
    };
    marked
        .map(|(second, word)| {
            at(word, format!("two initial states, `{first}` and `{second}`; keep `initial` on one"))
        })
        .collect()
}

fn exits(machine: &Machine) -> Vec<Error> {
    let problem = |state: &State| {
        let name = state.ident;
        if state.terminal {
            let exit = state.to.first()?;
            let fix = "remove `to`, or `terminal`";
            return Some(at(
                exit,
                format!("the terminal state `{name}` has an exit, to `{exit}`; {fix}"),
            ));
        }
        let leaves = machine.states.iter().any(|to| to.ident != name && machine.allows(state, to));
        let fix = "add `to = [..]` with another state, or mark it `terminal`";
        (!leaves).then(|| {
            at(name, format!("the state `{name}` is not terminal, but has no exit; {fix}"))
        })
    };
    machine.states.iter().filter_map(problem).collect()
}

/// One missing move can cut off many states, so they share one error.
fn reachable(machine: &Machine) -> Vec<Error> {
    let (mut frontier, mut unseen): (Vec<&State>, Vec<&State>) =
        machine.states.iter().partition(|state| state.initial.is_some());
    let initial = frontier[0].ident;
    while let Some(from) = frontier.pop() {
        frontier.extend(unseen.extract_if(.., |to| machine.allows(from, to)));
    }
    let is_entry = |to: &&&State| {
        !unseen.iter().any(|from| from.ident != to.ident && machine.allows(from, to))
    };
    let Some(State { ident: entry, .. }) = unseen.iter().find(is_entry).or(unseen.first()) else {
        return Vec::new();
    };
    let others = unseen.iter().filter(|state| state.ident != *entry);
    let others: Vec<String> = others.map(|state| format!("`{}`", state.ident)).collect();
    let also = if others.is_empty() {
        String::new()
    } else {
        format!(" (and with it {})", others.join(", "))
    };
    let fix = "add it to the `to = [..]` of a state that leads there, or remove it";
    vec![at(entry, format!("the state `{entry}` is unreachable from `{initial}`{also}; {fix}"))]
}
