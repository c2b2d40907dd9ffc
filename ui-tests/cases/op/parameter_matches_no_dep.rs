use opweave::op;

#[op]
fn users() -> u32 { 1 }

#[op(deps = [users])]
fn count(user: u32) -> u32 { user }

#[op(deps = [count])]
fn print(count: u32) { println!("{count}") }

fn caller() -> u32 { count(1) }

fn main() {}
