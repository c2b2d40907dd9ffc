//! The hash of code as a user meets it: a workspace outside this one is edited and built by cargo.

use std::fs;
use std::path::Path;
use std::process::Command;

const MAIN: &str = r#"#![deny(warnings)]
use opweave::{Workflow, op};

mod text;

#[op(cache, retries = 1)]
fn helped() -> u32 {
    println!("helped");
    text::helper()
}

#[op(cache)]
fn included() -> usize {
    println!("included");
    include_str!("prompt.txt").len()
}

#[op(cache)]
fn shared() -> u32 {
    println!("shared");
    app::twice() + env!("MODEL").len() as u32
}

macro_rules! make {
    ($name:ident) => {
        #[op(cache)]
        fn $name() -> u32 {
            println!("made");
            $crate::text::LIMIT
        }
    };
}
make!(made);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    #[op(deps = [helped, included, shared, made])]
    fn all(helped: u32, included: usize, shared: u32, made: u32) -> u32 {
        helped + included as u32 + shared + made
    }
    let run = Workflow::of::<all>().journal("runs.db").run().await.unwrap();
    println!("={}", run.output::<all>().unwrap());
}
"#;

#[test]
fn an_edit_runs_just_the_ops_that_reach_it() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let manifest = format!(
        "[package]\nname = \"app\"\nedition = \"2024\"\n[workspace]\n[profile.dev]\ndebug = false\n[dependencies]\n\
         opweave = {{ path = {:?}, features = [\"journal\"] }}\nrules.path = \"rules\"\n\
         tokio = {{ version = \"1\", features = [\"macros\"] }}\n",
        repository.join("runtime")
    );
    for (path, text) in [
        ("Cargo.toml", manifest.as_str()),
        ("Cargo.lock", &fs::read_to_string(repository.join("Cargo.lock")).unwrap()),
        ("src/main.rs", MAIN),
        ("src/text.rs", "pub const LIMIT: u32 = 1000;\npub fn helper() -> u32 { 100 }\n"),
        ("src/prompt.txt", "a"),
        ("src/lib.rs", "pub fn twice() -> u32 { 2 * rules::base() }\n"),
        ("rules/Cargo.toml", "[package]\nname = \"rules\"\nedition = \"2024\"\n"),
        ("rules/src/lib.rs", "pub fn base() -> u32 { 10 }\n"),
    ] {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let run = |model: &str| {
        let output = Command::new(env!("CARGO"))
            .args(["run", "--quiet", "--offline"])
            .current_dir(folder.path())
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"))
            .env("MODEL", model)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let mut lines: Vec<&str> = printed.lines().collect();
        lines.sort_unstable();
        lines.join(" ")
    };
    assert_eq!(run("m"), "=1122 helped included made shared");
    for (path, old, new, expected) in [
        ("src/text.rs", "pub fn", "/// Docs.\npub fn", "=1122"),
        ("src/main.rs", "retries = 1", "retries = 5", "=1122"),
        ("src/text.rs", "{ 100 }", "{ 200 }", "=1222 helped"),
        ("src/text.rs", "1000", "2000", "=2222 made"),
        ("src/prompt.txt", "a", "ab", "=2223 included"),
        ("rules/src/lib.rs", "10", "20", "=2243 shared"),
    ] {
        let path = folder.path().join(path);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
        assert_eq!(run("m"), expected, "after {old} became {new}");
    }
    assert_eq!(run("mm"), "=2244 shared");
}
