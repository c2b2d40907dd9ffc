use opweave::op;

struct Users;

#[op(deps = [Users])]
fn count() {}

fn main() {}
