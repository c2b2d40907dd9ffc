//! Workers, clients and the server go away in mid-run.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use opweave::temporal::TemporalError;
use opweave::{FaultPlan, Workflow};

use super::cluster::{Cluster, assert_says, bounded};
use super::ops::*;
use super::server::{Process, Server, free_port};

fn two_single_slots(mut cluster: Cluster) -> Cluster {
    cluster.add("a", "--slots 1");
    cluster.add("b", "--slots 1");
    cluster.config.heartbeat_timeout = Duration::from_secs(3);
    cluster
}

fn signal(name: &str, process: &Process) {
    let status =
        Command::new("sh").args(["-c", &format!("kill -{name} {}", process.0.id())]).status();
    assert!(status.unwrap().success());
}

#[tokio::test]
async fn a_killed_worker_is_banned_and_the_other_finishes() {
    let mut cluster = two_single_slots(Cluster::new(&[]));
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 4)).await;
    bounded(cluster.diary.until("held", 2)).await;
    cluster.workers.remove("a");
    cluster.diary.write("go");

    let result = bounded(run.wait()).await.unwrap();
    assert_eq!(result.output::<held_sum>().unwrap(), &6);
    assert_eq!(result.report().node("held").unwrap().attempts(), 4, "a redelivery is no retry");
    assert_eq!(cluster.diary.lines("held b").len(), 4);
    let [a, b] = run.workers() else { panic!("{:?}", run.workers()) };
    assert!(a.lost > 0 && a.bans > 0 && b.bans == 0, "{a:?} {b:?}");
}

#[tokio::test]
async fn a_lost_attempt_fails_when_max_retries_allows_no_redelivery() {
    let mut cluster = two_single_slots(Cluster::new(&[]));
    cluster.config.max_retries = Some(0);
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 2)).await;
    bounded(cluster.diary.until("held", 2)).await;
    cluster.workers.remove("a");
    cluster.diary.write("go");
    assert_says(bounded(run.wait()).await.unwrap_err(), "lost 1 time, last by the worker `a`");
}

#[tokio::test]
async fn a_terminated_worker_finishes_its_attempt_and_takes_no_other() {
    let mut cluster = two_single_slots(Cluster::new(&[]));
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 6)).await;
    bounded(cluster.diary.until("held", 2)).await;
    signal("TERM", &cluster.workers["a"]);
    cluster.until_logged("a", "draining").await;
    cluster.diary.write("go");

    assert_eq!(bounded(run.wait()).await.unwrap().output::<held_sum>().unwrap(), &15);
    assert_eq!((cluster.diary.lines("held a").len(), cluster.diary.lines("held b").len()), (1, 5));
    assert!(cluster.workers.get_mut("a").unwrap().0.wait().unwrap().success());
}

#[tokio::test]
async fn a_run_outlives_its_killed_client_and_a_new_one_gets_the_result() {
    let cluster = Cluster::new(&["a"]);
    let mut command = cluster.command("run held_sum --set numerals.n=4");
    let mut client = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(client.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let id = lines
        .find_map(|line| Some(line.split_once("--attach ")?.1.trim_end_matches('`').to_owned()))
        .unwrap();
    bounded(cluster.diary.until("held", 4)).await;
    client.kill();
    cluster.diary.write("go");
    bounded(cluster.diary.until("summed", 1)).await;

    let output = cluster.command(&format!("run held_sum --json --attach {id}")).output().unwrap();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &json["ok"], &json["run_id"]),
        (Some(0), &true.into(), &id.as_str().into())
    );

    let client = cluster.client().await;
    let mut run = client.attach(&cluster.equip(Workflow::of::<held_sum>(), 0), &id).await.unwrap();
    assert_eq!(bounded(run.wait()).await.unwrap().output::<held_sum>().unwrap(), &6);
    assert_says(client.attach(&Workflow::of::<steady>(), &id).await.unwrap_err(), "has the nodes");
    assert_says(
        client.attach(&Workflow::of::<steady>(), "nope").await.unwrap_err(),
        "no run `nope`",
    );
}

#[tokio::test]
async fn an_interrupted_client_cancels_its_run_which_cleans_up() {
    let cluster = Cluster::new(&["a"]);
    let mut client = Process(cluster.command("run occupy").stderr(Stdio::null()).spawn().unwrap());
    bounded(cluster.diary.until("lease used", 1)).await;
    signal("INT", &client);
    assert_eq!(client.0.wait().unwrap().code(), Some(130));
    assert_eq!(cluster.diary.lines("lease of"), ["lease of room ended"]);
}

#[tokio::test]
async fn a_run_survives_a_restart_of_the_server() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let database = folder.path().join("temporal.db");
    let server = Server::start(port, Some(&database));
    let cluster = two_single_slots(Cluster::at(&server.address()));
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 4)).await;
    bounded(cluster.diary.until("held", 2)).await;
    drop(server);
    cluster.diary.write("go");
    let _server = Server::start(port, Some(&database));
    assert_eq!(bounded(run.wait()).await.unwrap().output::<held_sum>().unwrap(), &6);
}

