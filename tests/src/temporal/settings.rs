//! The client's configuration, from code, files, flags and the environment.

use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use opweave::temporal::{ApiKey, Client, ShowRoute};
use opweave::{ClientConfig, ErrorKind, Workflow};

use super::cluster::{Cluster, assert_says};
use super::ops::POLL;
use super::server::free_port;

fn from_file(client: &str) -> Result<ClientConfig, opweave::Error> {
    Workflow::from_yaml(format!("client: {client}\npipeline: [{{ name: steady }}]"))?
        .client_config()
}

#[test]
fn the_defaults_are_those_of_petals() {
    let config = ClientConfig::default();
    let durations = [
        config.startup_timeout,
        config.connect_timeout,
        config.request_timeout,
        config.update_period,
        config.min_backoff,
        config.max_backoff,
        config.ban_timeout,
        config.ping_timeout,
    ];
    assert_eq!(durations.map(|duration| duration.as_secs()), [60, 5, 180, 60, 1, 60, 15, 2]);
    assert_eq!(
        (config.max_pinged, config.max_retries, config.use_server_to_server),
        (3, None, true)
    );
    assert_eq!(
        (config.show_route, &config.initial_peers[0][..]),
        (ShowRoute::OnReroute, "127.0.0.1:7233")
    );
    assert!(config.queue_prefix.starts_with("integration"), "{}", config.queue_prefix);
}

#[test]
fn a_file_may_use_either_spelling() {
    let ours = from_file(
        "{ queue_prefix: kg, startup_timeout: 90s, required_label: gpu, show_route: always }",
    );
    let petals = from_file(
        "{ dht_prefix: kg, daemon_startup_timeout: 90, active_adapter: gpu, show_route: true }",
    );
    let config = ours.unwrap();
    assert_eq!(config, petals.unwrap());
    assert_eq!(
        (config.startup_timeout, config.show_route),
        (Duration::from_secs(90), ShowRoute::Always)
    );
    assert_eq!((&config.queue_prefix[..], config.required_label.as_deref()), ("kg", Some("gpu")));
}

#[test]
fn a_bad_file_is_refused_with_the_place_and_the_fix() {
    assert_says(from_file("{ ban_timout: 3 }").unwrap_err(), "did you mean `ban_timeout`");
    assert_says(from_file("{ max_retries: -1 }").unwrap_err(), ":1:");
    assert_says(from_file("{ allowed_servers: [] }").unwrap_err(), "allows nobody");
    let error = from_file("{ api_key: hunter2 }").unwrap_err().to_string();
    assert!(error.contains("TEMPORAL_API_KEY") && !error.contains("hunter2"), "{error}");
}

#[test]
fn every_bad_setting_is_listed() {
    let mut config = ClientConfig::new("ftp://host");
    config.initial_peers.push("user:hunter2@host".into());
    config.blocked_servers.push("two words".into());
    config.store = Some("gs://bucket".into());
    config.ping_timeout = Duration::ZERO;
    let error = config.check().unwrap_err();
    assert_eq!((error.kind(), error.problems().len()), (ErrorKind::Invalid, 5), "{error}");
    assert!(!error.to_string().contains("hunter2"));
}

#[test]
fn max_retries_comes_from_the_environment() {
    let cluster = Cluster::new(&["a"]);
    let faults = "messages_to_fail: [dispatch]\nnum_fail_sends: 1\n";
    fs::write(cluster.folder.path().join("faults.yaml"), faults).unwrap();
    for (value, status, says) in
        [("0", 1, "`max_retries`"), ("1", 0, "is rerouted"), ("lots", 2, "a count")]
    {
        let mut command = cluster.command("run steady --faults faults.yaml");
        let output = command.env("OPWEAVE_MAX_RETRIES", value).output().unwrap();
        assert_says(String::from_utf8_lossy(&output.stderr), says);
        assert_eq!(output.status.code(), Some(status));
    }
}

#[tokio::test]
async fn the_api_key_is_never_shown() {
    let mut cluster = Cluster::new(&[]);
    let address = &mut cluster.config.initial_peers[0];
    address.insert_str(0, "http://");
    cluster.config.api_key = Some(ApiKey::new("hunter2\n"));
    let client = Client::connect(cluster.config.clone()).await.unwrap();
    assert!(!format!("{client:?}").contains("hunter2"));

    cluster.environment =
        vec![("TEMPORAL_API_KEY", "hunter2".into()), ("RUST_LOG", "trace".into())];
    cluster.add("a", "");
    let output = cluster.command("run steady").output().unwrap();
    assert!(output.status.success());
    let log = fs::read(cluster.log("a")).unwrap();
    assert!(!String::from_utf8_lossy(&[log, output.stderr].concat()).contains("hunter2"));
}

#[tokio::test]
async fn a_key_turns_tls_on_unless_the_address_says_http() {
    use tokio::io::AsyncReadExt;

    for (scheme, first_byte) in [("", 0x16), ("http://", b'P')] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = ClientConfig::new(format!("{scheme}{}", listener.local_addr().unwrap()));
        config.api_key = Some(ApiKey::new("hunter2"));
        let connecting = tokio::spawn(Client::connect(config));
        let (mut stream, _) = super::cluster::bounded(listener.accept()).await.unwrap();
        assert_eq!(
            stream.read_u8().await.unwrap(),
            first_byte,
            "a TLS handshake, or HTTP/2's preface"
        );
        connecting.abort();
    }
}

#[test]
fn the_command_line_says_when_there_is_no_server() {
    let cluster = Cluster::at(&format!("127.0.0.1:{}", free_port()));
    for words in ["run steady", "worker --name a"] {
        let output = cluster.command(words).output().unwrap();
        assert_says(String::from_utf8_lossy(&output.stderr), "cannot reach Temporal");
        assert_eq!(output.status.code(), Some(1));
    }
    assert_eq!(cluster.command("worker --name a/b").output().unwrap().status.code(), Some(2));
}

#[test]
fn a_worker_records_a_profile_when_it_is_told_to() {
    let mut cluster = Cluster::new(&[]);
    let endpoint = format!("ipc://{}/control", cluster.folder.path().display());
    cluster.add("a", &format!("--control {endpoint} --stage a"));
    let log = cluster.log("a");
    let tell = |words: &str, answer| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_integration"));
        command.args(words.split(' ')).args(["--endpoint", &format!("a={endpoint}")]);
        assert!(command.output().unwrap().status.success());
        (0..6000).find_map(|_| {
            std::thread::sleep(POLL);
            Some(
                fs::read_to_string(&log)
                    .unwrap()
                    .split_once(answer)?
                    .1
                    .split_once('\n')?
                    .0
                    .to_owned(),
            )
        })
    };
    assert!(cluster.command("run steady").output().unwrap().status.success());
    tell("profile start", "recording ").unwrap();
    assert!(cluster.command("run hare").output().unwrap().status.success());
    let path = cluster.folder.path().join(tell("profile stop", "wrote ").unwrap());
    let trace =
        io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(path).unwrap())).unwrap();
    assert!(trace.contains("\"hare\"") && !trace.contains("steady"), "{trace}");
}
