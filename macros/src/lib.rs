//! The macros of opweave. They are documented where `opweave` re-exports them.

mod common;
mod kinds;
mod messages;
mod op;
mod states;

use proc_macro::TokenStream;

/// Makes a function an op.
#[proc_macro_attribute]
pub fn op(options: TokenStream, input: TokenStream) -> TokenStream {
    op::expand(options.into(), input.into()).into()
}

/// Derives a checked state machine for an enum.
#[proc_macro_derive(States, attributes(states, state))]
pub fn derive_states(input: TokenStream) -> TokenStream {
    states::expand(input.into()).into()
}

/// Declares a set of messages.
#[proc_macro_attribute]
pub fn messages(options: TokenStream, input: TokenStream) -> TokenStream {
    messages::expand(options.into(), input.into()).into()
}
