//! `#[derive(States)]`, as a user's crate sees it.

#![deny(warnings, missing_docs, clippy::pedantic)]

use opweave::{StateKind, States};

#[derive(Debug, PartialEq, States)]
#[states(flags = [needs_new_attempt, never_set], from_any = [Aborted])]
enum Job {
    #[state(initial, needs_new_attempt, to = [Running])]
    Queued,
    #[state(to = [Queued, Running, Done, TimedOut])]
    Running { worker: u32 },
    #[state(terminal)]
    Done(String),
    #[state(terminal)]
    TimedOut,
    #[state(terminal)]
    Aborted,
}

#[test]
fn exactly_the_declared_moves_are_allowed() {
    let exits = JobKind::ALL.map(|from| {
        let exits = JobKind::ALL.into_iter().filter(|&to| from.can_go_to(to));
        exits.map(JobKind::name).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(exits, ["RUNNING ABORTED", "QUEUED RUNNING DONE TIMED_OUT ABORTED", "", "", ""]);
    assert_eq!(JobKind::INITIAL, JobKind::Queued);
}

#[test]
fn predicates_agree_on_states_and_kinds() {
    let jobs = [
        Job::Queued,
        Job::Running { worker: 1 },
        Job::Done(String::new()),
        Job::TimedOut,
        Job::Aborted,
    ];
    assert_eq!(jobs.each_ref().map(Job::kind), JobKind::ALL);
    assert_eq!(jobs.each_ref().map(Job::is_terminal), [false, false, true, true, true]);
    assert_eq!(jobs.each_ref().map(Job::needs_new_attempt), [true, false, false, false, false]);
    assert_eq!(JobKind::ALL.map(JobKind::never_set), [false; 5]);
    assert!(jobs[0].can_go_to(JobKind::Running) && !jobs[0].can_go_to(JobKind::Done));
}

#[test]
fn an_illegal_move_changes_nothing_and_names_the_legal_ones() {
    let mut job = Job::Queued;
    let error = job.transition(Job::TimedOut).unwrap_err();
    assert_eq!((error.from, error.to, &job), (JobKind::Queued, JobKind::TimedOut, &Job::Queued));
    assert_eq!(
        error.to_string(),
        "illegal transition from QUEUED to TIMED_OUT: QUEUED can only go to RUNNING, ABORTED"
    );

    job.transition(Job::Running { worker: 1 }).unwrap();
    job.transition(Job::Running { worker: 2 }).unwrap();
    assert_eq!(job, Job::Running { worker: 2 });
    job.transition(Job::Done("kept".into())).unwrap();
    let error = job.transition(Job::Aborted).unwrap_err();
    assert_eq!(error.to_string(), "illegal transition from DONE to ABORTED: DONE is terminal");
    assert_eq!(job, Job::Done("kept".into()));
}

#[test]
fn names_round_trip() {
    for kind in JobKind::ALL {
        assert_eq!(kind.to_string().parse(), Ok(kind));
    }
    assert_eq!(format!("{:>10}", JobKind::TimedOut), " TIMED_OUT");
    let error = "timed_out".parse::<JobKind>().unwrap_err();
    assert_eq!(error.to_string(), "unknown state `timed_out`; did you mean `TIMED_OUT`?");
}

mod reexport {
    pub(super) use opweave as weave;
}

/// Generic, with names that generated code and Mermaid might trip over, and with no end.
#[derive(States)]
#[states(crate = reexport::weave, flags = [r#loop])]
enum Awkward<'a, T: Copy, const N: usize>
where
    T: Default,
{
    #[state(initial, to = [HTTP2Wait])]
    Default,
    #[state(r#loop, to = [Err])]
    HTTP2Wait(&'a [T; N]),
    #[state(to = [Default])]
    Err,
    #[cfg(false)]
    Absent,
}

#[test]
fn generic_enums_and_awkward_names_work() {
    let mut state = Awkward::Default;
    state.transition(Awkward::HTTP2Wait(&[1, 2])).unwrap();
    assert!(state.r#loop() && matches!(state, Awkward::HTTP2Wait([1, 2])));
    state.transition(Awkward::Err).unwrap();
    assert_eq!(<AwkwardKind as StateKind>::ALL.len(), 3);
    assert_eq!(
        AwkwardKind::mermaid(),
        "stateDiagram-v2
    state \"DEFAULT\" as s_DEFAULT
    [*] --> s_DEFAULT
    s_DEFAULT --> HTTP2_WAIT
    HTTP2_WAIT --> ERR
    ERR --> s_DEFAULT
"
    );
}

#[test]
fn the_diagram_has_every_move_and_every_end() {
    let diagram = JobKind::mermaid();
    assert_eq!(diagram.matches("-->").count(), 1 + 7 + 3);
    assert!(diagram.contains("    QUEUED --> ABORTED\n") && diagram.contains("    DONE --> [*]\n"));
}
