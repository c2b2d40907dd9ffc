//! The items of a crate and of its path dependencies, by module.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::{Build, Cfg};
use super::disk::Disk;
use super::lex::{File, Name, name};
use super::outline::{Import, Kind, Outline};

pub(super) type CrateId = usize;
pub(super) type ModuleId = usize;
pub(super) type ItemId = usize;

/// The crate that is being compiled.
pub(super) const OWN: CrateId = 0;

/// Every import that is renamed is known by this name too, since a trait is in scope under any.
pub(super) const RENAMED: Name = name("_");

#[derive(Default)]
pub(super) struct Index {
    pub(super) build: Build,
    pub(super) disk: Disk,
    pub(super) crates: Vec<Crate>,
    pub(super) modules: Vec<Module>,
    /// How many of the modules were loaded. The rest hold the `use` lines inside items.
    pub(super) written: usize,
    pub(super) items: Vec<Item>,
    /// Every `macro_rules!`. Their scope is textual, and is not followed.
    pub(super) macros: BTreeMap<Name, Vec<ItemId>>,
}

pub(super) struct Crate {
    pub(super) root: ModuleId,
    /// Of its package.
    pub(super) folder: PathBuf,
    /// Only for another package, since what its script sets is not in our environment.
    pub(super) build_script: Option<PathBuf>,
    pub(super) cfg: Cfg,
    pub(super) externs: BTreeMap<Name, CrateId>,
}

/// A module, or a block that has items.
#[derive(Default)]
pub(super) struct Module {
    pub(super) krate: CrateId,
    pub(super) parent: Option<ModuleId>,
    /// A block sees the names around it.
    pub(super) is_block: bool,
    pub(super) names: BTreeMap<Name, Vec<Binding>>,
    pub(super) globs: Vec<Glob>,
    /// Names that a macro may have defined, with the item that calls it.
    pub(super) guesses: BTreeMap<Name, Vec<ItemId>>,
    /// Calls of macros that paste names together, and so may have defined any.
    pub(super) pasting: Vec<ItemId>,
}

pub(super) struct Binding {
    pub(super) meaning: Meaning,
    pub(super) is_public: bool,
    /// It is under a `cfg` that may not hold, so it hides nothing.
    pub(super) is_doubtful: bool,
}

pub(super) enum Meaning {
    Item(ItemId),
    Module(ModuleId),
    Import(Vec<Name>),
}

pub(super) struct Glob {
    pub(super) path: Vec<Name>,
    pub(super) is_public: bool,
    pub(super) targets: Vec<Target>,
}

/// What a path leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    /// The item, or a variant or member of it.
    Item(ItemId),
    Module(ModuleId),
    Foreign(Foreign),
    /// Something in one of our modules that the source does not show.
    Unseen,
}

/// A path that leaves the source that we read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Foreign {
    pub(super) first: Name,
    pub(super) last: Name,
    pub(super) whole: Name,
}

#[derive(Clone)]
pub(super) struct Item {
    pub(super) file: Arc<File>,
    pub(super) module: ModuleId,
    pub(super) outline: Outline,
    /// For a member of an inherent impl: the start of that impl, up to its brace.
    pub(super) header: Option<Outline>,
}

impl Item {
    pub(super) fn kind(&self) -> Kind {
        self.outline.kind
    }

    pub(super) fn name(&self) -> Name {
        self.file.tokens[self.outline.name_at(&self.file)].name
    }

    /// What is inside its last group.
    pub(super) fn body(&self) -> Range<usize> {
        self.file.inside(self.outline.body(&self.file))
    }
}

impl Index {
    pub(super) fn crate_of(&self, module: ModuleId) -> &Crate {
        &self.crates[self.modules[module].krate]
    }

    pub(super) fn add_module(&mut self, parent: ModuleId, is_block: bool) -> ModuleId {
        let krate = self.modules[parent].krate;
        self.modules.push(Module { krate, parent: Some(parent), is_block, ..Module::default() });
        self.modules.len() - 1
    }

    /// The modules in which the function whose name is on this line is written. There are none if
    /// a macro made it, or if it comes from no file.
    pub(super) fn modules_of(&self, function: Name, path: &Path, line: usize) -> Vec<ModuleId> {
        let is_there = |item: &&Item| {
            let start = || item.file.tokens[item.outline.name_at(&item.file)].start;
            matches!(item.outline.kind, Kind::Function)
                && item.name() == function
                && self.modules[item.module].krate == OWN
                && item.file.path.canonicalize().ok() == path.canonicalize().ok()
                && item.file.text[..start()].split('\n').count() == line
        };
        self.items.iter().filter(is_there).map(|item| item.module).collect()
    }
}

impl Module {
    pub(super) fn bind(&mut self, name: Name, binding: Binding) {
        self.names.entry(name).or_default().push(binding);
    }

    pub(super) fn import(&mut self, import: Import, is_public: bool, is_doubtful: bool) {
        let Import { path, name } = import;
        let Some(name) = name else {
            return self.globs.push(Glob { path, is_public, targets: Vec::new() });
        };
        let renamed = (name != RENAMED && path.last() != Some(&name)).then_some(RENAMED);
        for name in renamed.into_iter().chain([name]) {
            let (meaning, is_doubtful) =
                (Meaning::Import(path.clone()), is_doubtful || name == RENAMED);
            self.bind(name, Binding { meaning, is_public, is_doubtful });
        }
    }
}
