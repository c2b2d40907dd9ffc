//! Reads a tree into a type, and finds all that is wrong where serde would stop at the first.
//!
//! Serde tells a deserializer little, so this module learns by experiment, in repeated passes:
//!
//! - A value that failed is left out of the next pass, which shows the next problem.
//! - For `flatten` and for untagged and internally tagged enums, serde buffers values before it
//!   knows their types, and drops the keys that nothing takes. Putting a probe in a value's place
//!   shows whether anything reads it, and as what.
//!
//! A correct tree of plain structs takes one pass.

mod wording;

use std::collections::{HashMap, VecDeque};

use serde::Deserialize;

use super::de::{Pass, Reader, Reading};
use super::de_error::{self, Cause, Fault, NodeKey};
use super::scalar::{self, Guess};
use super::{Entry, Place, Tree, TreeError, Value};

/// The search for further problems ends after this many.
const MAX_PROBLEMS: usize = 20;
/// Experiments end once they have visited about this many nodes. Each visits the whole tree, so
/// huge free-form params would otherwise take quadratic time.
const MAX_WORK: usize = 4_000_000;

/// Reads `tree` as a `T`. A key that `T` does not read is an error, unless it came from code.
pub(crate) fn from_tree<T: Deserialize<'static>>(tree: &Tree) -> Result<T, Vec<TreeError>> {
    let tree = &unshared(tree);
    let mut pass = Pass::default();
    let read = |pass: &Pass| T::deserialize(Reader { tree, pass }).map_err(|f| f.within(tree));
    let first = read(&pass);
    if pass.unknown.get_mut().is_empty()
        && pass.untyped.get_mut().is_empty()
        && let Ok(value) = first
    {
        return Ok(value);
    }
    let attempt = |pass: &Pass| read(pass).err();
    let mut diagnosis = Diagnosis::new(tree, pass, &attempt);
    diagnosis.find_bad_values();
    diagnosis.find_dropped_keys();
    match diagnosis.errors() {
        errors if errors.is_empty() => {
            read(&diagnosis.pass).map_err(|fault| vec![TreeError::new(&tree.place, fault)])
        }
        errors => Err(errors),
    }
}

/// A copy in which no node is reached by two paths, as those behind an alias are.
fn unshared(tree: &Tree) -> Tree {
    let place = tree.place.clone();
    let copy = |entry: &Entry| Entry { key: entry.key.clone(), value: unshared(&entry.value) };
    match &tree.value {
        Value::Scalar(..) => tree.clone(),
        Value::List(items) => Tree::list(place, items.iter().map(unshared)),
        Value::Map(entries) => Tree::map(place, entries.iter().map(copy)),
    }
}

/// How a node hangs from its parent.
#[derive(Clone, Copy)]
enum Link<'a> {
    Item(&'a Tree, usize),
    Key(&'a Tree, &'a Entry),
    Value(&'a Tree, &'a Entry),
}

