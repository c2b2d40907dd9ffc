//! Ops in a crate of their own, which has renamed the library and is strict about lints.
#![deny(missing_docs)]
#![forbid(unsafe_code, dead_code, missing_debug_implementations, non_camel_case_types, unreachable_pub)]

use weave::op;

/// Some numbers.
#[op(crate = ::weave, retries = 1, timeout = "10s", jitter)]
pub async fn numbers() -> Vec<u32> {
    vec![1, 2, 3]
}

/// Twice each number.
///
/// # Errors
///
/// If that is too large.
#[op(crate = ::weave, deps = [numbers], each = numbers, max_failed_items = "10%")]
pub fn doubled(numbers: &u32) -> Result<u32, &'static str> {
    numbers.checked_mul(2).ok_or("too large")
}

/// Nothing in the program names this op, so only the registry can find it.
#[op(crate = ::weave, deps = [doubled])]
fn total(doubled: &weave::Items<u32>) -> u32 {
    doubled.ok().sum()
}

/// The states of a job.
#[derive(Debug, weave::States)]
#[states(crate = ::weave)]
pub enum Job {
    /// Not done.
    #[state(initial, to = [Done])]
    Queued,
    /// Done.
    #[state(terminal)]
    Done,
}
