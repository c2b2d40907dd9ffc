//! Hashes of an op's source. The journal stores the one of its code, so the method is fixed.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::ToTokens;
use syn::ItemFn;

use crate::hash::Hash;

impl Hash {
    /// `is_list`: a comma at the end means nothing, as it would in the tuple `(a,)`.
    fn tokens(&mut self, tokens: TokenStream, is_list: bool) {
        let tokens = without_docs(tokens);
        let is_list = is_list || tokens.iter().filter(|token| is_punct(token, ',')).count() > 1;
        for (at, token) in tokens.iter().enumerate() {
            match token {
                _ if is_punct(token, ',')
                    && tokens.get(at + 1).map_or(is_list, |next| is_punct(next, '>')) => {}
                TokenTree::Group(group) => {
                    let [open, close] = match group.delimiter() {
                        Delimiter::Parenthesis => ["(", ")"],
                        Delimiter::Brace => ["{", "}"],
                        Delimiter::Bracket => ["[", "]"],
                        Delimiter::None => ["«", "»"],
                    };
                    let is_call =
                        at.checked_sub(1).is_some_and(|before| is_callee(&tokens[before]));
                    self.word(open);
                    self.tokens(group.stream(), open != "(" || is_call);
                    self.word(close);
                }
                other => self.word(&other.to_string()),
            }
        }
    }
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// Whether parentheses after this token hold arguments, and not a tuple.
fn is_callee(token: &TokenTree) -> bool {
    match token {
        TokenTree::Ident(ident) => syn::parse2::<Ident>(ident.to_token_stream()).is_ok(),
        other => is_punct(other, '!'),
    }
}

/// Doc comments reach a macro as `#[doc = ".."]`. Other comments do not reach it at all.
fn without_docs(tokens: TokenStream) -> Vec<TokenTree> {
    let mut kept: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let marks = match &kept[..] {
            [.., hash, bang] if is_punct(hash, '#') && is_punct(bang, '!') => 2,
            [.., hash] if is_punct(hash, '#') => 1,
            _ => 0,
        };
        let is_doc = marks > 0
            && matches!(&token, TokenTree::Group(group)
                if matches!(group.stream().into_iter().next(), Some(TokenTree::Ident(name)) if name == "doc"));
        if is_doc {
            kept.truncate(kept.len() - marks);
        } else {
            kept.push(token);
        }
    }
    kept
}

/// A hash of the signature and the body, which comments and layout do not change.
pub(super) fn code(function: &ItemFn) -> u128 {
    let mut hash = Hash::new();
    hash.tokens(function.sig.to_token_stream(), false);
    hash.tokens(function.block.to_token_stream(), false);
    hash.value()
}

/// An op's place in its module, in 96 bits: line, column, the number that ends its name, and a
/// hash. Names that one macro makes up share a line and a column, and are often numbered.
pub(super) fn position(name: &Ident) -> u128 {
    let (start, text) = (name.span().unwrap().start(), name.to_string());
    let digits = &text[text.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    let mut hash = Hash::new();
    hash.word(&text);
    let field = |value: usize, bits: u32| value as u128 & ((1 << bits) - 1);
    field(start.line(), 20) << 76
        | field(start.column(), 20) << 56
        | field(digits.parse().unwrap_or(0), 24) << 32
        | u128::from((hash.value() ^ hash.value() >> 88) as u32)
}

#[cfg(test)]
mod tests {
    fn code(source: &str) -> u128 {
        super::code(&syn::parse_str(source).unwrap())
    }

    #[test]
    fn comments_and_layout_do_not_count() {
        let plain = code("fn f(a: &u32) -> Vec<u32> { vec![g(a), S { a }] }");
        let dressed = code(
            "/// Docs.\nfn f(\n a: &u32,\n) -> Vec<u32,> {\n // why\n /// more\n vec![g(\na,\n), S { a, },] }",
        );
        assert_eq!(plain, dressed);
    }

    #[test]
    fn any_other_token_counts() {
        let bodies = [
            "(a)",
            "(a,)",
            "\"a b\"",
            "\"a  b\"",
            "return (a)",
            "return (a,)",
            "[a]",
            "{a}",
            "a b",
        ];
        let hashes = bodies.map(|body| code(&format!("fn f() {{ m!{{ x; {body} }} }}")));
        assert_eq!(std::collections::BTreeSet::from(hashes).len(), bodies.len());
    }

    #[test]
    fn the_hash_never_changes() {
        assert_eq!(code("fn f() {}"), 0x8e26_4d52_2be3_e75a_252f_ff6d_27b0_bdca);
    }
}
