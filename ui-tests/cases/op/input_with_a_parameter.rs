use opweave::op;

#[op]
fn request(id: u32) -> String;

fn main() {}
