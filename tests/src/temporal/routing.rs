//! Which workers get a run's attempts, and what a client is told when none does.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use opweave::controller::{ControllerStateKind, ElasticScaling};
use opweave::temporal::{Client, TemporalError, Worker};
use opweave::{ClientConfig, Controller, ErrorKind, FailureKind, FaultPlan, Origin, Workflow};

use super::cluster::{Cluster, assert_says, bounded, n};
use super::ops::*;
use super::server::{Server, free_port};

/// The error of a run that finds no worker, once the cluster's workers are known to be up.
async fn refusal(cluster: &mut Cluster, workflow: &Workflow) -> String {
    cluster.config.startup_timeout = Duration::from_secs(3);
    let error = cluster.run(workflow).await.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(TemporalError::NoWorker { .. })), "{error}");
    assert!(error.report().is_none());
    error.to_string()
}

#[tokio::test]
async fn blocked_and_unlabelled_workers_get_nothing() {
    let mut cluster = Cluster::new(&["plain"]);
    cluster.add("blocked", "--label gpu");
    cluster.add("chosen", "--label eu --label gpu --slots 1");
    cluster.config.blocked_servers = vec!["blocked".into()];
    cluster.config.required_label = Some("gpu".into());
    cluster.diary.write("go");
    let workflow = cluster.equip(Workflow::of::<held_sum>(), 8);
    cluster.run(&workflow).await.unwrap();
    assert_eq!(cluster.diary.lines("held"), ["held chosen"; 8]);

    cluster.config.allowed_servers = Some(vec!["plain".into(), "blocked".into()]);
    let error = refusal(&mut cluster, &workflow).await;
    assert_says(&error, "`blocked`: it is in `blocked_servers`");
    assert_says(&error, "`chosen`: it is not in `allowed_servers`");
    assert_says(&error, "`plain`: it lacks the label `gpu`");
}

#[tokio::test]
async fn a_worker_with_other_code_does_not_run_the_op() {
    let mut cluster = Cluster::new(&["old"]);
    cluster.run(&Workflow::of::<steady>()).await.unwrap();
    let patience = cluster.config.startup_timeout;
    assert_says(refusal(&mut cluster, &Workflow::of::<drifted>()).await, "drifted` has other code");
    assert_says(refusal(&mut cluster, &Workflow::of::<bumped>()).await, "the version `1`, not `2`");

    // This process has the new code, but lacks the resource that the old worker has.
    cluster.config.startup_timeout = patience;
    let new = Worker::new(Workflow::of::<drifted>(), "new");
    let serving = tokio::spawn(new.serve(cluster.config.clone(), std::future::pending()));
    let mut run = cluster.start(&cluster.equip(Workflow::of::<(drifted, hare)>(), 0)).await;
    assert_eq!(bounded(run.wait()).await.unwrap().output::<drifted>().unwrap(), "new");
    assert_eq!(Vec::from_iter(run.workers().iter().map(|worker| worker.attempts)), [1, 1]);
    serving.abort();
}

#[tokio::test]
async fn without_a_worker_or_with_slow_pings_there_is_a_clear_error() {
    let mut cluster = Cluster::new(&[]);
    let workflow = Workflow::of::<steady>();
    assert_says(refusal(&mut cluster, &workflow).await, "no eligible worker on the queue");

    let mut cluster = Cluster::new(&["a"]);
    cluster.run(&workflow).await.unwrap();
    cluster.config.ping_timeout = Duration::from_millis(300);
    let workflow =
        workflow.faults(FaultPlan::new().delay_messages("ping", Duration::from_secs(30)));
    assert_says(refusal(&mut cluster, &workflow).await, "`a`: it does not answer pings");
}

#[tokio::test]
async fn addresses_are_tried_in_order() {
    let closed = format!("127.0.0.1:{}", free_port());
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut config = ClientConfig::new(&closed);
    config.initial_peers.push(mute.local_addr().unwrap().to_string());
    config.connect_timeout = Duration::from_secs(1);
    let error = bounded(Client::connect(config.clone())).await.unwrap_err();
    assert_says(&error, &format!("`{closed}`: Connection refused"));
    assert_says(&error, "no answer within 1s");

    config.initial_peers[1] = Server::shared().address();
    config.connect_timeout = Duration::from_secs(30);
    config.namespace = "elsewhere".into();
    let client = Client::connect(config).await.unwrap();
    assert_says(
        bounded(client.run(&Workflow::of::<steady>())).await.unwrap_err(),
        "namespace `elsewhere`",
    );
}

#[tokio::test]
async fn waiting_for_a_slot_does_not_count_against_a_timeout() {
    let mut cluster = Cluster::new(&[]);
    cluster.add("a", "--slots 1");
    let mut hog = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 1)).await;
    bounded(cluster.diary.until("held", 1)).await;
    cluster.config.request_timeout = Duration::from_secs(1);
    let mut run = cluster.start(&Workflow::of::<(steady, unending)>()).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    cluster.diary.write("go");

    let error = bounded(run.wait()).await.unwrap_err();
    assert_eq!(error.output::<steady>().unwrap(), &1);
    let unending = error.report().unwrap().node("unending").unwrap();
    assert_eq!(
        unending.failure().unwrap().kind(),
        FailureKind::Timeout,
        "`request_timeout` applies"
    );
    bounded(hog.wait()).await.unwrap();
}

