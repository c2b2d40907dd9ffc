#![deny(deprecated)]

use opweave::op;

#[op]
#[deprecated = "use `fetch`"]
fn download() {}

#[op(deps = [download])]
fn warned() {}

#[op(deps = [download])]
#[allow(deprecated)]
fn quiet() {}

fn main() {}
