use opweave::op;

#[op(window = 8)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

fn main() {}
