//! `#[derive(States)]`: read the attributes, check the machine, generate the code.

mod check;
mod generate;
mod read;

use proc_macro2::TokenStream;
use syn::{Data, DeriveInput, Error, Ident, Path};

use crate::kinds::Kinds;

/// A state machine as the user declared it.
struct Machine<'a> {
    input: &'a DeriveInput,
    library: Path,
    flags: Vec<Ident>,
    from_any: Vec<Ident>,
    states: Vec<State<'a>>,
}

struct State<'a> {
    ident: &'a Ident,
    /// `TIMED_OUT`.
    name: String,
    /// The word `initial`, where the state has it.
    initial: Option<Ident>,
    terminal: bool,
    flags: Vec<Ident>,
    to: Vec<Ident>,
}

impl Machine<'_> {
    /// Whether the move is declared, by `to` or by `from_any`.
    fn allows(&self, from: &State, to: &State) -> bool {
        !from.terminal && (from.to.contains(to.ident) || self.from_any.contains(to.ident))
    }

    fn kinds(&self) -> Kinds<'_> {
        Kinds {
            library: &self.library,
            attrs: &self.input.attrs,
            vis: &self.input.vis,
            of: &self.input.ident,
            noun: "state",
            variants: self.states.iter().map(|state| (state.ident, &*state.name)).collect(),
        }
    }
}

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
