use opweave::op;

#[op]
async fn count() -> u32 {
    let counter = std::rc::Rc::new(1);
    std::future::ready(()).await;
    *counter
}

fn main() {}
