//! Runs on Temporal whose client keeps a journal.

use std::process::Stdio;

use opweave::journal::Journal;
use opweave::{ErrorKind, FaultPlan, Origin, Pool, Report, Workflow};

use super::cluster::{Cluster, assert_says, bounded, n};
use super::journal_ops::*;
use super::server::Process;
use super::stage::{Stage, ends, on_both_drivers};
use super::stream_ops::*;

fn journalled(stage: &Stage, workflow: Workflow) -> Workflow {
    workflow.journal(stage.cluster.folder.path().join("runs.db"))
}

fn failing(workflow: &Workflow, node: &str) -> Workflow {
    workflow.clone().faults(FaultPlan::new().fail(node, 1))
}

/// How many items of each node have succeeded, and how many of those were reused.
fn reuse(report: &Report, ids: &str) -> Vec<(usize, usize)> {
    let counts = ids.split(' ').map(|id| report.node(id).unwrap().items().unwrap());
    counts.map(|counts| (counts.succeeded, counts.reused)).collect()
}

on_both_drivers! {
    async fn a_stream_is_tried_on_a_few_resumed_and_redone_in_one_step(stage) {
        let mut stage = stage;
        for _ in 0..2 {
            let fresh = Workflow::of::<anthology>().params::<verse>(n(100));
            let expected = fresh.run().await.unwrap().output::<anthology>().unwrap().clone();
            let workflow = journalled(&stage, fresh);
            stage.run(workflow.clone().limit(40), 0).await.unwrap();
            let run = stage.run(workflow.clone().resume_latest(), 0).await.unwrap();
            assert_eq!(run.output::<anthology>().unwrap(), &expected);
            let stages = "syllable shouted echoed bracketed stanza";
            assert_eq!(reuse(run.report(), stages), [(99, 39), (147, 57), (147, 57), (146, 56), (99, 39)]);

            let run = stage.run(workflow.resume_latest().rerun(["echoed"]), 0).await.unwrap();
            assert_eq!(run.output::<anthology>().unwrap(), &expected);
            assert_eq!(reuse(run.report(), stages), [(99, 99), (147, 147), (147, 0), (146, 146), (99, 99)]);
            assert!(run.report().node("echoed").unwrap().rerun_reason().is_some());
            stage.cluster.use_store();
        }
    }

    async fn whole_lists_are_resumed_by_the_other_driver(stage) {
        let mut stage = stage;
        let workflow = journalled(&stage, Workflow::of::<regathered>());
        stage.run(failing(&workflow, "regathered"), 4).await.unwrap_err();
        if stage.is_local {
            let there = Cluster::new(&["a"]);
            stage.cluster.config = there.config.clone();
            stage.is_local = false;
            return resume_regathered(&stage, workflow).await;
        }
        stage.is_local = true;
        resume_regathered(&stage, workflow).await;
    }

    async fn a_budget_is_for_a_run_and_its_resumes(stage) {
        let workflow = |coins| {
            let workflow = Workflow::of::<manifest>().params::<parcel>(n(10)).params::<manifest>(n(0));
            journalled(&stage, workflow).pool("till", Pool::new().size(1).budget("coins", coins))
        };
        for (workflow, paid) in [(workflow(9), 4), (workflow(9).resume_latest(), 4), (workflow(13).resume_latest(), 6)] {
            assert_eq!(stage.run(workflow, 0).await.unwrap_err().kind(), ErrorKind::BudgetSpent);
            assert_eq!(stage.diary("franked").len(), paid);
        }
        let run = stage.run(workflow(21).resume_latest(), 0).await.unwrap();
        assert_eq!((run.output::<manifest>().unwrap(), stage.diary("franked").len()), (&55, 10));
    }

    async fn a_cancel_loses_neither_a_late_result_nor_what_was_spent(stage) {
        let workflow = |coins| journalled(&stage, Workflow::of::<(sealed, courier)>()).pool("till", Pool::new().budget("coins", coins));
        let run = stage.start(workflow(100), 0).await;
        stage.cluster.diary.until("sealing", 1).await;
        stage.cluster.diary.until("riding", 1).await;
        run.cancel();
        assert_eq!(run.wait().await.unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(stage.run(workflow(30).resume_latest(), 0).await.unwrap_err().kind(), ErrorKind::BudgetSpent);
        let run = stage.run(workflow(31).resume_latest(), 0).await.unwrap();
        assert_eq!((run.output::<sealed>().unwrap(), stage.diary("sealing").len()), (&7, 1));
    }

    async fn an_idempotency_key_stays_with_its_element(stage) {
        let workflow = |all: &[&str]| {
            let all = all.iter().map(|&address| address.to_owned()).collect();
            journalled(&stage, Workflow::of::<posted>().provide::<addresses>(all))
        };
        stage.run(workflow(&["mill"]), 0).await.unwrap_err();
        stage.cluster.diary.write("go");
        stage.run(workflow(&["forge", "mill"]).resume_latest(), 0).await.unwrap();
        let (to_mill, to_forge) = (stage.diary("posted mill"), stage.diary("posted forge"));
        assert_eq!(to_mill[0], to_mill[1]);
        assert_ne!(to_mill[0].rsplit(' ').next(), to_forge[0].rsplit(' ').next());
    }

    async fn the_cache_follows_a_file(stage) {
        let path = stage.cluster.folder.path().join("label.txt");
        let workflow = journalled(&stage, Workflow::of::<label_text>()).params::<label_text>(Label { path: path.clone() });
        for (text, origin) in [("glass", Origin::Computed), ("glass", Origin::Reused), ("silk", Origin::Computed)] {
            std::fs::write(&path, text).unwrap();
            let run = stage.run(workflow.clone(), 0).await.unwrap();
            assert_eq!(run.output::<label_text>().unwrap(), text);
            assert_eq!(run.report().node("label_text").unwrap().origin(), Some(origin));
        }
    }
}

async fn resume_regathered(stage: &Stage, workflow: Workflow) {
    let run = stage.run(workflow.resume_latest(), 4).await.unwrap();
    let all = run.output::<regathered>().unwrap();
    assert_eq!(all, &["0[]", "1[]", "2[22, 22]", "3[33, 33, 33]"]);
    assert_eq!(
        ends(run.report(), "repeated rejoined"),
        "repeated succeeded 0, rejoined succeeded 0"
    );
}

#[tokio::test]
async fn what_the_client_cannot_see_is_never_taken_to_be_unchanged() {
    let stage = Stage { cluster: Cluster::new(&["a"]), is_local: false };
    // The path leads to the file only from the worker's folder.
    let workflow = journalled(&stage, Workflow::of::<(label_text, usher)>());
    let workflow = workflow.params::<label_text>(Label { path: "label.txt".into() });
    let workflow = workflow.provide::<guest_name>("ada".into());
    std::fs::write(stage.cluster.folder.path().join("label.txt"), "glass").unwrap();
    let id = stage.run(workflow.clone(), 0).await.unwrap().report().run_id().to_owned();
    std::fs::write(stage.cluster.folder.path().join("label.txt"), "silk").unwrap();
    let run = stage.run(workflow.resume(id), 0).await.unwrap();
    assert_eq!(run.output::<label_text>().unwrap(), "silk");
    assert_eq!(stage.diary("welcomed").len(), 2);
}

#[tokio::test]
async fn thousands_of_items_are_reused_through_several_histories() {
    let mut cluster = Cluster::new(&["a", "b"]);
    cluster.use_store();
    cluster.config.max_history_events = 200;
    let stage = Stage { cluster, is_local: false };
    let cargo = Cargo { items: 5_000, bytes: 200, is_fickle: false };
    let workflow = journalled(&stage, Workflow::of::<carded_count>().params::<bale>(cargo));
    stage.run(workflow.clone().limit(4_500), 0).await.unwrap();
    let run = stage.run(workflow.resume_latest(), 0).await.unwrap();
    assert_eq!(run.output::<carded_count>().unwrap(), &5_000);
    assert_eq!(reuse(run.report(), "carded"), [(5_000, 4_500)]);
}

#[tokio::test]
async fn after_its_client_is_killed_a_run_is_resumed_and_shown() {
    let cluster = Cluster::new(&["a"]);
    let settings = "--journal runs.db --set parcel.n=20 --set manifest.n=12";
    let mut first = cluster.command(&format!("run van_returned {settings}"));
    let mut client = Process(first.stderr(Stdio::null()).spawn().unwrap());
    bounded(cluster.diary.until("paused", 1)).await;
    client.kill();

    let said = |words: &str| {
        let output = cluster.command(words).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success(), "{said}");
        said
    };
    assert_says(said("run --journal runs.db --resume --dry-run"), "franked");
    cluster.diary.write("go");
    said("run --journal runs.db --resume");

    // The window is 4, so the reader got this far only after these were committed.
    for number in 0..8 {
        assert_eq!(cluster.diary.lines(&format!("franked {number}.")).len(), 1);
    }
    let (hired, returned) = (cluster.diary.lines("hired"), cluster.diary.lines("returned"));
    assert_eq!(
        Vec::from_iter(hired.iter().map(|line| line.replace("hired", "returned"))),
        returned
    );
    assert!(hired.len() == 2 && hired[0] != hired[1], "{hired:?}");
    assert_eq!(
        cluster.diary.lines("delivered"),
        [hired[1].replace("hired", "delivered 19 of 210 in")]
    );

    let journal = Journal::open(cluster.folder.path().join("runs.db")).unwrap();
    let [run] = &journal.runs().unwrap()[..] else { panic!("it is one run") };
    assert_eq!(journal.output::<manifest>(&run.id).unwrap(), 210);
    let mut show = std::process::Command::new(env!("CARGO_BIN_EXE_integration"));
    let show = show
        .args(["show", "stamped", "--failed", "--journal", "runs.db"])
        .current_dir(&cluster.folder);
    assert_says(
        String::from_utf8(show.output().unwrap().stdout).unwrap(),
        r#""element":13,"attempts":1,"error":"unlucky""#,
    );
}

