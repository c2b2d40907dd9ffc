//! A journalled workflow, which `.ci/package` builds with each end of the range of rusqlite.

use opweave::{Workflow, op};

#[op]
fn numbers() -> Vec<u32> {
    // A resume that made these again would print this too.
    println!("making numbers");
    vec![1, 2, 3]
}

#[op(deps = [numbers], each = numbers, cache)]
fn square(numbers: &u32) -> u32 {
    numbers * numbers
}

#[op(deps = [square])]
fn total(square: &[u32]) {
    println!("total = {}", square.iter().sum::<u32>());
}

fn main() -> std::process::ExitCode {
    opweave::cli::main(Workflow::all())
}
