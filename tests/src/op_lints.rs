//! An op is as quiet under the user's lints as the plain function. The compiler and clippy are the test.
#![deny(warnings, clippy::pedantic)]
#![forbid(clippy::unused_async, unreachable_code)]

use std::path::{Path, PathBuf};

use opweave::{Workflow, op};

#[deprecated]
#[derive(Default)]
struct Old;

#[op]
#[allow(deprecated)]
async fn allowed() -> Old {
    Old
}

#[expect(deprecated, reason = "it reads the old type")]
#[op(deps = [allowed])]
async fn expected(_allowed: &Old) -> u8 {
    1
}

#[op(deps = [expected])]
#[deprecated]
fn retired(expected: &u8) -> u8 {
    expected + 1
}

/// The expectation is met only if naming a deprecated op in `deps` warns.
#[expect(deprecated, reason = "it names the op")]
type Retired = retired;

#[op(deps = [Retired as retired])]
fn last(retired: u8) -> u8 {
    retired + 1
}

#[op]
async fn diverges() -> ! {
    panic!("never returns")
}

struct Model(String);

#[derive(Default)]
struct Folders {
    input: PathBuf,
    depth: usize,
}

#[op]
fn names() -> Vec<String> {
    vec!["a".into()]
}

#[op(deps = [names as name], each = name, uses = [model.0[..], input.join(&name), format!("{name}"), &model.0])]
fn used(
    mut name: String,
    #[params] Folders { input, depth }: &Folders,
    #[resource] model: &Model,
) -> bool {
    name.push_str(&model.0);
    input.join(name) == Path::new("ab") && *depth == 0
}

#[tokio::test]
async fn such_ops_run() {
    assert_eq!(Workflow::of::<last>().run().await.unwrap().output::<last>().unwrap(), &3);
    assert!(Workflow::of::<diverges>().run().await.is_err());
    let run = Workflow::of::<used>().resource(Model("b".into())).run().await.unwrap();
    assert_eq!(run.output::<used>().unwrap(), &[true]);
}
