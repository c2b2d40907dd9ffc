use opweave::op;

#[op]
fn text() -> String { String::new() }

#[op(deps = [text])]
fn trimmed(text: &str) -> &str { text.trim() }

fn main() {}
