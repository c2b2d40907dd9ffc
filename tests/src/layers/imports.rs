//! Which file of a crate imports from which, under all features and without its unit tests.
//!
//! A name leads through re-exports to the file that defines it. To declare a module or to re-export
//! a name is no import; to use either in code is one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// The segments of `a::b::c`. That of a module starts below `crate`.
type Name = Vec<String>;

/// For each file that is part of a circle the shortest one, from a file back to that file.
pub(super) fn circles(src: &Path) -> BTreeSet<Vec<String>> {
    let mut source = Source::default();
    source.read_file(src, Path::new("lib.rs"), &Name::new());
    let mut imports = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (file, module, name) in &source.uses {
        let others = source.files_of(module.clone(), name).iter().filter(|other| *other != file);
        imports.entry(file).or_default().extend(others.map(String::as_str));
    }
    imports.keys().filter_map(|file| shortest_circle(&imports, file)).collect()
}

fn shortest_circle(imports: &BTreeMap<&str, BTreeSet<&str>>, start: &str) -> Option<Vec<String>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut way) = ways.pop_front() {
        for &next in imports.get(way.last()?).into_iter().flatten() {
            if next == start {
                // The same circle then reads the same from each of its files.
                let first = (0..way.len()).min_by_key(|&at| way[at])?;
                way.rotate_left(first);
                return Some(way.iter().chain(&way[..1]).map(ToString::to_string).collect());
            } else if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}

#[derive(Default)]
struct Source {
    /// A module has several files if a `cfg_attr` chooses between them.
    files: BTreeMap<Name, Vec<String>>,
    /// What each name that a `use` makes stands for, as it is written there.
    aliases: BTreeMap<Name, Name>,
    /// A file, a module in it, and a name that is used there.
    uses: Vec<(String, Name, Name)>,
}

impl Source {
    fn read_file(&mut self, src: &Path, file: &Path, module: &Name) {
        let tokens = fs::read_to_string(src.join(file)).unwrap().parse().unwrap();
        self.files.entry(module.clone()).or_default().push(file.display().to_string());
        self.read(src, file, module, tokens);
    }

    fn read(&mut self, src: &Path, file: &Path, module: &Name, tokens: TokenStream) {
        let tokens = Vec::from_iter(tokens);
        let used = |name| (file.display().to_string(), module.clone(), name);
        let (mut rest, mut attributes, mut is_public) = (&tokens[..], String::new(), false);
        while let [token, after @ ..] = rest {
            rest = match (token, after) {
                (hash, [TokenTree::Group(attribute), after @ ..]) if is(hash, "#") => {
                    attributes += &attribute.to_string().replace(' ', "");
                    rest = after;
                    continue;
                }
                (word, _) if is(word, "pub") => {
                    is_public = true;
                    rest = &after[usize::from(matches!(after, [TokenTree::Group(_), ..]))..];
                    continue;
                }
                (word, [name, body, after @ ..]) if is(word, "mod") => {
                    if !attributes.contains("[cfg(test)]") {
                        self.read_module(src, file, &below(module, name), body, &attributes);
                    }
                    after
                }
                (word, [next, ..]) if is(word, "use") && !is(next, "<") => {
                    let end = after.iter().position(|token| is(token, ";")).unwrap();
                    for (alias, name) in flattened(&Name::new(), &after[..end]) {
                        self.uses.extend((!is_public).then(|| used(name.clone())));
                        self.aliases.insert(below(module, alias), name);
                    }
                    &after[end..]
                }
                (TokenTree::Ident(_), _) => {
                    let (name, after) = leading_name(rest);
                    // A single word in lower case may be any variable or field.
                    if name.len() > 1 || name[0].starts_with(char::is_uppercase) {
                        self.uses.push(used(name));
                    }
                    after
                }
                (TokenTree::Group(group), _) => {
                    self.read(src, file, module, group.stream());
                    after
                }
                _ => after,
            };
            (attributes, is_public) = (String::new(), false);
        }
    }

    /// `body` is the braces or the semicolon after `mod name` in `file`.
    fn read_module(
        &mut self,
        src: &Path,
        file: &Path,
        module: &Name,
        body: &TokenTree,
        attributes: &str,
    ) {
        if let TokenTree::Group(body) = body {
            self.files.insert(module.clone(), vec![file.display().to_string()]);
            return self.read(src, file, module, body.stream());
        }
        let chosen = attributes.split("path=\"").skip(1).filter_map(|rest| rest.split('"').next());
        let usual = Path::new(&module.join("/")).to_owned();
        let files = chosen.map(|path| file.with_file_name(path));
        for file in files.chain([usual.with_extension("rs"), usual.join("mod.rs")]) {
            if src.join(&file).exists() {
                self.read_file(src, &file, module);
            }
        }
        assert!(self.files.contains_key(module), "no file for the module {}", module.join("::"));
    }

    /// Where `name` is defined. Nowhere for a module itself, and for the names of other crates.
    fn files_of(&self, mut module: Name, name: &[String]) -> &[String] {
        for (at, segment) in name.iter().enumerate() {
            let (inner, rest) = (below(&module, segment), &name[at + 1..]);
            // In `use anyhow::anyhow`, the alias does not stand for the first segment.
            let alias = self.aliases.get(&inner).filter(|name| name[0] != *segment || at > 0);
            match (segment.as_str(), alias) {
                ("crate", _) => module.clear(),
                ("super", _) => _ = module.pop(),
                ("self", _) => {}
                _ if self.files.contains_key(&inner) && !rest.is_empty() => module = inner,
                (_, Some(alias)) => return self.files_of(module, &[alias, rest].concat()),
                _ if at == 0 || self.files.contains_key(&inner) => return &[],
                _ => return &self.files[&module],
            }
        }
        &[]
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn below(module: &Name, name: impl ToString) -> Name {
    [&module[..], &[name.to_string()]].concat()
}

/// The `a::b` with which `tokens` begin, and the rest.
fn leading_name(mut tokens: &[TokenTree]) -> (Name, &[TokenTree]) {
    let mut name = Name::new();
    while let [TokenTree::Ident(segment), after @ ..] = tokens {
        name.push(segment.to_string());
        match after {
            [one, two, after @ ..] if is(one, ":") && is(two, ":") => tokens = after,
            _ => return (name, after),
        }
    }
    (name, tokens)
}

/// Each name in the tree of a `use`, after its alias. That of a glob is `*`.
fn flattened(prefix: &Name, tree: &[TokenTree]) -> Vec<(String, Name)> {
    let branches = tree.split(|token| is(token, ",")).filter(|branch| !branch.is_empty());
    let names = branches.flat_map(|branch| {
        let (name, rest) = leading_name(branch);
        let name = [&prefix[..], &name].concat();
        match rest {
            [TokenTree::Group(inner)] => flattened(&name, &Vec::from_iter(inner.stream())),
            [glob] => vec![(glob.to_string(), below(&name, glob))],
            [.., alias] => vec![(alias.to_string(), name)],
            [] => vec![(name.iter().rfind(|segment| *segment != "self").unwrap().clone(), name)],
        }
    });
    names.collect()
}
