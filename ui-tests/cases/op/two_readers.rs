use opweave::{Reader, op};

#[op(stream)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

#[op(stream)]
fn others() -> Vec<u32> {
    vec![3]
}

#[op(deps = [numbers, others])]
fn count(numbers: Reader<u32>, others: Reader<u32>) -> usize {
    numbers.into_iter().chain(others).count()
}

fn main() {}
