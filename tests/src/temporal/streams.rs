//! Streams, batches and costs, each rule tested on both drivers.

use opweave::{ErrorKind, Pool, Workflow};

use super::cluster::{assert_says, n};
use super::ops::numerals;
use super::stage::{ends, on_both_drivers};
use super::stream_ops::*;

on_both_drivers! {
    async fn every_option_of_streams_works_with_and_without_a_store(stage) {
        let mut stage = stage;
        for _ in 0..2 {
            let workflow = Workflow::of::<anthology>().params::<verse>(n(300)).keep::<echoed>();
            let run = stage.run(workflow, 0).await.unwrap();
            let all = run.output::<anthology>().unwrap();
            assert_eq!(all[..5], ["0:", "4:", "14:<w3.0=W3.0><w3.2=W3.2>", "0:", "4:<w5.0=W5.0>"]);
            assert_eq!(all.len(), 299);
            assert_eq!(all[298], "20:<w299.0=W299.0><w299.1=W299.1><w299.2=W299.2>");
            // The torn line and the hoarse word keep their places.
            let echoes = run.output::<echoed>().unwrap();
            assert_eq!((echoes.len(), echoes.iter().flatten().count()), (448, 446));
            let counts = run.report().node("shouted").unwrap().items().unwrap();
            assert_eq!((counts.succeeded, counts.failed, counts.carried), (447, 1, 1));
            let failed = &run.report().node("shouted").unwrap().failed_items()[0];
            assert_eq!(failed.element.as_deref(), Some("\"w3.1\""));
            stage.cluster.use_store();
        }
    }

    async fn whole_lists_are_flattened_joined_gathered_and_read(stage) {
        let run = stage.run(Workflow::of::<(regathered, originals_sum)>(), 4).await.unwrap();
        let gathered = &run.output::<regathered>().unwrap()[..];
        assert_eq!(gathered, ["0[]", "1[]", "2[22, 22]", "3[33, 33, 33]"]);
        assert_eq!(run.report().node("tenfold").unwrap().items().unwrap().failed, 1);
        assert_eq!(run.output::<originals_sum>().unwrap(), &6);
    }

    async fn a_reader_that_returns_stops_a_source_that_kept_to_its_window(stage) {
        let run = stage.run(Workflow::of::<first_twenty>(), 0).await.unwrap();
        assert_eq!(run.output::<first_twenty>().unwrap(), &190);
        assert_eq!(ends(run.report(), "naturals"), "naturals stopped 1");
        // On Temporal, the page that a reader has is out of the window.
        assert!(stage.diary("natural").len() <= 20 + 2 * 6, "{}", stage.diary("natural").len());
    }

    async fn a_reader_of_a_stream_that_fails_never_succeeds(stage) {
        let error = stage.run(Workflow::of::<carefree>(), 0).await.unwrap_err();
        assert_eq!(ends(error.report().unwrap(), "carefree"), "carefree upstream_failed 1");
        assert_says(&error, "item 9: nine");
        assert!(stage.diary("clean end").is_empty());
    }

    async fn a_reader_that_is_a_source_needs_only_one_slot(stage) {
        let workflow = Workflow::of::<(distinct_doubled, slow_starter)>().params::<halves>(n(20));
        for workflow in [workflow.clone().max_workers(1), workflow] {
            let run = stage.run(workflow.pool("door", 1), 0).await.unwrap();
            assert_eq!(run.output::<distinct_doubled>().unwrap(), &Vec::from_iter((0..20).step_by(2)));
            assert_eq!(run.output::<slow_starter>().unwrap(), &20);
        }
    }

    async fn each_lease_of_a_stream_is_released_once(stage) {
        assert_says(stage.run(Workflow::of::<rummage>(), 0).await.unwrap_err(), "jammed");
        let lockers = |verb: &str| {
            let mut all = Vec::from_iter(stage.diary(verb).iter().map(|line| line[5..].to_owned()));
            all.sort();
            all
        };
        assert_eq!(lockers("took"), lockers("gave"));
        assert!(lockers("took").len() >= 6);
    }

    async fn a_limit_ends_sources_and_shortens_lists(stage) {
        let run = stage.run(Workflow::of::<(first_twenty, originals_sum)>().limit(4), 9).await.unwrap();
        assert_eq!((run.output::<first_twenty>().unwrap(), run.output::<originals_sum>().unwrap()), (&6, &6));
        assert_eq!(stage.diary("natural").len(), 4);
    }

    async fn a_pipeline_file_makes_a_source_of_a_list(stage) {
        let file = "pipeline: [{ name: numerals, stream: true, window: 2 }, { name: repeated }]";
        let run = stage.run(Workflow::from_yaml(file).unwrap().keep::<numerals>(), 4).await.unwrap();
        assert_eq!(run.output::<repeated>().unwrap(), &[1, 2, 2, 3, 3, 3]);
        assert_eq!(run.output::<numerals>().unwrap(), &[0, 1, 2, 3]);
    }

    async fn an_input_reaches_a_child_which_has_the_resources(stage) {
        let run = stage.run(Workflow::of::<usher>().provide::<guest_name>("Ada".into()), 0).await.unwrap();
        assert_eq!(run.output::<usher>().unwrap(), "welcome, ADA");
        assert_eq!(stage.diary("welcomed").len(), 1);
    }

    async fn a_budget_counts_true_costs_and_is_never_passed(stage) {
        let workflow = Workflow::of::<bought>().pool("till", Pool::new().budget("coins", 45));
        let error = stage.run(workflow, 9).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BudgetSpent);
        assert_eq!((error.report().unwrap().spent("coins"), stage.diary("bought").len()), (40.0, 4));
    }

    async fn a_busy_key_holds_up_no_other_and_throttling_uses_no_retry(stage) {
        let pool = Pool::new().size(8).per_key(Pool::new().size(1));
        stage.run(Workflow::of::<keyed>().pool("till", pool), 6).await.unwrap();
        assert_eq!(stage.diary("key"), [["key 1"; 3], ["key 0"; 3]].concat());
        let run = stage.run(Workflow::of::<rebuffed>().pool("till", 1), 0).await.unwrap();
        assert_eq!(run.output::<rebuffed>().unwrap(), &3);
    }
}
