//! The listener and the client over real sockets, with the `zeromq` crate as an independent peer.

use std::time::Duration;

use opweave::message::SendError;
use opweave::profiler::{Control, ControlKind, Delivery, Listener};
use opweave::profiler::{Profiler, ProfilerError, ProfilerStart, ProfilerStop};
use opweave::{FaultPlan, ProfilerControlClient};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use zeromq::{PullSocket, PushSocket, Socket, SocketRecv, SocketSend, ZmqMessage};

use super::Warnings;

const ANY_PORT: &str = "tcp://127.0.0.1:0";
/// For waits that must not end by themselves.
const LONG: Duration = Duration::from_secs(3600);

struct Stage {
    listener: Listener,
    profiler: Profiler,
    _folder: TempDir,
}

impl Stage {
    fn at(endpoint: &str) -> Stage {
        let folder = TempDir::new().unwrap();
        let profiler = Profiler::new("stage", &folder);
        Stage { listener: profiler.listen(endpoint).unwrap(), profiler, _folder: folder }
    }

    fn recording(&self) -> String {
        self.profiler.recording().unwrap_or_default()
    }

    async fn until_recording(&self, id: &str) {
        let polling = async {
            while self.recording() != id {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), polling).await.expect("the message is lost");
    }

    async fn raw(&self) -> TcpStream {
        TcpStream::connect(&self.listener.endpoint()["tcp://".len()..]).await.unwrap()
    }
}

fn client(stages: &[(&str, &str)]) -> ProfilerControlClient {
    ProfilerControlClient::new(stages.iter().copied())
        .unwrap()
        .connect_timeout(LONG)
        .send_timeout(LONG)
}

#[tokio::test]
async fn a_broadcast_reaches_all_stages_or_the_named_ones() {
    let (a, b) = (Stage::at(ANY_PORT), Stage::at("tcp://localhost:*"));
    let client = client(&[("ingest", a.listener.endpoint()), ("train", b.listener.endpoint())]);
    assert!(client.broadcast_start(ProfilerStart::new("r1"), &[]).await.all_sent());
    assert_eq!([a.recording(), b.recording()], ["r1", "r1"]);

    for _ in 0..2 {
        client.start().await.unwrap();
    }
    for _ in 0..2 {
        client.close().await;
    }
    let stopped = client.broadcast_stop(ProfilerStop::any(), &["train", "ingset"]).await;
    assert_eq!(stopped.to_string(), "ingset: unknown stage; did you mean `ingest`?\ntrain: sent");
    assert!(!stopped.all_sent());
    assert_eq!([a.recording(), b.recording()], ["r1", ""]);
}

