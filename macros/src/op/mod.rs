//! `#[op]`: read the options and the signature, match parameters to deps, generate the descriptor.

mod call;
mod closure;
mod code;
mod describe;
mod generate;
mod lints;
mod model;
mod options;
mod returns;
mod signature;
mod types;
mod values;
mod wiring;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, FnArg, ForeignItemFn, Item, ItemFn};

use self::model::Op;

pub(crate) fn expand(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let input = syn::parse2::<ForeignItemFn>(item.clone()).ok();
    let is_input = input.is_some();
    let parsed = match input {
        Some(ForeignItemFn { attrs, vis, sig, .. }) => syn::parse2(quote!(#(#attrs)* #vis #sig {})),
        None => syn::parse2::<Item>(item.clone()),
    };
    let function = match parsed {
        Ok(Item::Fn(function)) => function,
        Ok(other) => {
            let message = "`#[op]` goes on a function";
            let error = Error::new(first_span(&other), message).to_compile_error();
            return quote!(#item #error);
        }
        // The compiler has a better message for a syntax error.
        Err(_) => return item,
    };
    let (op, read) = Op::read(attribute, &function, is_input);
    let generated = match read {
        Ok(()) => generate::op(&op),
        // Inside an `impl` there is no room for a type.
        Err(error) if function.sig.receiver().is_some() => error.to_compile_error(),
        Err(error) => [error.to_compile_error(), generate::stub(&op)].into_iter().collect(),
    };
    let function = (!is_input).then(|| callable(function.clone()));
    quote!(#function #generated)
}

/// The function as the user wrote it, without the attributes that only we understand.
fn callable(mut function: ItemFn) -> TokenStream {
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(input) = input {
            input.attrs.retain(|attr| signature::role_of(attr).is_none());
        }
    }
    let allowed = lints::small_references(&function);
    quote!(#allowed #function)
}

/// Where an item proper begins, after its attributes.
fn first_span(item: &Item) -> proc_macro2::Span {
    let tokens = item.to_token_stream().into_iter();
    let mut words = tokens.filter(|token| matches!(token, proc_macro2::TokenTree::Ident(_)));
    words.next().map_or_else(proc_macro2::Span::call_site, |word| word.span())
}
