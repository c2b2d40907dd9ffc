//! `#[messages]`: read the enum, check the protocol, generate the types and their codec.

mod check;
mod codec;
mod protocol;
mod read;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Error, Item};

/// Where it can be, the code is generated in spite of errors, so that its uses raise no more.
pub(crate) fn expand(options: TokenStream, input: TokenStream) -> TokenStream {
    let mut item = match syn::parse2(input) {
        Ok(Item::Enum(item)) if !item.variants.is_empty() => item,
        Ok(other) => {
            let message = "`#[messages]` needs an enum with a variant for each message";
            let mut code = other.into_token_stream();
            code.extend(Error::new(Span::call_site(), message).into_compile_error());
            return code;
        }
        Err(error) => return error.into_compile_error(),
    };
    if let Some(error) = check::unsupported(&item) {
        read::strip_options(&mut item);
        let mut code = item.into_token_stream();
        code.extend(error.into_compile_error());
        return code;
    }
    let (protocol, mut errors) = read::protocol(options, &item);
    errors.extend(check::problems(&protocol));
    let mut code = types::all(&protocol);
    code.extend(codec::all(&protocol));
    code.extend(errors.into_iter().map(Error::into_compile_error));
    code
}
