//! Generates the code that calls an op's function.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ReturnType, Type};

use super::model::Op;
use super::returns::Items;
use super::signature::{Form, Parameter, Role};
use super::types::slice_of_references;
use crate::common::at;

/// One of the library's `EdgeKind`s.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Value,
    Optional,
    Outcome,
    Each,
    Gather,
    Reader,
}

struct Input {
    name: String,
    dep: usize,
    kind: Kind,
}

/// How the function gets its arguments.
pub(super) struct Call {
    /// In the order of their slots.
    inputs: Vec<Input>,
    /// One per parameter.
    pub(super) arguments: Vec<TokenStream>,
    /// The positions of the parameters that take a part of a list.
    pub(super) per_item: Vec<usize>,
    /// The type of a `Reader`'s elements, and the statement that takes it out of the call.
    reader: Option<(Type, TokenStream)>,
}

impl Call {
    pub(super) fn of(op: &Op) -> Call {
        let (name, inputs) = (&op.function.sig.ident, inputs(op));
        let (mut arguments, mut per_item, mut reader) = (Vec::new(), Vec::new(), None);
        let mut taken = vec![false; inputs.len()];
        let mut sources = op.wiring.sources.iter().copied();
        for (position, parameter) in op.parameters.iter().enumerate() {
            let form = match parameter {
                Parameter::Dep { form, .. } => form,
                Parameter::Marked(role, ty) => {
                    arguments.push(match (role, ty) {
                        (Role::Params, _) => quote!(__call.params::<#name>()),
                        (Role::Resource, Type::TraitObject(_)) => {
                            quote!(__call.resource_dyn::<#ty>())
                        }
                        (Role::Resource, _) => quote!(__call.resource::<#ty>()),
                        (Role::Context, _) => quote_spanned!(at(ty.span())=> __call.context()),
                    });
                    continue;
                }
            };
            let Some(index) = sources.next() else { continue };
            let is_free = |&slot: &usize| inputs[slot].dep == index && !taken[slot];
            let Some(slot) = (0..inputs.len()).find(is_free) else { continue };
            taken[slot] = true;
            let (ty, span) = (form.inner(), at(form.inner().span()));
            let dep = format_ident!("__Dep{index}", span = span);
            arguments.push(match form {
                _ if op.wiring.is_list(index) => {
                    per_item.push(position);
                    part_of_list(op, &inputs[slot], slot, form)
                }
                Form::Lent(_) => quote_spanned!(span=> __call.lent::<#dep, #ty>(#slot)),
                Form::Given(_) => quote_spanned!(span=> __call.given::<#dep, #ty>(#slot)),
                Form::Optional(_) => quote_spanned!(span=> __call.optional::<#dep, #ty>(#slot)),
                Form::Outcome(_) => quote_spanned!(span=> __call.outcome::<#dep, #ty>(#slot)),
                Form::Reader(_) => {
                    let taken = quote_spanned! {span=>
                        let mut __call = __call;
                        let __reader = __call.reader::<#dep, #ty>(#slot, __o::Probe::<#ty>::CLONE);
                    };
                    reader = Some((ty.clone(), taken));
                    quote!(__reader)
                }
            });
        }
        Call { inputs, arguments, per_item, reader }
    }

    /// The deps that its items take parts of, in the order of the inputs.
    pub(super) fn lists(&self) -> impl Iterator<Item = usize> {
        let is_list = |input: &&Input| matches!(input.kind, Kind::Each | Kind::Gather);
        self.inputs.iter().filter(is_list).map(|input| input.dep)
    }

    /// Tells the descriptor of the inputs.
    pub(super) fn declaration(&self) -> Option<TokenStream> {
        let inputs = self.inputs.iter().map(|Input { name, dep, kind }| {
            let kind = format_ident!("{}", format!("{kind:?}"));
            quote!((#name, #dep, __o::EdgeKind::#kind))
        });
        let reader = self
            .reader
            .as_ref()
            .map(|(ty, _)| quote!(__def.reader::<#ty>(__o::Probe::<#ty>::CLONE.is_some(), __o::Probe::<#ty>::CODEC);));
        (!self.inputs.is_empty()).then(|| quote!(__def.inputs(&[#(#inputs),*]); #reader))
    }

    pub(super) fn entry(&self, op: &Op) -> TokenStream {
        if op.is_input {
            return quote!(__o::Function::INPUT);
        }
        let (name, arguments) = (&op.function.sig.ident, &self.arguments);
        let awaited = op.function.sig.asyncness.map(|_| quote!(.await));
        // A stream is async code, whatever the function is that makes it.
        let is_async = awaited.is_some() || op.returns.items == Some(Items::Stream);
        let called = quote!(#name(#(#arguments),*) #awaited);
        let (span, retry_if) = (at(op.returns.ty.span()), retry_if(op));
        let outcome = quote_spanned! {span=>
            __o::Returns::<__FALLIBLE>::split(#called), __o::Probe::<__Error>::HOLD, #retry_if
        };
        let finished = match (&op.function.sig.output, op.returns.items) {
            (ReturnType::Type(_, ty), _) if matches!(**ty, Type::Never(_)) => called,
            (_, Some(items)) => send(op, items, is_async, &outcome),
            _ if op.options.has_items() => {
                quote_spanned!(span=> __o::finish_item::<__Value, __Error>(#outcome))
            }
            _ => quote_spanned!(span=> __o::finish::<#name, __Error>(#outcome)),
        };
        let reader = self.reader.as_ref().map(|(_, taken)| taken);
        if is_async {
            let future =
                quote_spanned!(at(name.span())=> __o::op_future(async move { #reader #finished }));
            quote!(__o::Function::Async(|__call| #future))
        } else {
            quote!(__o::Function::Blocking(|__call| { #reader #finished }))
        }
    }
}

/// Those of the parameters, then the lists that no parameter reads. Gathered lists come last, so that
/// an op's first list is always one of `each`.
fn inputs(op: &Op) -> Vec<Input> {
    let wiring = &op.wiring;
    let read = op.parameters.iter().filter_map(|parameter| match parameter {
        Parameter::Dep { name, form, .. } => Some((name.clone(), Some(form))),
        Parameter::Marked(..) => None,
    });
    let unread =
        wiring.each.iter().chain(&wiring.gather).filter(|dep| !wiring.sources.contains(dep));
    let unread = unread.map(|dep| ((wiring.deps[*dep].name(), None), dep));
    let mut inputs =
        Vec::from_iter(read.zip(&wiring.sources).chain(unread).map(|((name, form), &dep)| {
            let kind = match form {
                _ if wiring.each.contains(&dep) => Kind::Each,
                _ if wiring.gather.contains(&dep) => Kind::Gather,
                Some(Form::Optional(_)) => Kind::Optional,
                Some(Form::Outcome(_)) => Kind::Outcome,
                Some(Form::Reader(_)) => Kind::Reader,
                _ => Kind::Value,
            };
            Input { name, dep, kind }
        }));
    inputs.sort_by_key(|input| input.kind == Kind::Gather);
    inputs
}

/// The argument for a parameter that takes an element, or several.
fn part_of_list(op: &Op, input: &Input, slot: usize, form: &Form) -> TokenStream {
    let (list, ty) = (op.list(input.dep), form.inner());
    let several = slice_of_references(ty).filter(|_| op.is_batched() || input.kind == Kind::Gather);
    if let Some(ty) = several {
        let elements = quote_spanned!(list.span()=> __call.elements::<#list>(#slot));
        return quote_spanned!(at(ty.span())=> &__o::lend_elements::<_, #ty>(#elements));
    }
    let (span, element) =
        (at(ty.span()), quote_spanned!(list.span()=> __call.element::<#list>(#slot)));
    let lent = quote_spanned!(span=> __o::lend_element::<_, #ty>(#element));
    match form {
        Form::Lent(_) => lent,
        _ => quote_spanned!(span=> ::core::clone::Clone::clone(#lent)),
    }
}

fn retry_if(op: &Op) -> TokenStream {
    match &op.options.retry_if {
        None => quote!(::core::option::Option::None),
        Some(closure @ Expr::Closure(_)) => quote!(::core::option::Option::Some(#closure)),
        // Through a closure, so that a `fn(&str)` serves an error that is a `String`.
        Some(other) => {
            quote_spanned!(at(other.span())=> ::core::option::Option::Some(|__error| #other(__error)))
        }
    }
}

/// Hands a source's items to the engine, while what they borrow from is still there.
fn send(op: &Op, items: Items, is_async: bool, outcome: &TokenStream) -> TokenStream {
    let span = at(op.returns.ty.span());
    let method = match (items, is_async) {
        (Items::Stream, _) => quote!(stream),
        (Items::Iterator, true) => quote!(iter),
        (Items::Iterator, false) => quote!(iter_blocking),
        (Items::List, true) => quote!(list),
        (Items::List, false) => quote!(list_blocking),
    };
    let all = match items {
        Items::List => quote_spanned!(span=> <__Value as __o::SourceList<__Item>>::items(__items)),
        Items::Iterator | Items::Stream => quote_spanned!(span=> __items),
    };
    let awaited = is_async.then(|| quote!(.await));
    quote_spanned! {span=>
        let __items = __o::succeeded::<_, __Error>(#outcome)?;
        __o::Outlet::of(&__call).#method(#all, |__item| __o::finish_item::<__Element, __ItemError>(
            <__Item as __o::Returns<__ITEM_FALLIBLE>>::split(__item),
            __o::Probe::<__ItemError>::HOLD,
            ::core::option::Option::None,
        )) #awaited
    }
}
