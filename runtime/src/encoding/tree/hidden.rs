//! Finds the fields whose values a type does not write, such as a password that it masks.
//!
//! Such a field makes a clean round trip, since `***` is written as `***`. It gives itself away
//! when it is handed another value and the type writes the same as before.

use std::collections::{HashMap, HashSet, VecDeque};

use super::debug_fields::{self, Fields};
use super::error::{Detail, Place, TreeError};
use super::merge::Edits;
use super::path::{KeyPath, Step};
use super::round_trip::{Serde, unordered};
use super::value::{Content, Source, Style, Tree};

/// The search ends once it has read about this many values. Each trial reads the whole tree.
const MAX_WORK: usize = 2_000_000;
/// A map with more keys than this is data, not a flattened struct, so one key stands for all.
const MAX_FIELDS: usize = 64;

pub(super) struct Hidden {
    pub(super) path: KeyPath,
    /// The type's `Debug` tells the values of this field apart.
    pub(super) shows_in_debug: bool,
}

/// The hidden fields of the value that the readable `tree` stands for, outer ones first.
pub(super) fn hidden_fields(serde: Serde, tree: &Tree) -> Vec<Hidden> {
    let (Ok(value), Ok(written)) = ((serde.read)(tree), serde.round_trip(tree)) else {
        return Vec::new();
    };
    let mut search = Search {
        serde,
        tree,
        written: unordered(&written),
        debug: serde.debug.map(|debug| debug_fields::fields(&debug(&value))),
        trials_left: (MAX_WORK / tree.descendants().count()).max(16),
    };
    // The items of a list have one type, so each field is tried once. Its kind names it.
    let mut verdicts = HashMap::new();
    let mut found = Vec::new();
    let mut queue = VecDeque::from([(KeyPath::default(), KeyPath::default(), tree)]);
    while let Some((path, kind, value)) = queue.pop_front() {
        let pairs = value.entries().unwrap_or_default();
        let is_struct = matches!(value.source, Source::Struct(_));
        let has_fields = is_struct || (1..=MAX_FIELDS).contains(&pairs.len());
        let keys = Vec::from_iter(pairs.iter().filter(|_| is_struct).map(|pair| pair.name()));
        let verdict = verdicts.entry((kind.clone(), keys, value.is_null()));
        for (key, shows_in_debug) in verdict.or_insert_with(|| search.examine(&path, value)) {
            let path = key.map_or_else(|| path.clone(), |key| path.join(Step::key(key)));
            found.push(Hidden { path, shows_in_debug: *shows_in_debug });
        }
        for (step, child) in value.children() {
            let kind = kind.join(if has_fields { step.clone() } else { Step::Index(0) });
            queue.push_back((path.join(step), kind, child));
        }
    }
    found
}

/// Whether the struct at `path` would have one field under two aliases, if it had `keys` too.
pub(super) fn gives_a_field_twice(serde: Serde, tree: &Tree, path: &[Step], keys: &[&str]) -> bool {
    let null = Tree::scalar(Place::Code, "null", Style::Plain);
    let paths = keys.iter().map(|key| KeyPath(path.to_vec()).join(Step::key(key)));
    let missing = paths.filter(|path| tree.get(path).is_none());
    let edits: Edits = missing.map(|path| (path, Some(null.clone()))).collect();
    let errors = (serde.read)(&tree.edited(&edits)).err().unwrap_or_default();
    errors.iter().any(|error| matches!(error.detail, Detail::SameKey { .. }))
}

struct Search<'a> {
    serde: Serde,
    tree: &'a Tree,
    written: String,
    debug: Option<Fields>,
    trials_left: usize,
}