#[tokio::test]
async fn the_controller_waits_for_two_workers_and_follows_their_number() {
    let mut cluster = Cluster::new(&[]);
    cluster.add("a", "--slots 1");
    cluster.config.ping_timeout = Duration::from_secs(2);
    cluster.config.heartbeat_timeout = Duration::from_secs(3);
    let workflow = cluster.equip(Workflow::of::<held_sum>(), 3);
    let (sizes, mut sized) = tokio::sync::mpsc::unbounded_channel();
    let controller = Controller::with_group(cluster.client().await.group(&workflow))
        .scaling(ElasticScaling::new(2, 8).every(Duration::from_millis(300)))
        .on_transition(move |step| {
            if let opweave::controller::ControllerState::Scheduling(size) = step.to {
                let _ = sizes.send(size.workers());
            }
        });
    let run = tokio::spawn(controller.run());

    // A whole run by another client shows that `a` is there, and that the controller has not begun.
    cluster.run(&Workflow::of::<steady>()).await.unwrap();
    assert!(sized.is_empty());
    cluster.add("b", "--slots 1");
    assert_eq!(bounded(sized.recv()).await, Some(Some(2)));
    cluster.add("c", "--slots 1");
    assert_eq!(bounded(sized.recv()).await, Some(Some(3)));
    bounded(cluster.diary.until("held c", 1)).await;
    cluster.workers.remove("a");
    assert_eq!(bounded(sized.recv()).await, Some(Some(2)));
    cluster.diary.write("go");
    assert_eq!(bounded(run).await.unwrap().unwrap().output::<held_sum>().unwrap(), &3);
}

#[tokio::test]
async fn a_restart_keeps_finished_nodes_and_items() {
    let cluster = Cluster::new(&["a"]);
    let workflow = cluster.equip(Workflow::of::<trips_once>(), 4);
    let states = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&states);
    let controller = Controller::with_group(cluster.client().await.group(&workflow))
        .max_failures(1)
        .on_transition(move |step| seen.lock().unwrap().push(step.to.kind()));
    let run = bounded(controller.run()).await.unwrap();
    assert_eq!(run.output::<trips_once>().unwrap(), &[0, 1, 2, 3]);
    assert_eq!(cluster.diary.lines("item"), ["item 0", "item 1", "item 2", "item 2", "item 3"]);
    assert_eq!(run.report().node("numerals").unwrap().origin(), Some(Origin::Reused));
    assert!(states.lock().unwrap().contains(&ControllerStateKind::Restarting));
}

#[tokio::test]
async fn a_restart_acquires_anew_what_a_cleanup_has_released() {
    let cluster = Cluster::new(&["a"]);
    let workflow = cluster.equip(Workflow::of::<occupy>(), 0).params::<occupy>(n(1));
    let controller =
        Controller::with_group(cluster.client().await.group(&workflow)).max_failures(1);
    assert_eq!(bounded(controller.run()).await.unwrap_err().kind(), ErrorKind::Failed);
    let round = ["lease taken", "lease used", "lease idle", "lease of room ended"];
    assert_eq!(cluster.diary.lines("lease"), round.repeat(2));
}

#[tokio::test]
async fn a_restart_repeats_what_was_made_from_a_lease_and_counts_faults_on() {
    let cluster = Cluster::new(&["a"]);
    let faults = FaultPlan::new().fail("write_at_desk", 1);
    let workflow = cluster.equip(Workflow::of::<write_at_desk>(), 0).faults(faults);
    let controller = Controller::with_group(cluster.client().await.group(&workflow));
    bounded(controller.max_failures(1).run()).await.unwrap();
    assert_eq!(cluster.diary.lines("lease furnished").len(), 2);
}

#[tokio::test]
async fn a_restart_keeps_what_follows_a_guard_s_no_though_a_dep_had_failed() {
    let cluster = Cluster::new(&["a"]);
    let workflow = cluster.equip(Workflow::of::<settle_up>(), 0).params::<heads>(n(0));
    let workflow = workflow.faults(FaultPlan::new().fail("mint", 1));
    let controller = Controller::with_group(cluster.client().await.group(&workflow));
    bounded(controller.max_failures(1).run()).await.unwrap();
    assert_eq!(cluster.diary.lines("settled"), ["settled None"]);
}

#[tokio::test]
async fn the_deadline_spans_restarts() {
    let cluster = Cluster::new(&["a"]);
    let workflow = cluster.equip(Workflow::of::<occupy>(), 0).params::<occupy>(n(1));
    let group = cluster.client().await.group(&workflow.deadline(Duration::from_secs(5)));
    let hour = Duration::from_secs(3600);
    let controller = Controller::with_group(group).max_failures(9).backoff(hour, hour);
    let error = bounded(controller.run()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Deadline);
}
