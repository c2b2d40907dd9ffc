use opweave::op;

#[op]
fn parse() -> Result<u32, Box<dyn std::error::Error>> { Ok("1".parse()?) }

fn main() {}
