use opweave::op;

#[op]
fn list() -> Vec<u32> { vec![] }

#[op(retries = -1)]
fn negative() {}

#[op(deps = [list], each = list, concurrency = 0)]
fn zero() {}

#[op(deps = [list], each = list, max_failed_items = "120%")]
fn too_many() {}

#[op(concurrency = 8)]
fn no_fan_out() {}

#[op(timeout)]
fn no_value() {}

fn main() {}
