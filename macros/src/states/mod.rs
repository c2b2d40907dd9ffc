//! `#[derive(States)]`: read the attributes, check the machine, generate the code.

mod check;
mod generate;
mod machine;
mod read;

use proc_macro2::TokenStream;
use syn::{Data, DeriveInput, Error};

/// The code is generated in spite of errors, so that its uses raise no more of them.
pub(crate) fn expand(input: TokenStream) -> TokenStream {
    let input: DeriveInput = match syn::parse2(input) {
        Ok(input) => input,
        Err(error) => return error.into_compile_error(),
    };
    let variants = match &input.data {
        Data::Enum(data) if !data.variants.is_empty() => &data.variants,
        _ => {
            let message = "`#[derive(States)]` needs an enum with a variant for each state";
            return Error::new(input.ident.span(), message).into_compile_error();
        }
    };
    let (machine, mut errors) = read::machine(&input, variants);
    if errors.is_empty() {
        errors = check::first_problems(&machine);
    }
    let mut code = generate::all(&machine);
    code.extend(errors.into_iter().map(Error::into_compile_error));
    code
}
