//! The macros of opweave. They are documented where `opweave` re-exports them.
#![allow(missing_docs, reason = "rustdoc would append them to the docs of the re-exports")]

mod common;
mod facts;
mod hash;
mod kinds;
mod messages;
mod op;
#[cfg(feature = "source")]
mod source;
mod states;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn op(options: TokenStream, input: TokenStream) -> TokenStream {
    op::expand(options.into(), input.into()).into()
}

#[proc_macro_derive(States, attributes(states, state))]
pub fn derive_states(input: TokenStream) -> TokenStream {
    states::expand(input.into()).into()
}

#[proc_macro_attribute]
pub fn messages(options: TokenStream, input: TokenStream) -> TokenStream {
    messages::expand(options.into(), input.into()).into()
}
