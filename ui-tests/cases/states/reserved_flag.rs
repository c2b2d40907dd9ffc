#[derive(opweave::States)]
#[states(flags = [kind])]
enum Job {
    #[state(initial, to = [Done])]
    Queued,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
