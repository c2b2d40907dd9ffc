//! Within one crate.

use super::super::lex::File;
use super::super::project::Project;
use super::{ask, build, check, facts, write};

#[test]
fn what_is_named_counts_at_any_depth_and_nothing_else() {
    check(
        r#"
        fn it(a: &Input) -> Alias { «helper¦other»(a) }
        fn helper(a: &Input) -> u32 { deep() + «1¦2» + helper(a) }
        const fn deep() -> u32 { LIMIT + TABLE[0] }
        const LIMIT: u32 = «3¦4»;
        static mut TABLE: [u32; 1] = [«5¦6»];
        type Alias = «u32¦u64»;
        «¦#[derive(Hash)]» struct Input { inner: Inner }
        enum Inner { A = «7¦8» }
        fn other() -> u32 { ‹9¦10› }
        ‹¦struct Added; use std::fmt::Write; mod more { fn helper() {} }›
    "#,
    );
}

#[test]
fn comments_layout_and_lints_do_not_count() {
    check(r###"
        fn it() { f() }
        ‹¦/// Docs. 
        › ‹¦#[doc = "more"] #[inline] #[allow(unused)]› ‹¦pub(crate)› fn f<T>(a: T‹¦,›) {
            ‹¦/* a /* nested */ "comment */› g(a‹¦,›); g::<u8>(a‹¦,›); let t = (a«¦,»); let u = (a, a‹¦,›);
            match a { 1 => ‹h(),¦{ h() }› _ => «1¦2», }
            list.map(|x| ‹x + 1¦{ x + 1 }›);
            let quote = '"'; let s = "// «a¦b» \" /*"; let r = r##"raw "# «c¦d»"##; 'outer: loop { «e¦f» }
            let lines = "a‹¦\r›
            b";
        }
    "###.replace("\\r", "\r").as_str());
}

#[test]
fn a_moved_function_is_the_same() {
    let layouts = [
        "fn it() { f() }\nuse std::cmp::max; fn f() { max(N, 1) } const N: u8 = 1;",
        "fn it() { f() }\nuse a::f; const N: u8 = 1; mod a { pub fn f() { std::cmp::max(super::N, 1) } }",
        "mod a; mod ops;\n--- src/ops.rs\nfn it() { crate::a::f() }\n--- src/a.rs\nmod b; pub use b::*;\n\
         --- src/a/b/mod.rs\nuse std::cmp; pub const N: u8 = 1; pub fn f() { cmp::max(self::N, 1) }",
    ];
    let hashes = layouts.map(|files| facts(files).reach);
    assert_eq!(hashes, [hashes[0]; 3]);
}