struct Diagnosis<'a> {
    root: &'a Tree,
    links: HashMap<NodeKey, Link<'a>>,
    pass: Pass,
    attempt: &'a dyn Fn(&Pass) -> Option<Fault>,
    work: usize,
    bad_values: Vec<(&'a Tree, Cause)>,
    /// Unknown keys of maps that serde buffered, each with a valid key that is close to it.
    dropped_keys: Vec<(&'a Tree, Option<String>)>,
}

impl<'a> Diagnosis<'a> {
    fn new(root: &'a Tree, pass: Pass, attempt: &'a dyn Fn(&Pass) -> Option<Fault>) -> Self {
        let mut links = HashMap::new();
        for parent in descendants(root) {
            for (index, item) in parent.items().unwrap_or_default().iter().enumerate() {
                links.insert(NodeKey::of(item), Link::Item(parent, index));
            }
            for entry in parent.entries().unwrap_or_default() {
                links.insert(NodeKey::of(&entry.key), Link::Key(parent, entry));
                links.insert(NodeKey::of(&entry.value), Link::Value(parent, entry));
            }
        }
        let (bad_values, dropped_keys) = Default::default();
        Self { root, links, pass, attempt, work: 0, bad_values, dropped_keys }
    }

    fn node(&self, key: Option<NodeKey>) -> &'a Tree {
        match key.and_then(|key| self.links.get(&key)) {
            Some(&Link::Item(list, index)) => list.items().map_or(list, |items| &items[index]),
            Some(Link::Key(_, entry)) => &entry.key,
            Some(Link::Value(_, entry)) => &entry.value,
            None => self.root,
        }
    }

    fn run(&mut self) -> Option<Fault> {
        self.work += self.links.len() + 1;
        (self.attempt)(&self.pass)
    }

    /// One pass with `node` read in another way.
    fn run_with(&mut self, node: &Tree, reading: Reading) -> Option<Fault> {
        let before = self.pass.readings.insert(NodeKey::of(node), reading);
        let fault = self.run();
        match before {
            Some(before) => self.pass.readings.insert(NodeKey::of(node), before),
            None => self.pass.readings.remove(&NodeKey::of(node)),
        };
        fault
    }

    fn is_skipped(&self, node: &Tree) -> bool {
        self.pass.readings.get(&NodeKey::of(node)) == Some(&Reading::Skip)
    }

    /// The nodes below `node` that serde buffered, and that are still in play.
    fn buffered(&self, node: &'a Tree) -> Vec<&'a Tree> {
        let untyped = self.pass.untyped.borrow();
        descendants(node)
            .filter(|node| untyped.contains(&NodeKey::of(node)) && !self.is_skipped(node))
            .collect()
    }

    fn find_bad_values(&mut self) {
        while self.bad_values.len() < MAX_PROBLEMS
            && let Some(fault) = self.run()
        {
            let node = self.culprit(&fault);
            if self.reread(node, &fault) {
                continue;
            }
            let value = match self.links.get(&NodeKey::of(node)) {
                Some(Link::Key(_, entry)) => &entry.value,
                _ => node,
            };
            // A value that is left out takes its parent down, which is no news.
            let is_echo = match fault.cause {
                Cause::MissingKey(key) => (node.entries().unwrap_or_default().iter())
                    .any(|entry| entry.name() == key && self.is_skipped(&entry.value)),
                Cause::Other(_) => descendants(node).any(|node| self.is_skipped(node)),
                _ => false,
            };
            if self.is_skipped(value) {
                break;
            }
            if !is_echo {
                self.bad_values.push((node, fault.cause));
            }
            if std::ptr::eq(value, self.root) {
                break;
            }
            self.pass.readings.insert(NodeKey::of(value), Reading::Skip);
        }
    }

    /// The node to blame. For a buffered value, serde only tells which map it was in.
    fn culprit(&mut self, fault: &Fault) -> &'a Tree {
        let outer = self.node(fault.at);
        let mut suspects = self.buffered(outer);
        let found = match &fault.cause {
            // The culprit holds the value that was found, and is read as the type that was expected.
            Cause::Mismatch { expected, found: Some(found) } => {
                let probed = Cause::Probed { expected: expected.clone() };
                suspects.retain(|tree| {
                    Reader { tree, pass: &self.pass }.untyped().to_string() == *found
                });
                suspects.into_iter().rev().find(|node| {
                    self.work < MAX_WORK
                        && self.run_with(node, Reading::Probe).is_some_and(|f| f.cause == probed)
                })
            }
            Cause::UnknownVariant { name, .. } => {
                suspects.into_iter().find(|node| node.text() == Some(name))
            }
            Cause::UnknownKey { key, .. } => descendants(outer)
                .flat_map(|node| node.entries().unwrap_or_default())
                .find(|entry| entry.name() == key && !self.is_skipped(&entry.value))
                .map(|entry| &entry.key),
            _ => None,
        };
        found.unwrap_or(outer)
    }

    /// Looks for another reading of a buffered scalar that cures `fault`: `1.10` as text, `no` as
    /// a boolean, `30s` as a duration. These are what a typed read would have accepted.
    fn reread(&mut self, node: &'a Tree, fault: &Fault) -> bool {
        // An untagged enum does not say which of its values it choked on.
        let is_vague = matches!(fault.cause, Cause::Other(_));
        if !is_vague && node.text().is_none() {
            return false;
        }
        for scalar in self.buffered(node) {
            let key = NodeKey::of(scalar);
            if self.pass.readings.contains_key(&key) {
                continue;
            }
            for reading in other_readings(scalar) {
                if self.work >= MAX_WORK {
                    return false;
                }
                self.pass.readings.insert(key, reading);
                let is_cured = self.run().is_none_or(|next| match next.cause {
                    _ if is_vague => next != *fault && !self.is_within(next.at, node),
                    Cause::Mismatch { .. } | Cause::UnknownVariant { .. } => {
                        !std::ptr::eq(self.culprit(&next), scalar)
                    }
                    Cause::MissingKey(_) => true,
                    _ => !matches!(reading, Reading::Duration),
                });
                if is_cured {
                    return true;
                }
                self.pass.readings.remove(&key);
            }
        }
        false
    }

    fn is_within(&self, key: Option<NodeKey>, node: &Tree) -> bool {
        descendants(node).any(|node| Some(NodeKey::of(node)) == key)
    }

    /// Finds the keys that serde buffered and nothing read.
    fn find_dropped_keys(&mut self) {
        // Only a pass that gets to the end shows that a value is never read. But a missing key is
        // noticed after all the others are read, and is often the misspelt one.
        let complete = self.run().is_none();
        let missing: Vec<(&Tree, &str)> = (self.bad_values.iter())
            .filter_map(|(map, cause)| match cause {
                Cause::MissingKey(key) => Some((*map, *key)),
                _ => None,
            })
            .collect();
        for (map, key) in missing {
            let untyped = self.pass.untyped.borrow();
            let entries = descendants(map).flat_map(|node| node.entries().unwrap_or_default());
            let mut buffered = entries.filter(|entry| untyped.contains(&NodeKey::of(&entry.value)));
            let is_typo = |entry: &&Entry| strsim::osa_distance(entry.name(), key) == 1;
            self.dropped_keys
                .extend(buffered.find(is_typo).map(|e| (&e.key, Some(key.to_owned()))));
        }
        let mut queue = VecDeque::from_iter(complete.then_some(self.root));
        while let Some(node) = queue.pop_front() {
            queue.extend(node.items().unwrap_or_default().iter().filter(|i| !self.is_skipped(i)));
            let mut may_drop = None;
            for entry in node.entries().unwrap_or_default() {
                if self.work >= MAX_WORK || self.dropped_keys.len() >= MAX_PROBLEMS {
                    return;
                }
                let value = &entry.value;
                if self.is_skipped(value) {
                    continue;
                }
                let is_dropped = entry.key.place != Place::Code
                    && self.pass.untyped.borrow().contains(&NodeKey::of(value))
                    && *may_drop.get_or_insert_with(|| self.drops_strange_keys(node))
                    && self.ignores(|this| this.run_with(value, Reading::Probe));
                if is_dropped {
                    let close = self.valid_key_near(node, entry.name());
                    self.dropped_keys.push((&entry.key, close));
                } else {
                    queue.push_back(value);
                }
            }
        }
    }

    /// One pass clears a map that takes every key, however many it has.
    fn drops_strange_keys(&mut self, map: &Tree) -> bool {
        let is_struct = self.pass.structs.borrow().contains(&NodeKey::of(map));
        !is_struct && !self.reads_any(map, &["\0".to_owned()])
    }

    /// Whether `map` would read any of `keys`, if it had them.
    fn reads_any(&mut self, map: &Tree, keys: &[String]) -> bool {
        self.pass.extra_keys = Some((NodeKey::of(map), keys.to_vec()));
        let is_read = !self.ignores(Self::run);
        self.pass.extra_keys = None;
        is_read
    }

    /// Whether the type took no notice of the probes in a pass.
    fn ignores(&mut self, run: impl FnOnce(&mut Self) -> Option<Fault>) -> bool {
        let mut passed = false;
        !de_error::reads_probe(|| passed = run(self).is_none()) && passed
    }

    /// Offers `map` every key that is one slip away from `typo`, and bisects for one that is read.
    fn valid_key_near(&mut self, map: &Tree, typo: &str) -> Option<String> {
        let mut reads_any = |keys: &[String]| self.reads_any(map, keys);
        let candidates = one_slip_from(typo);
        let mut rest = Some(&candidates[..]).filter(|all| !all.is_empty() && reads_any(all))?;
        while rest.len() > 1 {
            let (first, second) = rest.split_at(rest.len() / 2);
            rest = if reads_any(first) { first } else { second };
        }
        rest.first().cloned()
    }
}

