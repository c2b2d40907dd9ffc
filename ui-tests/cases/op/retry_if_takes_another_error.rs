use opweave::op;

struct Status(u16);

fn is_transient(status: &Status) -> bool { status.0 == 429 }

#[op(retries = 2, retry_if = is_transient)]
fn fetch() -> Result<u32, String> { Ok(1) }

fn main() {}
