use opweave::op;

#[op]
fn users() {}

#[op(deps = [users, "users"])]
fn count() {}

fn main() {}
