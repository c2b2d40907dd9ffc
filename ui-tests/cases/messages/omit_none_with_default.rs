#[opweave::messages]
enum Order {
    Start {
        #[message(omit_none, default = Some(1))]
        workers: Option<u32>,
    },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
