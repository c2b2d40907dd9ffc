//! Finds what a path names, as the compiler would. Where that is in doubt, it gives all candidates.

use super::index::{Foreign, Index, ItemId, Meaning, ModuleId, Target};
use super::lex::{Name, is};
use super::outline::Kind;

/// What a name may be, by where it stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    /// Before `::`: a module or a type.
    Prefix,
    /// At the end of a path: a value or a type.
    Last,
    Macro,
}

/// The lookups that wait for an import to be resolved. Imports may form a circle.
type Pending = Vec<(ModuleId, Name)>;

pub(super) struct Resolved {
    pub(super) targets: Vec<Target>,
    /// How many segments are only modules on the way.
    pub(super) modules: usize,
}

/// Whether every crate has this name without importing it.
pub(super) fn is_built_in(name: Name) -> bool {
    is!(name, "self" | "Self" | "Some" | "None" | "Ok" | "Err" | "Option" | "Result" | "Vec")
        || is!(name, "String" | "Box" | "str" | "bool" | "char" | "usize" | "isize" | "f32" | "f64")
        || is!(name, "u8" | "u16" | "u32" | "u64" | "u128" | "i8" | "i16" | "i32" | "i64" | "i128")
        || is!(name, "Send" | "Sync" | "Sized" | "Copy" | "Clone" | "Debug" | "Default" | "Drop")
        || is!(name, "Fn" | "FnMut" | "FnOnce" | "From" | "Into" | "TryFrom" | "TryInto" | "AsRef")
        || is!(name, "Iterator" | "IntoIterator" | "Future" | "ToString" | "drop" | "derive")
        || is!(name, "PartialEq" | "Eq" | "PartialOrd" | "Ord" | "Hash" | "std" | "core" | "alloc")
}

impl Index {
    pub(super) fn resolve(&self, module: ModuleId, path: &[Name], space: Space) -> Resolved {
        self.path(module, path, space, &mut Vec::new())
    }

    /// The items that a path names.
    pub(super) fn items_at(&self, module: ModuleId, path: &[Name], space: Space) -> Vec<ItemId> {
        let targets = self.resolve(module, path, space).targets.into_iter();
        targets
            .filter_map(|target| if let Target::Item(id) = target { Some(id) } else { None })
            .collect()
    }

    /// One glob may name a module that another brings in, so this goes on until nothing changes.
    pub(super) fn resolve_globs(&mut self, modules: std::ops::Range<ModuleId>) {
        const LONGEST_CHAIN: usize = 16;
        for _ in 0..LONGEST_CHAIN {
            let mut has_changed = false;
            for module in modules.clone() {
                for at in 0..self.modules[module].globs.len() {
                    let path = &self.modules[module].globs[at].path;
                    let targets = self.resolve(module, path, Space::Prefix).targets;
                    let glob = &mut self.modules[module].globs[at];
                    has_changed |= glob.targets != targets;
                    glob.targets = targets;
                }
            }
            if !has_changed {
                break;
            }
        }
    }

    /// The globs of other crates that `module` sees, any of which may be where a name comes from.
    pub(super) fn foreign_globs(&self, module: ModuleId) -> Vec<Name> {
        let (mut found, mut queue) = (Vec::new(), self.blocks_around(module).collect::<Vec<_>>());
        let mut at = 0;
        while let Some(&from) = queue.get(at) {
            let visible = self.modules[from]
                .globs
                .iter()
                .filter(|glob| glob.is_public || self.is_in(module, from));
            for target in visible.flat_map(|glob| &glob.targets) {
                match *target {
                    Target::Foreign(foreign) => found.push(foreign.whole),
                    Target::Module(next) if !queue.contains(&next) => queue.push(next),
                    _ => {}
                }
            }
            at += 1;
        }
        found
    }

    /// `module`, and if it is a block, all around it up to the first real module.
    pub(super) fn blocks_around(&self, module: ModuleId) -> impl Iterator<Item = ModuleId> {
        let outer = |&at: &ModuleId| self.modules[at].parent.filter(|_| self.modules[at].is_block);
        std::iter::successors(Some(module), outer)
    }

    fn is_in(&self, inner: ModuleId, outer: ModuleId) -> bool {
        std::iter::successors(Some(inner), |&at| self.modules[at].parent).any(|at| at == outer)
    }