#[tokio::test]
async fn an_outage_of_the_server_beyond_the_heartbeat_timeout_repeats_no_attempt() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let database = folder.path().join("temporal.db");
    let server = Server::start(port, Some(&database));
    let mut cluster = two_single_slots(Cluster::at(&server.address()));
    (cluster.config.heartbeat_timeout, cluster.config.max_retries) =
        (Duration::from_secs(10), Some(0));
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 2)).await;
    bounded(cluster.diary.until("held", 2)).await;
    drop(server);
    tokio::time::sleep(Duration::from_secs(12)).await;
    let _server = Server::start(port, Some(&database));
    bounded(async {
        while !cluster.ask(&format!("workflow show -w {}", run.id())).contains("TaskTimedOut") {
            tokio::time::sleep(20 * POLL).await;
        }
    })
    .await;
    cluster.diary.write("go");
    assert_eq!(bounded(run.wait()).await.unwrap().output::<held_sum>().unwrap(), &1);
    assert_eq!(cluster.diary.lines("held").len(), 2);
}

#[tokio::test]
async fn a_client_says_so_when_every_worker_is_gone_and_the_run_goes_on_later() {
    let mut cluster = Cluster::new(&["a"]);
    cluster.config.heartbeat_timeout = Duration::from_secs(2);
    let workflow = cluster.equip(Workflow::of::<held_sum>(), 2);
    let id = cluster.start(&workflow).await.id().to_owned();
    bounded(cluster.diary.until("held", 2)).await;
    cluster.workers.clear();

    let patient = cluster.client().await;
    cluster.config.startup_timeout = Duration::from_millis(100);
    let mut run = cluster.client().await.attach(&workflow, &id).await.unwrap();
    let error = bounded(run.wait()).await.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(TemporalError::LostContact { .. })), "{error}");

    cluster.add("late", "");
    cluster.diary.write("go");
    let mut run = patient.attach(&workflow, &id).await.unwrap();
    assert_eq!(bounded(run.wait()).await.unwrap().output::<held_sum>().unwrap(), &1);
}

#[tokio::test]
async fn injected_message_failures_are_redelivered_without_a_second_attempt() {
    let mut cluster = Cluster::new(&["a"]);
    cluster.config.min_backoff = Duration::from_millis(1);
    let faults = FaultPlan::new().fail_messages(["dispatch", "result", "ping"], 2);
    let mut run = cluster.start(&cluster.equip(Workflow::of::<hare>(), 0).faults(faults)).await;
    bounded(run.wait()).await.unwrap();
    assert_eq!((run.workers()[0].lost, cluster.diary.lines("hare").len()), (4, 1));
}

#[tokio::test]
async fn a_dispatch_that_is_delayed_beyond_the_timeout_is_lost_but_still_delivered() {
    let mut cluster = Cluster::new(&["a"]);
    (cluster.config.heartbeat_timeout, cluster.config.max_retries) =
        (Duration::from_secs(2), Some(0));
    let faults = FaultPlan::new().delay_messages("dispatch", Duration::from_secs(5));
    let workflow = cluster.equip(Workflow::of::<hare>(), 0).faults(faults);
    assert_says(cluster.run(&workflow).await.unwrap_err(), "it was silent for 2s");
    bounded(cluster.diary.until("hare", 1)).await;
}

#[tokio::test]
async fn a_successor_of_the_same_name_takes_over_while_the_old_worker_drains() {
    let mut cluster = Cluster::new(&[]);
    cluster.add("a", "--slots 1");
    let mut run = cluster.start(&cluster.equip(Workflow::of::<held_sum>(), 3)).await;
    bounded(cluster.diary.until("held", 1)).await;
    let mut old = cluster.workers.remove("a").unwrap();
    signal("TERM", &old);
    cluster.until_logged("a", "draining").await;
    cluster.add("a", "--slots 1");
    cluster.until_logged("a", "serves").await;
    cluster.diary.write("go");

    assert_eq!(bounded(run.wait()).await.unwrap().output::<held_sum>().unwrap(), &3);
    assert_eq!(cluster.diary.lines("held").len(), 3, "nothing ran twice");
    assert!(old.0.wait().unwrap().success());
}

#[tokio::test]
async fn an_abandoned_attempt_frees_its_slot_for_the_next_run() {
    let mut cluster = Cluster::new(&[]);
    cluster.add("a", "--slots 1");
    cluster.run(&Workflow::of::<deaf>().grace(Duration::from_millis(100))).await.unwrap_err();
    // Well below the minute after which a worker forgets a job that nobody asks about.
    cluster.run(&Workflow::of::<steady>().deadline(Duration::from_secs(40))).await.unwrap();
}

#[test]
fn a_detached_client_prints_the_id_of_a_run_that_goes_on() {
    let cluster = Cluster::new(&["a"]);
    let started = cluster.command("run held_sum --set numerals.n=1 --detach").output().unwrap();
    assert!(started.status.success());
    cluster.diary.write("go");
    let id = String::from_utf8(started.stdout).unwrap();
    let attached = cluster.command(&format!("run held_sum --attach {id}")).output().unwrap();
    assert_says(String::from_utf8_lossy(&attached.stderr), "worker a: 3 attempts");
}
