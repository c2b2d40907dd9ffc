use opweave::op;

#[op]
fn show(#[resource] shown: &dyn std::fmt::Debug) { println!("{shown:?}") }

fn main() {}
