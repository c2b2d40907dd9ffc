//! Across crates.

use super::check;

#[test]
fn a_program_reaches_the_library_of_its_package() {
    check(
        r#"//$ examples/demo.rs
pub fn f() { «1¦2» } pub fn g() { ‹3¦4› }
--- Cargo.toml
[package]
name = "my-app"
version = "‹1¦2›.0.0"
--- examples/demo.rs
fn it() { my_app::f() }
"#,
    );
}

#[test]
fn path_dependencies_count_however_they_are_declared() {
    check(
        r#"//$ src/lib.rs --extern direct=x --extern alias=x --extern shared=x --extern patched=x --extern ow=x --extern derive=x
use direct::Thing; use derive::Made;
#[derive(Made)] struct Own;
fn it(chat: &dyn direct::Chat, own: Own) { Thing::new().go(); alias::f(); shared::f(); patched::f(); ow::f(); direct::shout!() }
--- Cargo.toml
[package]
name = "app"
[dependencies]
direct = { path = "crates/direct" }
alias = { package = "real-name", path = "crates/real" }
ow = { package = "opweave", path = "crates/opweave" }
derive.path = "crates/derive"
patched = "1"
[target.'cfg(unix)'.dependencies]
shared.workspace = true
[dev-dependencies]
mocks.path = "crates/mocks"
[workspace.dependencies]
shared = { path = "crates/shared" }
deep = { path = "crates/deep" }
[patch.crates-io]
patched.path = "crates/patched"
--- crates/direct/Cargo.toml
package.name = "direct"
dependencies.deep.workspace = true
--- crates/direct/src/lib.rs
pub use deep_lib::Thing; pub trait Chat {} pub fn unused() { ‹1¦2› }
#[macro_export] macro_rules! shout { () => { $crate::loud() } } pub fn loud() { «3¦4» }
--- crates/deep/Cargo.toml
package.name = "deep"
lib = { name = "deep_lib", path = "deep.rs" }
--- crates/deep/deep.rs
pub struct Thing; impl Thing { pub fn new() {} pub fn go(&self) { «5¦6»; include_str!(concat!(env!("OUT_DIR"), "/x")) } }
--- crates/deep/build.rs
fn main() { «7¦8» }
--- crates/real/Cargo.toml
package.name = "real-name"
--- crates/real/src/lib.rs
pub fn f() { «9¦10» }
--- crates/shared/Cargo.toml
package.name = "shared"
--- crates/shared/src/lib.rs
#[cfg(feature = "unknown")] pub fn f() { «11¦12» }
--- crates/patched/Cargo.toml
package.name = "patched"
--- crates/patched/src/lib.rs
pub fn f() { «13¦14» }
--- crates/derive/Cargo.toml
package.name = "derive"
--- crates/derive/src/lib.rs
#[proc_macro_derive(Made)] pub fn expand() { «15¦16» }
--- crates/opweave/Cargo.toml
package.name = "opweave"
--- crates/opweave/src/lib.rs
pub fn f() { ‹17¦18› }
--- crates/mocks/Cargo.toml
package.name = "mocks"
dependencies.direct.path = "../direct"
--- crates/mocks/src/lib.rs
struct Mock; impl direct::Chat for Mock { const N: u8 = ‹19¦20›; }
"#,
    );
}
