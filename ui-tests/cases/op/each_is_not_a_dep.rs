use opweave::op;

#[op]
fn pages() -> Vec<u32> { vec![] }

#[op(each = pages)]
fn double(pages: &u32) -> u32 { pages * 2 }

fn main() {}
