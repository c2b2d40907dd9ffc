//! A set of messages, as it was read.

use proc_macro2::Span;
use syn::{Attribute, Expr, Ident, ItemEnum, Path, Type};

use crate::kinds::Kinds;

/// A set of messages as the user declared it.
pub(super) struct Protocol<'a> {
    pub(super) item: &'a ItemEnum,
    pub(super) library: Path,
    /// Whether the methods of the handler are async.
    pub(super) is_async: bool,
    /// What they return.
    pub(super) reply: Option<Type>,
    pub(super) messages: Vec<Message<'a>>,
}

pub(super) struct Message<'a> {
    pub(super) ident: &'a Ident,
    /// The name of its struct.
    pub(super) ty: Ident,
    /// All but `#[message(..)]`.
    pub(super) attrs: Vec<&'a Attribute>,
    pub(super) tag: WireName,
    pub(super) shape: &'a syn::Fields,
    /// Empty unless the shape is a struct's.
    pub(super) fields: Vec<Field<'a>>,
}

pub(super) struct Field<'a> {
    pub(super) ident: &'a Ident,
    pub(super) ty: &'a Type,
    /// All but `#[message(..)]`.
    pub(super) attrs: Vec<&'a Attribute>,
    pub(super) key: WireName,
    pub(super) default: Option<Expr>,
    pub(super) nil: Option<Expr>,
    pub(super) omit_none: Option<Span>,
}

/// A tag or a key, and the token that it comes from.
pub(super) struct WireName {
    pub(super) text: String,
    pub(super) span: Span,
}

impl Protocol<'_> {
    pub(super) fn kinds(&self) -> Kinds<'_> {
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
