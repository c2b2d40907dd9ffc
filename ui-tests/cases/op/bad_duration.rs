use opweave::op;

#[op(timeout = "30 parsecs")]
async fn fetch() {}

fn main() {}
