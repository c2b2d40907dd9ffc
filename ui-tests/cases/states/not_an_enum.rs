#[derive(opweave::States)]
struct Job;

fn main() {}
