use opweave::op;

mod load {
    #[opweave::op(deps = [crate::report])]
    pub async fn rows() {}
}

mod clean {
    #[opweave::op(deps = [crate::load::rows])]
    pub async fn tidy() {}
}

#[op(deps = [clean::tidy])]
async fn report() {}

fn main() {}
