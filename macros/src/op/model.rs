//! An op, as the attribute and the function describe it together.

use proc_macro2::TokenStream;
use quote::format_ident;
use syn::spanned::Spanned;
use syn::{Error, Ident, ItemFn, Result, Type};

use super::closure::Captures;
use super::options::{self, Options};
use super::returns::Returns;
use super::signature::{self, Parameter, Role};
use super::wiring::{self, Wiring};
use crate::common::{at, combine};

pub(super) struct Op<'a> {
    pub(super) function: &'a ItemFn,
    /// It was written without a body.
    pub(super) is_input: bool,
    pub(super) options: Options,
    pub(super) parameters: Vec<Parameter>,
    pub(super) returns: Returns,
    pub(super) wiring: Wiring,
}

impl Op<'_> {
    /// The op as far as it can be read, and what is wrong with it.
    pub(super) fn read(
        attribute: TokenStream,
        function: &ItemFn,
        is_input: bool,
    ) -> (Op<'_>, Result<()>) {
        let (options, mut errors) = options::read(attribute);
        let signature = &function.sig;
        let (mut parameters, mut returns) = (Vec::new(), Returns::unknown());
        match signature::check_shape(signature, options.stream) {
            Err(error) => errors.push(error),
            Ok(()) => {
                parameters = signature::read(signature, &mut errors);
                match Returns::read(&signature.output, options.stream) {
                    Ok(read) => returns = read,
                    Err(error) => errors.push(error),
                }
            }
        }
        if is_input {
            errors.extend(check_input(&options, function).err());
        }
        let expressions = [
            ("uses", Captures::of(signature, options.uses.iter().flatten())),
            ("cost", Captures::of(signature, options.cost.iter().map(|(_, amount)| amount))),
            ("key", Captures::of(signature, &options.pool_key)),
        ];
        for (option, captures) in expressions {
            errors.extend(options.key(option).and_then(|key| captures.check(key).err()));
        }
        // A misread option or parameter would only make the wiring complain about its absence.
        let wiring = combine(errors).and_then(|()| wiring::wire(&options, &parameters));
        let mut op =
            Op { function, is_input, options, parameters, returns, wiring: Wiring::default() };
        let read = wiring.map(|wiring| op.wiring = wiring);
        (op, read)
    }

    /// The alias of a dep.
    pub(super) fn dep(&self, index: usize) -> Ident {
        format_ident!("__Dep{index}", span = at(self.wiring.deps[index].path.span()))
    }

    /// The alias of the output of a dep that is a list.
    pub(super) fn list(&self, index: usize) -> Ident {
        format_ident!("__List{index}", span = self.dep(index).span())
    }

    pub(super) fn marked(&self, wanted: Role) -> impl Iterator<Item = &Type> {
        self.parameters.iter().filter_map(move |parameter| match parameter {
            Parameter::Marked(role, ty) if *role == wanted => Some(ty),
            _ => None,
        })
    }

    pub(super) fn is_tolerant(&self) -> bool {
        self.options.key("max_failed_items").is_some()
    }

    pub(super) fn is_batched(&self) -> bool {
        self.options.key("batch").is_some()
    }
}

/// An input does not run, so it has no use for parameters, deps or most options.
fn check_input(options: &Options, function: &ItemFn) -> Result<()> {
    const FIX: &str = "an op without a body is an input, which a run is given with `provide`";
    if let Some(parameter) = function.sig.inputs.first() {
        return Err(Error::new_spanned(
            parameter,
            format!("{FIX}; drop its parameters, or give it a body"),
        ));
    }
    match options.keys.iter().find(|key| !["name", "crate", "store"].iter().any(|own| key == own)) {
        Some(key) => Err(Error::new(key.span(), format!("{FIX}; drop `{key}`, or give it a body"))),
        None => Ok(()),
    }
}
