//! Reads the function's return type.

use syn::spanned::Spanned;
use syn::{Error, GenericArgument, PathArguments, Result, ReturnType, Type, TypeParamBound};
use syn::{TypeImplTrait, parse_quote, parse_quote_spanned};

use super::types::{bare, borrower, find_impl, first_argument, has_reference};

/// How a source gives its items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Items {
    List,
    Iterator,
    Stream,
}

pub(super) struct Returns {
    /// It can be named: a `Vec` stands in for a source's iterator or stream.
    pub(super) ty: Type,
    /// For a source.
    pub(super) items: Option<Items>,
}

impl Returns {
    /// For a return type that is at fault.
    pub(super) fn unknown() -> Returns {
        Returns { ty: parse_quote!(()), items: None }
    }

    pub(super) fn read(output: &ReturnType, is_source: bool) -> Result<Returns> {
        let mut items = is_source.then_some(Items::List);
        let mut ty = match output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) if matches!(bare(ty), Type::Never(_)) => {
                parse_quote_spanned!(ty.span()=> ::core::convert::Infallible)
            }
            ReturnType::Type(_, ty) => (**ty).clone(),
        };
        let keyword = find_impl(&ty);
        let opaque = replace_opaque(&mut ty);
        if let Some(keyword) = find_impl(&ty).or(keyword.filter(|_| !is_source)) {
            let message = match opaque {
                None if is_source => {
                    "a source says what its items are: write `impl Iterator<Item = T>` or `impl Stream<Item = T>`"
                }
                Some(_) if !is_source => {
                    "only a source returns an iterator or a stream; add `stream` to the op, or return a `Vec`"
                }
                _ => {
                    "the output of an op needs a type that can be named; write it out, or use a `Box<dyn ..>`"
                }
            };
            return Err(Error::new(keyword, message));
        }
        if let Some(outer) = borrower(&ty) {
            let message = "the output of an op outlives its inputs, so it cannot borrow from them; return an owned value";
            return Err(Error::new_spanned(outer, message));
        }
        items = opaque.or(items);
        Ok(Returns { ty, items })
    }

    fn value(&self) -> &Type {
        first_argument(bare(&self.ty), "Result").unwrap_or(&self.ty)
    }

    /// What the output is made of, perhaps in a `Result` whose error is no part of it.
    #[cfg(feature = "source")]
    pub(super) fn stored(&self) -> &Type {
        self.items.and_then(|_| first_argument(bare(self.value()), "Vec")).unwrap_or(&self.ty)
    }

    /// Whether the output itself holds a reference, and so could be stored but never read back.
    pub(super) fn has_reference(&self) -> bool {
        let item = self.items.and_then(|_| first_argument(bare(self.value()), "Vec"));
        has_reference(
            item.and_then(|item| first_argument(bare(item), "Result")).unwrap_or(self.value()),
        )
    }
}

/// Puts a `Vec` in the place of an iterator or a stream, which stands alone or in a `Result`.
fn replace_opaque(ty: &mut Type) -> Option<Items> {
    match ty {
        Type::Group(group) => replace_opaque(&mut group.elem),
        Type::Paren(paren) => replace_opaque(&mut paren.elem),
        Type::ImplTrait(opaque) => {
            let (items, item) = items_of(opaque)?;
            *ty = parse_quote_spanned!(ty.span()=> ::std::vec::Vec<#item>);
            Some(items)
        }
        Type::Path(path) => {
            let last = path.path.segments.last_mut();
            let last = last.filter(|last| last.ident.to_string().ends_with("Result"))?;
            let PathArguments::AngleBracketed(arguments) = &mut last.arguments else { return None };
            let GenericArgument::Type(value) = arguments.args.first_mut()? else { return None };
            replace_opaque(value)
        }
        _ => None,
    }
}

fn items_of(opaque: &TypeImplTrait) -> Option<(Items, Type)> {
    opaque.bounds.iter().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        let last = bound.path.segments.last()?;
        let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
        let item = arguments.args.iter().find_map(|argument| match argument {
            GenericArgument::AssocType(item) if item.ident == "Item" => Some(item.ty.clone()),
            _ => None,
        })?;
        let is_stream = last.ident.to_string().contains("Stream");
        Some((if is_stream { Items::Stream } else { Items::Iterator }, item))
    })
}
