use opweave::op;

#[op]
fn total() -> u32 { 1 }

#[op(deps = [total], each = total)]
async fn double(total: &u32) -> u32 { total * 2 }

fn main() {}
