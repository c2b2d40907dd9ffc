//! Reads the function's parameters.
//!
//! A parameter's form comes from its syntax, because inference cannot tell `&str` as a view of a
//! `String` from an output that is a `&'static str` itself.

use proc_macro2::Span;
use syn::{Attribute, Error, FnArg, Pat, PatType, Result, Safety, Signature, Type};

use super::types::{bare, find_impl, first_argument, referent};
use crate::common::plain_name;

pub(super) enum Parameter {
    /// `span` is that of its name, and `ty` its type as written.
    Dep {
        name: String,
        span: Span,
        ty: Box<Type>,
        form: Form,
    },
    Marked(Role, Type),
}

/// How a dep is read, and the type inside.
pub(super) enum Form {
    Lent(Type),
    Optional(Type),
    Outcome(Type),
    Given(Type),
    Reader(Type),
}

impl Form {
    pub(super) fn inner(&self) -> &Type {
        let (Form::Lent(ty)
        | Form::Optional(ty)
        | Form::Outcome(ty)
        | Form::Given(ty)
        | Form::Reader(ty)) = self;
        ty
    }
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

pub(super) fn read(signature: &Signature, errors: &mut Vec<Error>) -> Vec<Parameter> {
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
    parameters
}

/// A source may name lifetimes, to say what its iterator borrows from.
pub(super) fn check_shape(signature: &Signature, is_source: bool) -> Result<()> {
    if let Some(receiver) = signature.receiver() {
        let message = "an op is a free function, and cannot take `self`; \
                       move it out of the `impl`, and take the object as a `#[resource]` parameter";
        return Err(Error::new_spanned(receiver, message));
    }
    let lifetimes = if is_source { signature.generics.lifetimes().count() } else { 0 };
    if signature.generics.params.len() > lifetimes {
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
    if let Some(keyword) = find_impl(&input.ty) {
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
            match owned_form(&inner, role) {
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
                ty: Box::new(ty.clone()),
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
fn owned_form(ty: &Type, role: Role) -> Option<&'static str> {
    match ty {
        Type::Slice(_) => Some("Vec<T>"),
        Type::TraitObject(_) if role != Role::Resource => Some("Arc<dyn Trait + Send + Sync>"),
        Type::Path(path) if path.path.is_ident("str") => Some("String"),
        _ => None,
    }
}

pub(super) fn form(ty: &Type) -> Form {
    let inside = |wrapper| first_argument(ty, wrapper).and_then(referent);
    let lent = referent(ty).map(Form::Lent);
    let wrapped =
        || inside("Option").map(Form::Optional).or_else(|| inside("Result").map(Form::Outcome));
    let reader = || first_argument(ty, "Reader").filter(|_| is_ours(ty)).cloned().map(Form::Reader);
    lent.or_else(wrapped).or_else(reader).unwrap_or_else(|| Form::Given(ty.clone()))
}

/// Other crates have a `Reader` too, such as `csv::Reader`.
fn is_ours(ty: &Type) -> bool {
    let Type::Path(ty) = ty else { return false };
    ty.path.segments.iter().rev().nth(1).is_none_or(|module| module.ident == "opweave")
}
