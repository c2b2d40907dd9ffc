//! Large values, long runs, and what cannot leave a process.

use std::fs;

use opweave::__private::{histories, replay};
use opweave::{ErrorKind, Workflow, temporal};

use super::cluster::{Cluster, assert_says, bounded, n};
use super::ops::*;

fn with_folder_store(mut cluster: Cluster) -> Cluster {
    cluster.use_store();
    cluster
}

#[tokio::test]
async fn twenty_megabytes_pass_through_the_store_and_are_swept() {
    let cluster = with_folder_store(Cluster::new(&["a", "b"]));
    let workflow = Workflow::of::<bulk_sum>().params::<bulk>(n(20_000_000));
    assert_eq!(cluster.run(&workflow).await.unwrap().output::<bulk_sum>().unwrap(), &90_000_000);
    assert_eq!(fs::read_dir(cluster.folder.path().join("store")).unwrap().count(), 0);
}

#[tokio::test]
async fn without_a_store_an_oversized_value_is_an_error_at_once() {
    let mut cluster = with_folder_store(Cluster::new(&["a"]));
    cluster.config.use_server_to_server = false;
    let run = cluster.run(&Workflow::of::<bulk_sum>().params::<bulk>(n(1_000_000))).await;
    assert_eq!(run.unwrap().output::<bulk_sum>().unwrap(), &4_500_000);
    assert!(!fs::read_to_string(cluster.log("a")).unwrap().contains("WARN"));

    let error =
        cluster.run(&Workflow::of::<bulk_sum>().params::<bulk>(n(3_000_000))).await.unwrap_err();
    assert_says(&error, "may pass through Temporal; set a `store`");
    assert_eq!(error.report().unwrap().node("bulk").unwrap().attempts(), 1);

    let error = cluster.run(&cluster.equip(Workflow::of::<padded>(), 10_000)).await.unwrap_err();
    assert_says(&error, "its items together are over");
    assert!(error.report().unwrap().node("padded").unwrap().attempts() < 500);
}

#[tokio::test]
async fn the_items_of_a_fan_out_go_to_the_store_in_pages() {
    let cluster = with_folder_store(Cluster::new(&["a", "b"]));
    let workflow = cluster.equip(Workflow::of::<padded>(), 120);
    let run = cluster.run(&workflow).await.unwrap();
    let expected: Vec<_> = (0..120).map(|item| format!("{item:>20000}")).collect();
    assert!(run.output::<padded>().unwrap() == &expected);

    // The output itself stays, for a client that attaches later.
    let mut again = cluster.client().await.attach(&workflow, run.id()).await.unwrap();
    assert!(bounded(again.wait()).await.unwrap().output::<padded>().unwrap() == &expected);
    assert_eq!(
        fs::read_dir(cluster.folder.path().join("store").join(run.id())).unwrap().count(),
        1
    );
}

#[tokio::test]
async fn a_long_run_moves_through_histories_without_repeating_work_and_each_replays() {
    let mut cluster = Cluster::new(&["a", "b"]);
    cluster.config.max_history_events = 60;
    let workflow = cluster.equip(Workflow::of::<(recited, trips_once, tortoise)>(), 300);
    let mut run = cluster.start(&workflow).await;
    let mut events = run.events();
    while !matches!(bounded(events.next()).await.unwrap().kind, opweave::EventKind::NodeSettled { node, .. } if node == "recited")
    {
    }
    cluster.diary.write("after hare");

    let error = bounded(run.wait()).await.unwrap_err();
    let squares: Vec<_> = (0..300_usize).map(|n| (n * n).to_string()).collect();
    assert_eq!(error.output::<recited>().unwrap(), &format!("300: {}", squares.join(" ")));
    let attempts: u64 = run.workers().iter().map(|worker| worker.attempts).sum();
    assert_eq!((attempts, cluster.diary.lines("item").len()), (606, 3));

    let histories = histories(&cluster.client().await, run.id()).await.unwrap();
    assert!(histories.len() >= 3, "{}", histories.len());
    histories.iter().for_each(|history| replay(history).unwrap());
    let tampered = String::from_utf8_lossy(&histories[0]).replace("numerals #", "other #");
    assert_says(replay(tampered.as_bytes()).unwrap_err(), "nondeterministic");
}

