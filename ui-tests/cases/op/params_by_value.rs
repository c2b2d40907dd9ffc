use opweave::op;

#[op]
fn chunk(#[params] size: usize) -> usize { size }

fn main() {}
