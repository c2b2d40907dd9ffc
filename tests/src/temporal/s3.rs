//! A real S3 server, SeaweedFS, on loopback.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use super::cluster::{Cluster, bounded};
use super::ops::POLL;
use super::server::{Process, free_port};

const CREDENTIALS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test-id"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];

/// Returns once it has the bucket.
async fn start_s3(folder: &Path, ports: [u16; 8]) -> Process {
    let mut command = Command::new(std::env::var("WEED").unwrap_or_else(|_| "weed".into()));
    command.args(["server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"]);
    command.args(["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]);
    command.args(["-master.volumeSizeLimitMB=256", "-volume.max=32", "-dir=."]);
    command.args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
    for (part, ports) in ["s3", "master", "volume", "filer"].iter().zip(ports.chunks(2)) {
        command.args([
            format!("-{part}.port={}", ports[0]),
            format!("-{part}.port.grpc={}", ports[1]),
        ]);
    }
    command.current_dir(folder).envs(CREDENTIALS);
    let server = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let server = Process(server.expect("`.ci/external` installs SeaweedFS"));
    let make_bucket = || {
        TcpStream::connect(("127.0.0.1", ports[0])).ok()?;
        // A bucket is a folder of the filer, which asks for no signature.
        let mut stream = TcpStream::connect(("127.0.0.1", ports[6])).ok()?;
        let request = "POST /buckets/bucket/ HTTP/1.0\r\ncontent-length: 0\r\n\r\n";
        stream.write_all(request.as_bytes()).ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        matches!(answer.split(' ').nth(1)?, "201" | "409").then_some(())
    };
    bounded(async {
        while make_bucket().is_none() {
            tokio::time::sleep(10 * POLL).await;
        }
    })
    .await;
    server
}

#[tokio::test]
async fn half_a_gigabyte_and_a_stream_pass_through_s3_though_it_restarts() {
    let (data, ports) = (tempfile::tempdir().unwrap(), [(); 8].map(|()| free_port()));
    let s3 = start_s3(data.path(), ports).await;
    let mut cluster = Cluster::new(&[]);
    cluster.environment = vec![
        ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", ports[0])),
        ("AWS_ALLOW_HTTP", "True".into()),
        ("NO_PROXY", "127.0.0.1".into()),
    ];
    cluster.environment.extend(CREDENTIALS.map(|(name, value)| (name, value.to_owned())));
    cluster.add("a", "");
    let words = "run freight_checked roll --set freight.n=500000000 --set bale.items=300 \
                 --set bale.bytes=20000 --store s3://bucket/some/prefix --client startup_timeout=100s";
    let mut client = Process(cluster.command(words).spawn().unwrap());
    bounded(cluster.diary.until("freight made", 1)).await;
    bounded(cluster.diary.until("read 300 items", 1)).await;
    drop(s3);
    cluster.diary.write("store is down");
    cluster.until_logged("a", "trying again").await;
    let _s3 = start_s3(data.path(), ports).await;

    assert_eq!(bounded(cluster.diary.until("arrived", 1)).await, ["arrived 500000"]);
    assert!(client.0.wait().unwrap().success());
    assert_eq!(cluster.diary.lines("freight made").len(), 1, "finished work is kept");
}
