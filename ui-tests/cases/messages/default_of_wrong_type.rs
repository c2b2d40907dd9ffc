#[opweave::messages]
enum Order {
    Start {
        #[message(default = true)]
        workers: u32,
    },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
