//! A fan-out under way: what it has found and saved, and which files its own items write.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::basis::{Basis, Seen};
use super::equals::{Claims, Equals};
use super::recipe::{Fingerprint, Hash, bytes_of};
use super::sql::items::pass_of;
use crate::store::elements::Lent;
use crate::store::files::{Files, Followed, Stat, Verdict};

/// How many of the files that single items name are remembered, to notice that items share one.
const ITEM_FILES: usize = 4096;

pub(super) struct Pass {
    pub(super) id: i64,
    /// With its place, this stands for an element that has no encoding.
    pub(super) lists: Hash,
    /// What format 1 had for that.
    pub(super) first_list: Fingerprint,
    /// For the elements of those that fail.
    pub(super) inputs: Vec<Option<Lent>>,
    /// How many items it has, if its lists are whole.
    pub(super) length: Option<usize>,
    /// See `Recipe::retaking`.
    pub(super) retaking: Option<u128>,
    pub(super) basis: Basis,
    pub(super) sources: Sources,
    pub(super) equals: Equals,
    pub(super) claims: Claims,
    /// Whether one of its items has `uses` or files of its own.
    pub(super) has_sights: bool,
    /// How many items were looked up without a position, and how many of them have one by now.
    pub(super) unplaced: u32,
    pub(super) placed: u32,
    /// When the oldest of its items was made.
    pub(super) made: i64,
    pub(super) looked_up: usize,
    pub(super) reused: usize,
    pub(super) saved: usize,
    pub(super) has_told: bool,
    pub(super) watch: Watch,
}

/// Where stored items are looked for.
#[derive(Default)]
pub(super) struct Sources {
    /// The earlier passes whose shared code, `uses` and files still stand.
    pub(super) passes: BTreeMap<i64, Basis>,
    /// What they are indexed under; and the same for those of format 1.
    pub(super) families: Vec<i64>,
    pub(super) format1_families: Vec<i64>,
    /// See [`Basis::has_places`].
    pub(super) has_places: bool,
    /// The key of the items' recipe in format 1's cache.
    pub(super) format1_cache: Option<Hash>,
}

/// What it takes to notice that a file changes while the pass runs.
pub(super) struct Watch {
    /// Of the paths in the pass's basis, at its beginning.
    shared: Vec<Option<Stat>>,
    of_items: HashMap<PathBuf, Followed>,
    /// The basis differs from the one in the file.
    has_news: bool,
}

impl Watch {
    pub(super) fn new(shared: &Seen) -> Watch {
        let shared = shared.files.iter().map(|followed| Stat::at(followed.path())).collect();
        Watch { shared, of_items: HashMap::new(), has_news: false }
    }
}

impl Sources {
    /// Whether the item is of one of these passes, and of that format.
    pub(super) fn has(&self, item: i64, is_format1: bool) -> bool {
        self.passes.get(&pass_of(item)).is_some_and(|basis| basis.is_format1() == is_format1)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.passes.is_empty() && self.format1_cache.is_none()
    }
}

impl Pass {
    /// Looks for shared files that have changed. Between pages it reads only what has been touched,
    /// and leaves folders for the end.
    pub(super) fn watch_shared(&mut self, files: &Files, is_end: bool) {
        for (followed, stat) in self.basis.seen.files.iter().zip(&mut self.watch.shared) {
            if followed.is_unknown() || self.basis.written.contains(followed.path()) {
                continue;
            }
            let before = std::mem::replace(stat, Stat::at(followed.path()));
            if (is_end || before != *stat)
                && files.verify(&mut followed.clone()) == Verdict::Changed
            {
                self.watch.has_news |= self.basis.written.insert(followed.path().to_owned());
            }
        }
    }

    /// A file that two items see differently is shared, and has changed in between.
    pub(super) fn watch_item(&mut self, seen: &Seen) {
        self.watch.has_news |= !std::mem::replace(&mut self.basis.has_item_files, true);
        if self.watch.of_items.len() >= ITEM_FILES {
            self.watch.of_items.clear();
        }
        for followed in seen.files.iter().filter(|followed| !followed.is_unknown()) {
            let path = followed.path();
            let before = self.watch.of_items.insert(path.to_owned(), followed.clone());
            if before.is_some_and(|before| !before.agrees_with(followed)) {
                self.watch.has_news |= self.basis.written.insert(path.to_owned());
            }
        }
    }

    /// The passes whose basis must be stored again. What this pass writes spoils none that it builds on.
    pub(super) fn take_news(&mut self) -> Vec<(i64, Vec<u8>)> {
        if !std::mem::take(&mut self.watch.has_news) {
            return Vec::new();
        }
        let written = &self.basis.written;
        let outdated =
            self.sources.passes.iter_mut().filter(|(_, basis)| !basis.written.is_superset(written));
        let outdated = outdated.map(|(&id, basis)| {
            basis.written.extend(written.iter().cloned());
            (id, bytes_of(basis))
        });
        outdated.chain([(self.id, bytes_of(&self.basis))]).collect()
    }
}
