use opweave::op;

#[op(deps = [bottom])]
fn top() {}

#[op(deps = [top])]
fn left() {}

#[op(deps = [top])]
fn right() {}

#[op(deps = [left, right])]
fn bottom() {}

fn main() {}
