use opweave::op;

#[op]
fn total() -> u64 { 1 }

#[op(deps = [total])]
fn show(total: Option<&str>) -> bool { total.is_some() }

fn main() {}
