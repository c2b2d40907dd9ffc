use opweave::op;

#[op]
fn work(cx: &opweave::Context) -> u32 { cx.attempt() }

fn main() {}
