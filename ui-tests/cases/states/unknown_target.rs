#[derive(opweave::States)]
enum Job {
    #[state(initial, to = [Dnoe])]
    Queued,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
