use opweave::op;

#[op]
fn empty<T>() -> Vec<T> { Vec::new() }

fn main() {}
