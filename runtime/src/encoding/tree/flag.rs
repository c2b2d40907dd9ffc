//! From a flag like `--set node.a.b=value` to a tree.

use super::error::{Place, TreeError};
use super::parse::{MAX_DEPTH, check_size, parse, too_deep};
use super::scalar;
use super::value::{Content, Pair, Source, Style, Tree};

impl Tree {
    /// The value that was typed in `flag`.
    pub(crate) fn from_flag(typed: &str, flag: &str) -> Result<Tree, TreeError> {
        let place = Place::Flag(flag.into());
        check_size(typed.len(), &place).map(|()| value(typed, &place))
    }

    /// The nested map that `flag` stands for, where `key_path` is `a.b`.
    pub(crate) fn from_setting(key_path: &str, typed: &str, flag: &str) -> Result<Tree, TreeError> {
        let place = Place::Flag(flag.into());
        if key_path.split('.').any(str::is_empty) {
            return Err(TreeError::new(&place, "a key is empty; write `node.key=value`"));
        }
        if key_path.split('.').count() > MAX_DEPTH {
            return Err(too_deep(&place));
        }
        let nest = |value, key| Tree::map(place.clone(), [Pair::new(key, value)]);
        Ok(key_path.rsplit('.').fold(Tree::from_flag(typed, flag)?, nest))
    }
}

/// Whether `[a]` is a list or text depends on the field, so the tree holds both readings.
fn value(typed: &str, place: &Place) -> Tree {
    let text = Tree::scalar(place.clone(), typed, Style::Text);
    if scalar::is_null(typed) {
        return Tree { source: Source::Flag(typed.into()), ..text.with_text(typed) };
    }
    let mut problems = Vec::new();
    let parsed = parse(typed, place.clone(), &mut problems);
    let tree = match problems.into_iter().next().map_or(parsed, Err) {
        Ok(tree) => tree,
        Err(error) => return Tree { source: Source::NotYaml(error.message.into()), ..text },
    };
    let is_quoted = |quote| typed.starts_with(quote) && typed.ends_with(quote);
    match &tree.content {
        Content::Scalar(_, Style::Text) if is_quoted('"') || is_quoted('\'') => tree,
        // YAML took some of it for a comment, an anchor or a marker, which nobody writes in a flag.
        Content::Scalar(read, _) if **read != *typed.trim() => text,
        _ if tree.is_null() => text,
        _ => Tree { source: Source::Flag(typed.into()), ..tree },
    }
}
