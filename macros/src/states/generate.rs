//! Generates the kind enum and the methods. Nothing here can fail.

use proc_macro2::TokenStream;
use quote::quote;

use super::machine::{Machine, State};
use crate::kinds::generated;

pub(super) fn all(machine: &Machine) -> TokenStream {
    let mut code = machine.kinds().generate();
    code.extend(on_kind(machine));
    code.extend(on_state(machine));
    code
}

/// An expression that tells whether the kind `subject` is one of the states that pass `test`.
fn is_among(
    machine: &Machine,
    subject: &TokenStream,
    test: impl Fn(&State) -> bool,
) -> TokenStream {
    let variants = machine.states.iter().map(|state| generated(state.ident));
    let answers = machine.states.iter().map(test);
    quote!(match #subject { #(Self::#variants => #answers,)* })
}

fn flag_docs<'a>(machine: &'a Machine) -> impl Iterator<Item = String> + 'a {
    machine.flags.iter().map(|flag| format!("Whether this state has the flag `{flag}`."))
}

fn on_kind(machine: &Machine) -> TokenStream {
    let Machine { library, states, .. } = machine;
    let (vis, kind) = (&machine.input.vis, machine.kinds().ident());
    let initial = states.iter().find(|state| state.initial.is_some()).unwrap_or(&states[0]);
    let initial = generated(initial.ident);
    let variants = states.iter().map(|state| generated(state.ident));
    let is_terminal = is_among(machine, &quote!(self), |state| state.terminal);
    let moves = states.iter().map(|from| {
        let targets = states.iter().filter(|to| machine.allows(from, to));
        let targets: Vec<_> = targets.map(|to| generated(to.ident)).collect();
        if targets.is_empty() {
            quote!(false)
        } else {
            quote!(::core::matches!(next, #(Self::#targets)|*))
        }
    });
    let (flags, flag_docs) = (machine.flags.iter().map(generated), flag_docs(machine));
    let has_flag = machine
        .flags
        .iter()
        .map(|flag| is_among(machine, &quote!(self), |state| state.flags.contains(flag)));
    quote! {
        impl #kind {
            /// The state that the machine starts in.
            #vis const INITIAL: Self = Self::#initial;

            /// Whether no move leads out of this state.
            #[must_use]
            #vis const fn is_terminal(self) -> bool {
                #is_terminal
            }

            /// Whether the move to `next` is declared.
            #[must_use]
            #vis const fn can_go_to(self, next: Self) -> bool {
                match self {
                    #(Self::#variants => #moves,)*
                }
            }

            #(
                #[doc = #flag_docs]
                #[must_use]
                #vis const fn #flags(self) -> bool {
                    #has_flag
                }
            )*

            /// The states and their moves, as a Mermaid state diagram.
            #[must_use]
            #vis fn mermaid() -> ::std::string::String {
                #library::__private::state_diagram::<Self>()
            }
        }

        #[automatically_derived]
        impl #library::StateKind for #kind {
            const ALL: &'static [Self] = #kind::ALL.split_at(0).1;
            const INITIAL: Self = #kind::INITIAL;

            fn name(self) -> &'static str {
                #kind::name(self)
            }

            fn is_terminal(self) -> bool {
                #kind::is_terminal(self)
            }

            fn can_go_to(self, next: Self) -> bool {
                #kind::can_go_to(self, next)
            }
        }
    }
}

fn on_state(machine: &Machine) -> TokenStream {
    let Machine { library, input, .. } = machine;
    let (vis, of, kind) = (&input.vis, &input.ident, machine.kinds().ident());
    let (impl_generics, type_generics, where_clause) = input.generics.split_for_impl();
    let variants = machine.states.iter().map(|state| generated(state.ident));
    let (flags, flag_docs) = (machine.flags.iter().map(generated), flag_docs(machine));
    quote! {
        impl #impl_generics #of #type_generics #where_clause {
            /// This state without its payload.
            #[must_use]
            #vis const fn kind(&self) -> #kind {
                match self {
                    #(Self::#variants { .. } => #kind::#variants,)*
                }
            }

            /// Whether no move leads out of this state.
            #[must_use]
            #vis const fn is_terminal(&self) -> bool {
                Self::kind(self).is_terminal()
            }

            /// Whether the move to `next` is declared.
            #[must_use]
            #vis const fn can_go_to(&self, next: #kind) -> bool {
                Self::kind(self).can_go_to(next)
            }

            #(
                #[doc = #flag_docs]
                #[must_use]
                #vis const fn #flags(&self) -> bool {
                    Self::kind(self).#flags()
                }
            )*

            /// Moves to `next`.
            ///
            /// # Errors
            ///
            /// If that move is not declared. The state then stays as it was.
            #vis fn transition(
                &mut self,
                next: Self,
            ) -> ::core::result::Result<(), #library::IllegalTransition<#kind>> {
                #library::__private::transition(self, next, Self::kind)
            }
        }
    }
}
