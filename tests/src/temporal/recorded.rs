//! Histories that were recorded under today's queue names, which this build must still replay.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::{env, fs};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use opweave::__private::{histories, queue_of, replay};
use opweave::{Pool, Workflow};

use super::cluster::{Cluster, n};
use super::ops::*;
use super::stream_ops::*;

/// Streams, costs, retries, failures and a cleanup, over several histories.
async fn record() -> Vec<u8> {
    let mut cluster = Cluster::new(&["a", "b"]);
    cluster.config.max_history_events = 150;
    let workflow = Workflow::of::<(anthology, regathered, bought, rebuffed, fickle, occupy)>();
    let workflow = workflow.pool("till", Pool::new().size(2).budget("coins", 1_000));
    let workflow = cluster.equip(workflow, 4).params::<verse>(n(12)).params::<occupy>(n(1));
    let error = cluster.run(&workflow).await.unwrap_err();
    let all = histories(&cluster.client().await, error.report().unwrap().run_id()).await.unwrap();
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(&all.join(&0)).unwrap();
    packed.finish().unwrap()
}

#[tokio::test]
async fn this_build_replays_what_others_on_its_queues_have_recorded() {
    let format = queue_of("").rsplit_once('-').unwrap().1.to_owned();
    let path =
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("src/temporal/format{format}.gz"));
    if env::var_os("OPWEAVE_RECORD").is_some() {
        fs::write(&path, record().await).unwrap();
    }
    let advice = "a run's state or decisions have changed: raise `FORMAT` in temporal/wire.rs, unless \
                  no release has it yet, and run this test with OPWEAVE_RECORD=1";
    let mut all = Vec::new();
    GzDecoder::new(fs::File::open(path).expect(advice)).read_to_end(&mut all).unwrap();
    assert!(all.split(|&byte| byte == 0).count() > 1);
    all.split(|&byte| byte == 0).for_each(|history| replay(history).expect(advice));
}
