#[derive(opweave::States)]
#[states(form_any = [Done])]
enum Job {
    #[state(initial)]
    Queued,
    #[state(terminal)]
    Done,
}

fn main() {
    let _ = (Job::Queued.kind(), JobKind::INITIAL);
}
