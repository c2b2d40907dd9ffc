use opweave::op;

#[op(deps = [again])]
fn again() {}

fn main() {}
