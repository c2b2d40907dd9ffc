//! Expressions in options, which are Rust over the op's own parameters.

use std::collections::BTreeSet;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Error, Expr, FnArg, Ident, Pat, PatType, Signature};

use super::signature::{Form, Role, form, role_of};
use super::types::{bare, referent};
use crate::common::placeholders;

/// The parameters that some expressions name.
///
/// Only those are bound. So nothing is cloned in vain, and an expression that does not name the
/// element of a fan-out can be evaluated without one.
pub(super) struct Captures<'a> {
    /// Each with its position in the signature.
    parameters: Vec<(usize, &'a PatType)>,
}

impl<'a> Captures<'a> {
    pub(super) fn of(
        signature: &'a Signature,
        expressions: impl IntoIterator<Item = &'a Expr>,
    ) -> Captures<'a> {
        let expressions = expressions.into_iter();
        let mut names = BTreeSet::new();
        mentions(quote!(#(#expressions),*), &mut names);
        let is_named = |variable: &&Ident| names.contains(&variable.unraw().to_string());
        let parameters =
            signature.inputs.iter().enumerate().filter_map(|(at, input)| match input {
                FnArg::Typed(input) if variables(&input.pat).iter().any(is_named) => {
                    Some((at, input))
                }
                _ => None,
            });
        Captures { parameters: parameters.collect() }
    }

    /// Refuses the context and a `Reader`, since the expressions are evaluated before there is an attempt.
    pub(super) fn check(&self, option: &Ident) -> syn::Result<()> {
        let is_context = |input: &PatType| {
            input.attrs.iter().filter_map(role_of).any(|(_, role)| role == Role::Context)
        };
        let refused = self.parameters.iter().find_map(|(_, input)| match form(bare(&input.ty)) {
            _ if is_context(input) => Some(("the context", &input.pat)),
            Form::Reader(_) => Some(("the `Reader`", &input.pat)),
            _ => None,
        });
        let Some((what, pattern)) = refused else { return Ok(()) };
        let name = variables(pattern).pop().map(Ident::to_string).unwrap_or_default();
        let message = format!(
            "`{option}` is evaluated before an attempt starts, so it cannot read {what} `{name}`; \
             use the other parameters"
        );
        Err(Error::new(option.span(), message))
    }

    pub(super) fn contains(&self, position: usize) -> bool {
        self.parameters.iter().any(|&(at, _)| at == position)
    }

    /// Statements that give the parameters their names and types, from the arguments of the call.
    pub(super) fn bindings(&self, arguments: &[TokenStream]) -> TokenStream {
        let bind = |&(at, input): &(usize, &PatType)| {
            let (mut pattern, ty, argument) = ((*input.pat).clone(), &input.ty, &arguments[at]);
            if let Pat::Ident(name) = &mut pattern {
                name.mutability = None;
            }
            let variables = variables(&input.pat);
            // Without its lifetime, which only the function knows.
            let ty = referent(ty).map_or_else(
                || quote!(#ty),
                |inner| {
                    let is_object = matches!(inner, syn::Type::TraitObject(_));
                    if is_object { quote!(#ty) } else { quote!(&#inner) }
                },
            );
            quote! {
                let #pattern: #ty = #argument;
                #(let _ = &#variables;)*
            }
        };
        self.parameters.iter().map(bind).collect()
    }
}

fn variables(pattern: &Pat) -> Vec<&Ident> {
    match pattern {
        Pat::Ident(name) => {
            let inner = name.subpat.iter().flat_map(|(_, inner)| variables(inner));
            inner.chain([&name.ident]).collect()
        }
        Pat::Paren(inner) => variables(&inner.pat),
        Pat::Reference(inner) => variables(&inner.pat),
        Pat::Slice(list) => list.elems.iter().flat_map(variables).collect(),
        Pat::Tuple(list) => list.elems.iter().flat_map(variables).collect(),
        Pat::TupleStruct(list) => list.elems.iter().flat_map(variables).collect(),
        Pat::Struct(list) => list.fields.iter().flat_map(|field| variables(&field.pat)).collect(),
        _ => Vec::new(),
    }
}

/// Every word that may be a variable: not fields and methods, but the names in format strings.
fn mentions(tokens: TokenStream, names: &mut BTreeSet<String>) {
    let (mut is_member, mut is_range) = (false, false);
    for token in tokens {
        match &token {
            TokenTree::Group(group) => mentions(group.stream(), names),
            TokenTree::Ident(word) if !is_member => names.extend([word.unraw().to_string()]),
            TokenTree::Literal(text) => {
                names.extend(placeholders(&text.to_string()).map(str::to_owned));
            }
            _ => {}
        }
        let dot = match &token {
            TokenTree::Punct(punct) if punct.as_char() == '.' => Some(punct.spacing()),
            _ => None,
        };
        is_member = dot == Some(Spacing::Alone) && !is_range;
        is_range = dot == Some(Spacing::Joint);
    }
}
