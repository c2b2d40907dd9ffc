#[opweave::messages]
enum Order {
    Start(String),
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
