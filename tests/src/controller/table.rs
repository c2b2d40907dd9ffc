//! Every row of the transition table, and the policies, on the real controller in virtual time.

use std::time::Duration;

use opweave::controller::ControllerState;
use opweave::controller::Setback;
use opweave::controller::{
    ControllerError, ControllerStateKind as Kind, ElasticScaling, FailurePolicy, FixedScaling,
};
use tokio::time::sleep;

use super::scripted::Act::{Fail, Hang};
use super::scripted::{Scripted, Trouble, play};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

#[test]
fn the_states_have_their_flags() {
    let having = |flag: fn(Kind) -> bool| -> Vec<_> {
        Kind::ALL.iter().filter(|&&kind| flag(kind)).map(|kind| kind.name()).collect()
    };
    assert_eq!(Kind::ALL.len(), 10);
    assert_eq!(Kind::INITIAL, Kind::Initializing);
    assert_eq!(having(|kind| kind.is_terminal()), ["ERRORED", "FINISHED", "ABORTED"]);
    assert_eq!(having(|kind| kind.needs_new_attempt()), ["INITIALIZING", "RESTARTING", "RESIZING"]);
}

#[tokio::test(start_paused = true)]
async fn a_clean_run_finishes_the_moment_its_work_does() {
    let played = play(Scripted::default(), |controller| controller).await;
    assert_eq!(played.path(), "SCHEDULING RUNNING SHUTTING_DOWN FINISHED");
    assert_eq!(
        played.entries[2].state,
        ControllerState::ShuttingDown(Box::new(ControllerState::Finished))
    );
    assert_eq!(played.times("FINISHED"), [10_000]);
    assert_eq!(played.calls, ["start 1 with None", "shut down"]);
    assert_eq!(played.result, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn each_waiting_state_stays_until_there_is_a_size() {
    let group = Scripted {
        offers: vec![(0, 1), (5, 3), (6, 0), (50, 2), (55, 1), (100, 9)],
        starts: [Hang].into(),
        runs: [Fail("lost")].into(),
        ..Scripted::default()
    };
    let played = play(group, |c| c.max_failures(1).scaling(ElasticScaling::new(2, 8))).await;
    assert_eq!(
        played.path(),
        "SCHEDULING RESCHEDULING SCHEDULING RUNNING RESTARTING SCHEDULING RUNNING SHUTTING_DOWN FINISHED"
    );
    assert_eq!(played.times("SCHEDULING"), [5_000, 50_250, 100_750]);
    assert_eq!(
        played.calls_of("start"),
        ["start 1 with Some(3)", "start 1 with Some(2)", "start 2 with Some(8)"]
    );
    assert_eq!(played.calls_of("capacity").len(), 6 + 16 + 41, "once a second while it waits");
}

#[tokio::test(start_paused = true)]
async fn failed_starts_are_retried_without_limit_and_with_backoff() {
    let group = Scripted { starts: [Fail("no room"); 5].into(), ..Scripted::default() };
    let played = play(group, |c| c.backoff(seconds(1), seconds(5))).await;
    assert_eq!(played.times("SCHEDULING"), [0, 1_000, 3_000, 7_000, 12_000, 17_000]);
    assert_eq!(played.result, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn too_many_failed_or_late_starts_end_the_run() {
    let group = Scripted { starts: [Fail("no room"), Hang].into(), ..Scripted::default() };
    let played = play(group, |c| c.max_failures(9).max_start_failures(1)).await;
    assert_eq!(played.path(), "SCHEDULING RESCHEDULING SCHEDULING SHUTTING_DOWN ERRORED");
    assert_eq!(played.result, Err(ControllerError::StartTimeout(seconds(30)).into()));
}

#[tokio::test(start_paused = true)]
async fn by_default_one_failure_ends_the_run() {
    let played = play(Scripted { runs: [Fail("a")].into(), ..Scripted::default() }, |c| c).await;
    assert_eq!(played.path(), "SCHEDULING RUNNING SHUTTING_DOWN ERRORED");
}

#[tokio::test(start_paused = true)]
async fn one_allowed_failure_and_two_failures() {
    let group = Scripted { runs: [Fail("a"), Fail("b")].into(), ..Scripted::default() };
    let played = play(group, |c| c.max_failures(1)).await;
    assert_eq!(
        played.path(),
        "SCHEDULING RUNNING RESTARTING SCHEDULING RUNNING SHUTTING_DOWN ERRORED"
    );
    let ControllerState::Errored(failure) = &played.entries[6].state else { panic!() };
    assert_eq!((failure.to_string(), failure.first().to_string()), ("b".into(), "a".into()));
    assert_eq!(played.entries[0].attempt, played.entries[1].attempt);
    assert_ne!(played.entries[1].attempt.id(), played.entries[2].attempt.id());
}

#[tokio::test(start_paused = true)]
async fn a_failed_shutdown_does_not_overwrite_the_cause() {
    let stuck = || Scripted { shutdown: Fail("stuck"), ..Scripted::default() };
    let played = play(Scripted { runs: [Fail("cause")].into(), ..stuck() }, |c| c).await;
    assert_eq!(played.result, Err(Trouble::Scripted("cause")));

    let played = play(stuck(), |c| c).await;
    assert_eq!(played.path(), "SCHEDULING RUNNING SHUTTING_DOWN ERRORED");
    assert_eq!(played.result, Err(Trouble::Scripted("stuck")));
}

#[tokio::test(start_paused = true)]
async fn a_fatal_error_is_not_retried() {
    let group = Scripted { starts: [Fail("fatal")].into(), ..Scripted::default() };
    assert_eq!(play(group, |c| c).await.path(), "SCHEDULING SHUTTING_DOWN ERRORED");
}

fn changing_offers() -> Scripted {
    let offers = vec![(0, 2), (70, 20), (130, 1)];
    Scripted { offers, run_time: seconds(300), ..Scripted::default() }
}

#[tokio::test(start_paused = true)]
async fn elastic_resizes_at_its_interval_and_that_counts_as_no_failure() {
    let elastic = ElasticScaling::new(2, 8);
    let played = play(changing_offers(), |c| c.max_start_failures(0).scaling(elastic)).await;
    assert_eq!(
        played.path(),
        "SCHEDULING RUNNING RESIZING SCHEDULING RUNNING SHUTTING_DOWN FINISHED"
    );
    assert_eq!(played.times("RESIZING"), [120_000]);
    assert_eq!(played.calls_of("start"), ["start 1 with Some(2)", "start 2 with Some(8)"]);
}

#[tokio::test(start_paused = true)]
async fn fixed_never_resizes() {
    let played = play(changing_offers(), |c| c.scaling(FixedScaling::new(3))).await;
    assert_eq!(played.calls, ["capacity", "start 1 with Some(3)", "shut down"]);
}

#[tokio::test(start_paused = true)]
async fn the_handle_resizes_at_once_and_overrules_the_policy() {
    let played = play(changing_offers(), |controller| {
        let handle = controller.handle();
        assert_eq!(handle.resize(0), Err(ControllerError::NoWorkers));
        tokio::spawn(async move {
            sleep(seconds(3)).await;
            handle.resize(5).unwrap();
        });
        controller.scaling(ElasticScaling::new(2, 8))
    })
    .await;
    assert_eq!(played.times("RESIZING"), [3_000]);
    assert_eq!(played.calls_of("start"), ["start 1 with Some(2)", "start 2 with Some(5)"]);
}

#[tokio::test(start_paused = true)]
async fn every_state_that_is_not_terminal_can_be_aborted() {
    for &kind in Kind::ALL.iter().filter(|kind| !kind.is_terminal()) {
        let group = Scripted {
            offers: vec![(0, 2), (70, 8)],
            starts: [Fail("no room")].into(),
            runs: [Fail("lost")].into(),
            ..changing_offers()
        };
        let played = play(group, |controller| {
            let handle = controller.handle();
            if kind == Kind::INITIAL {
                handle.abort();
            }
            let controller = controller.max_failures(1).scaling(ElasticScaling::new(2, 8));
            controller.on_transition(move |step| {
                if step.to.kind() == kind {
                    handle.abort();
                }
            })
        })
        .await;
        let path = format!("INITIALIZING {}", played.path());
        assert!(path.ends_with(&format!("{kind} ABORTED")), "{path}");
        assert_eq!(played.calls_of("abort").len(), 1);
        assert_eq!(played.result, Err(ControllerError::Aborted.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_interrupts_a_start_that_hangs() {
    let played = play(Scripted { starts: [Hang].into(), ..Scripted::default() }, |controller| {
        let handle = controller.handle();
        tokio::spawn(async move {
            sleep(seconds(3)).await;
            handle.abort();
        });
        controller
    })
    .await;
    assert_eq!(played.times("ABORTED"), [3_000]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_policy_sees_the_error() {
    struct OnlyFlaky;
    impl FailurePolicy for OnlyFlaky {
        fn should_retry(&mut self, setback: Setback<'_>) -> bool {
            setback.error.downcast_ref() == Some(&Trouble::Scripted("flaky"))
        }
    }
    let runs = [Fail("flaky"), Fail("flaky"), Fail("broken")].into();
    let played =
        play(Scripted { runs, ..Scripted::default() }, |c| c.failure_policy(OnlyFlaky)).await;
    assert_eq!(played.times("RESTARTING").len(), 2);
    assert_eq!(played.result, Err(Trouble::Scripted("broken")));
}

#[tokio::test(start_paused = true)]
async fn sizes_that_can_never_be_met_are_refused() {
    let played = play(Scripted::default(), |c| c.scaling(FixedScaling::new(0))).await;
    assert_eq!(played.result, Err(ControllerError::NoWorkers.into()));
    let played = play(Scripted::default(), |c| c.scaling(ElasticScaling::new(8, 2))).await;
    assert!(played.result.unwrap_err().to_string().contains("8, is above the greatest, 2"));
}

#[test]
fn the_diagram_in_the_docs_is_that_of_the_enum() {
    let block = format!("```mermaid\n{}\n```", Kind::mermaid().trim_end());
    let page = include_str!("../../../docs/controller.md");
    assert!(page.contains(&block), "docs/controller.md should have:\n{block}");
}
