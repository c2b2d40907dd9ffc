//! What counts without being named by a path: impls and methods, which come with their type or trait.

use std::collections::BTreeMap;
use std::ops::Range;

use super::index::{Index, Item, ItemId, Target};
use super::lex::{Name, is, name};
use super::outline::{self, Kind};
use super::resolve::{Space, is_built_in};

/// A number for a name that makes items count once it is used, such as a method's.
pub(super) type Trigger = usize;

#[derive(Default)]
pub(super) struct Owners {
    /// For each item, what counts with it: at once, or when the name of the member is used too.
    pub(super) owned: Vec<Vec<(Option<Trigger>, ItemId)>>,
    pub(super) triggers: BTreeMap<Name, Trigger>,
    /// For each trigger, what counts on it alone, since the source does not show its type.
    pub(super) ownerless: Vec<Vec<ItemId>>,
    /// By the names of their members.
    pub(super) traits: BTreeMap<Name, Vec<ItemId>>,
    /// By the name of their trait.
    pub(super) impls: BTreeMap<Name, Vec<ItemId>>,
    /// The traits that bound an impl for any type.
    pub(super) bounds: BTreeMap<ItemId, Vec<ItemId>>,
}

impl Owners {
    pub(super) fn of(index: &Index) -> Owners {
        let mut owners = Owners { owned: vec![Vec::new(); index.items.len()], ..Owners::default() };
        let is_owned = |item: &Item| {
            item.header.is_some()
                || matches!(item.kind(), Kind::Impl | Kind::Invocation | Kind::Trait)
        };
        let mut ids: Vec<ItemId> =
            (0..index.items.len()).filter(|&id| is_owned(&index.items[id])).collect();
        ids.sort_by_cached_key(|&id| rank(&index.items[id]));
        for id in ids {
            let item = &index.items[id];
            match (item.kind(), &item.header) {
                (_, Some(header)) => {
                    owners.member(index, id, header.keyword + 1..header.tokens.end)
                }
                (Kind::Impl, _) => owners.implementation(index, id),
                (Kind::Invocation, _) => owners.invocation(index, id),
                _ => {
                    for member in outline::items(&item.file, item.body()) {
                        let name = item.file.tokens[member.name_at(&item.file)].name;
                        owners.traits.entry(name).or_default().push(id);
                    }
                }
            }
        }
        owners
    }

    fn trigger(&mut self, name: Name) -> Trigger {
        *self.triggers.entry(name).or_insert_with(|| {
            self.ownerless.push(Vec::new());
            self.ownerless.len() - 1
        })
    }

    fn add_ownerless(&mut self, name: Name, id: ItemId) {
        let trigger = self.trigger(name);
        self.ownerless[trigger].push(id);
    }

    fn member(&mut self, index: &Index, id: ItemId, header: Range<usize>) {
        let item = &index.items[id];
        let start = item.file.after_angles(header.start, header.end);
        let types = head(index, item, start..header.end).1;
        // What a macro in an impl defines is not known.
        let trigger = (item.kind() != Kind::Invocation).then(|| self.trigger(item.name()));
        if types.is_empty() {
            self.add_ownerless(item.name(), id);
        }
        types.into_iter().for_each(|owner| self.owned[owner].push((trigger, id)));
    }

    fn implementation(&mut self, index: &Index, id: ItemId) {
        let item = &index.items[id];
        let header = item.outline.keyword + 1..item.outline.body(&item.file);
        let Some(middle) = outline::trait_end(&item.file, header.clone()) else { return };
        let start = item.file.after_angles(header.start, middle);
        let (trait_name, _) = head(index, item, start..middle);
        self.impls.entry(trait_name).or_default().push(id);
        let (type_name, mut owners) = head(index, item, middle + 1..header.end);
        if owners.iter().all(|&owner| index.items[owner].kind() != Kind::Type) {
            owners.extend(named(index, item, header));
            let is_trait = |&owner: &ItemId| index.items[owner].kind() == Kind::Trait;
            self.bounds.insert(id, owners.iter().copied().filter(is_trait).collect());
        }
        if owners.is_empty() {
            self.add_ownerless(type_name, id);
        }
        owners.into_iter().for_each(|owner| self.owned[owner].push((None, id)));
    }

