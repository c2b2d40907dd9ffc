#[opweave::messages]
enum Order {
    Start {
        id: u32,
        #[message(rename = "id")]
        run: u32,
    },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
