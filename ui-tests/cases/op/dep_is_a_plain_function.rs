use opweave::op;

fn users() -> u32 { 1 }

#[op(deps = [users])]
fn count(users: u32) -> u32 { users }

fn main() {}
