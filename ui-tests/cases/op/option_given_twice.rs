use opweave::op;

#[op(retries = 3, retries = 4)]
fn fetch() {}

fn main() {}
