#[derive(opweave::States)]
enum Job {
    #[state(initial, to = [Done])]
    Queued,
    #[state(terminal)]
    Done,
    #[state(terminal)]
    Expired,
    #[state(to = [Expired])]
    Paused,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
