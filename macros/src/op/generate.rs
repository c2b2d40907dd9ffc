//! Generates an op's type and link. This cannot fail.
//!
//! The code only wires: all logic is generic code in the library. Whatever the compiler may object
//! to is named once, through an alias, or has the span of the user's tokens that caused it, so that
//! one mistake gives one error in the right place.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::describe::describe;
use super::model::Op;
use super::signature::Role;
use super::{code, lints};
use crate::common::at;

fn marker(Op { function, is_input, .. }: &Op) -> TokenStream {
    let (visibility, name) = (&function.vis, &function.sig.ident);
    let doc = match is_input {
        true => "Names an input, in `deps` and in `Workflow::provide`.".to_owned(),
        false => format!("Names the op [`{0}`](fn@{0}) in `deps` and in workflows.", name.unraw()),
    };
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
    let (marker, library) = (marker(op), &op.options.library);
    let tolerant = op.is_tolerant();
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
    let (marker, library) = (marker(op), &op.options.library);
    let aliases = op.wiring.deps.iter().enumerate().map(|(index, dep)| {
        let (alias, path) = (op.dep(index), &dep.path);
        quote!(type #alias = #path;)
    });
    // Through the links and not the dep's type, which may be private or on a cycle.
    let types = op.types(&quote!(__LINK.gives_items()));
    let (allowed, deprecated) = (lints::allowed(op.function), lints::own_deprecation(op.function));
    let (link, describe) = (op.link(), describe(op));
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
    /// The aliases on the way from `__Returns` to the output: `__Value` without the `Result`, `__Item`
    /// for what one item gives, and `__Element` for an element of the output.
    fn aliases(&self) -> TokenStream {
        let returns = &self.returns.ty;
        let part = |whole: TokenStream, holds: bool| match holds {
            true => quote!(<#whole as __o::Parts<{ __o::Probe::<#whole>::HOLDS }>>::Part),
            false => whole,
        };
        let items = if self.options.stream {
            let item = part(quote!(__Value), true);
            quote! {
                type __Item = #item;
                const __ITEM_FALLIBLE: ::core::primitive::bool = __o::Probe::<__Item>::IS_RESULT;
                type __Element = <__Item as __o::Returns<__ITEM_FALLIBLE>>::Value;
                type __ItemError = <__Item as __o::Returns<__ITEM_FALLIBLE>>::Error;
            }
        } else if self.options.has_items() {
            let item = part(quote!(__Value), self.is_batched());
            let element = part(quote!(__Item), self.options.flatten);
            quote!(type __Item = #item; type __Element = #element;)
        } else {
            TokenStream::new()
        };
        quote! {
            type __Returns = #returns;
            const __FALLIBLE: ::core::primitive::bool = __o::Probe::<__Returns>::IS_RESULT;
            type __Value = <__Returns as __o::Returns<__FALLIBLE>>::Value;
            type __Error = <__Returns as __o::Returns<__FALLIBLE>>::Error;
            #items
        }
    }

    /// `gives_items` says whether a list that is made of items is an `Items`.
    fn types(&self, gives_items: &TokenStream) -> TokenStream {
        let (name, aliases) = (&self.function.sig.ident, self.aliases());
        let span = at(self.returns.ty.span());
        let params =
            self.marked(Role::Params).next().map_or(quote!(__o::NoParams), |ty| quote!(#ty));
        let output = match self.options.has_items() {
            true => {
                quote_spanned!(span=> <__o::Gathered<__Element, { #gives_items }> as __o::Gather>::List)
            }
            false => quote_spanned!(span=> __Value),
        };
        quote! {
            #aliases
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
        let (each, gather, flatten) =
            (&self.wiring.each, &self.wiring.gather, self.options.flatten);
        let items = match (self.options.has_items(), self.is_tolerant()) {
            (true, tolerant) => quote!(#tolerant),
            (false, _) => quote!(__o::Probe::<__Value>::IS_ITEMS),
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
        let last_list = self.options.each.iter().chain(&self.options.gather).skip(1).last();
        let related = last_list.map(|list| {
            let report = quote_spanned! {list.span()=>
                ::core::panic!("{}", __o::describe_unrelated(&__LINK).as_str());
            };
            quote! {
                #[allow(long_running_const_eval)]
                const _: () = if __o::joins_unrelated(&__LINK) { #report };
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
                each: &[#(#each),*],
                gather: &[#(#gather),*],
                flatten: #flatten,
                items: #items,
                always: #always,
                describe: __describe,
            };
            #check
            #related
        }
    }
}
