#[opweave::messages]
enum Order {
    Start {
        #[message(defualt = 1)]
        workers: u32,
    },
}

fn main() {
    let _ = Order::decode(&[]).map(|order| order.encode());
}
