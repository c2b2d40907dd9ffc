#[derive(opweave::States)]
enum Job {
    #[state(initial, to = [Done])]
    Queued,
    #[state(terminal, to = [Queued])]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
