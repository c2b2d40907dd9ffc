use opweave::op;

#[op]
fn greet(#[params] name: &str) -> usize { name.len() }

fn main() {}
