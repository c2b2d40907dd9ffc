#[derive(opweave::States)]
enum Job {
    #[state(initial, is_waiting, to = [Done])]
    Queued,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
