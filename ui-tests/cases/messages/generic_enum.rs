#[opweave::messages]
enum Order<T> {
    Start {
        #[message(default)]
        input: T,
    },
}

fn main() {}
