use opweave::op;

#[op(when = worth_it)]
fn work() {}

#[op(deps = [work])]
fn worth_it() -> bool { true }

fn main() {}
