//! Splits source into tokens.
//!
//! Cargo builds macros without optimisation, and syn then takes seconds for a large crate. So this
//! is one pass over bytes, and everything after it compares numbers.

use std::ops::Range;
use std::path::PathBuf;

/// The text of a token, as a hash.
pub(super) type Name = u64;

/// FNV-1a, 64 bits. The compiler reads `\r\n` as `\n`, so a carriage return does not count.
pub(super) const fn name(text: &str) -> Name {
    name_of(text.as_bytes(), 0, text.len())
}

const fn name_of(bytes: &[u8], mut at: usize, end: usize) -> Name {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    while at < end {
        if bytes[at] != b'\r' {
            hash = ((hash ^ bytes[at] as u64) as u128 * 0x0100_0000_01b3) as u64;
        }
        at += 1;
    }
    hash
}

/// Whether a name is that of one of these texts.
macro_rules! is {
    ($name:expr, $($text:literal)|+) => {{
        let name = $name;
        $(name == const { $crate::source::lex::name($text) })||+
    }};
}
pub(super) use is;

#[derive(Clone, Copy)]
pub(super) enum Class {
    /// A word that may be a variable.
    Lower,
    /// A word with a capital first.
    Upper,
    Keyword,
    String,
    Open,
    Close,
    /// Punctuation, a number, a character or a lifetime.
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Token {
    pub(super) class: Class,
    pub(super) name: Name,
    /// The token after this one or, for an opening bracket, after its group.
    pub(super) next: usize,
    /// This token or, for a closing bracket, the one that opens its group.
    pub(super) first: usize,
    pub(super) start: usize,
    end: usize,
}

impl Token {
    pub(super) fn is_word(&self) -> bool {
        matches!(self.class, Class::Lower | Class::Upper)
    }
}

/// Blank tokens at both ends, so that looking at a token's neighbours needs no check.
const MARGIN: usize = 4;

/// Source without its comments. Brackets are balanced, whatever the text.
pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) text: String,
    pub(super) tokens: Box<[Token]>,
}

impl File {
    pub(super) fn new(path: PathBuf, text: String) -> File {
        File { path, tokens: tokens(&text), text }
    }

    pub(super) fn all(&self) -> Range<usize> {
        MARGIN..self.tokens.len() - MARGIN
    }

    /// What is between the bracket at `open` and its partner. It is empty for any other token.
    pub(super) fn inside(&self, open: usize) -> Range<usize> {
        open + 1..(self.tokens[open].next - 1).max(open + 1)
    }

    /// The tokens of `range` that are not inside its groups.
    pub(super) fn trees(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let all = std::iter::successors(Some(range.start), |&at| Some(self.tokens.get(at)?.next));
        all.take_while(move |&at| at < range.end)
    }

    /// The parts of `range` between commas. `in_types`: `<` and `>` are brackets too.
    pub(super) fn list(&self, range: Range<usize>, in_types: bool) -> Vec<Range<usize>> {
        let (mut parts, mut start, mut depth) = (Vec::new(), range.start, 0);
        for at in self.trees(range.clone()) {
            let name = self.tokens[at].name;
            depth += i32::from(in_types && is!(name, "<")) - i32::from(in_types && is!(name, ">"));
            if depth <= 0 && is!(name, ",") {
                parts.push(start..at);
                (start, depth) = (at + 1, 0);
            }
        }
        parts.extend((start < range.end).then_some(start..range.end));
        parts
    }

    /// The token after the `<..>` that starts at `at`, or `at` if none does.
    pub(super) fn after_angles(&self, at: usize, end: usize) -> usize {
        if !is!(self.tokens[at].name, "<") {
            return at;
        }
        let mut depth = 0;
        let last = self.trees(at..end).find(|&at| {
            let name = self.tokens[at].name;
            depth += i32::from(is!(name, "<")) - i32::from(is!(name, ">"));
            depth == 0
        });
        last.map_or(end, |last| last + 1)
    }

    /// The segments of the path that starts at `at`, and the token after it.
    pub(super) fn path_at(&self, mut at: usize) -> (Vec<Name>, usize) {
        let tokens = &self.tokens;
        let mut path = vec![tokens[at].name];
        while is!(tokens[at + 1].name, "::") && tokens[at + 2].is_word() {
            at += 2;
            path.push(tokens[at].name);
        }
        (path, at + 1)
    }

    pub(super) fn has(&self, range: Range<usize>, name: Name) -> bool {
        self.tokens[range].iter().any(|token| token.name == name)
    }

    pub(super) fn text_of(&self, at: usize) -> &str {
        &self.text[self.tokens[at].start..self.tokens[at].end]
    }

    /// The value of a string literal.
    pub(super) fn string(&self, at: usize) -> Option<String> {
        let text = self.text_of(at);
        match text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Some(plain.to_owned()),
            _ if matches!(self.tokens[at].class, Class::String) => {
                syn::parse_str::<syn::LitStr>(text).ok().map(|literal| literal.value())
            }
            _ => None,
        }
    }
}

