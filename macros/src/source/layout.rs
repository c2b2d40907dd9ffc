//! The tokens that a formatter adds and removes, or that do not change what code does.

use super::lex::{Class, File, is};
use super::outline::after_visibility;

/// If the tokens from `at` on mean nothing, the first one after them.
pub(super) fn skip(file: &File, at: usize) -> Option<usize> {
    let tokens = &*file.tokens;
    let (word, next) = (tokens[at].name, &tokens[at + 1]);
    if is!(word, ",") {
        return is_idle_comma(file, at).then_some(at + 1);
    }
    if is!(word, "{" | "}") {
        return is_idle_block(file, tokens[at].first).then_some(at + 1);
    }
    if is!(word, "#") {
        let open = at + 1 + usize::from(is!(next.name, "!"));
        let is_idle = is!(tokens[open].name, "[") && is_idle_attribute(file, open + 1);
        return is_idle.then_some(tokens[open].next);
    }
    if is!(word, "pub") { Some(after_visibility(file, at)) } else { None }
}

fn is_idle_attribute(file: &File, at: usize) -> bool {
    let (first, last) = (file.tokens[at].name, file.tokens[file.path_at(at).1 - 1].name);
    is!(first, "doc" | "allow" | "expect" | "warn" | "deny" | "forbid" | "rustfmt" | "clippy")
        || is!(first, "inline" | "cold" | "must_use" | "deprecated")
        || is!(last, "op")
}

fn is_idle_comma(file: &File, at: usize) -> bool {
    let tokens = &*file.tokens;
    let next = &tokens[at + 1];
    if is!(next.name, ")") {
        // `(a,)` is a tuple, unless it holds arguments.
        let before = &tokens[next.first - 1];
        return before.is_word()
            || is!(before.name, "!")
            || is!(before.name, ">") && is_generic_call(file, next.first - 1)
            || file.list(next.first + 1..at, false).len() > 1;
    }
    is!(next.name, "]" | "}" | ">") || ends_arm(file, at)
}

/// Whether the `>` at `close` ends the `::<..>` of a call or the `<..>` of a function.
fn is_generic_call(file: &File, close: usize) -> bool {
    let (tokens, mut depth) = (&*file.tokens, 0);
    let mut statement = (1..=close).rev().take_while(|&at| !is!(tokens[at].name, ";" | "{" | "}"));
    let open = statement.find(|&at| {
        depth += i32::from(is!(tokens[at].name, ">")) - i32::from(is!(tokens[at].name, "<"));
        depth == 0
    });
    open.is_some_and(|open| is!(tokens[open - 1].name, "::") || is!(tokens[open - 2].name, "fn"))
}

/// Whether the comma at `at` stands between two arms of a `match`, where a block needs none.
fn ends_arm(file: &File, mut at: usize) -> bool {
    let tokens = &*file.tokens;
    loop {
        let before = &tokens[at - 1];
        if is!(before.name, "=>") {
            return true;
        }
        if before.name == 0 || is!(before.name, "," | ";") || matches!(before.class, Class::Open) {
            return false;
        }
        at = before.first;
    }
}

/// Whether these braces hold one expression that is the whole body of an arm or a closure.
fn is_idle_block(file: &File, open: usize) -> bool {
    let tokens = &*file.tokens;
    let (before, after) = (tokens[open - 1].name, tokens[tokens[open].next].name);
    let is_body = is!(before, "=>") || is!(before, "|") && is!(after, "," | ")" | ";" | "}");
    let inside = file.inside(open);
    is_body && !inside.is_empty() && !file.trees(inside).any(|at| is!(tokens[at].name, ";"))
}
