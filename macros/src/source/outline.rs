//! Finds where items start and end, and reads `use` lines. It never looks into a body.

use std::ops::Range;

use super::lex::{Class, File, Name, is, name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    /// A constant or a static.
    Value,
    /// A struct, an enum or a union.
    Type,
    Alias,
    Trait,
    Impl,
    Module,
    Use,
    ExternCrate,
    MacroRules,
    /// A function that is a procedural macro.
    ProcMacro,
    /// A call of a macro, or an `extern` block: it may define any name that is in it.
    Invocation,
    /// A token or a group of a statement.
    Other,
}

/// The tokens of an item.
#[derive(Clone)]
pub(super) struct Outline {
    pub(super) kind: Kind,
    /// From its attributes on.
    pub(super) tokens: Range<usize>,
    /// The token that says what it is, such as `fn`, or the start of a macro's path.
    pub(super) keyword: usize,
    pub(super) is_public: bool,
}

impl Outline {
    /// The token that is its name.
    pub(super) fn name_at(&self, file: &File) -> usize {
        self.keyword + 1 + usize::from(is!(file.tokens[self.keyword + 1].name, "mut" | "!"))
    }

    /// The bracket that opens its last group, or else its last token.
    pub(super) fn body(&self, file: &File) -> usize {
        let last = self.tokens.end - 1;
        file.tokens[last - usize::from(last > self.keyword && is!(file.tokens[last].name, ";"))]
            .first
    }

    /// What is inside each of its attributes.
    pub(super) fn attributes(&self, file: &File) -> Vec<Range<usize>> {
        attributes(file, self.tokens.start).0
    }
}

/// What is inside each `#[..]` from `at` on, and the token after them.
pub(super) fn attributes(file: &File, mut at: usize) -> (Vec<Range<usize>>, usize) {
    let mut found = Vec::new();
    while is!(file.tokens[at].name, "#") && is!(file.tokens[at + 1].name, "[") {
        found.push(file.inside(at + 1));
        at = file.tokens[at + 1].next;
    }
    (found, at)
}

/// The token after the visibility at `at`, or `at` if there is none.
pub(super) fn after_visibility(file: &File, at: usize) -> usize {
    let tokens = &file.tokens;
    if !is!(tokens[at].name, "pub") {
        return at;
    }
    let is_limited = is!(tokens[at + 1].name, "(")
        && (is!(tokens[at + 2].name, "in")
            || is!(tokens[at + 2].name, "crate" | "super" | "self")
                && is!(tokens[at + 3].name, ")"));
    if is_limited { tokens[at + 1].next } else { at + 1 }
}

pub(super) fn items(file: &File, range: Range<usize>) -> Vec<Outline> {
    let (mut items, mut at) = (Vec::new(), range.start);
    while at < range.end {
        let item = item(file, at, range.end);
        at = item.tokens.end;
        items.push(item);
    }
    items
}

pub(super) fn item(file: &File, start: usize, limit: usize) -> Outline {
    let tokens = &file.tokens;
    let visibility = attributes(file, start).1;
    let mut at = after_visibility(file, visibility);
    let is_public = at > visibility;
    loop {
        let (word, next) = (tokens[at].name, &tokens[at + 1]);
        if is!(word, "extern")
            && matches!(next.class, Class::String)
            && is!(tokens[at + 2].name, "fn")
        {
            at += 2;
        } else if is!(word, "default" | "const" | "async" | "unsafe" | "auto" | "extern")
            && is!(next.name, "fn" | "const" | "async" | "unsafe" | "extern" | "impl" | "trait")
        {
            at += 1;
        } else {
            break;
        }
    }
    let next = &tokens[at + 1];
    let is_named = next.is_word() || is!(next.name, "_" | "mut");
    let kind = match tokens[at].name {
        word if is!(word, "fn") && is_named => Kind::Function,
        word if is!(word, "const" | "static") && is_named => Kind::Value,
        word if is!(word, "struct" | "enum" | "union") && is_named => Kind::Type,
        word if is!(word, "type") && is_named => Kind::Alias,
        word if is!(word, "trait") && is_named => Kind::Trait,
        word if is!(word, "mod") && is_named => Kind::Module,
        word if is!(word, "impl") && !is!(tokens[at - 1].name, "->" | ":" | "&") => Kind::Impl,
        word if is!(word, "use") && !is!(next.name, "<") => Kind::Use,
        word if is!(word, "extern") && is!(next.name, "crate") => Kind::ExternCrate,
        word if is!(word, "extern") => Kind::Invocation,
        word if is!(word, "macro_rules") && is!(next.name, "!") => Kind::MacroRules,
        _ if tokens[at].is_word() && is_macro_call(file, file.path_at(at).1) => Kind::Invocation,
        _ => Kind::Other,
    };
    let ends_here = |&last: &usize| match kind {
        Kind::Other => true,
        Kind::Value | Kind::Alias | Kind::Use => is!(tokens[last].name, ";"),
        Kind::Invocation | Kind::MacroRules => matches!(tokens[last].class, Class::Open),
        // Braces before `>` hold a generic argument.
        _ if is!(tokens[last].name, "{") => !is!(tokens[tokens[last].next].name, ">" | ","),
        _ => is!(tokens[last].name, ";"),
    };
    let end = file.trees(at..limit).find(ends_here).map_or(limit, |last| tokens[last].next);
    Outline { kind, tokens: start..end, keyword: at.min(end - 1), is_public }
}

/// Whether a `!` and the arguments of a macro start at `at`.
pub(super) fn is_macro_call(file: &File, at: usize) -> bool {
    is!(file.tokens[at].name, "!") && matches!(file.tokens[at + 1].class, Class::Open)
}

/// One leaf of a `use` line.
pub(super) struct Import {
    pub(super) path: Vec<Name>,
    /// `None` for a glob.
    pub(super) name: Option<Name>,
}

/// `tree` is what follows `use`.
pub(super) fn imports(file: &File, tree: Range<usize>, prefix: &[Name]) -> Vec<Import> {
    let (mut path, mut alias) = (prefix.to_vec(), None);
    for at in file.trees(tree) {
        match file.tokens[at].name {
            word if is!(word, "{") => {
                let branches = file.list(file.inside(at), false).into_iter();
                return branches.flat_map(|branch| imports(file, branch, &path)).collect();
            }
            word if is!(word, "*") => return vec![Import { path, name: None }],
            word if is!(word, "as") => {
                alias = Some(file.tokens[at + 1].name);
                break;
            }
            word if word == name("self") && !path.is_empty() => {}
            word if file.tokens[at].is_word() => path.push(word),
            _ => {}
        }
    }
    let last = path.last().copied();
    last.map(|last| Import { path, name: alias.or(Some(last)) }).into_iter().collect()
}

/// The `for` in the header of an impl, if it is that of a trait.
pub(super) fn trait_end(file: &File, header: Range<usize>) -> Option<usize> {
    let tokens = &file.tokens;
    let mut before_bounds = file.trees(header).take_while(|&at| !is!(tokens[at].name, "where"));
    before_bounds.find(|&at| is!(tokens[at].name, "for") && !is!(tokens[at + 1].name, "<"))
}
