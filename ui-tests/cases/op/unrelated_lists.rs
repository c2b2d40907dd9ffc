use opweave::op;

#[op(stream)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

#[op(stream)]
fn others() -> Vec<u32> {
    vec![3]
}

#[op(deps = [numbers, others], each = [numbers, others])]
fn sums(numbers: u32, others: u32) -> u32 {
    numbers + others
}

fn main() {}
