//! Reads `#[states(..)]` and `#[state(..)]`.

use syn::meta::ParseNestedMeta;
use syn::parse::Parse;
use syn::{Attribute, DeriveInput, Error, Ident, Path, Result, Token, Variant, parse_quote, token};

use super::machine::{Machine, State};
use crate::kinds::{snake_case, suggest};

/// Names that the options and the generated methods have taken.
const RESERVED: [&str; 9] = [
    "initial",
    "terminal",
    "to",
    "kind",
    "name",
    "mermaid",
    "is_terminal",
    "can_go_to",
    "transition",
];

/// As much of the machine as can be read, and what could not.
pub(super) fn machine<'a>(
    input: &'a DeriveInput,
    variants: impl IntoIterator<Item = &'a Variant>,
) -> (Machine<'a>, Vec<Error>) {
    let mut errors = Vec::new();
    let mut machine = Machine {
        input,
        library: parse_quote!(::opweave),
        flags: Vec::new(),
        from_any: Vec::new(),
        states: Vec::new(),
    };
    for attr in &input.attrs {
        if attr.path().is_ident("states") {
            errors.extend(attr.parse_nested_meta(|meta| enum_option(&mut machine, &meta)).err());
        } else if attr.path().is_ident("state") {
            errors.push(misplaced(
                attr,
                "`#[state(..)]` goes on a variant; the enum takes `#[states(..)]`",
            ));
        }
    }
    machine.flags.retain(|flag| {
        let reserved = RESERVED.iter().any(|name| flag == name);
        if reserved {
            let message =
                format!("`{flag}` already has a meaning here; give the flag another name");
            errors.push(Error::new(flag.span(), message));
        }
        !reserved
    });
    machine.states = variants.into_iter().map(|variant| state(variant, &mut errors)).collect();
    (machine, errors)
}

fn enum_option(machine: &mut Machine, meta: &ParseNestedMeta) -> Result<()> {
    let option = meta.path.require_ident()?.to_string();
    match &*option {
        "flags" => list(meta, "flags = [is_busy]", &mut machine.flags),
        "from_any" => list(meta, "from_any = [Aborted]", &mut machine.from_any),
        "crate" => {
            machine.library = meta.value()?.call(Path::parse_mod_style)?;
            Ok(())
        }
        _ => {
            let hint = suggest(&option, &["flags", "from_any", "crate"]);
            Err(meta.error(format!("unknown option `{option}`; {hint}")))
        }
    }
}

fn state<'a>(variant: &'a Variant, errors: &mut Vec<Error>) -> State<'a> {
    let mut state = State {
        ident: &variant.ident,
        name: snake_case(&variant.ident).to_uppercase(),
        initial: None,
        terminal: false,
        flags: Vec::new(),
        to: Vec::new(),
    };
    for attr in &variant.attrs {
        if attr.path().is_ident("state") {
            errors.extend(attr.parse_nested_meta(|meta| state_option(&mut state, &meta)).err());
        } else if attr.path().is_ident("states") {
            errors.push(misplaced(
                attr,
                "`#[states(..)]` goes on the enum; a variant takes `#[state(..)]`",
            ));
        }
    }
    state
}

fn state_option(state: &mut State, meta: &ParseNestedMeta) -> Result<()> {
    let word = meta.path.require_ident()?;
    if word == "to" {
        return list(meta, "to = [Running, Done]", &mut state.to);
    }
    if !meta.input.is_empty() && !meta.input.peek(Token![,]) {
        let message =
            format!("only `to = [..]` takes a value; write `{word}` alone if it is a flag");
        return Err(Error::new(word.span(), message));
    }
    if word == "initial" {
        state.initial = Some(word.clone());
    } else if word == "terminal" {
        state.terminal = true;
    } else {
        state.flags.push(word.clone());
    }
    Ok(())
}

/// Reads `= [a, b]` into `names`.
fn list(meta: &ParseNestedMeta, example: &str, names: &mut Vec<Ident>) -> Result<()> {
    let expected =
        |span| Error::new(span, format!("expected bare names in brackets, like `{example}`"));
    let value = meta.value().map_err(|error| expected(error.span()))?;
    if !value.peek(token::Bracket) {
        return Err(expected(value.span()));
    }
    let content;
    syn::bracketed!(content in value);
    let listed = content.parse_terminated(Ident::parse, Token![,]);
    for name in listed.map_err(|error| expected(error.span()))? {
        if names.contains(&name) {
            return Err(Error::new(name.span(), format!("`{name}` is listed twice; remove one")));
        }
        names.push(name);
    }
    Ok(())
}

fn misplaced(attr: &Attribute, message: &str) -> Error {
    Error::new_spanned(attr.path(), message)
}
