//! Fills the index: from a crate's root through its modules, and on to its path dependencies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::{Build, Cfg};
use super::embed;
use super::index::{Binding, Crate, CrateId, Index, Item, ItemId, Meaning, Module, ModuleId};
use super::lex::{Class, File, Name, is, name};
use super::manifest::Manifest;
use super::outline::{self, Import, Kind, Outline};

/// Where the items that are being read stand.
#[derive(Clone)]
struct Place {
    file: Arc<File>,
    module: ModuleId,
    /// Where `mod a;` looks for `a.rs`.
    children: PathBuf,
    /// What `#[path]` is relative to.
    base: PathBuf,
}

struct Loader {
    index: Index,
    /// By the folder of their package.
    libraries: BTreeMap<PathBuf, CrateId>,
    /// The files that are being read, so that one that includes itself ends.
    open: Vec<PathBuf>,
}

pub(super) fn load(build: Build) -> Index {
    let (root, cfg) = (build.root.clone().unwrap_or_default(), build.cfg.clone());
    let folder = build.env.get("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
    let index = Index { build, ..Index::default() };
    let mut loader = Loader { index, libraries: BTreeMap::new(), open: Vec::new() };
    let manifest = Manifest::read(&folder, &mut loader.index.disk);
    let own = loader.add_crate(&folder, cfg.clone(), None);
    if let Some(manifest) = &manifest {
        let mut externs = loader.dependencies(manifest, true);
        if manifest.library.canonicalize().ok() != root.canonicalize().ok()
            && manifest.library.is_file()
            && manifest.name != "opweave"
        {
            let library = loader.library(&folder, Some(Cfg { is_test: false, ..cfg }));
            externs.extend(library.map(|id| (name(&manifest.name), id)));
        }
        loader.index.crates[own].externs = externs;
    }
    loader.file(&root, loader.index.crates[own].root, None);
    Index { written: loader.index.modules.len(), ..loader.index }
}

impl Loader {
    fn add_crate(&mut self, folder: &Path, cfg: Cfg, build_script: Option<PathBuf>) -> CrateId {
        let Index { crates, modules, .. } = &mut self.index;
        let (root, folder) = (modules.len(), folder.to_owned());
        modules.push(Module { krate: crates.len(), ..Module::default() });
        crates.push(Crate { root, folder, build_script, cfg, externs: BTreeMap::new() });
        crates.len() - 1
    }

    fn dependencies(&mut self, manifest: &Manifest, is_own: bool) -> BTreeMap<Name, CrateId> {
        let mut externs = BTreeMap::new();
        for dependency in manifest.dependencies.iter().filter(|listed| is_own || !listed.is_dev) {
            let library = || Some(Manifest::read(&dependency.folder, &mut self.index.disk)?.name);
            let Some(known_as) = dependency.rename.clone().or_else(library) else { continue };
            let given = self.index.build.externs.as_ref().filter(|_| is_own);
            if given.is_none_or(|given| given.contains(&known_as)) {
                externs
                    .extend(self.library(&dependency.folder, None).map(|id| (name(&known_as), id)));
            }
        }
        externs
    }

    /// `cfg` is known only for the library of the package that is being compiled.
    fn library(&mut self, folder: &Path, cfg: Option<Cfg>) -> Option<CrateId> {
        if let Some(&known) = self.libraries.get(folder) {
            return Some(known);
        }
        let manifest = Manifest::read(folder, &mut self.index.disk)?;
        let script = cfg.is_none().then(|| manifest.build_script.clone());
        let id = self.add_crate(folder, cfg.unwrap_or_default(), script);
        self.libraries.insert(folder.to_owned(), id);
        self.index.crates[id].externs = self.dependencies(&manifest, false);
        self.file(&manifest.library, self.index.crates[id].root, None);
        Some(id)
    }

    /// Whether the file exists. Its modules are in `children`, or else beside it.
    fn file(&mut self, path: &Path, module: ModuleId, children: Option<PathBuf>) -> bool {
        let Some(text) = self.index.disk.text(path) else { return false };
        let real = path.canonicalize().unwrap_or_default();
        if !self.open.contains(&real) {
            self.open.push(real);
            let file = Arc::new(File::new(path.to_owned(), text));
            let base = path.parent().map(Path::to_owned).unwrap_or_default();
            let children = children.unwrap_or_else(|| base.clone());
            self.items(&Place { file: Arc::clone(&file), module, children, base }, file.all());
            self.open.pop();
        }
        true
    }

    fn is_on(&self, place: &Place, attributes: &[Range<usize>]) -> Option<bool> {
        self.index.crate_of(place.module).cfg.allows(&place.file, attributes)
    }

    fn items(&mut self, place: &Place, mut range: Range<usize>) {
        let (file, tokens) = (&place.file, &place.file.tokens);
        while is!(tokens[range.start].name, "#") && is!(tokens[range.start + 1].name, "!") {
            if self.is_on(place, &[file.inside(range.start + 2)]) == Some(false) {
                return;
            }
            range.start = tokens[range.start + 2].next;
        }
        for outline in outline::items(file, range) {
            if matches!(outline.kind, Kind::Other) {
                self.block(place, outline.keyword);
                continue;
            }
            match self.is_on(place, &outline.attributes(file)) {
                Some(false) => {}
                is_on => self.item(place, outline, is_on.is_none()),
            }
        }
    }

    /// Reads a group of statements if it may hold an op, or an impl that counts outside it.
    fn block(&mut self, place: &Place, open: usize) {
        let (file, inside) = (&place.file, place.file.inside(open));
        let text = &file.text[file.tokens[open].start..file.tokens[inside.end].start];
        let may_have_items =
            text.contains("#[") || text.contains("impl") || text.contains("macro_rules");
        if !inside.is_empty() && may_have_items {
            let module = self.index.add_module(place.module, true);
            self.items(&Place { module, ..place.clone() }, inside);
        }
    }

    fn add(&mut self, place: &Place, outline: Outline, header: Option<Outline>) -> ItemId {
        let (file, module) = (Arc::clone(&place.file), place.module);
        self.index.items.push(Item { file, module, outline, header });
        self.index.items.len() - 1
    }

    fn item(&mut self, place: &Place, mut outline: Outline, is_doubtful: bool) {
        let (file, tokens, module) = (&place.file, &place.file.tokens, place.module);
        let (is_public, keyword) = (outline.is_public, outline.keyword);
        let binding = |meaning| Binding { meaning, is_public, is_doubtful };
        let mut own_name = tokens[outline.name_at(file)].name;
        let attribute = |wanted| {
            let mut all = outline.attributes(file).into_iter();
            all.find(|it| file.has(it.clone(), wanted)).map(|it| it.start)
        };
        match outline.kind {
            Kind::Use => {
                for import in outline::imports(file, keyword + 1..outline.tokens.end, &[]) {
                    self.index.modules[module].import(import, is_public, is_doubtful);
                }
            }
            Kind::ExternCrate => {
                let krate = self.index.modules[module].krate;
                for Import { path, name } in
                    outline::imports(file, keyword + 2..outline.tokens.end, &[])
                {
                    let externs = &mut self.index.crates[krate].externs;
                    let own = is!(path[0], "self").then_some(krate);
                    let Some((name, id)) = name.zip(externs.get(&path[0]).copied().or(own)) else {
                        continue;
                    };
                    externs.insert(name, id);
                    let root = self.index.crates[id].root;
                    self.index.modules[module].bind(name, binding(Meaning::Module(root)));
                }
            }
            Kind::Module => {
                let child = self.index.add_module(module, false);
                self.index.modules[module].bind(own_name, binding(Meaning::Module(child)));
                self.module(place, &outline, child);
            }
            Kind::Impl => self.implementation(place, outline),
            Kind::Invocation => self.invocation(place, outline),
            Kind::MacroRules => {
                let id = self.add(place, outline, None);
                self.index.macros.entry(own_name).or_default().push(id);
            }
            _ => {
                if let Some(at) = attribute(const { name("proc_macro_derive") }) {
                    (own_name, outline.kind) = (tokens[at + 2].name, Kind::ProcMacro);
                } else if attribute(const { name("proc_macro") }).is_some()
                    || attribute(const { name("proc_macro_attribute") }).is_some()
                {
                    outline.kind = Kind::ProcMacro;
                }
                if matches!(outline.kind, Kind::Function | Kind::Value) {
                    self.block(place, outline.body(file));
                }
                let id = self.add(place, outline, None);
                self.index.modules[module].bind(own_name, binding(Meaning::Item(id)));
            }
        }
    }

    fn module(&mut self, place: &Place, outline: &Outline, module: ModuleId) {
        let (file, tokens) = (&place.file, &place.file.tokens);
        let stem = file.text_of(outline.name_at(file)).trim_start_matches("r#");
        // Under `cfg_attr` there may be several, and the usual file besides.
        let paths: Vec<(PathBuf, bool)> = (outline.tokens.start..outline.keyword)
            .filter(|&at| is!(tokens[at].name, "path") && is!(tokens[at + 1].name, "="))
            .filter_map(|at| {
                Some((place.base.join(file.string(at + 2)?), is!(tokens[at - 1].name, "[")))
            })
            .collect();
        let (folder, body) = (place.children.join(stem), outline.body(file));
        if is!(tokens[body].name, "{") {
            let base = paths.into_iter().next().map_or(folder, |(path, _)| path);
            let inner = Place { file: Arc::clone(file), module, children: base.clone(), base };
            return self.items(&inner, file.inside(body));
        }
        for (path, _) in &paths {
            self.file(path, module, None);
        }
        if paths.iter().all(|&(_, is_certain)| !is_certain)
            && !self.file(&folder.with_extension("rs"), module, Some(folder.clone()))
        {
            self.file(&folder.join("mod.rs"), module, None);
        }
    }

    /// An impl of a trait counts whole, and an inherent one member by member.
    fn implementation(&mut self, place: &Place, outline: Outline) {
        let (file, body) = (&place.file, outline.body(&place.file));
        if outline::trait_end(file, outline.keyword..body).is_some() {
            self.add(place, outline, None);
            return;
        }
        let header = Outline { tokens: outline.tokens.start..body, ..outline };
        for member in outline::items(file, file.inside(body)) {
            if member.kind != Kind::Other
                && self.is_on(place, &member.attributes(file)) != Some(false)
            {
                self.add(place, member, Some(header.clone()));
            }
        }
    }

    fn invocation(&mut self, place: &Place, outline: Outline) {
        let (file, tokens) = (&place.file, &place.file.tokens);
        let arguments = file.inside(outline.body(file));
        if is!(tokens[arguments.start - 3].name, "include")
            && let Some(path) =
                embed::text(&self.index, place.module, file, arguments.clone(), None)
            && self.file(&file.path.with_file_name(path), place.module, None)
        {
            return;
        }
        // As in `cfg_select!`, the items in the arguments may well be items of the module.
        for at in arguments.clone() {
            if matches!(tokens[at].class, Class::Keyword) && is!(tokens[at].name, "use" | "mod") {
                let inner = outline::item(file, at, arguments.end);
                let is_line = is!(tokens[inner.tokens.end - 1].name, ";");
                if is_line && matches!(inner.kind, Kind::Use | Kind::Module) {
                    self.item(place, Outline { is_public: true, ..inner }, true);
                }
            }
        }
        self.add(place, outline, None);
    }
}
