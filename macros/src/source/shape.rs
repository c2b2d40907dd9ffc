//! Follows a type through its fields, for what serde would lose and for paths.

use std::collections::BTreeSet;
use std::ops::Range;

use super::index::{Index, Item, ItemId, ModuleId, Target};
use super::lex::{File, Name, is, name};
use super::outline::{self, Kind};
use super::owners::Owners;
use super::resolve::Space;
use super::serde_options::SerdeOptions;
use crate::facts::{Lossy, LossyKind, Shape};

/// One finding decides what is stored. The rest only make messages, and types that share their
/// parts may have any number.
const MOST: usize = 256;

/// Where some tokens of a type stand.
#[derive(Clone, Copy)]
struct Scope<'a> {
    file: &'a File,
    modules: &'a [ModuleId],
    /// The generic parameters, with the tokens that were given for them.
    generics: &'a [(Name, Range<usize>, Scope<'a>)],
}

/// The field that is being followed.
#[derive(Clone, Default)]
struct Position {
    type_name: String,
    field: String,
    path: String,
    /// At the top of what an op returns, the error of a `Result` is no part of the output.
    may_fail: bool,
}

struct Finder<'a> {
    index: &'a Index,
    owners: &'a Owners,
    shape: Shape,
    open: Vec<ItemId>,
    /// Types without generics in which nothing was found.
    plain: BTreeSet<ItemId>,
}

pub(super) fn of(
    index: &Index,
    owners: &Owners,
    modules: &[ModuleId],
    ty: &File,
    may_fail: bool,
) -> Shape {
    let mut finder =
        Finder { index, owners, shape: Shape::default(), open: Vec::new(), plain: BTreeSet::new() };
    let scope = Scope { file: ty, modules, generics: &[] };
    finder.ty(scope, ty.all(), &Position { may_fail, ..Position::default() });
    let mut seen = BTreeSet::new();
    finder.shape.paths.retain(|path| seen.insert(path.clone()));
    finder.shape.lossy.dedup();
    finder.shape
}

fn changes_behind_reference(ty: Name) -> bool {
    is!(
        ty,
        "Mutex" | "RwLock" | "ReentrantMutex" | "FairMutex" | "ShardedLock" | "Cell" | "RefCell"
    ) || is!(ty, "OnceLock" | "OnceCell" | "AtomicCell" | "ArcSwap" | "ArcSwapOption" | "Atomic")
        || is!(ty, "DashMap" | "DashSet" | "AtomicBool" | "AtomicUsize" | "AtomicIsize")
        || is!(
            ty,
            "AtomicU8" | "AtomicU16" | "AtomicU32" | "AtomicU64" | "AtomicU128" | "AtomicF32"
        )
        || is!(
            ty,
            "AtomicI8" | "AtomicI16" | "AtomicI32" | "AtomicI64" | "AtomicI128" | "AtomicF64"
        )
}

