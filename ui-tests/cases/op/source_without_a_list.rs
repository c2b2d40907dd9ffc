use opweave::op;

#[op(stream)]
fn numbers() -> u32 {
    1
}

fn main() {}
