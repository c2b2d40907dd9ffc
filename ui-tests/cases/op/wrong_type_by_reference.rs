use opweave::op;

#[op]
async fn users() -> Result<Vec<String>, std::io::Error> { Ok(vec![]) }

#[op(deps = [users])]
async fn count(users: &[u32]) -> usize { users.len() }

fn main() {}
