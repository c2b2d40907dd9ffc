use opweave::op;

#[op]
fn pages() -> Vec<String> { vec![] }

#[op(deps = [pages], each = pages)]
fn length(pages: &[String]) -> usize { pages.len() }

fn main() {}
