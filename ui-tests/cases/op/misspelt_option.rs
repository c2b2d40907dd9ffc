use opweave::op;

#[op(retires = 3)]
fn fetch() -> u32 { 1 }

#[op(deps = [fetch])]
fn double(fetch: &u32) -> u32 { fetch * 2 }

fn main() {}
