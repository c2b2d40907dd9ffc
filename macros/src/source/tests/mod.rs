//! Small packages in temporary folders, and what an op in them is found to reach.

mod packages;
mod reach;
mod shapes;

use std::fs;
use std::path::Path;

use super::build::Build;
use super::project::{Project, Query};
use crate::facts::Facts;

/// Writes files from a text in which `--- path` starts each. The first is `src/lib.rs`.
fn write(folder: &Path, files: &str) {
    for file in
        format!("Cargo.toml\n[package]\nname = \"app\"\n--- src/lib.rs\n{files}").split("--- ")
    {
        let (path, text) = file.split_once('\n').unwrap();
        fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        fs::write(folder.join(path), text).unwrap();
    }
}

/// A line `//$ ..` in the files gives the compiler's arguments, and `KEY:value` for its environment.
fn build(folder: &Path, files: &str) -> Build {
    let line = files
        .lines()
        .find_map(|line| line.split_once("//$ "))
        .map_or("src/lib.rs", |(_, line)| line);
    let words = line.split(' ').map(|word| match word.ends_with(".rs") {
        true => folder.join(word).display().to_string(),
        false => word.to_owned(),
    });
    let folders = [("CARGO_MANIFEST_DIR", folder.to_owned()), ("OUT_DIR", folder.join("out"))];
    let folders = folders.map(|(key, path)| (key.to_owned(), path.display().to_string()));
    let given = line.split(' ').filter_map(|word| word.split_once(':'));
    Build::of(words, given.map(|(key, value)| (key.into(), value.into())).chain(folders).collect())
}

/// The op is `fn it`, up to the end of its line.
fn ask(project: &mut Project, folder: &Path, files: &str) -> Facts {
    let (before, after) = files.split_once("fn it(").unwrap();
    let (path, above) = before
        .rsplit_once("--- ")
        .map_or(("src/lib.rs", before), |(_, file)| file.split_once('\n').unwrap());
    let function: syn::ItemFn =
        syn::parse_str(&format!("fn it({}", after.lines().next().unwrap())).unwrap();
    let returns = match &function.sig.output {
        syn::ReturnType::Type(_, ty) => (**ty).clone(),
        syn::ReturnType::Default => syn::parse_quote!(()),
    };
    let (file, line) = (folder.join(path), above.split('\n').count());
    project.facts(&Query { function: &function, returns: Some(&returns), params: None, file, line })
}

/// Each call has a folder of its own, so every comparison also shows that the folder does not count.
fn facts(files: &str) -> Facts {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), files);
    ask(&mut Project::current(None, build(folder.path(), files)), folder.path(), files)
}

/// Makes each edit of the files in turn: `«old¦new»` must change the hash, and `‹old¦new›` must not.
#[track_caller]
fn check(files: &str) {
    let parts: Vec<&str> = files.split_inclusive(['«', '»', '‹', '›']).collect();
    let edited = |edit: usize| {
        let texts = parts.iter().enumerate().map(|(at, part)| {
            let part = part.trim_end_matches(['«', '»', '‹', '›']);
            part.split_once('¦').map_or(part, |(old, new)| if at == edit { new } else { old })
        });
        facts(&texts.collect::<String>()).reach
    };
    let original = edited(0);
    let edits = parts.iter().enumerate().filter(|(_, part)| part.contains('¦'));
    let wrong = edits.filter(|&(at, part)| (edited(at) != original) != part.ends_with('»'));
    assert!(parts.len() > 1);
    assert_eq!(wrong.map(|(_, part)| *part).collect::<Vec<_>>(), [""; 0]);
}
