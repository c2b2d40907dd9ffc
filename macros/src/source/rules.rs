//! What can be said of a call of `macro_rules!` without expanding it.

use super::index::{Index, ItemId, Meaning, ModuleId};
use super::lex::{Name, is, name};
use super::outline::Kind;
use super::resolve::is_built_in;

impl Index {
    /// The `macro_rules!` that `path!` may call: those of its crate if it can tell, else any.
    pub(super) fn macros_at(&self, module: ModuleId, path: &[Name]) -> Vec<ItemId> {
        let Some(&called) = path.last() else { return Vec::new() };
        let mut names = vec![called];
        for around in self.blocks_around(module) {
            let bindings = self.modules[around].names.get(&called).into_iter().flatten();
            names.extend(bindings.filter_map(|binding| match &binding.meaning {
                Meaning::Import(path) => path.last().filter(|&&last| last != called),
                _ => None,
            }));
        }
        let all: Vec<ItemId> =
            names.iter().filter_map(|name| self.macros.get(name)).flatten().copied().collect();
        // A macro that is defined further down does not hide one from outside, so all of the crate count.
        let krate = self.modules[module].krate;
        let is_own = |&id: &ItemId| self.modules[self.items[id].module].krate == krate;
        let is_imported =
            || self.blocks_around(module).any(|at| self.modules[at].names.contains_key(&called));
        match path.len() == 1 && all.iter().any(is_own) && !is_imported() {
            true => all.into_iter().filter(is_own).collect(),
            false => all,
        }
    }

    /// Notes the names that each call of a macro may define.
    pub(super) fn guess_names(&mut self) {
        for id in 0..self.items.len() {
            let item = &self.items[id];
            let (file, module) = (&item.file, item.module);
            let is_protocol = item.kind() == Kind::Type
                && file.has(
                    item.outline.tokens.start..item.outline.keyword,
                    const { name("messages") },
                );
            if item.header.is_some() || !(item.kind() == Kind::Invocation || is_protocol) {
                continue;
            }
            let rules = self.macros_at(module, &file.path_at(item.outline.keyword).0);
            // In a block, the macros of other crates are statements such as `assert!`.
            if rules.is_empty() && self.modules[module].is_block && !is_protocol {
                continue;
            }
            let words = file.tokens[item.body()].iter().filter(|token| token.is_word());
            let mut names: Vec<Name> = words.map(|token| token.name).collect();
            let mut pastes = false;
            for source in
                self.with_called(rules).iter().map(|&rule| &self.items[rule]).chain([item])
            {
                for pair in source.file.tokens[source.body()].windows(2) {
                    pastes |= is!(pair[0].name, "[") && is!(pair[1].name, "<");
                    if is!(
                        pair[0].name,
                        "fn" | "const"
                            | "static"
                            | "struct"
                            | "enum"
                            | "type"
                            | "trait"
                            | "mod"
                            | "ref"
                    ) && pair[1].is_word()
                    {
                        names.push(pair[1].name);
                    }
                }
            }
            names.sort_unstable();
            names.dedup();
            let module = &mut self.modules[module];
            module.pasting.extend(pastes.then_some(id));
            for name in names.into_iter().filter(|&name| !is_built_in(name)) {
                module.guesses.entry(name).or_default().push(id);
            }
        }
    }

    /// These `macro_rules!`, and those that they call.
    pub(super) fn with_called(&self, mut rules: Vec<ItemId>) -> Vec<ItemId> {
        let mut at = 0;
        while let Some(rule) = rules.get(at).map(|&id| &self.items[id]) {
            let calls =
                rule.file.tokens[rule.body()].windows(2).filter(|pair| is!(pair[1].name, "!"));
            for &called in calls.filter_map(|pair| self.macros.get(&pair[0].name)).flatten() {
                rules.extend((!rules.contains(&called)).then_some(called));
            }
            at += 1;
        }
        rules
    }
}
