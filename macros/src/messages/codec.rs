//! Generates the wiring between each field and the library's encoder and decoder.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Fields, Ident, ItemEnum, Path};

use super::protocol::{Field, Message, Protocol};
use crate::kinds::generated;

pub(super) fn all(protocol: &Protocol) -> TokenStream {
    let Protocol { library, messages, item: ItemEnum { vis, ident: of, .. }, .. } = protocol;
    let kind = protocol.kinds().ident();
    let idents: Vec<_> = messages.iter().map(|message| generated(message.ident)).collect();
    let tags = messages.iter().map(|message| &message.tag.text);
    let keys = messages
        .iter()
        .enumerate()
        .flat_map(keyed)
        .map(|(name, field)| key(protocol, &name, field));
    let (writes, reads) = (
        messages.iter().enumerate().map(|message| write(library, message)),
        messages.iter().enumerate().map(read),
    );
    quote! {
        impl #of {
            /// This message without its payload.
            #[must_use]
            #vis const fn kind(&self) -> #kind {
                match self {
                    #(Self::#idents(_) => #kind::#idents,)*
                }
            }

            /// This message as a `MessagePack` map whose first key is `type`.
            ///
            /// # Panics
            ///
            /// If the `Serialize` of a field fails, as for a path that is not UTF-8.
            /// `Message::try_encode` gives an error instead.
            #[must_use]
            #[track_caller]
            #vis fn encode(&self) -> ::std::vec::Vec<u8> {
                #library::__private::encode(self)
            }

            /// Reads what `encode` wrote. Unknown keys are ignored.
            ///
            /// # Errors
            ///
            /// If `bytes` are not exactly one of these messages.
            #vis fn decode(bytes: &[u8]) -> ::core::result::Result<Self, #library::message::DecodeError> {
                <Self as #library::message::Message>::decode(bytes)
            }
        }

        const _: () = {
            #(#keys)*

            #library::__private::inventory::submit! {
                #library::__private::MessageKinds(&[#(#tags),*])
            }

            #[automatically_derived]
            impl #library::__private::Generated for #of {}

            #[automatically_derived]
            impl #library::message::Message for #of {
                fn kind_name(&self) -> &'static str {
                    Self::kind(self).name()
                }

                fn try_encode(&self) -> ::core::result::Result<::std::vec::Vec<u8>, #library::message::EncodeError> {
                    let mut __map = #library::__private::MapWriter::new(Self::kind(self).name());
                    match self {
                        #(Self::#idents(__message) => { #writes })*
                    }
                    __map.finish()
                }

                fn decode(__bytes: &[u8]) -> ::core::result::Result<Self, #library::message::DecodeError> {
                    let __map = #library::__private::MapReader::new(__bytes)?;
                    ::core::result::Result::Ok(match __map.kind::<#kind>()? {
                        #(#kind::#idents => Self::#idents(#reads),)*
                    })
                }
            }
        };
    }
}

/// The fields of a message, each with the name of its `Key` constant.
fn keyed<'a>(
    (index, message): (usize, &'a Message<'a>),
) -> impl Iterator<Item = (Ident, &'a Field<'a>)> {
    let fields = message.fields.iter().enumerate();
    fields.map(move |(position, field)| (format_ident!("__KEY_{index}_{position}"), field))
}

/// The one place that asks anything of a field's type, so that a wrong type gives one error.
fn key(protocol: &Protocol, name: &Ident, field: &Field) -> TokenStream {
    let (library, ty, text) = (&protocol.library, field.ty, &field.key.text);
    let [default, nil] = [&field.default, &field.nil].map(|value| match value {
        Some(value) => quote!(::core::option::Option::Some(|| -> #ty { #value })),
        None => quote!(::core::option::Option::None),
    });
    quote! {
        const #name: #library::__private::Key<#ty> =
            #library::__private::key::<#ty>(#text, #default, #nil);
    }
}

fn write(library: &Path, message: (usize, &Message)) -> TokenStream {
    let writes = keyed(message).map(|(key, Field { ident, ty, omit_none, .. })| {
        let write = quote!(__map.entry(&#key, &__message.#ident););
        if omit_none.is_none() {
            return write;
        }
        quote!(if <#ty as #library::__private::Optional>::is_some(&__message.#ident) { #write })
    });
    writes.collect()
}

fn read(message: (usize, &Message)) -> TokenStream {
    if let Fields::Unnamed(_) = message.1.shape {
        // Refused already, so this never runs.
        return quote!(::core::option::Option::None.unwrap());
    }
    let name = &message.1.ty;
    let fields = keyed(message).map(|(key, Field { ident, .. })| quote!(#ident: __map.get(&#key)?));
    quote!(#name { #(#fields,)* })
}
