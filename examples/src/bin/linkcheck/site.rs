//! A small site on loopback that misbehaves in the usual ways. It links only to itself.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;

/// How often each path was asked for.
type Visits = Mutex<HashMap<String, u32>>;

/// Starts to serve on first use, and ends with the runtime.
#[derive(Default)]
pub(crate) struct Site(OnceCell<SocketAddr>);

impl Site {
    pub(crate) async fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}/", self.0.get_or_try_init(serve).await?))
    }
}

async fn serve() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let visits = Arc::<Visits>::default();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, visits.clone()));
        }
    });
    Ok(address)
}

async fn answer(mut stream: TcpStream, visits: Arc<Visits>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(8192)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
    let path = request.split(' ').nth(1).unwrap_or("/");
    let visit = {
        let mut visits = visits.lock().unwrap_or_else(PoisonError::into_inner);
        *visits.entry(path.to_owned()).and_modify(|count| *count += 1).or_insert(1)
    };

    // A different delay for each page, as over a real network.
    let scatter = path.bytes().fold(0, |sum, byte| (sum * 31 + u64::from(byte) * 37) % 120);
    tokio::time::sleep(Duration::from_millis(30 + scatter)).await;

    let anchors =
        |paths: &str| paths.split(' ').map(|p| format!("<a href={p}>{p}</a>\n")).collect();
    let (head, body): (&str, String) = match (path, visit) {
        ("/", _) => ("200 OK", anchors("guide/ blog/ status/")),
        ("/guide/", _) => ("200 OK", anchors("/ install moved#top removed")),
        ("/blog/", 1) => ("502 Bad Gateway", String::new()),
        ("/blog/", _) => ("200 OK", (1..=60).map(|n| anchors(&format!("post-{n}"))).collect()),
        ("/status/", _) => ("200 OK", anchors("busy limited slow dropped down")),
        ("/guide/moved", _) => ("301 Moved Permanently\r\nlocation: install", String::new()),
        ("/guide/removed", _) => ("404 Not Found", String::new()),
        ("/status/busy", 1 | 2) => ("503 Service Unavailable", String::new()),
        ("/status/limited", 1) => ("429 Too Many Requests\r\nretry-after: 1", String::new()),
        ("/status/down", _) => ("500 Internal Server Error", String::new()),
        ("/status/dropped", 1) => return Ok(()),
        // Says nothing until the client gives up.
        ("/status/slow", 1) => return stream.read_u8().await.map(drop),
        _ => ("200 OK", String::new()),
    };
    let headers = format!("content-type: text/html\r\ncontent-length: {}", body.len());
    let response = format!("HTTP/1.1 {head}\r\n{headers}\r\nconnection: close\r\n\r\n{body}");
    stream.write_all(response.as_bytes()).await
}
