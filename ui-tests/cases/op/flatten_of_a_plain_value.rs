use opweave::op;

#[op(stream)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

#[op(deps = [numbers], each = numbers, flatten)]
fn doubled(numbers: u32) -> u32 {
    numbers * 2
}

fn main() {}
