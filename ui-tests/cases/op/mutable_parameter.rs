use opweave::op;

#[op]
fn rows() -> Vec<u32> { vec![] }

#[op(deps = [rows])]
fn sort(rows: &mut Vec<u32>) { rows.sort() }

fn main() {}