impl Search<'_> {
    /// The hidden keys of a struct, or `None` for a value that is itself hidden. Each comes with
    /// whether it shows in `Debug`.
    fn examine(&mut self, path: &KeyPath, value: &Tree) -> Vec<(Option<&'static str>, bool)> {
        let Source::Struct(left_out) = &value.source else {
            let trials = others(value).into_iter().filter_map(|other| self.trial(path, other).ok());
            let trials = Vec::from_iter(trials);
            let is_hidden = !trials.is_empty() && trials.iter().all(|trial| trial.writes_the_same);
            let shows = trials.iter().all(|trial| trial.shows_in_debug);
            return Vec::from_iter(is_hidden.then_some((None, shows)));
        };
        let field = |key| path.join(Step::key(key));
        let mut hidden = Vec::new();
        // A `skip_serializing_if` that holds for two values does not tell which is there.
        for &key in left_out.iter() {
            let mut is_left_out = |text| {
                self.trial(&field(key), value.with_text(text)).is_ok_and(|it| it.writes_the_same)
            };
            if [["1", "2"], ["true", "false"]]
                .iter()
                .any(|both| both.iter().all(|&it| is_left_out(it)))
            {
                hidden.push((Some(key), false));
            }
        }
        // What is read, never written, and no alias of another key is `skip_serializing`.
        let written: HashSet<&str> =
            value.entries().into_iter().flatten().map(|pair| pair.name()).collect();
        let errors = self.trial(&field("\0"), value.with_text("")).err().unwrap_or_default();
        let read = errors.into_iter().flat_map(|error| match error.detail {
            Detail::UnknownKey { valid } => valid,
            _ => Vec::new(),
        });
        for key in read.filter(|key| !written.contains(key) && !left_out.contains(key)) {
            let is_twice = |keys: &[&str]| gives_a_field_twice(self.serde, self.tree, path, keys);
            if !is_twice(&[key]) && !left_out.iter().any(|other| is_twice(&[other, key])) {
                hidden.push((Some(key), false));
            }
        }
        hidden
    }

    /// Reads the tree with `value` at `path`.
    fn trial(&mut self, path: &KeyPath, value: Tree) -> Result<Trial, Vec<TreeError>> {
        self.trials_left = self.trials_left.checked_sub(1).ok_or_else(Vec::new)?;
        // As if from a flag, so that a key that nothing reads is an error.
        let value = Tree { place: Place::Flag("".into()), ..value };
        let mut tree = self.tree.clone();
        if let Some(Step::Key(_)) = path.last() {
            tree = tree.edited(&Edits::from([(path.clone(), None)]));
        }
        let value = (self.serde.read)(&tree.edited(&Edits::from([(path.clone(), Some(value))])))?;
        let written = (self.serde.write)(&value).map_err(|error| vec![error])?;
        let debug = self.serde.debug.map(|debug| debug_fields::fields(&debug(&value)));
        Ok(Trial {
            writes_the_same: unordered(&written) == self.written,
            shows_in_debug: debug != self.debug,
        })
    }
}

struct Trial {
    writes_the_same: bool,
    shows_in_debug: bool,
}

/// Values of the same type as `value`, if it has no parts, that are not `value`.
fn others(value: &Tree) -> Vec<Tree> {
    let (text, style) = match &value.content {
        Content::List(items) if items.is_empty() => {
            return vec![Tree::list(Place::Code, [value.with_text("1")])];
        }
        // An enum may read all unknown names as one variant.
        Content::Scalar(text, style) if !matches!(value.source, Source::Variant) => (text, *style),
        _ => return Vec::new(),
    };
    let texts = match (style, &**text, text.parse::<f64>()) {
        // Masks tend to spare the end of a text.
        (Style::Text, ..) => {
            let first = if text.starts_with(['x', 'X']) { 'y' } else { 'x' };
            let other: String = [first].into_iter().chain(text.chars().skip(1)).collect();
            return vec![Tree::scalar(Place::Code, &other, Style::Text)];
        }
        (_, "true", _) => vec!["false".to_owned()],
        (_, "false", _) => vec!["true".to_owned()],
        // To either side, since the type may clamp it.
        (.., Ok(number)) if number.abs() < 1e6 => {
            [-1.0, 1.0].map(|by| (number + by).to_string()).into()
        }
        _ => vec!["1".to_owned(), "2".to_owned()],
    };
    texts.iter().map(|text| value.with_text(text)).collect()
}
