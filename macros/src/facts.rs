//! What the source around an op says about it.
#![cfg_attr(not(feature = "source"), expect(dead_code, reason = "nothing is found without it"))]

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};

#[derive(Default)]
pub(crate) struct Facts {
    /// The hash of all that it can reach.
    pub(crate) reach: Option<u128>,
    pub(crate) output: Shape,
    pub(crate) params: Shape,
}

/// It and its parts become the library's types of the same names, which have the docs.
#[derive(Default)]
pub(crate) struct Shape {
    pub(crate) lossy: Vec<Lossy>,
    pub(crate) paths: Vec<String>,
}

#[derive(PartialEq)]
pub(crate) struct Lossy {
    pub(crate) type_name: String,
    pub(crate) field: String,
    pub(crate) path: String,
    pub(crate) kind: LossyKind,
}

#[derive(Debug, PartialEq)]
pub(crate) enum LossyKind {
    Skipped,
    Masked,
    Mutable,
}

/// Calls of the descriptor's setters.
impl ToTokens for Facts {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.reach.map(|hash| quote!(__def.reach(#hash);)));
        for (setter, shape) in
            [(quote!(output_shape), &self.output), (quote!(params_shape), &self.params)]
        {
            let Shape { lossy, paths } = shape;
            if !lossy.is_empty() || !paths.is_empty() {
                tokens.extend(quote!(__def.#setter(__o::Shape { lossy: &[#(#lossy),*], paths: &[#(#paths),*] });));
            }
        }
    }
}

impl ToTokens for Lossy {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Lossy { type_name, field, path, kind } = self;
        let kind = format_ident!("{}", format!("{kind:?}"));
        tokens.extend(quote! {
            __o::Lossy { type_name: #type_name, field: #field, path: #path, kind: __o::LossyKind::#kind }
        });
    }
}
