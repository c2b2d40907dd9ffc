use opweave::op;

#[op]
fn score() -> f64 { 0.5 }

#[op(when = score)]
fn publish() {}

fn main() {}
