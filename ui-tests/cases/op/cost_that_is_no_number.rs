use opweave::op;

#[op(cost(tokens = "many"))]
fn ask() {}

fn main() {}
