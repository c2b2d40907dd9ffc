use opweave::{Reader, op};

#[op(stream)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

#[op(deps = [numbers])]
fn count(numbers: Reader<String>) -> usize {
    numbers.into_iter().count()
}

fn main() {}