#[tokio::test]
async fn temporals_own_cli_shows_the_nodes_and_can_cancel_the_run() {
    let cluster = Cluster::new(&["a"]);
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 3)).await;
    bounded(cluster.diary.until("held", 3)).await;
    assert_says(cluster.ask(&format!("workflow describe -w {}", run.id())), "held[0..2]");
    cluster.ask(&format!("workflow cancel -w {}", run.id()));
    assert_eq!(bounded(run.wait()).await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_client_gives_the_reason_of_a_termination_and_names_the_queue_of_another_release() {
    let cluster = Cluster::new(&["a"]);
    let workflow = Workflow::of::<unending>();
    let mut run = cluster.start(&workflow).await;
    cluster.ask(&format!("workflow terminate -w {} --reason tidying", run.id()));
    assert_says(bounded(run.wait()).await.unwrap_err(), "no cleanup has run: tidying");

    cluster.ask("workflow start -w of-old --type opweave.run -t kgqa@0.1.0 -i {}");
    let error = cluster.client().await.attach(&workflow, "of-old").await.unwrap_err();
    assert_says(error, "it is on the queue `kgqa@0.1.0`");
}

#[test]
fn what_cannot_be_distributed_is_refused_by_name() {
    let error =
        temporal::check(&Workflow::of::<(opaque_output, opaque_params, steady)>()).unwrap_err();
    assert_eq!((error.kind(), error.problems().len()), (ErrorKind::Invalid, 2));
    assert_says(
        &error,
        "`opaque_output` cannot run on Temporal, which must carry its output: `Opaque` needs",
    );
    assert_says(&error, "`opaque_params` cannot run on Temporal, which must carry its params");

    let error = temporal::check(&Workflow::of::<steady>().share("model", 1)).unwrap_err();
    assert_says(error, "`steady` could not see `model`");

    let closed = format!("127.0.0.1:{}", super::server::free_port());
    let output = Cluster::at(&closed).command("run opaque_output").output().unwrap();
    assert_eq!(output.status.code(), Some(2), "it is refused before connecting");
}

#[tokio::test]
async fn a_child_that_would_need_its_parents_pool_fails() {
    let workflow = Workflow::of::<super::stream_ops::spendthrift>().pool("till", 1);
    let error = Cluster::new(&["a"]).run(&workflow).await.unwrap_err();
    assert_says(error, "does not share its parent's pools");
}

#[tokio::test]
async fn the_shared_map_fails_the_op_that_uses_it() {
    let error = Cluster::new(&["a"]).run(&Workflow::of::<gossip>()).await.unwrap_err();
    assert_says(error, "the context's map cannot be used on Temporal");
}

#[tokio::test]
async fn values_that_are_too_large_only_together_need_the_store_too() {
    let mut cluster = with_folder_store(Cluster::new(&["a"]));
    let stages: String = (0..70).map(|at| format!("{{ name: bulk{at}, op: bulk }},")).collect();
    let many =
        Workflow::from_yaml(format!("pipeline: [{stages}]")).unwrap().params::<bulk>(n(30_000));
    let run = cluster.run(&many).await.unwrap();
    assert!(
        (0..70).all(|at| run.output_of::<String>(&format!("bulk{at}")).unwrap().len() == 30_000)
    );

    cluster.config.store = None;
    assert_says(cluster.run(&many).await.unwrap_err(), "the run's outputs together are over");
    let join = Workflow::of::<bulk_twice>().params::<bulk>(n(900_000));
    assert_says(cluster.run(&join).await.unwrap_err(), "its inputs and params together take");
}
