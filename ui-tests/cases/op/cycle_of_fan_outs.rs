use opweave::op;

#[op(deps = [b], each = b)]
fn a(b: &u32) -> u32 { *b }

#[op(deps = [a], each = a)]
fn b(a: &u32) -> u32 { *a }

fn main() {}
