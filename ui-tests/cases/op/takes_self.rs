use opweave::op;

struct Client;

impl Client {
    #[op]
    async fn fetch(&self) -> u32 { 1 }
}

fn main() {}
