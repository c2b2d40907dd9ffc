use opweave::op;

#[op(deps = [b])]
fn a(b: u32) -> u32 { b }

#[op(deps = [c])]
fn b(c: u32) -> u32 { c }

#[op(deps = [a])]
fn c(a: u32) -> u32 { a }

fn main() {}
