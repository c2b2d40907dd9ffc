//! Looks into types as they are written.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{GenericArgument, Lifetime, PathArguments, Type};

pub(super) fn bare(mut ty: &Type) -> &Type {
    loop {
        ty = match ty {
            Type::Group(group) => &group.elem,
            Type::Paren(paren) => &paren.elem,
            _ => return ty,
        };
    }
}

/// The `T` of a `&T` that borrows from the call. A `&'static T` cannot, so it is a value like any other.
pub(super) fn referent(ty: &Type) -> Option<Type> {
    let Type::Reference(reference) = bare(ty) else { return None };
    let is_static = reference.lifetime.as_ref().is_some_and(|lifetime| lifetime.ident == "static");
    (!is_static && reference.mutability.is_none()).then(|| bare(&reference.elem).clone())
}

/// The `T` of `wrapper<T, ..>`.
pub(super) fn first_argument<'a>(ty: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|segment| segment.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

/// The first part of `ty` that borrows for less than `'static`.
pub(super) fn borrower(ty: &Type) -> Option<&Type> {
    let is_brief = |lifetime: &Lifetime| lifetime.ident != "static";
    match bare(ty) {
        Type::Reference(reference) if reference.lifetime.as_ref().is_none_or(is_brief) => Some(ty),
        Type::Tuple(tuple) => tuple.elems.iter().find_map(borrower),
        Type::Array(array) => borrower(&array.elem),
        Type::Path(path) => {
            let last = path.path.segments.last()?;
            let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
            let hides_lifetime = last.ident == "Cow" && arguments.args.len() == 1;
            arguments.args.iter().find_map(|argument| match argument {
                GenericArgument::Lifetime(lifetime) => is_brief(lifetime).then_some(ty),
                GenericArgument::Type(inner) => borrower(inner).or(hides_lifetime.then_some(ty)),
                _ => None,
            })
        }
        _ => None,
    }
}

/// The `T` of `[&T]`.
pub(super) fn slice_of_references(ty: &Type) -> Option<Type> {
    let Type::Slice(slice) = bare(ty) else { return None };
    referent(&slice.elem)
}

/// Where the keyword `impl` stands.
pub(super) fn find_impl(ty: &Type) -> Option<Span> {
    find_token(
        ty.to_token_stream(),
        &|token| matches!(token, TokenTree::Ident(word) if word == "impl"),
    )
}

pub(super) fn has_reference(ty: &Type) -> bool {
    let is_ampersand =
        |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == '&');
    find_token(ty.to_token_stream(), &is_ampersand).is_some()
}

fn find_token(tokens: TokenStream, wanted: &impl Fn(&TokenTree) -> bool) -> Option<Span> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find_token(group.stream(), wanted),
        token => wanted(&token).then(|| token.span()),
    })
}
