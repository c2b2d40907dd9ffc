//! Encryption, and `store = false`.

use std::fs;

use opweave::__private::histories;
use opweave::temporal::EncryptionKey;
use opweave::{ClientConfig, ErrorKind, Workflow, temporal};

use super::cluster::{Cluster, assert_says, bounded};
use super::stream_ops::*;

const KEY: &str = "made up for this test, and long enough";
const SECRET: &str = "swordfish";

fn passwords() -> Workflow {
    Workflow::of::<password_copy>().params::<password>(SECRET.to_owned())
}

/// Whether `bytes` hold the secret, as it is or under any layers of base64.
fn reveals(bytes: &[u8]) -> bool {
    use base64::Engine;
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let words = bytes.split(|byte| !is_digit(byte)).filter(|word| word.len() >= 12);
    let mut inner = words.filter_map(|word| base64::prelude::BASE64_STANDARD.decode(word).ok());
    bytes.windows(SECRET.len()).any(|window| window == SECRET.as_bytes())
        || inner.any(|inner| reveals(&inner))
}

#[test]
fn an_output_that_must_not_be_stored_needs_a_key() {
    let error = temporal::check(&passwords()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_says(error, "`password` has `store = false`");

    let mut config = ClientConfig::default();
    config.encryption_key = Some(EncryptionKey::new("hunter2"));
    let error = format!("{} {config:?}", config.check().unwrap_err());
    assert!(error.contains("at least 32 characters") && !error.contains("hunter2"), "{error}");
    config.encryption_key = Some(EncryptionKey::new(KEY));
    temporal::check(&passwords().with_client_config(config)).unwrap();
}

#[tokio::test]
async fn with_a_key_neither_the_history_nor_the_store_holds_a_value() {
    let mut cluster = Cluster::new(&["keyless"]);
    cluster.use_store();
    cluster.environment =
        vec![("OPWEAVE_ENCRYPTION_KEY", KEY.into()), ("RUST_LOG", "debug".into())];
    cluster.add("a", "");
    let keyless = cluster.client().await;

    // Without encryption, this test would find what it looks for.
    let open = Workflow::of::<password_copy>().provide::<password>(vec![SECRET.to_owned()]);
    let open =
        open.with_yaml("pipeline: [{ name: password, store: true }, { name: password_copy }]");
    let run = bounded(keyless.run(&open.unwrap().params::<password>(String::new()))).await.unwrap();
    assert!(reveals(&histories(&keyless, run.id()).await.unwrap().concat()));

    cluster.config.encryption_key = Some(EncryptionKey::new(KEY));
    let mut remote = cluster.start(&passwords()).await;
    let run = bounded(remote.wait()).await.unwrap();
    assert_eq!(run.output::<password_copy>().unwrap()[2], SECRET.repeat(5_000));
    assert_eq!(Vec::from_iter(remote.workers().iter().map(|worker| &worker.name)), ["a"]);
    assert!(!reveals(&histories(&keyless, run.id()).await.unwrap().concat()));
    let objects = fs::read_dir(cluster.folder.path().join("store").join(run.id())).unwrap();
    let objects = Vec::from_iter(objects.map(|object| fs::read(object.unwrap().path()).unwrap()));
    assert!(!objects.is_empty() && !objects.iter().any(|object| reveals(object)));
    assert!(!fs::read_to_string(cluster.log("a")).unwrap().contains(KEY));

    cluster.config.encryption_key = Some(EncryptionKey::new(KEY.to_uppercase()));
    let error = cluster.client().await.attach(&passwords(), run.id()).await.unwrap_err();
    assert_says(error, "its encryption key is not the run's");
}