    /// A macro may implement anything for the types that it names.
    fn invocation(&mut self, index: &Index, id: ItemId) {
        let item = &index.items[id];
        let path = item.file.path_at(item.outline.keyword).0;
        let rules = index.with_called(index.macros_at(item.module, &path));
        let sources = || rules.iter().map(|&rule| &index.items[rule]).chain([item]);
        let may_implement = sources().any(|source| source.file.has(source.body(), name("impl")))
            || rules.is_empty()
                && !index.modules[item.module].is_block
                && !is!(path[path.len() - 1], "thread_local" | "lazy_static" | "task_local");
        if !may_implement {
            return;
        }
        let mut owners = named(index, item, item.body());
        let is_for_ours = !owners.is_empty();
        for source in sources() {
            let (file, tokens) = (&source.file, &source.file.tokens);
            let here = Item { module: item.module, ..source.clone() };
            for at in source.body() {
                if is!(tokens[at].name, "fn") && !is_for_ours {
                    self.add_ownerless(tokens[at + 1].name, id);
                } else if is!(tokens[at].name, "impl") {
                    let end =
                        file.trees(at..source.body().end).find(|&at| is!(tokens[at].name, "{"));
                    owners.extend(named(index, &here, at..end.unwrap_or(at)));
                }
            }
        }
        owners.into_iter().for_each(|owner| self.owned[owner].push((None, id)));
    }
}

/// Orders items by what they are, and not by where they stand.
pub(super) fn rank(item: &Item) -> Name {
    let (file, outline) = (&item.file, &item.outline);
    let end = match item.kind() {
        Kind::Impl => outline.body(file),
        Kind::Invocation | Kind::MacroRules => outline.tokens.end,
        _ => outline.name_at(file) + 1,
    };
    let header = item.header.iter().flat_map(|header| header.keyword..header.tokens.end);
    let words = header
        .chain(outline.keyword..end)
        .filter(|&at| file.tokens[at].is_word() && !is!(file.tokens[at + 1].name, "::"));
    words.fold(0, |rank: Name, at| rank.rotate_left(7) ^ file.tokens[at].name)
}

/// The real name of the type or trait that `range` starts with, and its items.
fn head(index: &Index, item: &Item, range: Range<usize>) -> (Name, Vec<ItemId>) {
    let Some(at) = range.clone().find(|&at| item.file.tokens[at].is_word()) else {
        return (0, Vec::new());
    };
    let path = item.file.path_at(at).0;
    let (mut name, mut items) = (path[path.len() - 1], Vec::new());
    for target in index.resolve(item.module, &path, Space::Prefix).targets {
        match target {
            Target::Item(id) => items.push(id),
            Target::Foreign(foreign) => name = foreign.last,
            _ => {}
        }
    }
    let mut at = 0;
    while let Some(found) = items.get(at).map(|&id| &index.items[id]) {
        match found.kind() {
            Kind::Trait => name = found.name(),
            Kind::Alias => {
                let meant =
                    named(index, found, found.outline.keyword + 2..found.outline.tokens.end);
                items
                    .extend(meant.into_iter().filter(|id| !items.contains(id)).collect::<Vec<_>>());
            }
            _ => {}
        }
        at += 1;
    }
    (name, items)
}

/// The types and traits of ours that these tokens of `item` name.
fn named(index: &Index, item: &Item, range: Range<usize>) -> Vec<ItemId> {
    let (mut found, mut at) = (Vec::new(), range.start);
    while at < range.end {
        let token = &item.file.tokens[at];
        if token.is_word() && !is_built_in(token.name) {
            let (path, end) = item.file.path_at(at);
            found.extend(index.items_at(item.module, &path, Space::Prefix));
            at = end;
        } else {
            at += 1;
        }
    }
    found.sort_unstable();
    found.dedup();
    found
}
