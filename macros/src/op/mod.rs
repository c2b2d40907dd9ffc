//! `#[op]`: read the options and the signature, match parameters to deps, generate the descriptor.

mod closure;
mod code;
mod generate;
mod lints;
mod options;
mod signature;
mod values;
mod wiring;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, FnArg, Ident, Item, ItemFn, Type};

use self::closure::Captures;
use self::options::Options;
use self::signature::Parameter;
use self::wiring::Wiring;
use crate::common::combine;

/// An op, as far as it could be read.
struct Op<'a> {
    function: &'a ItemFn,
    options: Options,
    parameters: Vec<Parameter>,
    returns: Type,
    wiring: Wiring,
}

pub(crate) fn expand(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let function = match syn::parse2::<Item>(item.clone()) {
        Ok(Item::Fn(function)) => function,
        Ok(other) => {
            let message = "`#[op]` goes on a function with a body";
            let error = Error::new(first_span(&other), message).to_compile_error();
            return quote!(#item #error);
        }
        // The compiler has a better message for a syntax error.
        Err(_) => return item,
    };
    let (options, mut errors) = options::read(attribute);
    let (parameters, returns) = signature::read(&function.sig, &mut errors);
    if let Some((key, expressions)) = options.key("uses").zip(options.uses.as_ref()) {
        errors.extend(Captures::of(&function.sig, expressions).check(key).err());
    }
    // A misread option or parameter would only make the wiring complain about its absence.
    let wiring = combine(errors).and_then(|()| wiring::wire(&options, &parameters));
    let mut op =
        Op { function: &function, options, parameters, returns, wiring: Wiring::default() };
    let generated = match wiring {
        Ok(wiring) => {
            op.wiring = wiring;
            generate::op(&op)
        }
        // Inside an `impl` there is no room for a type.
        Err(error) if function.sig.receiver().is_some() => error.to_compile_error(),
        Err(error) => [error.to_compile_error(), generate::stub(&op)].into_iter().collect(),
    };
    let function = callable(function.clone());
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

/// The name by which a parameter and a dep find each other: without `r#` or leading underscores.
fn plain_name(ident: &Ident) -> String {
    syn::ext::IdentExt::unraw(ident).to_string().trim_start_matches('_').to_owned()
}
