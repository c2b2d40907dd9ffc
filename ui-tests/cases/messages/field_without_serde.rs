#[opweave::messages]
enum Order {
    Start { at: std::time::Instant },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
