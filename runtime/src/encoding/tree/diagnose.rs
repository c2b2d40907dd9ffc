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

use std::collections::VecDeque;

use serde::Deserialize;

use super::de::{Pass, Reader, Reading};
use super::de_error::{self, Address, Cause, ReadError};
use super::error::{Place, TreeError};
use super::links::Links;
use super::scalar::{self, Guess};
use super::value::{Content, Pair, Tree};
use super::wording;

/// The search for further problems ends after this many.
const MAX_PROBLEMS: usize = 20;
/// Experiments end once they have visited about this many values. Each visits the whole tree, so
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
    let links = Links::new(tree);
    let mut diagnosis = Diagnosis { links, pass, attempt: &attempt, work: 0, found: Vec::new() };
    diagnosis.find_bad_values();
    diagnosis.find_dropped_keys();
    diagnosis.add_unknown_keys();
    if diagnosis.found.is_empty() {
        match read(&diagnosis.pass) {
            Ok(value) => return Ok(value),
            Err(error) => diagnosis.found.push((tree, error.cause)),
        }
    }
    Err(wording::errors(&diagnosis.links, &diagnosis.found))
}

/// A copy in which no value is reached by two paths, as those behind an alias are.
fn unshared(tree: &Tree) -> Tree {
    let copy = |pair: &Pair| Pair { key: pair.key.clone(), value: unshared(&pair.value) };
    let content = match &tree.content {
        Content::Scalar(..) => return tree.clone(),
        Content::List(items) => Content::List(items.iter().map(unshared).collect()),
        Content::Map(pairs) => Content::Map(pairs.iter().map(copy).collect()),
    };
    Tree { content, ..tree.clone() }
}

struct Diagnosis<'a> {
    links: Links<'a>,
    pass: Pass,
    attempt: &'a dyn Fn(&Pass) -> Option<ReadError>,
    work: usize,
    /// Keys and values, and what is wrong with them.
    found: Vec<(&'a Tree, Cause)>,
}

impl<'a> Diagnosis<'a> {
    fn run(&mut self) -> Option<ReadError> {
        self.work += self.links.count();
        (self.attempt)(&self.pass)
    }

    /// One pass with `tree` read in another way.
    fn run_with(&mut self, tree: &Tree, reading: Reading) -> Option<ReadError> {
        let before = self.pass.readings.insert(Address::of(tree), reading);
        let error = self.run();
        match before {
            Some(before) => self.pass.readings.insert(Address::of(tree), before),
            None => self.pass.readings.remove(&Address::of(tree)),
        };
        error
    }

    fn is_skipped(&self, tree: &Tree) -> bool {
        self.pass.readings.get(&Address::of(tree)) == Some(&Reading::Skip)
    }

