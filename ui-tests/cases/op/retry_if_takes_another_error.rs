use opweave::op;

fn is_transient(_: &std::fmt::Error) -> bool { true }

#[op(retries = 2, retry_if = is_transient)]
fn fetch() -> Result<u32, std::io::Error> { Ok(1) }

fn main() {}
