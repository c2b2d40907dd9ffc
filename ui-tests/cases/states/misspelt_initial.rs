#[derive(opweave::States)]
enum Job {
    #[state(intial, to = [Done])]
    Queued,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
