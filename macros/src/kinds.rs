//! The payload-free `..Kind` enum that `#[derive(States)]` and `#[messages]` both generate.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Ident, Path, Visibility};

/// What a kind enum is made from.
pub(crate) struct Kinds<'a> {
    pub(crate) library: &'a Path,
    /// The attributes of the user's enum.
    pub(crate) attrs: &'a [Attribute],
    pub(crate) vis: &'a Visibility,
    pub(crate) of: &'a Ident,
    /// What a variant is called in docs and errors: `state` or `message kind`.
    pub(crate) noun: &'static str,
    /// Each variant, with what `name()` gives for it.
    pub(crate) variants: Vec<(&'a Ident, &'a str)>,
}

impl Kinds<'_> {
    pub(crate) fn ident(&self) -> Ident {
        suffixed(self.of, "Kind")
    }

    /// The enum with `ALL`, `name()`, `Display`, `FromStr`, `AsRef<str>` and serde.
    pub(crate) fn generate(&self) -> TokenStream {
        let Self { library, vis, of, noun, .. } = self;
        let (kind, of) = (self.ident(), of.unraw());
        let variants: Vec<_> = self.variants.iter().map(|(ident, _)| generated(ident)).collect();
        let names = self.variants.iter().map(|(_, name)| name);
        let count = variants.len();
        let doc = format!("The variants of [`{of}`], without their payloads.");
        let docs = variants.iter().map(|variant| format!("[`{of}::{}`].", variant.unraw()));
        let non_exhaustive = self.attrs.iter().find(|attr| attr.path().is_ident("non_exhaustive"));
        // An array's length is part of its type, which would keep the enum from growing.
        let all = match non_exhaustive {
            Some(_) => quote!(&'static [Self] = &[#(Self::#variants),*]),
            None => quote!([Self; #count] = [#(Self::#variants),*]),
        };
        quote! {
            #[doc = #doc]
            #[derive(
                ::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy,
                ::core::cmp::PartialEq, ::core::cmp::Eq, ::core::cmp::PartialOrd, ::core::cmp::Ord,
                ::core::hash::Hash,
            )]
            #non_exhaustive
            #vis enum #kind {
                #(#[doc = #docs] #variants,)*
            }

            impl #kind {
                /// Every kind, in the order of declaration.
                #vis const ALL: #all;

                /// The name that `Display` writes and `FromStr` reads.
                #[must_use]
                #vis const fn name(self) -> &'static str {
                    match self {
                        #(Self::#variants => #names,)*
                    }
                }
            }

            #[automatically_derived]
            impl #library::__private::Generated for #kind {}

            #[automatically_derived]
            impl ::core::fmt::Display for #kind {
                fn fmt(&self, __f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    __f.pad(Self::name(*self))
                }
            }

            #[automatically_derived]
            impl ::core::convert::AsRef<str> for #kind {
                fn as_ref(&self) -> &str {
                    Self::name(*self)
                }
            }

            #[automatically_derived]
            impl #library::__private::Serialize for #kind {
                fn serialize<__S: #library::__private::Serializer>(&self, __to: __S) -> ::core::result::Result<__S::Ok, __S::Error> {
                    __to.serialize_str(Self::name(*self))
                }
            }

            #[automatically_derived]
            impl<'de> #library::__private::Deserialize<'de> for #kind {
                fn deserialize<__D: #library::__private::Deserializer<'de>>(__from: __D) -> ::core::result::Result<Self, __D::Error> {
                    #library::__private::deserialize_kind(__from)
                }
            }

            #[automatically_derived]
            impl ::core::str::FromStr for #kind {
                type Err = #library::UnknownKind;

                fn from_str(__text: &str) -> ::core::result::Result<Self, #library::UnknownKind> {
                    #library::__private::parse_kind(#noun, &[#(Self::#variants),*], __text)
                }
            }
        }
    }

    /// A variant called `ALL` would hide the constant.
    pub(crate) fn clashes(&self, constants: &[&str]) -> Vec<syn::Error> {
        let kind = self.ident();
        let clashing =
            self.variants.iter().filter(|(ident, _)| constants.iter().any(|name| *ident == name));
        clashing
            .map(|(ident, _)| {
                let message =
                    format!("`{kind}::{ident}` is a generated constant; rename this variant");
                syn::Error::new(ident.span(), message)
            })
            .collect()
    }
}

/// `ident` as the name of a generated item. Go-to-definition leads to the user's token, and lints
/// know that the user did not write the item.
pub(crate) fn generated(ident: &Ident) -> Ident {
    let mut ident = ident.clone();
    ident.set_span(Span::call_site().located_at(ident.span()));
    ident
}

/// `JobKind` for `Job`.
pub(crate) fn suffixed(ident: &Ident, suffix: &str) -> Ident {
    generated(&Ident::new(&format!("{}{suffix}", ident.unraw()), ident.span()))
}

/// `timed_out` for `TimedOut`, and `http_error` for `HTTPError`.
pub(crate) fn snake_case(ident: &Ident) -> String {
    let chars: Vec<char> = ident.unraw().to_string().chars().collect();
    let mut snake = String::new();
    for (index, &c) in chars.iter().enumerate() {
        if index > 0 && c.is_uppercase() && chars[index - 1] != '_' {
            let ends_acronym = chars.get(index + 1).is_some_and(|next| next.is_lowercase());
            if !chars[index - 1].is_uppercase() || ends_acronym {
                snake.push('_');
            }
        }
        snake.extend(c.to_lowercase());
    }
    snake
}

/// The end of a message about an unknown name: the nearest valid one, else all of them.
pub(crate) fn suggest(word: &str, candidates: &[impl AsRef<str>]) -> String {
    let names = || candidates.iter().map(AsRef::as_ref);
    match crate::common::nearest(word, names()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("choose from `{}`", names().collect::<Vec<_>>().join("`, `")),
    }
}
