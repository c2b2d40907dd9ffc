use opweave::op;

#[op(stream)]
fn numbers() -> Vec<u32> {
    vec![1, 2]
}

#[op(deps = [numbers], gather = numbers)]
fn count(numbers: &[&u32]) -> usize {
    numbers.len()
}

fn main() {}
