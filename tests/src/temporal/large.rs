//! Runs that are too large for one history or one message, and streams whose workers die.

use std::time::Duration;

use opweave::__private::{histories, replay};
use opweave::{Controller, FailureKind, FaultPlan, Origin, Workflow};

use super::cluster::{Cluster, assert_says, bounded, n};
use super::server::{Server, free_port};
use super::stream_ops::*;

/// Its reader waits for `go` when it has read `pause` items.
fn cloth(cluster: &Cluster, cargo: Cargo, pause: usize) -> Workflow {
    cloth_in_window(cluster, cargo, pause, 256)
}

fn cloth_in_window(cluster: &Cluster, cargo: Cargo, pause: usize, window: usize) -> Workflow {
    let file = format!(
        "pipeline: [{{ name: bale, window: {window} }}, {{ name: carded }}, {{ name: spun }}, \
         {{ name: felted }}, {{ name: roll }}]"
    );
    cluster
        .equip(Workflow::from_yaml(&file).unwrap(), 0)
        .params::<bale>(cargo)
        .params::<roll>(n(pause))
}

fn cargo(items: usize, bytes: usize) -> Cargo {
    Cargo { items, bytes, is_fickle: false }
}

/// What `roll` gives.
fn length_of(cargo: &Cargo) -> usize {
    (0..cargo.items).map(|item| format!("{item} csw").len() + cargo.bytes).sum()
}

/// Replaces the only worker once the reader has paused.
async fn replace_worker(cluster: &mut Cluster) {
    bounded(cluster.diary.until("paused", 1)).await;
    cluster.workers.clear();
    cluster.add("second", "--slots 1");
}

fn with_one_worker(mut cluster: Cluster) -> Cluster {
    cluster.config.heartbeat_timeout = Duration::from_secs(3);
    cluster.add("first", "--slots 1");
    cluster
}

#[tokio::test]
async fn a_stream_loses_and_repeats_no_item_when_its_worker_and_the_server_die() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let database = folder.path().join("temporal.db");
    let server = Server::start(port, Some(&database));
    let mut cluster = with_one_worker(Cluster::at(&server.address()));
    cluster.use_store();
    let cargo = cargo(1_500, 20_000);
    let mut run = cluster.start(&cloth(&cluster, cargo.clone(), 500)).await;
    replace_worker(&mut cluster).await;
    bounded(cluster.diary.until("paused on second", 1)).await;
    cluster.diary.write("go");
    drop(server);
    let _server = Server::start(port, Some(&database));

    let result = bounded(run.wait()).await.unwrap();
    assert_eq!(result.output::<roll>().unwrap(), &length_of(&cargo));
    assert_eq!(cluster.diary.lines("source"), ["source on first", "source on second"]);
    assert_eq!(result.report().node("spun").unwrap().attempts(), 1_500);
    assert_eq!(std::fs::read_dir(cluster.folder.path().join("store")).unwrap().count(), 0);
    let histories = histories(&cluster.client().await, run.id()).await.unwrap();
    replay(histories.last().unwrap()).unwrap();
}

#[tokio::test]
async fn without_a_store_a_reader_starts_again_only_if_it_has_read_little() {
    for (cargo, may_go_on) in [(cargo(60, 10), true), (cargo(60, 20_000), false)] {
        let mut cluster = with_one_worker(Cluster::new(&[]));
        // The run keeps a reader's latest page in any case, so that must not be all that it has read.
        let mut run = cluster.start(&cloth_in_window(&cluster, cargo.clone(), 50, 25)).await;
        replace_worker(&mut cluster).await;
        cluster.diary.write("go");
        match bounded(run.wait()).await {
            Ok(run) if may_go_on => assert_eq!(run.output::<roll>().unwrap(), &length_of(&cargo)),
            other => assert_says(other.unwrap_err(), "what it had read is gone; set a `store`"),
        }
    }
}

#[tokio::test]
async fn without_a_store_a_stream_of_large_items_moves_through_histories() {
    let (cluster, cargo) = (Cluster::new(&["a"]), cargo(60, 20_000));
    let run = cluster.run(&cloth(&cluster, cargo.clone(), 0)).await.unwrap();
    assert_eq!(run.output::<roll>().unwrap(), &length_of(&cargo));
    assert!(histories(&cluster.client().await, run.id()).await.unwrap().len() > 1);
}

#[tokio::test]
async fn a_source_that_gives_other_items_the_second_time_fails() {
    let mut cluster = with_one_worker(Cluster::new(&[]));
    let cargo = Cargo { is_fickle: true, ..cargo(1_000_000, 10) };
    let mut run = cluster.start(&cloth(&cluster, cargo, 1)).await;
    replace_worker(&mut cluster).await;
    cluster.diary.write("go");
    assert_says(bounded(run.wait()).await.unwrap_err(), "did not give the same items");
}

#[tokio::test]
async fn request_timeout_ends_only_a_source_that_makes_no_progress() {
    let mut cluster = Cluster::new(&["a"]);
    cluster.config.request_timeout = Duration::from_secs(2);
    let run = cluster.run(&Workflow::of::<drips>().params::<dripping>(n(250))).await.unwrap();
    assert_eq!(run.output::<drips>().unwrap(), &12);

    let stuck = Workflow::of::<drips>().params::<dripping>(n(3_600_000)).grace(Duration::ZERO);
    let error = cluster.run(&stuck).await.unwrap_err();
    let source = error.report().unwrap().node("dripping").unwrap();
    assert_eq!(source.failure().unwrap().kind(), FailureKind::Timeout);
}

#[tokio::test]
async fn thousands_of_quick_results_pass_through_the_store() {
    let mut cluster = Cluster::new(&["a", "b"]);
    cluster.use_store();
    cluster.config.max_history_events = 100;
    let workflow = cluster.equip(Workflow::of::<noisy_total>(), 3_000).params::<noisy>(n(20_000));
    let total: usize = (0..3_000).map(|item| format!("{item} ").len() + 20_000).sum();
    assert_eq!(cluster.run(&workflow).await.unwrap().output::<noisy_total>().unwrap(), &total);
}

#[tokio::test]
async fn results_that_no_history_could_hold_end_the_run_in_order() {
    let mut cluster = Cluster::new(&[]);
    // A debug build needs that long a workflow task to replay a full history on a busy machine.
    cluster.config.heartbeat_timeout = Duration::from_secs(60);
    cluster.add("a", "--slots 64");
    let stages: String = (0..48).map(|at| format!("{{ name: din{at}, op: din }},")).collect();
    let file = format!("pipeline: [{stages} {{ name: vigil }}, {{ name: swept }}]");
    let workflow = cluster.equip(Workflow::from_yaml(file).unwrap(), 0).params::<din>(n(1_000_000));
    assert_says(cluster.run(&workflow).await.unwrap_err(), "its history is full");
    assert_eq!(cluster.diary.lines("swept"), ["swept"]);
}

#[tokio::test]
async fn a_restart_keeps_an_output_that_fits_a_message_only_once() {
    let cluster = Cluster::new(&["a"]);
    cluster.diary.write("go");
    let workflow = cluster.equip(Workflow::of::<din_heard>(), 0).params::<din>(n(1_000_000));
    let workflow = workflow.keep::<din>().faults(FaultPlan::new().fail("din_heard", 1));
    let controller = Controller::with_group(cluster.client().await.group(&workflow));
    let run = bounded(controller.max_failures(1).run()).await.unwrap();
    assert_eq!(run.output::<din_heard>().unwrap(), &1_000_000);
    assert_eq!(run.report().node("din").unwrap().origin(), Some(Origin::Reused));
}
