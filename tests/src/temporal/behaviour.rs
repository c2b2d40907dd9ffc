//! The rules of a run, each written once and tested on both drivers.

use std::time::Duration;

use opweave::{ErrorKind, EventKind, FailureKind, FaultPlan, NodeState, Origin, Workflow};

use super::cluster::{assert_says, n};
use super::ops::*;
use super::stage::{ends, failure, on_both_drivers};

on_both_drivers! {
    async fn values_flow_and_items_keep_their_order(stage) {
        let run = stage.run(Workflow::of::<recited>().keep::<squared>(), 5).await.unwrap();
        assert_eq!(run.output::<recited>().unwrap(), "5: 0 1 4 9 16");
        assert_eq!(run.output::<squared>().unwrap(), &[0, 1, 4, 9, 16]);
        assert_says(run.output::<spelled>().unwrap_err(), "was dropped");
        assert_eq!(run.report().node("squared").unwrap().items().unwrap().succeeded, 5);
    }

    async fn an_empty_list_is_a_success(stage) {
        let run = stage.run(Workflow::of::<recited>(), 0).await.unwrap();
        assert_eq!(run.output::<recited>().unwrap(), "0: ");
        assert_eq!(ends(run.report(), "squared recited"), "squared succeeded 0, recited succeeded 1");
    }

    async fn a_provided_node_does_not_run(stage) {
        let run = stage.run(Workflow::of::<recited>().provide::<squared>(vec![7, 8]), 1).await.unwrap();
        assert_eq!(run.output::<recited>().unwrap(), "1: 7 8");
        assert_eq!(run.report().node("squared").unwrap().origin(), Some(Origin::Provided));
    }

    async fn nothing_waits_for_what_it_does_not_need(stage) {
        let run = stage.run(Workflow::of::<(tortoise, after_hare, overtaken)>(), 5).await.unwrap();
        assert_eq!(run.output::<overtaken>().unwrap(), &[0, 1, 2, 3, 4]);
    }

    async fn a_pool_is_filled_and_never_exceeded(stage) {
        stage.run(Workflow::of::<in_pairs>().pool("door", 2), 6).await.unwrap();
        let step = |inside: &mut i32, line: &String| {
            *inside += if line == "door in" { 1 } else { -1 };
            Some(*inside)
        };
        assert_eq!(stage.diary("door").iter().scan(0, step).max(), Some(2));
    }

    async fn a_rate_limit_spaces_the_starts(stage) {
        let per = Duration::from_millis(300);
        let run = stage.start(Workflow::of::<in_pairs>().rate_limit("door", 2, per), 6).await;
        let (mut events, mut starts) = (run.events(), Vec::new());
        while let Some(event) = events.next().await {
            if matches!(&event.kind, EventKind::AttemptStarted { attempt, .. } if attempt.item.is_some()) {
                starts.push(event.at);
            }
        }
        run.wait().await.unwrap();
        assert_eq!(starts.len(), 6);
        assert!(starts.windows(3).all(|three| three[2] - three[0] >= per), "{starts:?}");
    }

    async fn a_failure_blocks_its_descendants_alone(stage) {
        let workflow = Workflow::of::<(long_after_sour, coroner, steady)>();
        let error = stage.run(workflow, 0).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(
            ends(error.report().unwrap(), "sour long_after_sour explosive steady"),
            "sour failed 1, long_after_sour upstream_failed 0, explosive failed 1, steady succeeded 1"
        );
        assert_eq!(
            error.output::<coroner>().unwrap(),
            &["upstream: `sour` failed: cannot load: disk on fire", "panic: panicked: boom"]
        );
        assert_eq!(failure(&error, "long_after_sour").1, "`sour` failed: cannot load: disk on fire");
        assert_says(&error, "disk on fire");
    }

    async fn retries_ask_the_filter_and_keep_their_key(stage) {
        let workflow = Workflow::of::<(fickle, steady)>().faults(FaultPlan::new().fail("steady", 2));
        let error = stage.run(workflow, 0).await.unwrap_err();
        assert_eq!(failure(&error, "fickle"), (FailureKind::Error, "gone".into()));
        assert_eq!(error.output::<steady>().unwrap(), &3);
        let key = format!("key {}:fickle:", error.report().unwrap().run_id());
        assert_eq!(stage.diary("key"), [key.as_str(); 3]);
    }

    async fn failed_items_keep_their_positions(stage) {
        let run = stage.run(Workflow::of::<picked>(), 6).await.unwrap();
        assert_eq!(run.output::<picked>().unwrap(), &["0", "1 is bad", "20", "30", "4 is bad", "50"]);
        assert_eq!(run.report().node("after_picky").unwrap().items().unwrap().carried, 2);
    }

    async fn a_failed_item_starts_no_further_one(stage) {
        let error = stage.run(Workflow::of::<trips_once>(), 9).await.unwrap_err();
        assert_eq!(failure(&error, "trips_once").1, "1 of 9 items failed\n  item 2: tripped");
        assert_eq!(stage.diary("item"), ["item 0", "item 1", "item 2"]);
    }

    async fn an_item_that_waits_for_its_retry_has_not_failed(stage) {
        let error = stage.run(Workflow::of::<hopeless_second>(), 2).await.unwrap_err();
        assert_eq!(failure(&error, "hopeless_second").1, "1 of 2 items failed\n  item 1: 1");
    }

    async fn a_skip_passes_down_and_a_join_runs(stage) {
        let run = stage.run(Workflow::of::<(tossed, after_heads)>(), 0).await.unwrap();
        assert_eq!(run.output::<tossed>().unwrap(), r#"None Some("tails")"#);
        assert_eq!(ends(run.report(), "on_heads after_heads"), "on_heads skipped 0, after_heads skipped 0");
        let run = stage.run(Workflow::of::<tossed>().params::<heads>(n(1)), 0).await.unwrap();
        assert_eq!(run.output::<tossed>().unwrap(), r#"Some("heads") None"#);
    }

    async fn cleanup_follows_a_failure(stage) {
        let error = stage.run(Workflow::of::<occupy>().params::<occupy>(n(1)), 0).await.unwrap_err();
        assert_eq!(ends(error.report().unwrap(), "occupy vacate"), "occupy failed 1, vacate succeeded 1");
    }

    async fn a_cancel_drops_the_op_and_then_cleans_up(stage) {
        let run = stage.start(Workflow::of::<(occupy, sulking)>(), 0).await;
        let mut events = run.events();
        while !matches!(events.next().await.unwrap().kind, EventKind::AttemptEnded { retry_in: Some(_), .. }) {}
        stage.cluster.diary.until("lease used", 1).await;
        run.cancel();
        let error = run.wait().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        assert_eq!(stage.diary("lease"), ["lease taken", "lease used", "lease idle", "lease of room ended"]);
        assert_eq!(failure(&error, "sulking").1, "cancelled before its retry; it had failed: not now");
    }

    async fn fail_fast_cancels_the_rest(stage) {
        let error = stage.run(Workflow::of::<(occupy, spoiler)>().fail_fast(), 0).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(ends(error.report().unwrap(), "occupy vacate"), "occupy cancelled 1, vacate succeeded 1");
    }

    async fn the_deadline_ends_the_run(stage) {
        let workflow = Workflow::of::<unending>().deadline(Duration::from_millis(500));
        let error = stage.run(workflow, 0).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Deadline);
        assert_eq!(error.report().unwrap().node("unending").unwrap().state(), NodeState::Cancelled);
    }

    async fn a_timeout_drops_the_op_and_is_retried(stage) {
        let error = stage.run(Workflow::of::<dawdler>(), 0).await.unwrap_err();
        assert_eq!(failure(&error, "dawdler"), (FailureKind::Timeout, "timed out after 200ms".into()));
        assert_eq!(stage.diary("dawdler dropped").len(), 2);
    }

    async fn the_retry_of_blocking_code_does_not_overlap_it(stage) {
        let run = stage.run(Workflow::of::<stubborn>(), 0).await.unwrap();
        assert_eq!(run.output::<stubborn>().unwrap(), &2, "the late value is discarded");
        assert_eq!(stage.diary("stubborn"), ["stubborn began", "stubborn ended"].repeat(2));
    }

    async fn blocking_code_that_never_returns_is_abandoned(stage) {
        let workflow = Workflow::of::<deaf>().grace(Duration::from_millis(200));
        let error = stage.run(workflow, 0).await.unwrap_err();
        assert_eq!(ends(error.report().unwrap(), "deaf"), "deaf failed 1");
        assert_eq!(failure(&error, "deaf").1, "timed out after 100ms, and was abandoned after 200ms more");
    }

    async fn events_tell_the_whole_run_in_order(stage) {
        let run = stage.start(Workflow::of::<squared>(), 1).await;
        let (mut events, mut told) = (run.events(), Vec::new());
        while let Some(event) = events.next().await {
            told.push(format!("{:?}", event.kind).split(' ').next().unwrap().to_owned());
        }
        assert_eq!(
            told.join(" "),
            "NodeReady AttemptStarted AttemptEnded NodeSettled \
             NodeReady FannedOut AttemptStarted AttemptEnded NodeSettled RunEnded"
        );
    }

    async fn a_pipeline_file_rewires_the_ops(stage) {
        let file = "pipeline:
  - { name: three, op: numerals }
  - { name: squared, deps: [three], retries: 1, min_backoff: 1ms }";
        let workflow = Workflow::from_yaml(file).unwrap().faults(FaultPlan::new().fail("squared", 1));
        let run = stage.run(workflow, 3).await.unwrap();
        assert_eq!(run.output::<squared>().unwrap(), &[0, 1, 4]);
        assert_eq!(ends(run.report(), "three squared"), "three succeeded 1, squared succeeded 6");
    }
}