    /// The values below `tree` that serde buffered, and that are still in play.
    fn buffered(&self, tree: &'a Tree) -> Vec<&'a Tree> {
        let untyped = self.pass.untyped.borrow();
        tree.descendants()
            .filter(|tree| untyped.contains(&Address::of(tree)) && !self.is_skipped(tree))
            .collect()
    }

    fn find_bad_values(&mut self) {
        while self.found.len() < MAX_PROBLEMS
            && let Some(error) = self.run()
        {
            let tree = self.misread_value(&error);
            if self.reread(tree, &error) {
                continue;
            }
            let (tree, error) = match self.same_keys(tree, &error) {
                Some((first, second)) => {
                    let [first_name, second_name] = [first, second].map(|it| it.name().to_owned());
                    (&second.key, Cause::SameKey { first: first_name, second: second_name }.into())
                }
                None => (tree, error),
            };
            let value = self.links.value_of(tree);
            // A value that is left out takes its parent down, which is no news.
            let follows_from_skip = match error.cause {
                Cause::MissingKey(key) => (tree.entries().unwrap_or_default().iter())
                    .any(|pair| pair.name() == key && self.is_skipped(&pair.value)),
                Cause::Other(_) => tree.descendants().any(|tree| self.is_skipped(tree)),
                _ => false,
            };
            if self.is_skipped(value) {
                break;
            }
            if !follows_from_skip {
                self.found.push((tree, error.cause));
            }
            if std::ptr::eq(value, self.links.root) {
                break;
            }
            self.pass.readings.insert(Address::of(value), Reading::Skip);
        }
    }

    /// The two keys below `outer` that give one field, if that is what `error` is about.
    fn same_keys(&mut self, outer: &'a Tree, error: &ReadError) -> Option<(&'a Pair, &'a Pair)> {
        let Cause::DuplicateField(field) = error.cause else { return None };
        // Leaving out an enum's tag hides the error too, but for another about the tag.
        let is_needed = |this: &mut Self, pair: &Pair| {
            this.work < MAX_WORK
                && this.run_with(&pair.value, Reading::Skip).is_none_or(|next| {
                    next != *error
                        && !matches!(next.cause, Cause::MissingKey(key) if key == pair.name())
                })
        };
        // Leaving keys out from the end, inner ones first, comes to the second of the two.
        let maps = Vec::from_iter(outer.descendants().filter_map(Tree::entries));
        let readings = self.pass.readings.clone();
        let mut pairs =
            maps.iter().rev().flat_map(|map| (1..map.len()).rev().map(|at| (&map[..at], &map[at])));
        let found = pairs.find_map(|(before, second)| {
            if is_needed(self, second) {
                let (named, others): (Vec<_>, Vec<_>) =
                    before.iter().partition(|it| it.name() == field);
                let first = named.into_iter().chain(others).find(|first| is_needed(self, first));
                return first.map(|first| (first, second));
            }
            if self.work < MAX_WORK
                && self.run_with(&second.value, Reading::Skip).as_ref() == Some(error)
            {
                self.pass.readings.insert(Address::of(&second.value), Reading::Skip);
            }
            None
        });
        self.pass.readings = readings;
        found
    }

    /// The value that `error` is about. For a buffered value, serde only tells which map it was in.
    fn misread_value(&mut self, error: &ReadError) -> &'a Tree {
        let outer = self.links.find(error.at);
        let mut candidates = self.buffered(outer);
        let found = match &error.cause {
            // The misread_value holds the value that was found, and is read as the type that was expected.
            Cause::Mismatch { expected, found: Some(found) } => {
                let probed = Cause::Probed { expected: expected.clone() };
                candidates.retain(|tree| {
                    Reader { tree, pass: &self.pass }.untyped().to_string() == *found
                });
                candidates.into_iter().rev().find(|tree| {
                    self.work < MAX_WORK
                        && self.run_with(tree, Reading::Probe).is_some_and(|f| f.cause == probed)
                })
            }
            Cause::UnknownVariant { name, .. } => {
                candidates.into_iter().find(|tree| tree.text() == Some(name))
            }
            Cause::UnknownKey { key, .. } => outer
                .descendants()
                .flat_map(|tree| tree.entries().unwrap_or_default())
                .find(|pair| pair.name() == key && !self.is_skipped(&pair.value))
                .map(|pair| &pair.key),
            _ => None,
        };
        found.unwrap_or(outer)
    }

