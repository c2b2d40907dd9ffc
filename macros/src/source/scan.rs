//! Reads one item: a hash of its tokens, and what they name.
//!
//! The modules on the way to an item are left out of the hash, so that moving it changes nothing.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index::{Index, ItemId, ModuleId, RENAMED, Target};
use super::lex::{Class, File, Name, is, name};
use super::locals::Locals;
use super::outline::{self, Kind, is_macro_call};
use super::owners::{Owners, Trigger, rank};
use super::resolve::{Space, is_built_in};
use super::{embed, layout};
use crate::common::placeholders;
use crate::hash::Hash;

/// An item, as the walk sees it.
pub(super) struct Scanned {
    pub(super) hash: Hash,
    /// In the order in which they are named.
    pub(super) edges: Vec<ItemId>,
    pub(super) triggers: Vec<Trigger>,
}

pub(super) struct Scanner<'a> {
    index: &'a mut Index,
    owners: &'a Owners,
    /// Where names are looked up: one module, unless it is not known where the code stands.
    scopes: Vec<ModuleId>,
    /// The file that included paths are relative to.
    path: PathBuf,
    /// Where `$crate` leads.
    home: Option<ModuleId>,
    /// The `macro_rules!` that were read, each once and in the scope of their caller.
    expanded: Vec<ItemId>,
    /// The words and strings that were passed to those.
    arguments: Vec<String>,
    /// The calls of `include_str!` and its like, by their `!`. They may need the arguments.
    embeds: Vec<(Arc<File>, usize)>,
    /// The files that `include!` led to.
    included: Vec<PathBuf>,
    node: Scanned,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(
        index: &'a mut Index,
        owners: &'a Owners,
        scopes: Vec<ModuleId>,
        path: PathBuf,
    ) -> Scanner<'a> {
        Scanner {
            index,
            owners,
            scopes,
            path,
            home: None,
            expanded: Vec::new(),
            arguments: Vec::new(),
            embeds: Vec::new(),
            included: Vec::new(),
            node: Scanned { hash: Hash::new(), edges: Vec::new(), triggers: Vec::new() },
        }
    }

    pub(super) fn finish(mut self) -> Scanned {
        let mut at = 0;
        while let Some((file, bang)) = self.embeds.get(at).cloned() {
            self.embed(&file, bang);
            at += 1;
        }
        self.node
    }

    pub(super) fn read(&mut self, file: &Arc<File>, range: Range<usize>) {
        self.import(file, range.clone());
        let (tokens, locals) = (&*file.tokens, Locals::of(file, range.clone()));
        let (mut at, mut attribute_end) = (range.start, 0);
        while at < range.end {
            if let Some(next) = layout::skip(file, at) {
                at = next;
                continue;
            }
            let (word, before) = (tokens[at].name, tokens[at - 1].name);
            match tokens[at].class {
                Class::Lower | Class::Upper => {
                    at = self.word(file, at, &locals, at < attribute_end);
                    continue;
                }
                // What it imports counts where it is used.
                Class::Keyword if is!(word, "use") && !is!(tokens[at + 1].name, "<") => {
                    at = outline::item(file, at, range.end).tokens.end;
                    continue;
                }
                Class::String => self.string(file, at, &locals, at < attribute_end),
                Class::Open if is!(before, "#") => {
                    attribute_end = attribute_end.max(tokens[at].next)
                }
                _ => {}
            }
            self.node.hash.number(word as u128);
            at += 1;
        }
    }

    /// Brings the `use` lines among these tokens into scope.
    fn import(&mut self, file: &File, range: Range<usize>) {
        let (mut imports, mut at) = (Vec::new(), range.start);
        while at < range.end {
            if is!(file.tokens[at].name, "use") && !is!(file.tokens[at + 1].name, "<") {
                imports.push(at + 1..outline::item(file, at, range.end).tokens.end);
            }
            at += 1;
        }
        for scope in self.scopes.iter_mut().filter(|_| !imports.is_empty()) {
            *scope = self.index.add_module(*scope, true);
            for import in imports.iter().flat_map(|tree| outline::imports(file, tree.clone(), &[]))
            {
                self.index.modules[*scope].import(import, false, true);
            }
            self.index.resolve_globs(*scope..*scope + 1);
        }
    }

    /// Reads the word or path at `at`, and gives the token after it.
    fn word(&mut self, file: &Arc<File>, at: usize, locals: &Locals, in_attribute: bool) -> usize {
        let tokens = &*file.tokens;
        let (word, before, next) = (tokens[at].name, tokens[at - 1].name, tokens[at + 1].name);
        let is_lower = matches!(tokens[at].class, Class::Lower);
        let is_member = is!(before, ".")
            || is!(before, "::") && is!(tokens[at - 2].name, ">") && is!(next, "(");
        let names_nothing = is!(before, "fn" | "struct" | "enum" | "trait")
            || is!(before, "$") && !is!(word, "crate")
            || is_lower && (is!(next, ":") || in_attribute && is!(next, "="))
            || is_lower
                && !is!(next, "(" | "::")
                && !is_macro_call(file, at + 1)
                && (is!(word, "self") || !is_member && locals.has(word, at));
        if is_member || names_nothing {
            if is_member && is!(next, "(" | "::") {
                self.member(word);
            }
            self.node.hash.number(word as u128);
            return at + 1;
        }
        let (path, end) = file.path_at(at);
        if is!(before, "::") && is!(tokens[at - 2].name, ">") {
            self.member(word);
        }
        if is_macro_call(file, end) {
            return self.call(file, &path, end);
        }
        let scopes = match self.home {
            Some(home) if is!(before, "$") => vec![home],
            // After a macro's `$module::`, or the `$crate` of a macro that has been expanded.
            _ if is!(before, "$") || is!(before, "::") && is!(tokens[at - 3].name, "$") => {
                self.member(word);
                self.everywhere()
            }
            _ => self.scopes.clone(),
        };
        let targets = self.path(&scopes, &path, Space::Last);
        if is!(before, "dyn") || is!(before, "+") && is!(tokens[at - 2].name, "Send" | "Sync") {
            self.dynamic(&targets);
        }
        let is_unseen = targets.contains(&Target::Unseen);
        let is_unknown = !is_built_in(word)
            && targets
                .iter()
                .all(|target| matches!(target, Target::Foreign(it) if it.first == word));
        if is_unseen
            || is_unknown && (!is_lower || path.len() == 1 && is!(next, "(") && !in_attribute)
        {
            (at..end).step_by(2).for_each(|at| self.unknown(file, at, is_unseen));
        }
        end
    }

    fn everywhere(&self) -> Vec<ModuleId> {
        (0..self.index.written).collect()
    }

    fn link(&mut self, mut items: Vec<ItemId>) {
        if items.len() > 1 {
            items.sort_by_cached_key(|&id| (rank(&self.index.items[id]), id));
            items.dedup();
        }
        if !items.is_empty() {
            self.node.hash.number(items.len() as u128);
            self.node.edges.append(&mut items);
        }
    }

    fn mix(&mut self, mut names: Vec<Name>) {
        names.sort_unstable();
        names.dedup();
        names.into_iter().for_each(|name| self.node.hash.number(name.into()));
    }

    fn path(&mut self, scopes: &[ModuleId], path: &[Name], space: Space) -> Vec<Target> {
        let (mut targets, mut modules) = (Vec::new(), 0);
        for &scope in scopes {
            let mut resolved = self.index.resolve(scope, path, space);
            modules = modules.max(resolved.modules);
            targets.append(&mut resolved.targets);
        }
        let (mut items, mut foreign, mut is_standard) = (Vec::new(), Vec::new(), true);
        for target in &targets {
            is_standard &= matches!(target, Target::Foreign(it) if is_built_in(it.first) && !is!(it.first, "Self"));
            match *target {
                Target::Item(id) => items.push(id),
                // Among several scopes, most do not have the name.
                Target::Foreign(it) if scopes.len() > 1 && it.first == path[0] => {}
                Target::Foreign(it) => foreign.push(it.whole),
                _ => {}
            }
        }
        if foreign.len() < targets.len() {
            path[modules..].iter().for_each(|&segment| self.node.hash.number(segment.into()));
        }
        self.mix(foreign);
        self.link(items);
        for &member in &path[modules + 1..] {
            if is_standard { self.traits_with(member) } else { self.member(member) }
        }
        targets
    }

    /// A name that the source does not define: it comes from a glob of another crate, or from a
    /// macro, which often names it after a type, as in `JobBuilder`.
    fn unknown(&mut self, file: &File, at: usize, is_ours: bool) {
        let (text, word) = (file.text_of(at), file.tokens[at].name);
        self.node.triggers.extend(self.owners.triggers.get(&word));
        let scopes = if is_ours { self.everywhere() } else { self.scopes.clone() };
        if text.len() > 1 {
            self.mix(scopes.iter().flat_map(|&scope| self.index.foreign_globs(scope)).collect());
        }
        let is_type = text.starts_with(char::is_uppercase);
        let humps = text.match_indices(char::is_uppercase).skip(1).filter(|_| is_type);
        let stems = humps.map(|(end, _)| (name(&text[..end]), Space::Prefix));
        let mut items = Vec::new();
        for (stem, space) in stems.chain(is_ours.then_some((word, Space::Last))) {
            items.extend(
                scopes.iter().flat_map(|&scope| self.index.items_at(scope, &[stem], space)),
            );
        }
        self.link(items);
    }

    /// A method or an associated item, whose type is not known.
    fn member(&mut self, name: Name) {
        self.node.triggers.extend(self.owners.triggers.get(&name));
        self.traits_with(name);
    }

    /// Links the traits in scope that have this member.
    fn traits_with(&mut self, member: Name) {
        let Some(traits) = self.owners.traits.get(&member) else { return };
        let is_in_scope = |&id: &ItemId| {
            let known_as = |name| {
                let mut scopes = self.scopes.iter();
                scopes
                    .any(|&scope| self.index.items_at(scope, &[name], Space::Prefix).contains(&id))
            };
            known_as(self.index.items[id].name()) || known_as(RENAMED)
        };
        self.link(traits.iter().copied().filter(is_in_scope).collect());
    }

    /// Behind `dyn` may stand any type that has the trait. The standard library's are left out:
    /// whoever makes a `Box<dyn Error>` names the type in it.
    fn dynamic(&mut self, targets: &[Target]) {
        let names = targets.iter().filter_map(|target| match *target {
            Target::Item(id) => Some(self.index.items[id].name()),
            Target::Foreign(it) if !is_built_in(it.first) => Some(it.last),
            _ => None,
        });
        let (mut names, mut impls, mut at): (Vec<Name>, _, _) = (names.collect(), Vec::new(), 0);
        while let Some(name) = names.get(at) {
            for &id in self.owners.impls.get(name).into_iter().flatten() {
                impls.push(id);
                for bound in self.owners.bounds.get(&id).into_iter().flatten() {
                    let bound = self.index.items[*bound].name();
                    names.extend((!names.contains(&bound)).then_some(bound));
                }
            }
            at += 1;
        }
        self.link(impls);
    }

    fn string(&mut self, file: &File, at: usize, locals: &Locals, in_attribute: bool) {
        let (tokens, text) = (&*file.tokens, file.text_of(at));
        for variable in placeholders(text).map(name).filter(|&variable| !locals.has(variable, at)) {
            let scopes = self.scopes.iter();
            let mut targets: Vec<_> = scopes
                .flat_map(|&scope| self.index.resolve(scope, &[variable], Space::Last).targets)
                .collect();
            // Braces are common in text, and no function can be formatted.
            targets.retain(|target| match *target {
                Target::Item(id) => self.index.items[id].kind() != Kind::Function,
                Target::Foreign(it) => it.first != variable,
                _ => true,
            });
            if !targets.is_empty() {
                self.path(&self.scopes.clone(), &[variable], Space::Last);
            }
        }
        let key = tokens[at - 2].name;
        if !is!(tokens[at - 1].name, "=") {
        } else if is!(key, "feature") {
            let is_on = self.index.crate_of(self.scopes[0]).cfg.holds(file, at - 2..at + 1);
            self.node.hash.number(is_on.map_or(2, u128::from));
        } else if in_attribute
            && !is!(
                key,
                "rename" | "alias" | "tag" | "content" | "name" | "help" | "about" | "long"
            )
            && let Some(code) = file.string(at)
        {
            let code = match is!(key, "with") {
                true => format!("{code}::serialize {code}::deserialize"),
                false => code,
            };
            let code = Arc::new(File::new(PathBuf::new(), code));
            self.read(&code, code.all());
        }
    }

    /// Reads the path of a macro, whose `!` is at `bang`. Gives the token to go on with.
    fn call(&mut self, file: &Arc<File>, path: &[Name], bang: usize) -> usize {
        let (called, tokens) = (path[path.len() - 1], &*file.tokens);
        let mut rules: Vec<ItemId> =
            self.scopes.iter().flat_map(|&scope| self.index.macros_at(scope, path)).collect();
        if rules.is_empty() {
            if is!(called, "include" | "include_str" | "include_bytes" | "env" | "option_env") {
                self.node.hash.number(called.into());
                self.embeds.push((Arc::clone(file), bang));
                return tokens[bang + 1].next;
            }
            self.path(&self.scopes.clone(), path, Space::Macro);
            return bang;
        }
        self.node.hash.number(called.into());
        for at in file.inside(bang + 1) {
            if tokens[at].is_word() {
                // The macro may call it as a method.
                self.member(tokens[at].name);
                self.arguments.push(file.text_of(at).to_owned());
            } else if matches!(tokens[at].class, Class::String) {
                self.arguments.extend(file.string(at));
            }
        }
        rules.sort_by_cached_key(|&id| rank(&self.index.items[id]));
        for id in rules {
            if !self.expanded.contains(&id) {
                self.expanded.push(id);
                let rule = self.index.items[id].clone();
                let outer = self.home.replace(rule.module);
                self.read(&rule.file, rule.body());
                self.home = outer;
            }
        }
        bang
    }

    /// Hashes what a macro such as `include_str!` puts in, and not where that comes from.
    fn embed(&mut self, file: &Arc<File>, bang: usize) {
        let (called, inside) = (file.tokens[bang - 1].name, file.inside(bang + 1));
        let module = self.scopes[0];
        let text = |argument| embed::text(self.index, module, file, inside.clone(), argument);
        let plain = text(None);
        let mut values: Vec<String> = match &plain {
            Some(value) => vec![value.clone()],
            None => self.arguments.iter().filter_map(|argument| text(Some(argument))).collect(),
        };
        values.sort_unstable();
        values.dedup();
        let mut is_seen = plain.is_some();
        for value in values {
            if is!(called, "env" | "option_env") {
                let known = embed::variable(self.index, module, &value)
                    .filter(|_| !embed::is_incidental(&value));
                self.node.hash.word(&format!("{value}={known:?}"));
                is_seen &= known.is_some() || embed::is_incidental(&value);
                continue;
            }
            // In a macro it is relative to the file of the outermost call.
            let path = [&self.path, &file.path]
                .map(|from| from.with_file_name(&value))
                .into_iter()
                .find(|path| path.is_file());
            is_seen &= path.is_some_and(|path| self.include(&path, is!(called, "include")));
        }
        if !is_seen {
            file.tokens[inside].iter().for_each(|token| self.node.hash.number(token.name.into()));
            // It may come from the build script of another package, which then stands for it.
            let script = self.index.crate_of(module).build_script.clone();
            if let Some(text) = script.and_then(|path| self.index.disk.text(&path)) {
                let script = File::new(PathBuf::new(), text);
                script.tokens.iter().for_each(|token| self.node.hash.number(token.name.into()));
            }
        }
    }

    /// Whether the file could be read.
    fn include(&mut self, path: &Path, is_code: bool) -> bool {
        let Some(bytes) = self.index.disk.bytes(path) else { return false };
        let real = path.canonicalize().unwrap_or_default();
        if !is_code {
            self.node.hash.number(bytes.len() as u128);
            // In wide steps, since an included file may be a whole data set.
            let (words, rest) = bytes.as_chunks();
            words.iter().for_each(|&word| self.node.hash.number(u64::from_le_bytes(word).into()));
            rest.iter().for_each(|&byte| self.node.hash.number(byte.into()));
        } else if !self.included.contains(&real) {
            self.included.push(real);
            let code =
                Arc::new(File::new(path.to_owned(), String::from_utf8_lossy(&bytes).into_owned()));
            self.read(&code, code.all());
        }
        true
    }
}
