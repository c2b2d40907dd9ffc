//! Reads the function's parameters and return type.
//!
//! A parameter's form comes from its syntax, because inference cannot tell `&str` as a view of a
//! `String` from an output that is a `&'static str` itself.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, FnArg, GenericArgument, Lifetime, Pat, PatType, PathArguments, Result,
    ReturnType, Safety, Signature, Type, parse_quote,
};

use super::plain_name;

pub(super) enum Parameter {
    Dep { name: String, span: Span, form: Form },
    Marked(Role, Type),
}

/// How a dep is read, and the type inside.
pub(super) enum Form {
    Lent(Type),
    Optional(Type),
    Outcome(Type),
    Given(Type),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Params,
    Resource,
    Context,
}

const ROLES: [(&str, Role); 3] =
    [("params", Role::Params), ("resource", Role::Resource), ("context", Role::Context)];

pub(super) fn role_of(attr: &Attribute) -> Option<(&'static str, Role)> {
    ROLES.into_iter().find(|(name, _)| attr.path().is_ident(name))
}

pub(super) fn read(signature: &Signature, errors: &mut Vec<Error>) -> (Vec<Parameter>, Type) {
    if let Err(error) = check_shape(signature) {
        errors.push(error);
        return (Vec::new(), parse_quote!(()));
    }
    let mut parameters = Vec::new();
    for input in &signature.inputs {
        let FnArg::Typed(input) = input else { continue };
        let is_params =
            |parameter: &Parameter| matches!(parameter, Parameter::Marked(Role::Params, _));
        match parameter(input) {
            Ok(read) if is_params(&read) && parameters.iter().any(is_params) => {
                errors.push(Error::new_spanned(
                    &input.pat,
                    "an op has one `#[params]` parameter; put both into one struct",
                ));
            }
            Ok(read) => parameters.push(read),
            Err(error) => errors.push(error),
        }
    }
    let returns = return_type(&signature.output).unwrap_or_else(|error| {
        errors.push(error);
        parse_quote!(())
    });
    (parameters, returns)
}

fn check_shape(signature: &Signature) -> Result<()> {
    if let Some(receiver) = signature.receiver() {
        let message = "an op is a free function, and cannot take `self`; \
                       move it out of the `impl`, and take the object as a `#[resource]` parameter";
        return Err(Error::new_spanned(receiver, message));
    }
    if !signature.generics.params.is_empty() {
        let message = "an op cannot be generic; write concrete types, and leave lifetimes out";
        return Err(Error::new_spanned(&signature.generics, message));
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        let message =
            "an op cannot be `unsafe`, since the workflow calls it; use an `unsafe` block inside";
        return Err(Error::new_spanned(keyword, message));
    }
    Ok(())
}

fn parameter(input: &PatType) -> Result<Parameter> {
    if let Some(attr) = input.attrs.iter().find(|attr| attr.path().is_ident("cfg")) {
        return Err(Error::new_spanned(
            attr,
            "a parameter of an op cannot have a `cfg`; put it on the whole function",
        ));
    }
    if let Some(keyword) = find_token(input.ty.to_token_stream(), &|token| is_word(token, "impl")) {
        return Err(Error::new(
            keyword,
            "an op cannot be generic; write a concrete type instead of `impl`",
        ));
    }
    let ty = bare(&input.ty);
    if matches!(ty, Type::Reference(reference) if reference.mutability.is_some()) {
        let message = "what an op is given is shared, so it cannot take `&mut`; take `&T`, or `T` for a clone of an output";
        return Err(Error::new_spanned(ty, message));
    }
    let mut roles = input.attrs.iter().filter_map(|attr| Some((attr, role_of(attr)?)));
    match (roles.next(), roles.next()) {
        (_, Some((second, _))) => Err(Error::new_spanned(
            second,
            "a parameter has one of `#[params]`, `#[resource]` and `#[context]`",
        )),
        (Some((attr, (name, role))), None) => {
            attr.meta
                .require_path_only()
                .map_err(|_| Error::new_spanned(attr, format!("`#[{name}]` takes no arguments")))?;
            let message =
                || format!("a `#[{name}]` parameter is a reference; put `&` before the type");
            let inner = referent(ty).ok_or_else(|| Error::new_spanned(ty, message()))?;
            match owned_form(&inner) {
                Some(owned) => Err(Error::new_spanned(
                    &inner,
                    format!(
                        "a `#[{name}]` parameter names the very type that is given, such as `&{owned}`"
                    ),
                )),
                None => Ok(Parameter::Marked(role, inner)),
            }
        }
        (None, None) => match &*input.pat {
            Pat::Ident(pat) => Ok(Parameter::Dep {
                name: plain_name(&pat.ident),
                span: pat.ident.span(),
                form: form(ty),
            }),
            other => Err(Error::new_spanned(
                other,
                "a parameter is named like the dep that it reads; write that name here",
            )),
        },
    }
}