    /// Looks for another reading of a buffered scalar that cures `error`: `1.10` as text, `no` as
    /// a boolean, `30s` as a duration. These are what a typed read would have accepted.
    fn reread(&mut self, tree: &'a Tree, error: &ReadError) -> bool {
        // An untagged enum does not say which of its values it refused.
        let is_vague = matches!(error.cause, Cause::Other(_));
        if !is_vague && tree.text().or(tree.as_text()).is_none() {
            return false;
        }
        for scalar in self.buffered(tree) {
            let key = Address::of(scalar);
            if self.pass.readings.contains_key(&key) {
                continue;
            }
            for reading in other_readings(scalar) {
                if self.work >= MAX_WORK {
                    return false;
                }
                self.pass.readings.insert(key, reading);
                let is_cured = self.run().is_none_or(|next| match next.cause {
                    _ if is_vague => next != *error && !self.is_within(next.at, tree),
                    Cause::Mismatch { .. } | Cause::UnknownVariant { .. } => {
                        !std::ptr::eq(self.misread_value(&next), scalar)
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

    fn is_within(&self, key: Option<Address>, tree: &Tree) -> bool {
        tree.descendants().any(|tree| Some(Address::of(tree)) == key)
    }

    /// Finds the keys that serde buffered and nothing read.
    fn find_dropped_keys(&mut self) {
        // Only a pass that gets to the end shows that a value is never read. But a missing key is
        // noticed after all the others are read, and is often the misspelt one.
        let complete = self.run().is_none();
        let missing: Vec<(&Tree, &str)> = (self.found.iter())
            .filter_map(|(map, cause)| match cause {
                Cause::MissingKey(key) => Some((*map, *key)),
                _ => None,
            })
            .collect();
        for (map, key) in missing {
            let untyped = self.pass.untyped.borrow();
            let pairs = map.descendants().flat_map(|tree| tree.entries().unwrap_or_default());
            let mut buffered = pairs.filter(|pair| untyped.contains(&Address::of(&pair.value)));
            let is_typo = |pair: &&Pair| strsim::osa_distance(pair.name(), key) == 1;
            self.found.extend(buffered.find(is_typo).map(|pair| unknown(&pair.key, &[key])));
        }
        let limit = self.found.len() + MAX_PROBLEMS;
        let mut queue = VecDeque::from_iter(complete.then_some(self.links.root));
        while let Some(tree) = queue.pop_front() {
            queue.extend(tree.items().unwrap_or_default().iter().filter(|i| !self.is_skipped(i)));
            let mut may_drop = None;
            for pair in tree.entries().unwrap_or_default() {
                if self.work >= MAX_WORK || self.found.len() >= limit {
                    return;
                }
                let value = &pair.value;
                if self.is_skipped(value) {
                    continue;
                }
                let is_dropped = pair.key.place != Place::Code
                    && self.pass.untyped.borrow().contains(&Address::of(value))
                    && *may_drop.get_or_insert_with(|| self.drops_strange_keys(tree))
                    && self.ignores(|this| this.run_with(value, Reading::Probe));
                if is_dropped {
                    self.found.push(unknown(&pair.key, &[]));
                } else if !self.pass.readings.contains_key(&Address::of(value)) {
                    // A flag that is read as text has no keys, whatever it looks like.
                    queue.push_back(value);
                }
            }
        }
    }

    /// One pass clears a map that takes every key, however many it has.
    fn drops_strange_keys(&mut self, map: &Tree) -> bool {
        if self.pass.structs.borrow().contains(&Address::of(map)) {
            return false;
        }
        self.pass.with_strange_key = Some(Address::of(map));
        let is_dropped = self.ignores(Self::run);
        self.pass.with_strange_key = None;
        is_dropped
    }

    /// Whether the type took no notice of the probes in a pass.
    fn ignores(&mut self, run: impl FnOnce(&mut Self) -> Option<ReadError>) -> bool {
        let mut passed = false;
        !de_error::reads_probe(|| passed = run(self).is_none()) && passed
    }

    /// Adds the keys that the passes have found not to be fields of their structs.
    fn add_unknown_keys(&mut self) {
        let noted = self.pass.unknown.borrow();
        let keys = noted.iter().map(|(&key, &valid)| (self.links.find(Some(key)), valid));
        let mut keys = Vec::from_iter(keys.filter(|(key, _)| key.place != Place::Code));
        keys.sort_by_key(|(key, _)| (&key.place, key.text()));
        self.found
            .extend(keys.into_iter().take(MAX_PROBLEMS).map(|(key, valid)| unknown(key, valid)));
    }
}

fn unknown<'a>(key: &'a Tree, valid: &[&'static str]) -> (&'a Tree, Cause) {
    let name = key.text().unwrap_or_default().to_owned();
    (key, Cause::UnknownKey { key: name, valid: valid.to_vec() })
}

fn other_readings(tree: &Tree) -> Vec<Reading> {
    let as_text = tree.as_text().map(|_| Reading::As(Guess::Text));
    let Some(text) = tree.text() else { return Vec::from_iter(as_text) };
    if tree.is_null() {
        return [Reading::EmptyList, Reading::EmptyMap].into_iter().chain(as_text).collect();
    }
    let guesses = [
        Some(Guess::Text),
        scalar::boolean(text).map(Guess::Bool),
        scalar::whole(text),
        scalar::float(text).map(Guess::Float),
    ];
    let duration = scalar::duration(text).map(|_| Reading::Duration);
    guesses.into_iter().flatten().map(Reading::As).chain(duration).collect()
}
