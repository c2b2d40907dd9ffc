//! Imports run one way: the table in `docs/architecture.md` is checked against the source, and no
//! files import each other in a circle.

mod imports;

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => path
            .extension()
            .is_some_and(|extension| extension == "rs")
            .then_some(path)
            .into_iter()
            .collect(),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Without comments, whose links may point anywhere.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

#[test]
fn a_module_imports_only_those_before_it() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let mut order = Vec::new();
    for row in page.lines().map(|line| line.split('|').collect::<Vec<_>>()) {
        if let [_, layer, modules, ..] = row[..]
            && layer.trim().parse::<u32>().is_ok()
        {
            order.extend(modules.split('`').skip(1).step_by(2));
        }
    }
    let place = |module: &str| order.iter().position(|&known| known == module);
    let src = root().join("runtime/src");
    let mut wrong = Vec::new();
    let mut imports = 0;
    for file in sources(src.clone())
        .iter()
        .filter(|file| !file.ends_with("lib.rs") && !file.ends_with("__private.rs"))
    {
        let path = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let own = place(word(path)).unwrap_or_else(|| panic!("{path} is in no layer"));
        for used in code(file).split("crate::").skip(1).map(word) {
            imports += 1;
            // What the crate's root exports may come from anywhere, so only macros are named that way.
            let is_macro = matches!(used, "States" | "messages");
            if !is_macro && place(used).is_none_or(|used| used > own) {
                wrong.push(format!("{path} imports crate::{used}"));
            }
        }
    }
    assert!(imports > 100);
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut wrong = Vec::new();
    for src in ["runtime/src", "macros/src"] {
        for circle in imports::circles(&root().join(src)) {
            wrong.push(format!("{src}: {}", circle.join(" -> ")));
        }
    }
    assert!(wrong.is_empty(), "these files import each other:\n{}", wrong.join("\n"));
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let circles = |parent: &str, a: &str, b: &str| {
        let src = tempfile::tempdir().unwrap();
        fs::create_dir(src.path().join("m")).unwrap();
        let parent = format!("mod a; mod b; pub(crate) use self::{{a::A, b::B as Bee}}; {parent}");
        for (file, text) in [("lib", "mod m;"), ("m/mod", &parent), ("m/a", a), ("m/b", b)] {
            fs::write(src.path().join(file).with_extension("rs"), text).unwrap();
        }
        Vec::from_iter(imports::circles(src.path()).iter().map(|circle| circle.join(" ")))
    };
    for a in [
        "use super::b::B;",
        "use super::{Bee, Other};",
        "use super::b::*;",
        "use crate::m::b::{self}; fn f() { b::g() }",
        "fn f() { println!(\"{}\", crate::m::Bee::NAME) }",
        "mod inner { use super::super::Bee; }",
    ] {
        assert_eq!(circles("", a, "use super::A;"), ["m/a.rs m/b.rs m/a.rs"], "{a}");
    }
    for a in ["/// [`super::Bee`]\nstruct A;", "#[cfg(test)] mod tests { use crate::m::Bee; }"] {
        assert_eq!(circles("", a, "use super::A;"), [""; 0], "{a}");
    }
    assert_eq!(circles("struct P;", "use super::P;", ""), [""; 0]);
    for parent in ["struct P(A);", "fn f() { a::g() }"] {
        assert_eq!(circles(parent, "use super::P;", ""), ["m/a.rs m/mod.rs m/a.rs"], "{parent}");
    }
}

#[test]
fn the_engine_is_pure_and_only_the_registry_reads_inventory() {
    for file in sources(root().join("runtime/src")) {
        let code = code(&file);
        if file.starts_with(root().join("runtime/src/engine")) {
            for impure in [
                "tokio",
                "Instant",
                "SystemTime",
                "HashMap",
                "HashSet",
                "fresh(",
                "std::fs",
                "std::io",
                "cfg(feature",
            ] {
                assert!(!code.contains(impure), "{} uses {impure}", file.display());
            }
        }
        assert!(
            file.ends_with("registry.rs") || !code.contains("inventory::iter"),
            "{} reads inventory",
            file.display()
        );
    }
}
