//! `#[messages]`: read the enum, check the protocol, generate the types and their codec.

mod check;
mod codec;
mod read;
mod types;

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::{Attribute, Error, Expr, Ident, Item, ItemEnum, Path, Type};

use crate::kinds::Kinds;

/// A set of messages as the user declared it.
struct Protocol<'a> {
    item: &'a ItemEnum,
    library: Path,
    /// Whether the methods of the handler are async.
    is_async: bool,
    /// What they return.
    reply: Option<Type>,
    messages: Vec<Message<'a>>,
}

struct Message<'a> {
    ident: &'a Ident,
    /// The name of its struct.
    ty: Ident,
    /// All but `#[message(..)]`.
    attrs: Vec<&'a Attribute>,
    tag: WireName,
    shape: &'a syn::Fields,
    /// Empty unless the shape is a struct's.
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    ident: &'a Ident,
    ty: &'a Type,
    /// All but `#[message(..)]`.
    attrs: Vec<&'a Attribute>,
    key: WireName,
    default: Option<Expr>,
    nil: Option<Expr>,
    omit_none: Option<Span>,
}

/// A tag or a key, and the token that it comes from.
struct WireName {
    text: String,
    span: Span,
}

impl Protocol<'_> {
    fn kinds(&self) -> Kinds<'_> {
        Kinds {
            library: &self.library,
            attrs: &self.item.attrs,
            vis: &self.item.vis,
            of: &self.item.ident,
            noun: "message kind",
            variants: self
                .messages
                .iter()
                .map(|message| (message.ident, &*message.tag.text))
                .collect(),
        }
    }
}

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
