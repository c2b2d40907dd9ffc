//! Keeps an op as quiet under the user's lints as the plain function.
//!
//! An `allow` of ours is an error under the user's `forbid`, so one is only written where the plain
//! function would raise that lint.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, FnArg, ItemFn, Meta, Type, Visibility};

/// What the user allows on the function, for the code that repeats its tokens. There an expected
/// lint need not come up.
pub(super) fn allowed(function: &ItemFn) -> TokenStream {
    let lists = function.attrs.iter().filter_map(|attr| match &attr.meta {
        Meta::List(list) if list.path.is_ident("allow") || list.path.is_ident("expect") => {
            Some(&list.tokens)
        }
        _ => None,
    });
    quote!(#(#[allow(#lists)])*)
}

/// The attributes that hold for the op's type as they do for the function.
pub(super) fn inherited(function: &ItemFn) -> impl Iterator<Item = &Attribute> {
    let is_hidden = |attr: &Attribute| matches!(&attr.meta, Meta::List(list) if list.path.is_ident("doc") && list.tokens.to_string() == "hidden");
    function.attrs.iter().filter(move |attr| attr.path().is_ident("deprecated") || is_hidden(attr))
}

/// Generated code has to name the op.
pub(super) fn own_deprecation(function: &ItemFn) -> Option<TokenStream> {
    let is_deprecated = function.attrs.iter().any(|attr| attr.path().is_ident("deprecated"));
    is_deprecated.then(|| quote!(#[allow(deprecated)]))
}

/// `async` chooses where an op runs, so it is not unused. Clippy agrees for a function that is
/// used as a value, which this statement does.
pub(super) fn needs_async(function: &ItemFn) -> Option<TokenStream> {
    let is_expected = |attr: &Attribute| {
        attr.path().is_ident("expect") && {
            let lints = attr.meta.to_token_stream().to_string();
            lints.contains("unused_async") || lints.contains("pedantic")
        }
    };
    let name = &function.sig.ident;
    (function.sig.asyncness.is_some() && !function.attrs.iter().any(is_expected))
        .then(|| quote!(let _ = #name;))
}

/// Params and resources are always taken by reference, however small.
pub(super) fn small_references(function: &ItemFn) -> Option<TokenStream> {
    const SMALL: [&str; 14] = [
        "bool", "char", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32",
        "u64", "usize",
    ];
    let is_small = |input: &FnArg| match input {
        FnArg::Typed(input) => matches!(&*input.ty, Type::Reference(reference)
            if SMALL.contains(&reference.elem.to_token_stream().to_string().as_str())),
        FnArg::Receiver(_) => false,
    };
    // Clippy leaves what a crate exports alone.
    (!matches!(function.vis, Visibility::Public(_)) && function.sig.inputs.iter().any(is_small))
        .then(|| quote!(#[allow(clippy::trivially_copy_pass_by_ref)]))
}
