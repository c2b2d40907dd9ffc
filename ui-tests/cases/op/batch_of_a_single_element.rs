use opweave::op;

#[op(stream)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

#[op(deps = [numbers], each = numbers, batch = 8)]
fn doubled(numbers: &u32) -> Vec<u32> {
    vec![numbers * 2]
}

fn main() {}