#[tokio::test]
async fn a_silent_stage_delays_no_other_and_is_given_up_at_the_connect_timeout() {
    let (live, silent) = (Stage::at(ANY_PORT), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let at = format!("tcp://{}", silent.local_addr().unwrap());
    let client = client(&[("a_silent", &at), ("live", live.listener.endpoint())]);
    tokio::select! {
        done = client.broadcast_start(ProfilerStart::new("r1"), &[]) => panic!("{done}"),
        () = live.until_recording("r1") => {}
    }
    let client = client.connect_timeout(Duration::from_millis(30));
    let stopped = client.broadcast_stop(ProfilerStop::any(), &["a_silent"]).await;
    assert_eq!(stopped.to_string(), format!("a_silent: unreachable: {at}: no answer in 30ms"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_restarted_stage_is_reached_again() {
    let folder = TempDir::new().unwrap();
    for endpoint in [ANY_PORT, &format!("ipc://{}/stage.sock", folder.path().display())] {
        let stage = Stage::at(endpoint);
        let endpoint = stage.listener.endpoint().to_owned();
        let client = client(&[("s", &endpoint)]).retries(0);
        assert!(client.broadcast_start(ProfilerStart::new("r1"), &[]).await.all_sent());
        drop(stage);
        let stage = Stage::at(&endpoint);
        assert!(client.broadcast_start(ProfilerStart::new("r2"), &[]).await.all_sent());
        assert_eq!(stage.recording(), "r2");
    }
    let gone = client(&[("s", &format!("ipc://{}/stage.sock", folder.path().display()))]);
    let stopped = gone.broadcast_stop(ProfilerStop::any(), &[]).await;
    assert!(
        matches!(stopped.stage("s"), Some(Delivery::Unreachable { tries: 6, .. })),
        "{stopped}"
    );
}

async fn receive(socket: &mut PullSocket) -> Control {
    Control::decode(socket.recv().await.unwrap().get(0).unwrap()).unwrap()
}

#[tokio::test]
async fn after_three_failed_sends_a_start_arrives_once_on_the_fourth_try() {
    let mut peer = PullSocket::new();
    let endpoint = peer.bind(ANY_PORT).await.unwrap().to_string();
    let plan = FaultPlan::new().fail_messages([ControlKind::ProfilerStart], 3);
    let client = client(&[("s", &endpoint)]).faults(&plan).unwrap();

    let started = client.broadcast_start(ProfilerStart::new("r1"), &[]).await;
    assert!(matches!(started.stage("s"), Some(Delivery::Sent { tries: 4, .. })), "{started}");
    let never = client.clone().retries(2).broadcast_start(ProfilerStart::new("r2"), &[]).await;
    assert!(matches!(
        never.stage("s"),
        Some(Delivery::Unreachable { tries: 3, cause: SendError::Injected { .. }, .. })
    ));
    assert_eq!(client.broadcast_stop(ProfilerStop::any(), &[]).await.to_string(), "s: sent");

    assert_eq!(receive(&mut peer).await, ProfilerStart::new("r1").into());
    assert_eq!(receive(&mut peer).await, ProfilerStop::any().into());
}

#[tokio::test]
async fn a_delayed_message_that_timed_out_is_not_retried_and_still_arrives() {
    let stage = Stage::at(ANY_PORT);
    let plan = FaultPlan::new().delay_messages("profiler_start", Duration::from_millis(50));
    let client = client(&[("s", stage.listener.endpoint())])
        .send_timeout(Duration::ZERO)
        .faults(&plan)
        .unwrap();
    let started = client.broadcast_start(ProfilerStart::new("late"), &[]).await;
    assert!(matches!(
        started.stage("s"),
        Some(Delivery::Unreachable { tries: 1, cause: SendError::Timeout(_), .. })
    ));
    stage.until_recording("late").await;
}

#[tokio::test]
async fn bad_messages_are_logged_and_the_same_connection_is_served_on() {
    let (warnings, _log) = Warnings::capture();
    let stage = Stage::at(ANY_PORT);
    let mut peer = PushSocket::new();
    peer.connect(stage.listener.endpoint()).await.unwrap();
    let start = |id| Control::from(ProfilerStart::new(id)).encode();
    let mut multipart = ZmqMessage::from(start("first part"));
    multipart.push_back(start("second part").into());
    let bad = [
        (b"garbage".to_vec().into(), "must be a MessagePack map"),
        (b"\x81\xa4type\xa6reboot".to_vec().into(), "unknown message kind `reboot`"),
        (vec![0; (1 << 20) + 1].into(), "a frame of 1048577 bytes; the limit is 1048576"),
        (multipart, "several frames"),
        (start("nul\0").into(), "cannot start"),
    ];
    for (message, _) in &bad {
        peer.send(message.clone()).await.unwrap();
    }
    peer.send(start("good").into()).await.unwrap();
    stage.until_recording("good").await;
    assert_eq!(bad.map(|(_, warning)| warnings.count(warning)), [1; 5]);
}

#[tokio::test]
async fn bad_connections_do_not_stop_the_listener() {
    let (warnings, _log) = Warnings::capture();
    let stage = Stage::at(ANY_PORT);
    let mut handshake = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x00NULL".to_vec();
    handshake.resize(64, 0);
    handshake.extend(b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PUSH");
    let exabytes = [&handshake[..], b"\x02\x40\0\0\0\0\0\0\0"].concat();
    let wrong_socket = [&handshake[..handshake.len() - 4], b"PAIR"].concat();
    for (bytes, warning) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "does not speak ZeroMQ"),
        (&exabytes, "a frame of 4611686018427387904 bytes"),
        (&wrong_socket, "not a PUSH socket"),
    ] {
        let mut stream = stage.raw().await;
        stream.write_all(bytes).await.unwrap();
        let _ = stream.shutdown().await;
        let _ = stream.read_to_end(&mut Vec::new()).await;
        // One thread serves all connections, so by this pong it has logged the last one.
        let client = client(&[("s", stage.listener.endpoint())]);
        assert!(client.broadcast_stop(ProfilerStop::any(), &[]).await.all_sent());
        assert_eq!(warnings.count(warning), 1, "{warning}");
    }

    let mut idle = Vec::new();
    for _ in 0..80 {
        idle.push(stage.raw().await);
    }
    let client = client(&[("s", stage.listener.endpoint())]);
    assert!(client.broadcast_start(ProfilerStart::new("r1"), &[]).await.all_sent());
    assert!(warnings.count("closed the oldest") > 0);
}

#[test]
fn endpoints_that_are_malformed_or_open_to_others_are_refused() {
    let profiler = Profiler::new("stage", "unused");
    for open in ["tcp://0.0.0.0:0", "tcp://*:0", "tcp://[::]:0"] {
        assert!(matches!(profiler.listen(open), Err(ProfilerError::NotLoopback { .. })), "{open}");
    }
    for bad in [
        "127.0.0.1:1",
        "udp://127.0.0.1:1",
        "tcp://127.0.0.1",
        "tcp://:1",
        "tcp://127.0.0.1:70000",
        "ipc://",
        "ipc://@x",
    ] {
        assert!(matches!(profiler.listen(bad), Err(ProfilerError::BadEndpoint { .. })), "{bad}");
    }
    assert!(ProfilerControlClient::new([("s", ANY_PORT)]).is_err());
    let twice =
        ProfilerControlClient::new([("s", "tcp://127.0.0.1:1"), ("s", "tcp://127.0.0.1:2")]);
    assert!(matches!(twice, Err(ProfilerError::DuplicateStage { .. })));
}

#[cfg(unix)]
#[test]
fn a_socket_file_is_private_and_replaces_only_a_dead_one() {
    use std::os::unix::{fs::PermissionsExt, net::UnixListener};

    let folder = TempDir::new().unwrap();
    let path = folder.path().join("stage.sock");
    let (profiler, endpoint) =
        (Profiler::new("stage", "unused"), format!("ipc://{}", path.display()));
    drop(UnixListener::bind(&path).unwrap());
    let listener = profiler.listen(&endpoint).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(
        profiler.listen(&endpoint).unwrap_err().to_string().contains("another process listens")
    );
    drop(listener);
    assert!(!path.exists());

    std::fs::write(&path, "kept").unwrap();
    assert!(profiler.listen(&endpoint).unwrap_err().to_string().contains("not a socket"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "kept");
}
