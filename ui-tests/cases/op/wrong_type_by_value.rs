use opweave::op;

#[op]
fn total() -> u64 { 1 }

#[op(deps = [total])]
fn half(total: u32) -> u32 { total / 2 }

fn main() {}
