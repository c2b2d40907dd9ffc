use opweave::op;

#[op]
fn counter() -> std::cell::Cell<u32> { std::cell::Cell::new(1) }

fn main() {}
