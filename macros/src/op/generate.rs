//! Generates an op's type, link and descriptor. This cannot fail.
//!
//! The code only wires: all logic is generic code in the library. Whatever the compiler may object
//! to is named once, through an alias, or has the span of the user's tokens that caused it, so that
//! one mistake gives one error in the right place.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, Ident, ItemFn, Meta, ReturnType, Type};

use super::closure::Captures;
use super::signature::{Form, Parameter, Role, gives_reference};
use super::{Op, code, lints};
use crate::facts::Facts;

/// Points at the user's tokens, and is still known to lints as generated.
fn at(span: Span) -> Span {
    Span::call_site().located_at(span)
}

fn marker(function: &ItemFn) -> TokenStream {
    let (visibility, name) = (&function.vis, &function.sig.ident);
    let doc = format!("Names the op [`{0}`](fn@{0}) in `deps` and in workflows.", name.unraw());
    // As generated code the name raises no lint. An `allow` would clash with a user's `forbid`.
    let mut name = name.clone();
    name.set_span(at(name.span()));
    let (allowed, inherited) = (lints::allowed(function), lints::inherited(function));
    quote! {
        #[doc = #doc]
        #allowed
        #(#inherited)*
        #visibility struct #name {}
    }
}

/// The type of an op that has errors, with as much of its output as is known, so that its
/// dependants have no errors of their own.
pub(super) fn stub(op: &Op) -> TokenStream {
    let (marker, library) = (marker(op.function), &op.options.library);
    let tolerant = op.options.key("max_failed_items").is_some();
    let types = op.types(&quote!(#tolerant));
    quote! {
        #marker
        const _: () = {
            use #library::__private::op::{self as __o, BROKEN as __LINK, Fallback as _};
            #types
        };
    }
}

pub(super) fn op(op: &Op) -> TokenStream {
    let (marker, library) = (marker(op.function), &op.options.library);
    let aliases = op.wiring.deps.iter().enumerate().map(|(index, dep)| {
        let (alias, path) = (op.dep(index), &dep.path);
        quote!(type #alias = #path;)
    });
    // Through the links and not the dep's type, which may be private or on a cycle.
    let types = op.types(&quote!(__LINK.gives_items()));
    let (allowed, deprecated) = (lints::allowed(op.function), lints::own_deprecation(op.function));
    let (link, describe) = (op.link(), op.describe());
    quote! {
        #marker
        #allowed
        #deprecated
        const _: () = {
            use #library::__private::op::{self as __o, Fallback as _};
            #(#aliases)*
            #types
            #link
            #describe
            __o::inventory::submit!(__o::Registered(&__LINK));
        };
    }
}

impl Op<'_> {
    /// The alias of a dep.
    fn dep(&self, index: usize) -> Ident {
        format_ident!("__Dep{index}", span = at(self.wiring.deps[index].path.span()))
    }

    fn marked(&self, wanted: Role) -> impl Iterator<Item = &Type> {
        self.parameters.iter().filter_map(move |parameter| match parameter {
            Parameter::Marked(role, ty) if *role == wanted => Some(ty),
            _ => None,
        })
    }

    /// `gives_items` says whether a fan-out's output is an `Items`.
    fn types(&self, gives_items: &TokenStream) -> TokenStream {
        let (name, returns) = (&self.function.sig.ident, &self.returns);
        let span = at(returns.span());
        let params =
            self.marked(Role::Params).next().map_or(quote!(__o::NoParams), |ty| quote!(#ty));
        let output = match self.options.each {
            Some(_) => {
                quote_spanned!(span=> <__o::Gathered<__Value, { #gives_items }> as __o::Gather>::List)
            }
            None => quote_spanned!(span=> __Value),
        };
        quote! {
            type __Returns = #returns;
            const __FALLIBLE: ::core::primitive::bool = __o::Probe::<__Returns>::IS_RESULT;
            type __Value = <__Returns as __o::Returns<__FALLIBLE>>::Value;
            type __Error = <__Returns as __o::Returns<__FALLIBLE>>::Error;
            impl __o::Op for #name {
                type Output = #output;
                type Params = #params;
                fn link() -> &'static __o::Link { &__LINK }
            }
            impl #name {
                #[doc(hidden)]
                pub const fn __opweave_link() -> &'static __o::Link { &__LINK }
            }
        }
    }

    fn link(&self) -> TokenStream {
        let ident = &self.function.sig.ident;
        let name = self
            .options
            .name
            .as_ref()
            .map_or_else(|| ident.unraw().to_string(), |name| name.value());
        let link_of = |index| {
            let dep = self.dep(index);
            quote_spanned!(dep.span()=> #dep::__opweave_link())
        };
        let deps = (0..self.wiring.deps.len()).map(link_of);
        let (each, items) = match self.wiring.each {
            Some(index) => {
                let tolerant = self.options.key("max_failed_items").is_some();
                (quote!(::core::option::Option::Some(#index)), quote!(#tolerant))
            }
            None => (quote!(::core::option::Option::None), quote!(__o::Probe::<__Value>::IS_ITEMS)),
        };
        let (position, always) = (code::position(ident), self.options.always);
        let line = u32::try_from(ident.span().unwrap().line()).unwrap_or(0);
        let file = quote_spanned!(ident.span()=> ::core::file!());
        let check = self.wiring.deps.first().map(|first| {
            let report = quote_spanned! {self.options.deps_span.unwrap_or_else(|| first.path.span())=>
                ::core::panic!("{}", __o::describe_cycle(&__LINK).as_str());
            };
            quote! {
                #[allow(long_running_const_eval)]
                const _: () = if __o::closes_cycle(&__LINK) { #report };
            }
        });
        quote! {
            static __LINK: __o::Link = __o::Link {
                name: #name,
                module: ::core::module_path!(),
                file: #file,
                line: #line,
                order: __o::Link::order(::core::module_path!(), #position),
                deps: &[#(#deps),*],
                each: #each,
                items: #items,
                always: #always,
                describe: __describe,
            };
            #check
        }
    }

    fn describe(&self) -> TokenStream {
        let name = &self.function.sig.ident;
        let (inputs, arguments) = self.arguments();
        let (doc, code, entry) = (self.doc(), code::code(self.function), self.entry(&arguments));
        let codec = |ty: TokenStream| match gives_reference(&self.returns) {
            true => quote!(::core::option::Option::None),
            false => quote!(__o::Probe::<#ty>::CODEC),
        };
        let output = codec(quote!(<#name as __o::Op>::Output));
        let each = self.wiring.each.map(|index| {
            let (dep, item) = (self.dep(index), codec(quote!(__Value)));
            quote_spanned! {dep.span()=>
                __def.each::<__List, __Value>(__o::Probe::<<__List as __o::List>::Element>::CODEC, #item);
            }
        });
        let list = self.wiring.each.map(|index| {
            let dep = self.dep(index);
            quote_spanned!(dep.span()=> type __List = <#dep as __o::Op>::Output;)
        });
        let guards =
            self.options.guards.iter().zip(&self.wiring.guards).map(|((kind, guard), &index)| {
                let dep = format_ident!("__Dep{index}", span = at(guard.path.span()));
                quote!(__def.guard::<#dep>(__o::EdgeKind::#kind);)
            });
        let params = self.marked(Role::Params).map(|ty| {
            let probe = quote!(__o::Probe::<#ty>);
            quote!(__def.params::<#name>(#probe::DEFAULT, #probe::READ, #probe::WRITE, #probe::DEBUG, #probe::CODEC);)
        });
        let resources = self.marked(Role::Resource);
        let context = self.marked(Role::Context).next().map(|_| quote!(__def.context();));
        let uses = self.uses(&arguments);
        let needs_async = lints::needs_async(self.function);
        let facts = self.facts();
        let setters = &self.options.setters;
        let inputs = (!inputs.is_empty()).then(|| quote!(__def.inputs(&[#(#inputs),*]);));
        quote! {
            fn __describe() -> __o::OpDef {
                #list
                #needs_async
                let mut __def = __o::OpDef::new::<#name>(#doc, #code, #output, #entry);
                #inputs
                #each
                #(#guards)*
                #(#params)*
                #(__def.resource::<#resources>();)*
                #context
                #uses
                #facts
                #(__def.#setters;)*
                __def
            }
        }
    }

    #[cfg(feature = "source")]
    fn facts(&self) -> Facts {
        crate::source::facts(self.function, &self.returns, self.marked(Role::Params).next())
    }

    #[cfg(not(feature = "source"))]
    fn facts(&self) -> Facts {
        Facts::default()
    }

    fn uses(&self, arguments: &[TokenStream]) -> Option<TokenStream> {
        let expressions = self.options.uses.as_ref()?;
        let captures = Captures::of(&self.function.sig, expressions);
        let per_item = self.element().is_some_and(|position| captures.contains(position));
        let bindings = captures.bindings(arguments);
        let values = expressions.iter().map(|value| {
            quote_spanned!(at(value.span())=> __used.push(::core::stringify!(#value), &(#value));)
        });
        Some(quote!(__def.uses(#per_item, |__call, __used| { #bindings #(#values)* });))
    }

    /// The position of the parameter that takes the element of a fan-out.
    fn element(&self) -> Option<usize> {
        let is_dep = |&at: &usize| matches!(self.parameters[at], Parameter::Dep { .. });
        let mut readers = (0..self.parameters.len()).filter(is_dep).zip(&self.wiring.sources);
        readers.find(|&(_, &dep)| Some(dep) == self.wiring.each).map(|(position, _)| position)
    }

    /// The descriptions of the inputs, and the arguments of the call.
    fn arguments(&self) -> (Vec<TokenStream>, Vec<TokenStream>) {
        let op = &self.function.sig.ident;
        let declare = |index: usize, name: &str, kind: &str| {
            let kind = format_ident!("{kind}");
            quote!((#name, #index, __o::EdgeKind::#kind))
        };
        let (mut inputs, mut arguments) = (Vec::new(), Vec::new());
        let mut sources = self.wiring.sources.iter().copied();
        for parameter in &self.parameters {
            let (name, form) = match parameter {
                Parameter::Dep { name, form, .. } => (name, form),
                Parameter::Marked(role, ty) => {
                    arguments.push(match role {
                        Role::Params => quote!(__call.params::<#op>()),
                        Role::Resource => quote!(__call.resource::<#ty>()),
                        Role::Context => quote_spanned!(at(ty.span())=> __call.context()),
                    });
                    continue;
                }
            };
            let Some(index) = sources.next() else { continue };
            let (Form::Lent(ty) | Form::Optional(ty) | Form::Outcome(ty) | Form::Given(ty)) = form;
            let (slot, span) = (inputs.len(), at(ty.span()));
            let dep = format_ident!("__Dep{index}", span = span);
            let (kind, argument) = match form {
                _ if Some(index) == self.wiring.each => {
                    let list = format_ident!("__List", span = self.dep(index).span());
                    let element = quote_spanned!(list.span()=> __call.element::<#list>(#slot));
                    let lent = quote_spanned!(span=> __o::lend_element::<_, #ty>(#element));
                    (
                        "Each",
                        if matches!(form, Form::Lent(_)) {
                            lent
                        } else {
                            quote_spanned!(span=> ::core::clone::Clone::clone(#lent))
                        },
                    )
                }
                Form::Lent(_) => ("Value", quote_spanned!(span=> __call.lent::<#dep, #ty>(#slot))),
                Form::Given(_) => {
                    ("Value", quote_spanned!(span=> __call.given::<#dep, #ty>(#slot)))
                }
                Form::Optional(_) => {
                    ("Optional", quote_spanned!(span=> __call.optional::<#dep, #ty>(#slot)))
                }
                Form::Outcome(_) => {
                    ("Outcome", quote_spanned!(span=> __call.outcome::<#dep, #ty>(#slot)))
                }
            };
            inputs.push(declare(index, name, kind));
            arguments.push(argument);
        }
        if let Some(index) = self.wiring.each.filter(|index| !self.wiring.sources.contains(index)) {
            inputs.push(declare(index, &self.wiring.deps[index].name(), "Each"));
        }
        (inputs, arguments)
    }

    fn entry(&self, arguments: &[TokenStream]) -> TokenStream {
        let (name, is_async) = (&self.function.sig.ident, self.function.sig.asyncness.is_some());
        let retry_if = match &self.options.retry_if {
            None => quote!(::core::option::Option::None),
            Some(closure @ Expr::Closure(_)) => quote!(::core::option::Option::Some(#closure)),
            // Through a closure, so that a `fn(&str)` serves an error that is a `String`.
            Some(other) => {
                quote_spanned!(at(other.span())=> ::core::option::Option::Some(|__error| #other(__error)))
            }
        };
        let awaited = is_async.then(|| quote!(.await));
        let span = at(self.returns.span());
        let finish = match self.wiring.each {
            Some(_) => quote_spanned!(span=> finish_item::<__Value, __Error>),
            None => quote_spanned!(span=> finish::<#name, __Error>),
        };
        let finished = quote_spanned! {span=>
            __o::#finish(
                <__Returns as __o::Returns<__FALLIBLE>>::split(#name(#(#arguments),*) #awaited),
                __o::Probe::<__Error>::HOLD,
                #retry_if,
            )
        };
        let finished = match &self.function.sig.output {
            ReturnType::Type(_, ty) if matches!(**ty, Type::Never(_)) => {
                quote!(#name(#(#arguments),*) #awaited)
            }
            _ => finished,
        };
        if is_async {
            let future = quote_spanned!(at(name.span())=> __o::op_future(async move { #finished }));
            quote!(__o::Entry::Async(|__call| #future))
        } else {
            quote!(__o::Entry::Blocking(|__call| #finished))
        }
    }

    fn doc(&self) -> TokenStream {
        let lines = self.function.attrs.iter().filter_map(|attr| match &attr.meta {
            Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
            _ => None,
        });
        quote!(::core::concat!(#(#lines, "\n"),*))
    }
}
