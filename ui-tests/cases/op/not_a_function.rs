use opweave::op;

/// Settings.
#[op]
struct Settings;

fn main() {}