#[tokio::test]
async fn a_run_whose_client_has_left_stops_and_cleans_up() {
    let mut cluster = Cluster::new(&["a"]);
    cluster.config.startup_timeout = std::time::Duration::from_secs(8);
    let stage = Stage { cluster, is_local: false };
    let workflow = journalled(&stage, Workflow::of::<van_returned>()).pool("till", 2);
    let workflow =
        stage.cluster.equip(workflow.params::<parcel>(n(50)).params::<manifest>(n(3)), 0);
    let run = stage.cluster.start(&workflow).await;
    bounded(stage.cluster.diary.until("paused", 1)).await;
    let id = run.id().to_owned();
    drop(run);
    stage.cluster.diary.write("go");

    let mut run = stage.cluster.client().await.attach(&workflow, &id).await.unwrap();
    assert_says(
        bounded(run.wait()).await.unwrap_err(),
        "the client that kept the run's journal is gone",
    );
    assert_eq!((stage.diary("returned").len(), stage.diary("delivered").len()), (1, 0));
    assert!(stage.diary("franked").len() <= 8);
}

#[tokio::test]
async fn a_look_up_may_be_larger_than_a_message() {
    let mut stage = Stage { cluster: Cluster::new(&["a"]), is_local: false };
    stage.cluster.use_store();
    // Behind a whole list, so that all 130 items are looked up at once.
    let file = "pipeline: [{ name: parcel, stream: false }, { name: beads }, { name: necklace }]";
    let workflow = journalled(&stage, Workflow::from_yaml(file).unwrap().params::<parcel>(n(130)));
    let run = stage.run(workflow, 0).await.unwrap();
    assert_eq!(run.output::<necklace>().unwrap(), &Vec::from_iter(1_000..1_130));
}
