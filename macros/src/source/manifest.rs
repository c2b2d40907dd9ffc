//! Reads a package's library and path dependencies from `Cargo.toml`.

use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::disk::Disk;

pub(super) struct Manifest {
    /// The name of its library in code.
    pub(super) name: String,
    /// It need not exist.
    pub(super) library: PathBuf,
    /// It need not exist.
    pub(super) build_script: PathBuf,
    pub(super) dependencies: Vec<Dependency>,
}

pub(super) struct Dependency {
    /// Its name in code, unless that is its library's.
    pub(super) rename: Option<String>,
    pub(super) folder: PathBuf,
    pub(super) is_dev: bool,
}

fn get<'a>(value: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a DeValue<'a>> {
    keys.iter().try_fold(value, |value, key| Some(value.get(*key)?.get_ref()))
}

fn text<'a>(value: &'a DeValue<'a>, keys: &[&str]) -> Option<&'a str> {
    get(value, keys)?.as_str()
}

fn entries<'a>(table: Option<&'a DeValue<'a>>) -> impl Iterator<Item = (&'a str, &'a DeValue<'a>)> {
    let entries = table.and_then(DeValue::as_table).into_iter().flatten();
    entries.map(|(key, value)| (&**key.get_ref(), value.get_ref()))
}

fn parse(source: &str) -> Option<DeValue<'_>> {
    Some(DeValue::Table(DeTable::parse(source).ok()?.into_inner()))
}

impl Manifest {
    pub(super) fn read(folder: &Path, disk: &mut Disk) -> Option<Manifest> {
        let source = disk.text(&folder.join("Cargo.toml"))?;
        let manifest = parse(&source)?;
        let name = text(&manifest, &["lib", "name"]).or(text(&manifest, &["package", "name"]))?;

        let start = folder.join(text(&manifest, &["package", "workspace"]).unwrap_or(""));
        let root = start.ancestors().find_map(|root| {
            let source = disk.text(&root.join("Cargo.toml"))?;
            let is_root = get(&parse(&source)?, &["workspace"]).is_some();
            is_root.then_some((root, source))
        });
        let (root, root_source) = root.unwrap_or_else(|| (folder, source.clone()));
        let workspace = parse(&root_source)?;

        let locate = |key: &str, entry: &DeValue, is_dev| {
            let (base, entry) = match get(entry, &["workspace"]) {
                Some(_) => (root, get(&workspace, &["workspace", "dependencies", key])?),
                None => (folder, entry),
            };
            let package = text(entry, &["package"]);
            let patched = || {
                let mut sources = entries(get(&workspace, &["patch"]));
                sources.find_map(|(_, source)| text(source, &[package.unwrap_or(key), "path"]))
            };
            let path = text(entry, &["path"]).map(|path| base.join(path));
            let folder = path.or_else(|| Some(root.join(patched()?)))?.canonicalize().ok()?;
            let is_ours = matches!(package.unwrap_or(key), "opweave" | "opweave-macros");
            let rename = package.map(|_| key.replace('-', "_"));
            (!is_ours).then_some(Dependency { rename, folder, is_dev })
        };
        let mut dependencies = Vec::new();
        let targets = entries(get(&manifest, &["target"])).map(|(_, target)| target);
        for section in targets.chain([&manifest]) {
            for (table, is_dev) in [("dependencies", false), ("dev-dependencies", true)] {
                let listed = entries(get(section, &[table]));
                dependencies.extend(listed.filter_map(|(key, entry)| locate(key, entry, is_dev)));
            }
        }
        Some(Manifest {
            name: name.replace('-', "_"),
            library: folder.join(text(&manifest, &["lib", "path"]).unwrap_or("src/lib.rs")),
            build_script: folder.join(text(&manifest, &["package", "build"]).unwrap_or("build.rs")),
            dependencies,
        })
    }
}
