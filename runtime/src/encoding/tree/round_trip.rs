//! Finds a tree that reads back as a given value, which the tree that it writes need not do.

use std::collections::{BTreeSet, HashMap};

use super::error::{Detail, Place, TreeError};
use super::merge::Edits;
use super::path::{KeyPath, Step};
use super::value::{Content, Pair, Style, Tree};
use crate::model::value::Value;

/// What a field that was not written may hold, the likeliest first. `null` also reads as an empty
/// list or map.
const BLANKS: [(&str, Style); 6] = [
    ("null", Style::Plain),
    ("", Style::Text),
    ("0", Style::Plain),
    ("false", Style::Plain),
    ("true", Style::Plain),
    ("1", Style::Plain),
];
/// Each round mends all that it sees, but a failed read shows only its first problems.
const MAX_ROUNDS: usize = 200;

/// A params type's `Deserialize`, `Serialize` and `Debug`.
#[derive(Clone, Copy)]
pub(crate) struct Serde {
    pub(crate) read: fn(&Tree) -> Result<Value, Vec<TreeError>>,
    pub(crate) write: fn(&Value) -> Result<Tree, TreeError>,
    /// In the form of `{:#?}`.
    pub(crate) debug: Option<fn(&Value) -> String>,
}

impl Serde {
    /// What the value that `tree` is read as writes.
    pub(super) fn round_trip(self, tree: &Tree) -> Result<Tree, Vec<TreeError>> {
        (self.write)(&(self.read)(tree)?).map_err(|error| vec![error])
    }
}

/// A readable tree, and the fields for which it has no faithful value.
pub(super) struct Restored {
    pub(super) tree: Tree,
    pub(super) lost: BTreeSet<KeyPath>,
}

/// Mends `tree` until it makes the round trip to `written`, or gives the field that prevents that.
///
/// `skip_serializing_if` leaves a key out, and reading then fills it from a default. Such a key is
/// given each of the [`BLANKS`] in turn, until it is left out again. A value that cannot be read
/// back is lost: `changes` stand in for it if they can, or else its default.
pub(super) fn restore(
    serde: Serde,
    tree: &Tree,
    written: &Tree,
    changes: &Tree,
) -> Result<Restored, KeyPath> {
    let (mut edits, mut lost) = (Edits::new(), BTreeSet::new());
    let mut blanks_tried = HashMap::<KeyPath, usize>::new();
    let mut wrong = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let tree = tree.edited(&edits);
        wrong.clear();
        match serde.round_trip(&tree) {
            Ok(again) => {
                let mut altered = Vec::new();
                compare(written, &again, &KeyPath::default(), &mut wrong, &mut altered);
                wrong.retain(|(path, _)| !lost.contains(path));
                if wrong.is_empty() {
                    lost.extend(altered);
                    return Ok(Restored { tree, lost });
                }
            }
            Err(errors) => wrong.extend(errors.into_iter().map(|error| match error.detail {
                Detail::MissingKey(key) => (error.path.join(Step::key(key)), Wrong::Missing),
                _ => (error.path, Wrong::Unreadable),
            })),
        }
        for (path, wrong) in &wrong {
            let is_new = !edits.contains_key(path);
            let stand_in = changes.get(path).filter(|value| value.entries().is_none());
            let edit = match (wrong, stand_in) {
                _ if !matches!(path.last(), Some(Step::Key(_))) => return Err(path.clone()),
                (Wrong::Unreadable | Wrong::Missing, Some(value)) if is_new => {
                    lost.insert(path.clone());
                    Some(value.clone())
                }
                (Wrong::Unreadable, _) if is_new => {
                    lost.insert(path.clone());
                    None
                }
                _ => {
                    let tried = blanks_tried.entry(path.clone()).or_default();
                    let &(text, style) = BLANKS.get(*tried).ok_or_else(|| path.clone())?;
                    *tried += 1;
                    Some(Tree::scalar(Place::Code, text, style))
                }
            };
            edits.insert(path.clone(), edit);
        }
    }
    Err(wrong.pop().unwrap_or((KeyPath::default(), Wrong::Unreadable)).0)
}

enum Wrong {
    Missing,
    Unreadable,
    /// It was not written the first time.
    Appeared,
}

fn compare(
    written: &Tree,
    again: &Tree,
    path: &KeyPath,
    appeared: &mut Vec<(KeyPath, Wrong)>,
    altered: &mut Vec<KeyPath>,
) {
    let is_alike = match (&written.content, &again.content) {
        (Content::Map(_), Content::Map(_)) => true,
        _ if unordered(written) == unordered(again) => return,
        (Content::List(before), Content::List(after)) => before.len() == after.len(),
        _ => false,
    };
    if !is_alike {
        return altered.push(path.clone());
    }
    let mut before: HashMap<Step, &Tree> = written.children().collect();
    for (step, after) in again.children() {
        match before.remove(&step) {
            Some(before) => compare(before, after, &path.join(step), appeared, altered),
            None => appeared.push((path.join(step), Wrong::Appeared)),
        }
    }
    altered.extend(before.into_keys().map(|step| path.join(step)));
}

/// A text that is equal for trees that differ only in order, as two equal hash sets may.
pub(super) fn unordered(tree: &Tree) -> String {
    let pair = |pair: &Pair| format!("{}: {}", pair.key, unordered(&pair.value));
    let (mut parts, opening): (Vec<String>, _) = match &tree.content {
        Content::Scalar(..) => return tree.to_string(),
        Content::List(items) => (items.iter().map(unordered).collect(), '['),
        Content::Map(pairs) => (pairs.iter().map(pair).collect(), '{'),
    };
    parts.sort_unstable();
    format!("{opening}{})", parts.join(", "))
}