/// `root` and every value below it, parents first, in the order written.
fn descendants(root: &Tree) -> impl Iterator<Item = &Tree> {
    let mut stack = vec![root];
    std::iter::from_fn(move || {
        let node = stack.pop()?;
        let siblings = stack.len();
        stack.extend(node.children());
        stack[siblings..].reverse();
        Some(node)
    })
}

fn other_readings(node: &Tree) -> Vec<Reading> {
    let Some(text) = node.text() else { return Vec::new() };
    if node.is_null() {
        return vec![Reading::EmptyList, Reading::EmptyMap];
    }
    let guesses = [
        Some(Guess::Text),
        scalar::boolean(text).map(Guess::Bool),
        scalar::whole(text),
        scalar::float(text).map(Guess::Float),
    ];
    let duration = crate::model::duration::parse(text).ok().map(|_| Reading::Duration);
    guesses.into_iter().flatten().map(Reading::As).chain(duration).collect()
}

/// `word` in another case, or with one character dropped, added, changed or swapped.
fn one_slip_from(word: &str) -> Vec<String> {
    let chars: Vec<char> = word.chars().collect();
    if chars.len() > 64 {
        return Vec::new();
    }
    let mut words = vec![word.to_lowercase().replace('-', "_"), word.replace('_', "-")];
    for at in 0..=chars.len() {
        let (head, tail) = chars.split_at(at);
        let mut add = |middle: &[char], dropped: usize| {
            let rest = tail.get(dropped..);
            words.extend(rest.map(|rest| head.iter().chain(middle).chain(rest).collect()));
        };
        add(&[], 1);
        if let [first, second, ..] = *tail {
            add(&[second, first], 2);
        }
        for c in ('a'..='z').chain(['_']) {
            add(&[c], 0);
            add(&[c], 1);
        }
    }
    words.sort_unstable();
    words.dedup();
    words.retain(|candidate| candidate != word);
    words
}