    fn path(
        &self,
        module: ModuleId,
        path: &[Name],
        space: Space,
        pending: &mut Pending,
    ) -> Resolved {
        let space_at = |at: usize| if at + 1 == path.len() { space } else { Space::Prefix };
        let Some(&first) = path.first() else {
            return Resolved { targets: Vec::new(), modules: 0 };
        };
        let (mut targets, mut modules) = (self.first(module, first, space_at(0), pending), 0);
        for (at, &name) in path.iter().enumerate().skip(1) {
            if targets.iter().all(|target| matches!(target, Target::Module(_))) {
                modules = at;
            }
            for target in std::mem::take(&mut targets) {
                match target {
                    Target::Module(module) if is!(name, "super") => {
                        targets.extend(self.above(module))
                    }
                    Target::Module(module) => {
                        let before = targets.len();
                        self.inside(module, name, space_at(at), pending, &mut targets);
                        if targets.len() == before {
                            targets.push(Target::Unseen);
                        }
                    }
                    Target::Foreign(Foreign { first, whole, .. }) => {
                        let whole = whole.rotate_left(5).wrapping_mul(0x0100_0000_01b3) ^ name;
                        targets.push(Target::Foreign(Foreign { first, last: name, whole }));
                    }
                    other => targets.push(other),
                }
            }
        }
        Resolved { targets, modules }
    }

    fn above(&self, module: ModuleId) -> Option<Target> {
        let parent = self.modules[self.blocks_around(module).last()?].parent?;
        self.blocks_around(parent).last().map(Target::Module)
    }

    /// What the first segment of a path names.
    fn first(
        &self,
        module: ModuleId,
        name: Name,
        space: Space,
        pending: &mut Pending,
    ) -> Vec<Target> {
        let mut found = Vec::new();
        match name {
            _ if is!(name, "crate") => found.push(Target::Module(self.crate_of(module).root)),
            _ if is!(name, "self") => {
                found.extend(self.blocks_around(module).last().map(Target::Module))
            }
            _ if is!(name, "super") => found.extend(self.above(module)),
            // The imports of all blocks of an item are taken as one, so a block hides nothing.
            _ => self
                .blocks_around(module)
                .for_each(|at| self.inside(at, name, space, pending, &mut found)),
        }
        // What a macro may have defined does not hide a crate.
        let is_certain = |target: &Target| !matches!(target, Target::Item(id) if self.items[*id].kind() == Kind::Invocation);
        if !found.iter().any(is_certain) {
            match self.crate_of(module).externs.get(&name) {
                Some(&krate) if space == Space::Prefix => {
                    found.push(Target::Module(self.crates[krate].root))
                }
                _ => found.push(Target::Foreign(Foreign { first: name, last: name, whole: name })),
            }
        }
        found
    }

    /// Adds what `module` has under this name, itself or through its globs.
    fn inside(
        &self,
        module: ModuleId,
        name: Name,
        space: Space,
        pending: &mut Pending,
        found: &mut Vec<Target>,
    ) {
        let before = found.len();
        // Each module, with the one whose glob led to it.
        let (mut queue, mut at) = (vec![(module, module)], 0);
        while let Some(&(here, from)) = queue.get(at) {
            at += 1;
            let sees = |is_public| is_public || self.is_in(from, here);
            let mut hides_globs = false;
            if let Some(bindings) = self.modules[here].names.get(&name)
                && !pending.contains(&(here, name))
            {
                for binding in bindings.iter().filter(|binding| sees(binding.is_public)) {
                    pending.push((here, name));
                    let targets = self.meaning(here, &binding.meaning, space, pending);
                    pending.pop();
                    for target in targets {
                        // Of another crate's name it is not known whether it is in this space.
                        hides_globs |= !binding.is_doubtful
                            && matches!(target, Target::Item(_) | Target::Module(_));
                        found.extend((!found.contains(&target)).then_some(target));
                    }
                }
            }
            if hides_globs {
                continue;
            }
            if space != Space::Macro
                && let Some(guesses) = self.modules[here].guesses.get(&name)
            {
                found.extend(guesses.iter().copied().map(Target::Item));
            }
            for glob in self.modules[here].globs.iter().filter(|glob| sees(glob.is_public)) {
                for &target in &glob.targets {
                    match target {
                        Target::Module(next) if queue.iter().all(|&(seen, _)| seen != next) => {
                            queue.push((next, here))
                        }
                        Target::Item(id)
                            if self.items[id].file.has(self.items[id].body(), name) =>
                        {
                            found.push(target)
                        }
                        _ => {}
                    }
                }
            }
        }
        if found.len() == before && space != Space::Macro && !is_built_in(name) {
            let pasting = queue.iter().flat_map(|&(module, _)| &self.modules[module].pasting);
            found.extend(pasting.copied().map(Target::Item));
        }
    }

    fn meaning(
        &self,
        module: ModuleId,
        meaning: &Meaning,
        space: Space,
        pending: &mut Pending,
    ) -> Vec<Target> {
        let fits = |id: ItemId| match self.items[id].kind() {
            Kind::ProcMacro => space != Space::Prefix,
            Kind::Function | Kind::Value => space == Space::Last,
            _ => space != Space::Macro,
        };
        match *meaning {
            Meaning::Item(id) if fits(id) => vec![Target::Item(id)],
            Meaning::Module(id) if space == Space::Prefix => vec![Target::Module(id)],
            Meaning::Import(ref path) => self.path(module, path, space, pending).targets,
            _ => Vec::new(),
        }
    }
}