/// What holds a value of a type without a size, if `ty` is one of the usual such types.
fn owned_form(ty: &Type) -> Option<&'static str> {
    match ty {
        Type::Slice(_) => Some("Vec<T>"),
        Type::TraitObject(_) => Some("Arc<dyn Trait + Send + Sync>"),
        Type::Path(path) if path.path.is_ident("str") => Some("String"),
        _ => None,
    }
}

/// The first part of `ty` that borrows for less than `'static`.
fn borrower(ty: &Type) -> Option<&Type> {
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

fn form(ty: &Type) -> Form {
    let inside = |wrapper| first_argument(ty, wrapper).and_then(referent);
    let lent = referent(ty).map(Form::Lent);
    let wrapped =
        || inside("Option").map(Form::Optional).or_else(|| inside("Result").map(Form::Outcome));
    lent.or_else(wrapped).unwrap_or_else(|| Form::Given(ty.clone()))
}

fn bare(mut ty: &Type) -> &Type {
    loop {
        ty = match ty {
            Type::Group(group) => &group.elem,
            Type::Paren(paren) => &paren.elem,
            _ => return ty,
        };
    }
}

/// The `T` of a `&T` that borrows from the call. A `&'static T` cannot, so it is a value like any other.
fn referent(ty: &Type) -> Option<Type> {
    let Type::Reference(reference) = bare(ty) else { return None };
    let is_static = reference.lifetime.as_ref().is_some_and(|lifetime| lifetime.ident == "static");
    (!is_static && reference.mutability.is_none()).then(|| bare(&reference.elem).clone())
}

/// The `T` of `wrapper<T, ..>`.
fn first_argument<'a>(ty: &'a Type, wrapper: &str) -> Option<&'a Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|segment| segment.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    match arguments.args.first()? {
        GenericArgument::Type(inner) => Some(inner),
        _ => None,
    }
}

fn return_type(output: &ReturnType) -> Result<Type> {
    let ReturnType::Type(_, ty) = output else { return Ok(parse_quote!(())) };
    if matches!(bare(ty), Type::Never(_)) {
        return Ok(syn::parse_quote_spanned!(ty.span()=> ::core::convert::Infallible));
    }
    if let Some(keyword) = find_token(ty.to_token_stream(), &|token| is_word(token, "impl")) {
        return Err(Error::new(
            keyword,
            "the output of an op needs a type that can be named; write it out, or use a `Box<dyn ..>`",
        ));
    }
    if let Some(outer) = borrower(ty) {
        let message = "the output of an op outlives its inputs, so it cannot borrow from them; return an owned value";
        return Err(Error::new_spanned(outer, message));
    }
    Ok((**ty).clone())
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn find_token(tokens: TokenStream, wanted: &impl Fn(&TokenTree) -> bool) -> Option<Span> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find_token(group.stream(), wanted),
        token => wanted(&token).then(|| token.span()),
    })
}

/// Whether the output itself holds a reference, and so could be stored but never read back.
pub(super) fn gives_reference(returns: &Type) -> bool {
    let value = first_argument(bare(returns), "Result").unwrap_or(returns);
    let is_ampersand =
        |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == '&');
    find_token(value.to_token_stream(), &is_ampersand).is_some()
}
