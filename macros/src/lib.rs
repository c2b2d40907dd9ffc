//! The macros of opweave. They are documented where `opweave` re-exports them.

mod common;
mod kinds;
mod states;

use proc_macro::TokenStream;

/// Derives a checked state machine for an enum.
#[proc_macro_derive(States, attributes(states, state))]
pub fn derive_states(input: TokenStream) -> TokenStream {
    states::expand(input.into()).into()
}
