use opweave::op;

#[op]
fn text() -> String { String::new() }

#[op(deps = [text])]
fn parts(text: &str) -> (usize, std::borrow::Cow<'_, str>) { (0, text.into()) }

fn main() {}
