//! Generates the structs, the enum over them, its kinds and its handler trait.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Field as TupleField, Fields, Ident, ItemEnum};

use super::protocol::{Field, Message, Protocol};
use crate::kinds::{generated, snake_case, suffixed};

pub(super) fn all(protocol: &Protocol) -> TokenStream {
    let ItemEnum { attrs, vis, ident: of, .. } = protocol.item;
    let derives_given = attrs.iter().any(|attr| attr.path().is_ident("derive"));
    let usual_derives = (!derives_given).then(
        || quote!(#[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::cmp::PartialEq)]),
    );
    let shared = attrs
        .iter()
        .filter(|attr| ["derive", "allow"].iter().any(|name| attr.path().is_ident(name)));
    let shared = quote!(#usual_derives #(#shared)*);
    let structs = protocol.messages.iter().map(|message| a_struct(protocol, message, &shared));
    let variants = protocol.messages.iter().map(|message| {
        let (docs, ident) = (docs(&message.attrs), generated(message.ident));
        let ty = &message.ty;
        quote!(#(#docs)* #ident(#ty))
    });
    let (kinds, handler) = (protocol.kinds().generate(), handler(protocol));
    quote! {
        #usual_derives
        #(#attrs)*
        #vis enum #of { #(#variants,)* }

        #(#structs)*
        #kinds
        #handler
    }
}

fn docs<'a>(attrs: &[&'a Attribute]) -> Vec<&'a Attribute> {
    attrs.iter().copied().filter(|attr| attr.path().is_ident("doc")).collect()
}

fn a_struct(protocol: &Protocol, message: &Message, shared: &TokenStream) -> TokenStream {
    let ItemEnum { vis, ident: of, .. } = protocol.item;
    let (attrs, ident, ty) = (&message.attrs, generated(message.ident), &message.ty);
    let body = match message.shape {
        // A unit struct is a value too, which would hide the prelude's.
        Fields::Unit if ["Ok", "Err", "Some", "None"].iter().any(|name| ty == name) => quote!({}),
        Fields::Unit => quote!(;),
        Fields::Named(_) => {
            let fields = message
                .fields
                .iter()
                .map(|Field { attrs, ident, ty, .. }| quote!(#(#attrs)* #vis #ident: #ty));
            quote!({ #(#fields,)* })
        }
        // Refused already; this keeps its uses quiet.
        Fields::Unnamed(tuple) => {
            let types = tuple.unnamed.iter().map(|TupleField { ty, .. }| ty);
            quote!((#(#vis #types,)*);)
        }
    };
    quote! {
        #shared
        #(#attrs)*
        #vis struct #ty #body

        #[automatically_derived]
        impl ::core::convert::From<#ty> for #of {
            fn from(__message: #ty) -> Self {
                Self::#ident(__message)
            }
        }

        /// Gives any other message back.
        #[automatically_derived]
        impl ::core::convert::TryFrom<#of> for #ty {
            type Error = #of;

            fn try_from(__any: #of) -> ::core::result::Result<Self, #of> {
                match __any {
                    #of::#ident(__message) => ::core::result::Result::Ok(__message),
                    __other => ::core::result::Result::Err(__other),
                }
            }
        }
    }
}

fn handler(protocol: &Protocol) -> TokenStream {
    let ItemEnum { vis, ident: of, .. } = protocol.item;
    let handler = suffixed(of, "Handler");
    let doc = format!("Has a method for each [`{0}`] message; see [`{0}::dispatch`].", of.unraw());
    let idents: Vec<_> = protocol.messages.iter().map(|message| generated(message.ident)).collect();
    let methods: Vec<_> = idents.iter().map(method_name).collect();
    let types: Vec<_> = protocol.messages.iter().map(|message| &message.ty).collect();
    let docs = types.iter().map(|ty| format!("Handles a [`{}`].", ty.unraw()));
    let reply = protocol.reply.as_ref().map(|reply| quote!(-> #reply));
    let (asyncness, awaited, returns) = if protocol.is_async {
        let output = protocol.reply.as_ref().map_or(quote!(()), |reply| quote!(#reply));
        let future =
            quote!(-> impl ::core::future::Future<Output = #output> + ::core::marker::Send);
        (quote!(async), quote!(.await), future)
    } else {
        (quote!(), quote!(), quote!(#reply))
    };
    quote! {
        #[doc = #doc]
        #vis trait #handler {
            #(#[doc = #docs] fn #methods(&mut self, message: #types) #returns;)*
        }

        impl #of {
            /// Calls the method of `handler` that is for this message.
            #vis #asyncness fn dispatch(self, handler: &mut (impl #handler + ?::core::marker::Sized)) #reply {
                match self {
                    #(Self::#idents(__message) => #handler::#methods(handler, __message) #awaited,)*
                }
            }
        }
    }
}

/// `r#move` for `Move`. The few keywords that cannot be raw get a `_` after them.
fn method_name(message: &Ident) -> Ident {
    match &*snake_case(message) {
        name @ ("crate" | "self" | "super") => Ident::new(&format!("{name}_"), message.span()),
        name => Ident::new_raw(name, message.span()),
    }
}
