use opweave::op;

#[op]
fn users() -> Vec<String> { vec![] }

#[op(deps = [usres])]
fn count(usres: &[String]) -> usize { usres.len() }

#[op(deps = [count])]
fn print(count: usize) { println!("{count}") }

fn main() {}
