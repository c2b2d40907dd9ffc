//! Tells variables from items of the same name. Parameters are named like ops, so this matters.
//!
//! Taking an item for a variable would give stale results, so every doubt goes the other way.

use std::ops::Range;

use super::lex::{Class, File, Name, is};

/// The variables of some tokens, each with the tokens in which it hides an item.
pub(super) struct Locals {
    scopes: Vec<(Name, Range<usize>)>,
    /// Items inside others, which do not see the variables around them.
    nested: Vec<Range<usize>>,
}

impl Locals {
    pub(super) fn of(file: &File, range: Range<usize>) -> Locals {
        let mut locals = Locals { scopes: Vec::new(), nested: Vec::new() };
        locals.group(file, range);
        locals
    }

    pub(super) fn has(&self, name: Name, at: usize) -> bool {
        let is_hidden = |scope: &Range<usize>| {
            self.nested.iter().any(|item| item.contains(&at) && scope.start < item.start)
        };
        self.scopes
            .iter()
            .any(|(local, scope)| *local == name && scope.contains(&at) && !is_hidden(scope))
    }

    fn group(&mut self, file: &File, range: Range<usize>) {
        let (tokens, end) = (&*file.tokens, range.end);
        let find = |mut at: usize, wanted: fn(Name) -> bool| {
            while at < end && !wanted(tokens[at].name) {
                at = tokens[at].next;
            }
            at.min(end)
        };
        // The block of an `if let` or a `for`, unless the expression before it may have braces.
        let block = |from| {
            let at =
                find(from, |name| is!(name, "{" | "match" | "if" | "unsafe" | "async" | "|" | "!"));
            if is!(tokens[at].name, "{") { at..tokens[at].next } else { 0..0 }
        };
        let (mut at, mut arm) = (range.start, range.start);
        while at < end {
            let (word, before) = (tokens[at].name, tokens[at - 1].name);
            match tokens[at].class {
                Class::Open => {
                    self.group(file, file.inside(at));
                    if is!(word, "{") && !matches!(tokens[at - 1].class, Class::Upper) {
                        arm = tokens[at].next;
                    }
                }
                Class::Keyword if is!(word, "fn") && tokens[at + 1].is_word() => {
                    let open = file.after_angles(at + 2, end);
                    let body = find(open, |name| is!(name, "{" | ";"));
                    self.nested.push(at..tokens[body].next);
                    for parameter in file.list(file.inside(open), true) {
                        self.bind(file, parameter, body..tokens[body].next);
                    }
                }
                Class::Keyword
                    if is!(word, "const" | "static") && is!(tokens[at + 2].name, ":") =>
                {
                    self.nested.push(at..find(at, |name| is!(name, ";" | "," | ">")));
                }
                Class::Keyword if is!(word, "let") => {
                    let value = find(at, |name| is!(name, "=" | ";"));
                    let is_condition = is!(before, "if" | "while" | "&");
                    let scope = if is_condition {
                        block(value)
                    } else {
                        find(value, |name| is!(name, ";"))..end
                    };
                    self.bind(file, at + 1..value, scope);
                }
                Class::Keyword if is!(word, "for") => {
                    let list = find(at, |name| is!(name, "in" | ";" | "<"));
                    if is!(tokens[list].name, "in") {
                        self.bind(file, at + 1..list, block(list));
                    }
                }
                Class::Other
                    if is!(word, "|")
                        && is!(before, "(" | "," | "=" | "move" | "async" | ":" | "return") =>
                {
                    let last = find(at + 1, |name| is!(name, "|"));
                    let scope = last..find(last, |name| is!(name, "," | ";" | "=>"));
                    for parameter in file.list(at + 1..last, true) {
                        self.bind(file, parameter, scope.clone());
                    }
                }
                Class::Other if is!(word, ",") => arm = at + 1,
                // In the arguments of a macro, `=>` may follow anything.
                Class::Other if is!(word, "=>") && !is!(tokens[range.start - 2].name, "!") => {
                    let guard = find(arm, |name| is!(name, "if" | "=>"));
                    let last = find(at, |name| is!(name, "," | "{"));
                    let last = if is!(tokens[last].name, "{") { tokens[last].next } else { last };
                    self.bind(file, arm..guard, guard..last);
                }
                _ => {}
            }
            at = tokens[at].next;
        }
    }

    /// `pattern` may be followed by a type.
    fn bind(&mut self, file: &File, pattern: Range<usize>, scope: Range<usize>) {
        let tokens = &*file.tokens;
        let end = file
            .trees(pattern.clone())
            .find(|&at| is!(tokens[at].name, ":"))
            .unwrap_or(pattern.end);
        for at in pattern.start..end {
            let is_binding = matches!(tokens[at].class, Class::Lower)
                && !is!(tokens[at - 1].name, "::" | "$")
                && (at + 1 == end || !is!(tokens[at + 1].name, "::" | "(" | "{" | "!" | ":"))
                && !(is!(tokens[at - 1].name, "[") && is!(tokens[at - 2].name, "#"));
            if is_binding {
                self.scopes
                    .extend([(tokens[at].name, at..at + 1), (tokens[at].name, scope.clone())]);
            }
        }
    }
}
