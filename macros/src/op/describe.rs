//! Generates the function that puts an op's descriptor together.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Meta, Type};

use super::call::Call;
use super::closure::Captures;
use super::model::Op;
use super::signature::Role;
use super::{code, lints};
use crate::common::at;
use crate::facts::Facts;

pub(super) fn describe(op: &Op) -> TokenStream {
    let (name, call) = (&op.function.sig.ident, Call::of(op));
    let (doc, code, entry) = (doc(op), code::code(op.function), call.entry(op));
    let output = codec(op, &quote!(<#name as __o::Op>::Output));
    let lists = call.lists().map(|index| {
        let (dep, list) = (op.dep(index), op.list(index));
        quote_spanned!(dep.span()=> type #list = <#dep as __o::Op>::Output;)
    });
    let guards = op.options.guards.iter().zip(&op.wiring.guards).map(|((kind, guard), &index)| {
        let dep = format_ident!("__Dep{index}", span = at(guard.path.span()));
        quote!(__def.guard::<#dep>(__o::EdgeKind::#kind);)
    });
    let params = op.marked(Role::Params).map(|ty| {
        let probe = quote!(__o::Probe::<#ty>);
        quote!(__def.params::<#name>(#probe::DEFAULT, #probe::READ, #probe::WRITE, #probe::DEBUG, #probe::CODEC);)
    });
    let resources = op.marked(Role::Resource).map(|ty| match ty {
        Type::TraitObject(_) => quote!(__def.resource_dyn::<#ty>();),
        _ => quote!(__def.resource::<#ty>();),
    });
    let context = op.marked(Role::Context).next().map(|_| quote!(__def.context();));
    let (inputs, items) = (call.declaration(), items(op, &call));
    let (uses, estimate) = (uses(op, &call), estimate(op, &call));
    let (needs_async, facts) = (lints::needs_async(op.function), facts(op));
    let setters = &op.options.setters;
    quote! {
        fn __describe() -> __o::OpDef {
            #(#lists)*
            #needs_async
            let mut __def = __o::OpDef::new::<#name>(#doc, #code, #output, #entry);
            #inputs
            #items
            #(#guards)*
            #(#params)*
            #(#resources)*
            #context
            #uses
            #estimate
            #facts
            #(__def.#setters;)*
            __def
        }
    }
}

/// That of the output, or of a part of it.
fn codec(op: &Op, ty: &TokenStream) -> TokenStream {
    match op.returns.has_reference() {
        true => quote!(::core::option::Option::None),
        false => quote!(__o::Probe::<#ty>::CODEC),
    }
}

/// The types of a source's or a fan-out's items, and of its lists.
fn items(op: &Op, call: &Call) -> TokenStream {
    let copy = quote!(__o::Probe::<__Element>::COPY);
    let element = codec(op, &quote!(__Element));
    let element = quote!(__def.element::<__Element>(#element););
    if op.options.stream {
        return quote!(__def.source::<__Element>(#copy); #element);
    } else if op.is_input {
        return quote!(__def.input(__o::Probe::<__Value>::READ););
    } else if !op.options.has_items() {
        let element = match op.returns.has_reference() {
            true => quote!(::core::option::Option::None),
            false => quote!(__o::Probe::<__Value>::ELEMENT_CODEC),
        };
        return quote!(__def.as_source(__o::Probe::<__Value>::AS_SOURCE, #element););
    }
    let lists = call.lists().enumerate().map(|(nth, index)| {
        let (list, item) = (op.list(index), codec(op, &quote!(__Item)));
        let element = quote_spanned!(list.span()=> __o::Probe::<<#list as __o::List>::Element>::CODEC);
        match nth {
            0 => quote_spanned!(list.span()=> __def.each::<#list, __Item, __Element>(#element, #item, #copy);),
            _ => quote_spanned!(list.span()=> __def.further_list::<#list>(#element);),
        }
    });
    let span = at(op.returns.ty.span());
    let batches = op.is_batched().then(|| quote_spanned!(span=> __def.batches::<__Value>();));
    let flattens =
        op.options.flatten.then(|| quote_spanned!(span=> __def.flattens::<__Item>(); #element));
    quote!(#(#lists)* #batches #flattens)
}

#[cfg(feature = "source")]
fn facts(op: &Op) -> Facts {
    crate::source::facts(op.function, op.returns.stored(), op.marked(Role::Params).next())
}

#[cfg(not(feature = "source"))]
fn facts(_: &Op) -> Facts {
    Facts::default()
}

fn uses(op: &Op, call: &Call) -> Option<TokenStream> {
    let expressions = op.options.uses.as_ref()?;
    let captures = Captures::of(&op.function.sig, expressions);
    let per_item = call.per_item.iter().any(|&position| captures.contains(position));
    let bindings = captures.bindings(&call.arguments);
    let values = expressions.iter().map(|value| {
        quote_spanned!(at(value.span())=> __used.push(::core::stringify!(#value), &(#value));)
    });
    Some(quote!(__def.uses(#per_item, |__call, __used| { #bindings #(#values)* });))
}

fn estimate(op: &Op, call: &Call) -> Option<TokenStream> {
    op.options.estimates().next()?;
    let bindings = Captures::of(&op.function.sig, op.options.estimates()).bindings(&call.arguments);
    let units = Vec::from_iter(op.options.cost.iter().map(|(unit, _)| unit.to_string()));
    let costs = op.options.cost.iter().zip(&units).map(
        |((_, amount), unit)| quote_spanned!(at(amount.span())=> __estimate.cost(#unit, #amount);),
    );
    let key = op.options.pool_key.as_ref();
    let key = key.map(|key| quote_spanned!(at(key.span())=> __estimate.key(&(#key));));
    Some(
        quote!(__def.estimate(&[#(#units),*], |__call, __estimate| { #bindings #(#costs)* #key });),
    )
}

fn doc(op: &Op) -> TokenStream {
    let lines = op.function.attrs.iter().filter_map(|attr| match &attr.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
        _ => None,
    });
    quote!(::core::concat!(#(#lines, "\n"),*))
}
