use opweave::op;

struct Model;

#[op]
fn model() -> Model { Model }

#[op(deps = [model])]
fn score(_model: Model) {}

fn main() {}
