#[opweave::messages]
enum Order {
    Start { r#type: String },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
