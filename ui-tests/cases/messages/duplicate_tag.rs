#[opweave::messages]
enum Order {
    Stop,
    #[message(rename = "stop")]
    Halt,
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
