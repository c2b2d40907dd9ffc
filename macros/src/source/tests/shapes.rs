//! What is found in the type that an op returns.

use super::facts;

fn lossy(returns: &str, items: &str) -> Vec<String> {
    let found = facts(&format!("fn it() -> {returns} {{}}\n{items}")).output.lossy;
    found
        .iter()
        .map(|it| format!("{:?} {}.{} at {}", it.kind, it.type_name, it.field, it.path))
        .collect()
}

#[test]
fn what_serde_loses_is_found_with_its_path() {
    let items = r#"
        use std::sync::{Mutex as Lock, atomic::*};
        #[serde(rename_all = "kebab-case")]
        struct Top { #[serde(default, skip)] dry_run: bool, inner_list: Vec<m::Inner>, #[serde(flatten)] flat: Wrap<AtomicU32>, mode: Mode, next: Option<Box<Top>> }
        mod m { pub struct Inner { #[serde(serialize_with = "mask", rename = "key")] pub secret: String, pub(crate) seen: HashMap<u8, Arc<super::Lock<u8>>> } }
        struct Wrap<'a, T> { value: T }
        #[serde(rename_all = "snake_case")]
        enum Mode { Off, FastPath { #[cfg_attr(unix, serde(skip_serializing))] n: u8 } }
    "#;
    assert_eq!(
        lossy("Result<Top, Error>", items),
        [
            "Skipped Top.dry_run at dry-run",
            "Masked Inner.secret at inner-list.key",
            "Mutable Inner.seen at inner-list.seen",
            "Mutable Wrap.value at value",
            "Skipped Mode.n at mode.fast_path.n",
        ]
    );
    assert_eq!(lossy("Arc<std::sync::RwLock<u8>>", ""), ["Mutable RwLock. at "]);
    assert_eq!(lossy("Vec<Result<u8, E>>", "struct E(#[serde(skip)] u8);"), ["Skipped E.0 at "]);
    assert_eq!(lossy("A", "m! { struct A { #[serde(skip)] a: u8 } }"), ["Skipped A.a at a"]);
}

#[test]
fn what_comes_back_whole_is_not_reported() {
    let items = r#"
        use std::sync::Mutex;
        type Fallible<T> = Result<T, Error>; struct Error(Mutex<u8>);
        struct Top {
            #[serde(skip)] marker: PhantomData<u8>, id: Id<Error>, by_hand: ByHand, own: m::Cell, text: Text,
            #[serde(skip_serializing_if = "Option::is_none")] maybe: Option<u8>,
            #[serde(serialize_with = "a", deserialize_with = "b")] paired: u8,
            #[cfg(test)] probe: Mutex<u8>,
        }
        impl Top { fn lock() -> Mutex<u8> {} }
        struct Id<T>(u64, std::marker::PhantomData<T>);
        struct ByHand(Mutex<u8>); impl serde::Serialize for ByHand {}
        #[serde(into = "String", from = "String")] struct Text(Mutex<u8>);
        mod m { pub struct Cell(u8); struct Top(Mutex<u8>); }
    "#;
    for returns in ["Result<Top, Error>", "Fallible<Top>", "std::io::Result<Top>"] {
        assert_eq!(lossy(returns, items), [""; 0], "{returns}");
    }
}

#[test]
fn paths_are_found_at_any_depth() {
    let items = "use std::path::{Path, PathBuf}; struct Doc { source: PathBuf, parts: Vec<Part>, route: syn::Path } struct Part { file: Box<Path> }";
    let paths = |returns| facts(&format!("fn it() -> {returns} {{}}\n{items}")).output.paths;
    assert_eq!(paths("Result<Vec<PathBuf>, Doc>"), [""]);
    assert_eq!(paths("Doc"), ["source", "parts.file"]);
}

#[test]
fn types_that_share_their_parts_do_not_take_for_ever() {
    let chain: String =
        (0..60).map(|n| format!("struct T{n} {{ a: T{0}, b: T{0} }}", n + 1)).collect();
    assert_eq!(lossy("T0", &format!("{chain} struct T60(u8);")), [""; 0]);
    assert_eq!(lossy("T0", &format!("{chain} struct T60(Mutex<u8>);")).len(), 256);
}