#[test]
fn use_lines_decide_what_a_name_means() {
    check("
        fn it() { f(); renamed(); globbed(); inner(); Map::new(); PI; Red; m::h() }
        use «a¦b»::f; use a::{self as m, «g¦f» as renamed}; use «c¦d»::*;
        use std::collections::{«HashMap¦BTreeMap» as Map‹¦, HashSet›}; use std::«f32¦f64»::consts::*;
        use Colour::*; enum Colour { Red = «1¦2» }
        fn inner() { use «a¦b»::*; g() }
        mod a { pub fn f() { «3¦4» } pub fn g() { «5¦6» } pub fn h() { «7¦8» } }
        mod b { pub fn f() { ‹9¦10› } pub fn g() {} }
        mod c { use super::*; pub use e::*; pub mod e { pub fn globbed() { «11¦12» } } }
        mod d { pub fn globbed() { ‹13¦14› } }
    ");
}

#[test]
fn namesakes_that_trade_places_count() {
    check(
        "
        fn it() { x(); y() }
        fn x() { first::run() } fn y() { second::run() }
        use {«a as first, b as second¦b as first, a as second»};
        mod a { pub fn run() { N } const N: u8 = 1; } mod b { pub fn run() { N } const N: u8 = 2; }
    ",
    );
}

#[test]
fn variables_do_not_pull_in_their_namesakes() {
    check(
        r#"
        fn it(doc: &str) { let chunk = doc.field; list.map(|item| item + chunk); for row in doc { row; } if let Some(hit) = doc { hit; } match doc { Some(arm) if arm => arm, S { part, field: _ } => { part } } format!("{doc}"); calls(doc) }
        fn doc() { ‹1¦2› } fn chunk() { ‹3¦4› } fn item() { ‹5¦6› } fn row() { ‹7¦8› } fn hit() { ‹9¦10› }
        fn arm() { ‹11¦12› } fn part() { ‹13¦14› } fn field() { ‹15¦16› }
        fn calls(outer: u8) {
            let called = called(); let passed = list.map(passed); { let ended = 1; } list.map(ended);
            if let Some(branch) = x {} else { list.map(branch) } fn nested() { list.map(outer) }
            f(|closed| 1, closed); match x { Some(left) => 1, None => list.map(left) }
        }
        #[op(deps = [doc], retries = ‹1¦5›)] fn called() { «17¦18» }
        fn passed() { «19¦20» } fn ended() { «21¦22» } fn branch() { «23¦24» } fn outer() { «25¦26» }
        fn closed() { «27¦28» } fn left() { «29¦30» }
    "#,
    );
}

#[test]
fn a_method_counts_by_its_name_and_its_type() {
    check("
        fn it(a: &A) { a.first(); B::<u8>::make(); list.map(<A>::pointer) }
        struct A; struct B<T>(T); struct C; type Same = A;
        impl A { fn first(&self) { Self::second(); self.third::<u8>() } fn unused(&self) { ‹1¦2› } ‹¦fn added() {}› }
        mod far { impl super::A { fn second() { Self::N } const N: u8 = «3¦4»; fn pointer() { «5¦6» } } }
        impl Same { fn third<T>(&self) { «7¦8» } }
        impl<T: «Copy¦Clone»> B<T> { fn make() { «9¦10» } }
        impl C { fn first(&self) { ‹11¦12› } }
    ");
}

#[test]
fn an_impl_counts_with_its_type_or_behind_dyn() {
    check(
        r#"
        fn it(a: A, chat: &dyn Chat, far: &dyn other::Far) -> Box<dyn std::error::Error> { "text".clean() }
        struct A; struct B; struct C; struct D; struct E;
        impl Drop for A { fn drop(&mut self) { «1¦2» } }
        impl From<A> for String { fn from(_: A) -> String { «3¦4» } }
        const _: () = { impl Clone for A { fn clone(&self) { «5¦6» } } };
        trait Plain { fn provided(&self) { «7¦8» } } impl Plain for A {} impl Plain for B { fn provided(&self) { ‹9¦10› } }
        trait Chat {} impl Chat for C { const N: u8 = «11¦12»; }
        trait Backend {} impl<T: Backend> Chat for T {} impl Backend for D { const N: u8 = «13¦14»; }
        impl other::Far for E { const N: u8 = «15¦16»; }
        impl std::error::Error for B { const N: u8 = ‹17¦18›; }
        use «x¦y»::Clean as _;
        mod x { pub trait Clean { fn clean(&self); } impl Clean for str { fn clean(&self) { «19¦20» } } }
        mod y { pub trait Clean { fn clean(&self); } impl Clean for str { fn clean(&self) { ‹21¦22› } } }
    "#,
    );
}

#[test]
fn names_in_strings_count() {
    check(
        r#"
        fn it(a: A) { format!("{PROMPT:>WIDTH$} UNNAMED") }
        const PROMPT: &str = "«a¦b»"; const WIDTH: usize = «1¦2»; const UNNAMED: u8 = ‹3¦4›;
        struct A { #[serde(default = "m::start", with = "m", rename = "key")] a: u8 }
        mod m { pub fn start() { «5¦6» } pub fn serialize() { «7¦8» } pub fn unused() { ‹9¦10› } }
        fn key() { ‹11¦12› }
    "#,
    );
}

#[test]
fn macros_count_with_what_they_name_and_make() {
    check("
        mod defs { macro_rules! twice { ($e:expr) => { $crate::home() + there() + «1¦2» + twice!() } } }
        macro_rules! unused { () => { ‹3¦4› } }
        macro_rules! constant { ($name:ident, $value:expr) => { const $name: u32 = $value; } }
        macro_rules! show { ($ty:ty) => { impl Display for $ty { const N: u8 = «5¦6»; } } }
        fn home() { «7¦8» } struct A; show!(A);
        #[derive(Builder)] struct Job { n: «u8¦u16» }
        mod user {
            use super::*;
            fn there() { «9¦10» }
            constant!(USED, «11¦12»); constant!(UNUSED, ‹13¦14›);
            thread_local! { static LOCAL: u32 = «15¦16»; }
            cfg_select! { unix => { mod imp; use imp::native; } }
            fn it(a: A) -> u32 { twice!(USED); LOCAL.get(); JobBuilder::new(); native() }
        }
        --- src/user/imp.rs\npub fn native() { «17¦18» }
    ");
}

#[test]
fn an_op_may_be_made_by_a_macro_or_be_nested() {
    check(
        "
        macro_rules! make { () => {
            #[op] fn it() { helper() }
        } }
        mod m { make!(); fn helper() { «1¦2» } fn other() { ‹3¦4› } }
    ",
    );
    check(
        "
        fn outer() { «1¦2» } mod m { fn outer() { ‹3¦4› } }
        fn main() { let unrelated = ‹5¦6›; if true { const N: u8 = «7¦8»; fn inner() { «9¦10» }
            #[op] fn it() { outer(); inner(); N }
        } }
    ",
    );
}

#[test]
fn only_code_that_may_be_built_counts() {
    let files = |flags: &str, [open, close]: [char; 2]| {
        format!(
            r#"//$ src/lib.rs {flags} «¦--cfg feature="a"» «¦--cfg feature="b"» ‹¦--cfg feature="c"›
            fn it(chat: &dyn Chat) {{ f(); cfg!(feature = "b") }}
            trait Chat {{}}
            #[cfg(feature = "a")] fn f() {{ ‹1¦2› }}
            #[cfg(all(not(feature = "a"), unix))] fn f() {{ «3¦4» }}
            #[cfg(all(not(feature = "a"), windows))] fn f() {{ «5¦6» }}
            #[cfg(test)] mod tests {{ struct Mock; impl super::Chat for Mock {{ const N: u8 = {open}7¦8{close}; }} }}"#
        )
    };
    check(&files("--crate-type lib", ['‹', '›']));
    check(&files("--test", ['«', '»']));
}

#[test]
fn included_files_and_variables_count() {
    check(
        r#"//$ src/lib.rs MODEL:«a¦b» OTHER:‹c¦d› CARGO_PKG_VERSION:‹1¦2› «¦MAYBE:e»
        macro_rules! prompt { ($name:literal) => { include_str!(concat!("../prompts/", $name, ".txt")) } }
        #[path = "elsewhere/x.rs"] mod m;
        include!(concat!(env!("OUT_DIR"), "/made.rs"));
        fn it() { include_str!(‹"a.txt"¦"../src/a.txt"›); include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/b.bin")); include!("c.rs"); made(); m::n::f(); prompt!("d"); env!("MODEL"); option_env!("MAYBE"); env!("CARGO_PKG_VERSION") }
        const N: u8 = «1¦2»;
--- src/a.txt
«3¦4»
--- b.bin
a longer file «5¦6» than one step
--- src/c.rs
N + «7¦8» ‹¦// comment›
--- out/made.rs
fn made() { «9¦10» } fn unused() { ‹11¦12› }
--- src/elsewhere/x.rs
pub mod n;
--- src/elsewhere/n.rs
pub fn f() { «13¦14» }
--- prompts/d.txt
«15¦16»
--- prompts/e.txt
‹17¦18›"#,
    );
}

#[test]
fn a_kept_project_notices_changed_and_new_files() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut kept, mut hashes) = (folder.path(), None, Vec::new());
    let op = "mod a;\nfn it() { a::f(); include_str!(\"b.txt\") }\n";
    for more in
        ["", "--- src/a.rs\npub fn f() {}", "--- src/a.rs\npub fn f() { 1 }", "--- src/b.txt\n"]
    {
        write(folder, &format!("{op}{more}"));
        let mut project = Project::current(kept, build(folder, op));
        hashes.push(ask(&mut project, folder, op).reach);
        kept = Some(project);
    }
    hashes.dedup();
    assert_eq!(hashes.len(), 4);
}

#[test]
fn source_that_is_half_typed_does_no_harm() {
    let source = r##"#![cfg(all())] use a::{b as c, *}; use x as y; use y as x; #[path = "lib.rs"] mod a; include!("lib.rs");
        extern crate self as me; pub(in a) struct S<'a, T = u8>(#[serde(rename = "é")] &'a T, E); enum E { A { b: Box<S> } }
        type L = L; impl<T> Tr for S<T> { m!(); } impl S { const fn f() {} } macro_rules! m { ($a:tt) => { include_str!($a) } }
        trait Tr { fn g(); } fn h(a: u8) { let 'x' = |b| r#"c"#; for d in e { match f { g => m!(x), } } /* é */ }"##;
    let op = "fn it(a: &dyn Tr) -> (S, L) { h(); x; S::f(); c }\n";
    let file = File::new("".into(), source.to_owned());
    for cut in file.all().map(|at| file.tokens[at].start) {
        let (head, tail) = source.split_at(cut);
        for rest in [head, tail, &format!("{head}{}", &tail[1..])] {
            assert!(facts(&format!("{op}{rest}")).reach.is_some());
        }
    }
}

#[test]
fn the_hash_stays_the_same_between_releases() {
    let files =
        "fn it(a: &A) -> Vec<u8> { a.f(N) }\nconst N: u8 = 1; struct A; impl A { fn f(&self) {} }";
    assert_eq!(facts(files).reach, Some(60_326_699_046_535_930_422_884_642_926_267_249_800));
}