fn tokens(text: &str) -> Box<[Token]> {
    // The zeros end every token, so that looking ahead needs no check.
    let padded = [text.as_bytes(), &[0; 8]].concat();
    let (bytes, length) = (&padded[..], text.len());
    let blank = |at, start| Token {
        class: Class::Other,
        name: 0,
        next: at + 1,
        first: at,
        start,
        end: start,
    };
    let mut tokens: Vec<Token> = (0..MARGIN).map(|at| blank(at, 0)).collect();
    let (mut open, mut count) = (Vec::new(), MARGIN);
    let mut at = if text.starts_with('\u{feff}') { 3 } else { 0 };
    while at < length {
        let (start, mut first) = (at, count);
        at += 1;
        let mut class = match bytes[start] {
            0..=b' ' => continue,
            b'/' if bytes[at] == b'/' || bytes[at] == b'*' => {
                at = comment_end(bytes, start, length);
                continue;
            }
            b'(' | b'[' | b'{' => {
                open.push(count);
                Class::Open
            }
            b')' | b']' | b'}' => {
                let Some(partner) = open.pop() else { continue };
                (first, tokens[partner].next) = (partner, count + 1);
                Class::Close
            }
            b'"' => {
                at = quoted_end(bytes, start, length);
                Class::String
            }
            b'\'' => {
                let word = word_end(bytes, at);
                let is_lifetime = word > at && bytes[word] != b'\'';
                at = if is_lifetime { word } else { quoted_end(bytes, start, length) };
                Class::Other
            }
            b'0'..=b'9' => {
                at = word_end(bytes, at);
                Class::Other
            }
            b'A'..=b'Z' => {
                at = word_end(bytes, at);
                Class::Upper
            }
            b'a'..=b'z' | b'_' | 0x80.. => {
                at = word_end(bytes, at);
                let is_raw = (bytes[at] == b'#' || bytes[at] == b'"')
                    && matches!(&text[start..at], "r" | "br" | "cr");
                match if is_raw { raw_end(text, at) } else { None } {
                    Some(end) => {
                        at = end;
                        Class::String
                    }
                    None if is_raw => {
                        at = word_end(bytes, at + 1);
                        Class::Lower
                    }
                    None => Class::Lower,
                }
            }
            byte => {
                if matches!((byte, bytes[at]), (b':', b':') | (b'.', b'.') | (b'-' | b'=', b'>')) {
                    at += 1;
                }
                Class::Other
            }
        };
        let name = name_of(bytes, start, at);
        if matches!(class, Class::Lower) && is_keyword(name) {
            class = Class::Keyword;
        }
        tokens.push(Token { class, name, next: count + 1, first, start, end: at });
        count += 1;
    }
    for unclosed in open {
        tokens[unclosed].class = Class::Other;
    }
    tokens.extend((count..count + MARGIN).map(|at| blank(at, length)));
    tokens.into()
}

/// Without those that start a path.
fn is_keyword(name: Name) -> bool {
    is!(name, "let" | "fn" | "pub" | "if" | "else" | "mut" | "for" | "in" | "match" | "as" | "_")
        || is!(name, "use" | "impl" | "return" | "async" | "await" | "move" | "const" | "static")
        || is!(name, "struct" | "enum" | "trait" | "type" | "mod" | "where" | "while" | "loop")
        || is!(name, "break" | "continue" | "dyn" | "ref" | "true" | "false" | "unsafe" | "extern")
}

fn word_end(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes[at], b'a'..=b'z' | b'_' | b'A'..=b'Z' | b'0'..=b'9' | 0x80..) {
        at += 1;
    }
    at
}

fn quoted_end(bytes: &[u8], start: usize, length: usize) -> usize {
    let mut at = start + 1;
    while at < length && bytes[at] != bytes[start] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    length.min(at + 1)
}

/// `at` is after the `r`. It is `None` for a raw identifier.
fn raw_end(text: &str, at: usize) -> Option<usize> {
    let rest = text[at..].trim_start_matches('#');
    let closer = format!("\"{}", &text[at..text.len() - rest.len()]);
    let content = rest.strip_prefix('"')?;
    let after = content.split_once(&closer).map_or("", |(_, after)| after);
    Some(text.len() - after.len())
}

fn comment_end(bytes: &[u8], mut at: usize, length: usize) -> usize {
    if bytes[at + 1] == b'/' {
        while at < length && bytes[at] != b'\n' {
            at += 1;
        }
        return at;
    }
    let mut depth = 0;
    while at < length {
        match (bytes[at], bytes[at + 1]) {
            (b'/', b'*') => (depth, at) = (depth + 1, at + 2),
            (b'*', b'/') if depth == 1 => return at + 2,
            (b'*', b'/') => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    length
}
