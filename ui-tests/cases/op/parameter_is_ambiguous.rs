use opweave::op;

mod old { #[opweave::op(name = "old")] pub fn rows() -> u32 { 1 } }
mod new { #[opweave::op(name = "new")] pub fn rows() -> u32 { 2 } }

#[op(deps = [old::rows, new::rows])]
fn diff(rows: u32) -> u32 { rows }

fn main() {}
