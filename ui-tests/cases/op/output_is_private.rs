use opweave::op;

struct Rows;

#[op]
pub fn load() -> Rows { Rows }

fn main() {}
