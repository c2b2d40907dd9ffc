#[derive(opweave::States)]
enum Job {
    #[state(initial, to = [Running])]
    Queued,
    #[state(to = [Running])]
    Running,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
