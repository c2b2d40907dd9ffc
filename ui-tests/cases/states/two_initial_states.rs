#[derive(opweave::States)]
enum Job {
    #[state(initial, to = [Done])]
    Queued,
    #[state(initial, to = [Done])]
    Resumed,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
