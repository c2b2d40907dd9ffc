//! Reads `#[messages(..)]` and `#[message(..)]`.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, ItemEnum, Lit, LitStr, Path, Result, Token, Variant};
use syn::{Ident, parse_quote, parse_quote_spanned};

use super::protocol::{Field, Message, Protocol, WireName};
use crate::kinds::{generated, snake_case, suffixed, suggest};

/// As much of the protocol as can be read, and what could not.
pub(super) fn protocol(options: TokenStream, item: &ItemEnum) -> (Protocol<'_>, Vec<Error>) {
    let mut library = parse_quote!(::opweave);
    let (mut is_async, mut reply, mut prefix) = (false, None, None);
    let parser = syn::meta::parser(|meta| {
        match &*meta.path.require_ident()?.to_string() {
            "crate" => library = meta.value()?.call(Path::parse_mod_style)?,
            "async" => is_async = true,
            "reply" => reply = Some(meta.value()?.parse()?),
            "prefix" => prefix = Some(&item.ident),
            option => {
                let hint = suggest(option, &["async", "crate", "prefix", "reply"]);
                return Err(meta.error(format!("unknown option `{option}`; {hint}")));
            }
        }
        Ok(())
    });
    let mut errors = Vec::from_iter(parser.parse2(options).err());
    let messages =
        item.variants.iter().map(|variant| message(variant, prefix, &mut errors)).collect();
    (Protocol { item, library, is_async, reply, messages }, errors)
}

/// Removes `#[message(..)]`, which the compiler does not know, from an enum that stays as it is.
pub(super) fn strip_options(item: &mut ItemEnum) {
    for variant in &mut item.variants {
        let of_fields = variant.fields.iter_mut().map(|field| &mut field.attrs);
        for attrs in of_fields.chain([&mut variant.attrs]) {
            attrs.retain(|attr| !is_ours(attr));
        }
    }
}

fn is_ours(attr: &Attribute) -> bool {
    attr.path().is_ident("message")
}

fn message<'a>(
    variant: &'a Variant,
    prefix: Option<&Ident>,
    errors: &mut Vec<Error>,
) -> Message<'a> {
    let ident = &variant.ident;
    let mut tag = WireName { text: snake_case(ident), span: ident.span() };
    let (ours, attrs): (Vec<_>, _) = variant.attrs.iter().partition(|attr| is_ours(attr));
    for attr in ours {
        let read = attr.parse_nested_meta(|meta| {
            if !meta.path.is_ident("rename") {
                return Err(meta.error("unknown option; a message only takes `rename = \"tag\"`"));
            }
            tag = rename(&meta)?;
            Ok(())
        });
        errors.extend(read.err());
    }
    let fields = variant.fields.iter().filter_map(|each| field(each, errors)).collect();
    let mut ty =
        prefix.map_or_else(|| ident.clone(), |of| suffixed(of, &ident.unraw().to_string()));
    ty.set_span(generated(ident).span());
    Message { ident, ty, attrs, tag, shape: &variant.fields, fields }
}

fn field<'a>(source: &'a syn::Field, errors: &mut Vec<Error>) -> Option<Field<'a>> {
    let ident = source.ident.as_ref()?;
    let (ours, attrs): (Vec<_>, _) = source.attrs.iter().partition(|attr| is_ours(attr));
    let key = WireName { text: ident.unraw().to_string(), span: ident.span() };
    let mut field =
        Field { ident, ty: &source.ty, attrs, key, default: None, nil: None, omit_none: None };
    for attr in ours {
        errors.extend(attr.parse_nested_meta(|meta| field_option(&mut field, &meta)).err());
    }
    Some(field)
}

fn field_option(field: &mut Field, meta: &ParseNestedMeta) -> Result<()> {
    let (option, span) = (meta.path.require_ident()?.to_string(), meta.path.span());
    match &*option {
        "rename" => field.key = rename(meta)?,
        "omit_none" => field.omit_none = Some(span),
        "default" => field.default = Some(value(meta)?),
        "nil" => field.nil = Some(value(meta)?),
        _ => {
            let hint = suggest(&option, &["default", "nil", "rename", "omit_none"]);
            return Err(meta.error(format!("unknown option `{option}`; {hint}")));
        }
    }
    Ok(())
}

/// What follows `=`, or else the type's `Default`.
fn value(meta: &ParseNestedMeta) -> Result<Expr> {
    if !meta.input.peek(Token![=]) {
        return Ok(parse_quote_spanned!(meta.path.span()=> ::core::default::Default::default()));
    }
    Ok(match meta.value()?.parse()? {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => {
            parse_quote_spanned!(text.span()=> ::core::convert::From::from(#text))
        }
        other => other,
    })
}

fn rename(meta: &ParseNestedMeta) -> Result<WireName> {
    let name: LitStr = meta.value().and_then(|value| value.parse()).map_err(|error| {
        Error::new(error.span(), "expected a name in quotes, like `rename = \"run_id\"`")
    })?;
    Ok(WireName { text: name.value(), span: name.span() })
}
