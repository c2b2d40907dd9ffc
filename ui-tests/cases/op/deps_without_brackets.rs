use opweave::op;

#[op]
fn users() {}

#[op(deps = users, orders, retries = 1)]
fn count() {}

fn main() {}
