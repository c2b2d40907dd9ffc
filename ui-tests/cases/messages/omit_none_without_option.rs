#[opweave::messages]
enum Order {
    Start {
        #[message(omit_none)]
        workers: u32,
    },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