impl Finder<'_> {
    fn count(&self) -> usize {
        self.shape.lossy.len() + self.shape.paths.len()
    }

    fn report(&mut self, at: &Position, kind: LossyKind) {
        let Position { type_name, field, path, .. } = at.clone();
        self.shape.lossy.push(Lossy { type_name, field, path, kind });
    }

    fn ty(&mut self, scope: Scope, range: Range<usize>, position: &Position) {
        let (file, mut at) = (scope.file, range.start);
        let inner = Position { may_fail: false, ..position.clone() };
        while at < range.end
            && (self.count() < MOST || self.shape.lossy.is_empty() && self.count() < MOST * MOST)
        {
            let word = file.tokens[at].name;
            if is!(word, "fn" | "dyn") {
                return;
            }
            if !file.tokens[at].is_word() {
                at += 1;
                continue;
            }
            let (path, end) = file.path_at(at);
            let after = file.after_angles(end, range.end);
            let mut arguments = file.list(end + 1..after.max(end + 1) - 1, true);
            arguments.retain(|argument| !file.text_of(argument.start).starts_with('\''));
            let position =
                if after == range.end && at <= range.start + 1 { position } else { &inner };
            if let Some((_, given, outer)) = scope.generics.iter().find(|generic| generic.0 == word)
            {
                self.ty(*outer, given.clone(), position);
            } else {
                let mut targets = Vec::new();
                for &module in scope.modules {
                    for target in self.index.resolve(module, &path, Space::Prefix).targets {
                        targets.extend((!targets.contains(&target)).then_some(target));
                    }
                }
                for target in targets {
                    self.target(scope, target, end - 1, &arguments, position);
                }
            }
            at = after;
        }
    }

    fn target(
        &mut self,
        scope: Scope,
        target: Target,
        at: usize,
        arguments: &[Range<usize>],
        position: &Position,
    ) {
        let mut followed = arguments.len();
        match target {
            Target::Item(id) if !self.open.contains(&id) => {
                if let Some(item) = self.definition(id, scope.file.tokens[at].name) {
                    return self.item(id, &item, scope, arguments, position);
                }
            }
            Target::Foreign(ty) if is!(ty.last, "PhantomData") => followed = 0,
            Target::Foreign(ty) if is!(ty.last, "Result") && position.may_fail => followed = 1,
            Target::Foreign(ty)
                if is!(ty.last, "Path" | "PathBuf")
                    && (is!(ty.first, "std") || ty.first == ty.last) =>
            {
                self.shape.paths.push(position.path.clone());
            }
            Target::Foreign(ty) if changes_behind_reference(ty.last) => {
                let mut position = position.clone();
                if position.field.is_empty() {
                    scope.file.text_of(at).clone_into(&mut position.type_name);
                }
                self.report(&position, LossyKind::Mutable);
            }
            _ => {}
        }
        for argument in arguments.iter().take(followed) {
            self.ty(scope, argument.clone(), &Position { may_fail: false, ..position.clone() });
        }
    }

    /// The struct, enum or alias, which may be written in the arguments of a macro.
    fn definition(&self, id: ItemId, wanted: Name) -> Option<Item> {
        let item = &self.index.items[id];
        if item.kind() != Kind::Invocation {
            return matches!(item.kind(), Kind::Type | Kind::Alias).then(|| item.clone());
        }
        let is_wanted = |outline: &outline::Outline| {
            outline.kind == Kind::Type
                && item.file.tokens[outline.name_at(&item.file)].name == wanted
        };
        let outline = outline::items(&item.file, item.body()).into_iter().find(is_wanted)?;
        Some(Item { outline, ..item.clone() })
    }

    fn item(
        &mut self,
        id: ItemId,
        item: &Item,
        outer: Scope,
        arguments: &[Range<usize>],
        position: &Position,
    ) {
        let by_hand = self.owners.impls.get(&name("Serialize")).map_or(&[][..], Vec::as_slice);
        let (file, end) = (&*item.file, item.outline.tokens.end);
        let options = SerdeOptions::of(file, &item.outline.attributes(file));
        if self.plain.contains(&id)
            || options.has("into")
            || self.owners.owned[id].iter().any(|(_, owned)| by_hand.contains(owned))
        {
            return;
        }
        let name_at = item.outline.name_at(file);
        let after = file.after_angles(name_at + 1, end);
        let modules = [item.module];
        let bare = Scope { file, modules: &modules, generics: &[] };
        let mut parameters = file.list(name_at + 2..after - 1, true);
        parameters.retain(|parameter| !file.text_of(parameter.start).starts_with('\''));
        let generics = parameters.iter().enumerate().map(|(nth, parameter)| {
            let name = file.tokens[parameter.start].name;
            let default = parameter.clone().find(|&at| is!(file.tokens[at].name, "="));
            match arguments.get(nth) {
                Some(argument) => (name, argument.clone(), outer),
                None => (name, default.unwrap_or(parameter.end)..parameter.end, bare),
            }
        });
        let generics: Vec<_> = generics.collect();
        let (scope, before) = (Scope { generics: &generics, ..bare }, self.count());
        self.open.push(id);
        let within = Position {
            type_name: file.text_of(name_at).to_owned(),
            may_fail: false,
            ..position.clone()
        };
        if item.kind() == Kind::Alias {
            self.ty(scope, after + 1..end - 1, position);
        } else if is!(file.tokens[item.outline.keyword].name, "enum") {
            for variant in file.list(item.body(), false) {
                let (attributes, at) = outline::attributes(file, variant.start);
                let own = SerdeOptions::of(file, &attributes);
                // Serde refuses to write a skipped variant, so nothing is lost in silence.
                if !own.has("skip") && !own.has("skip_serializing") {
                    let key = options.variant_key(&own, file.text_of(at));
                    let within = Position { path: joined(&within.path, &key), ..within.clone() };
                    self.fields(scope, at + 1, &options.of_variant(own), &within);
                }
            }
        } else {
            let is_tuple = is!(file.tokens[after].name, "(");
            self.fields(
                scope,
                if is_tuple { after } else { item.outline.body(file) },
                &options,
                &within,
            );
        }
        self.open.pop();
        if generics.is_empty()
            && self.count() == before
            && item.kind() == self.index.items[id].kind()
            && !position.may_fail
        {
            self.plain.insert(id);
        }
    }

    fn fields(&mut self, scope: Scope, open: usize, container: &SerdeOptions, within: &Position) {
        let (file, is_named) = (scope.file, is!(scope.file.tokens[open].name, "{"));
        let fields = file.list(file.inside(open), true);
        for (nth, field) in fields.iter().enumerate() {
            let (attributes, at) = outline::attributes(file, field.start);
            let cfg = &self.index.crate_of(scope.modules[0]).cfg;
            if cfg.allows(file, &attributes) == Some(false) {
                continue;
            }
            let (at, options) =
                (outline::after_visibility(file, at), SerdeOptions::of(file, &attributes));
            let (name, ty) = match is_named {
                true => (file.text_of(at).trim_start_matches("r#").to_owned(), at + 2..field.end),
                false => (nth.to_string(), at..field.end),
            };
            let is_inline = options.has("flatten")
                || container.has("transparent")
                || !is_named && fields.len() == 1;
            let key = if is_inline { String::new() } else { container.field_key(&options, &name) };
            let position =
                Position { field: name, path: joined(&within.path, &key), ..within.clone() };
            let start = ty.start + usize::from(is!(file.tokens[ty.start].name, "::"));
            let is_empty =
                is!(file.tokens[file.path_at(start).1 - 1].name, "PhantomData" | "PhantomPinned")
                    || is!(file.tokens[start].name, "(") && ty.len() == 2;
            if is_empty {
            } else if ["skip", "skip_serializing", "skip_deserializing"]
                .iter()
                .any(|it| options.has(it))
            {
                self.report(&position, LossyKind::Skipped);
            } else if options.has("serialize_with") && !options.has("deserialize_with") {
                self.report(&position, LossyKind::Masked);
            } else {
                self.ty(scope, ty, &position);
            }
        }
    }
}

fn joined(path: &str, key: &str) -> String {
    let dot = if path.is_empty() || key.is_empty() { "" } else { "." };
    format!("{path}{dot}{key}")
}
