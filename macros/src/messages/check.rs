//! What makes a protocol valid.

use syn::{Error, Fields, Ident, ItemEnum};

use super::protocol::{Field, Message, Protocol, WireName};
use crate::kinds::snake_case;

/// What rules out generating anything.
pub(super) fn unsupported(item: &ItemEnum) -> Option<Error> {
    if !item.generics.params.is_empty() {
        let message =
            "a `#[messages]` enum cannot be generic; give its fields concrete, owned types";
        return Some(Error::new_spanned(&item.generics, message));
    }
    for (index, variant) in item.variants.iter().enumerate() {
        let ident = &variant.ident;
        let of_fields = variant.fields.iter().flat_map(|field| &field.attrs);
        if let Some(cfg) =
            variant.attrs.iter().chain(of_fields).find(|attr| attr.path().is_ident("cfg"))
        {
            let message =
                "a protocol must be the same in every build; move `#[cfg]` to the whole enum";
            return Some(Error::new_spanned(cfg, message));
        }
        if *ident == item.ident {
            let message = format!(
                "each message becomes a struct, and the enum is `{ident}` already; rename one"
            );
            return Some(Error::new(ident.span(), message));
        }
        let method = snake_case(ident);
        let mut earlier = item.variants.iter().take(index).map(|other| &other.ident);
        if let Some(first) = earlier.find(|other| *other != ident && snake_case(other) == method) {
            let message =
                format!("`{first}` and `{ident}` are both `{method}` in snake case; rename one");
            return Some(Error::new(ident.span(), message));
        }
    }
    None
}

pub(super) fn problems(protocol: &Protocol) -> Vec<Error> {
    let mut errors = protocol.kinds().clashes(&["ALL"]);
    let tags = protocol.messages.iter().map(|message| (message.ident, &message.tag));
    errors.extend(duplicates("wire tag", &tags.collect::<Vec<_>>()));
    for message @ Message { ident, fields, .. } in &protocol.messages {
        if let Fields::Unnamed(tuple) = message.shape {
            let fix = format!("write `{ident} {{ name: Type }}`");
            errors.push(Error::new_spanned(
                tuple,
                format!("a message is a map, so its fields need names; {fix}"),
            ));
        }
        let keys = fields.iter().map(|field| (field.ident, &field.key));
        errors.extend(duplicates("key", &keys.collect::<Vec<_>>()));
        errors.extend(fields.iter().filter_map(field_problem));
    }
    errors
}

fn field_problem(field: &Field) -> Option<Error> {
    if field.key.text == "type" {
        let message = "the key `type` holds the name of the message; \
                       give this field another with `#[message(rename = \"..\")]`";
        return Some(Error::new(field.key.span, message));
    }
    let message = "with both `omit_none` and `default`, a `None` would be read back as the default; remove one";
    field.default.as_ref().and(field.omit_none).map(|span| Error::new(span, message))
}

fn duplicates(noun: &str, names: &[(&Ident, &WireName)]) -> Vec<Error> {
    let repeated =
        names.iter().enumerate().filter_map(|(index, (second, WireName { text, span }))| {
            let (first, _) = names[..index].iter().find(|(_, name)| name.text == *text)?;
            let message = format!(
                "duplicate {noun} `{text}`: `{first}` and `{second}` both have it; rename one"
            );
            Some(Error::new(*span, message))
        });
    repeated.collect()
}
