//! Just enough of S3, on loopback: objects are put and got, and every listing is empty.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub(super) struct MockS3 {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl MockS3 {
    pub(super) fn start() -> MockS3 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let s3 = MockS3 { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = Arc::clone(&s3.requests);
        thread::spawn(move || {
            let mut objects = HashMap::new();
            for stream in listener.incoming().flatten() {
                let _ = serve(&stream, &mut objects, &requests);
            }
        });
        s3
    }

    /// Explicit credentials and this endpoint, so that a client asks nobody else.
    pub(super) fn environment(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_ACCESS_KEY_ID", "test-id".into()),
            ("AWS_SECRET_ACCESS_KEY", "test-secret".into()),
            ("NO_PROXY", "127.0.0.1".into()),
        ]
    }

    /// `METHOD path` of each signed request so far.
    pub(super) fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(
    mut stream: &TcpStream,
    objects: &mut HashMap<String, Vec<u8>>,
    requests: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some([method, path, _]) =
        head.first().and_then(|line| <[_; 3]>::try_from(Vec::from_iter(line.split(' '))).ok())
    else {
        return Ok(());
    };
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    if header("authorization: AWS4-HMAC-SHA256 Credential=test-id/").is_some() {
        requests.lock().unwrap().push(format!("{method} {path}"));
    }
    let answer: &[u8] = if method == "PUT" {
        objects.insert(path.to_owned(), body);
        b""
    } else {
        objects.get(path).map_or(b"<ListBucketResult></ListBucketResult>", Vec::as_slice)
    };
    let length = answer.len();
    write!(
        stream,
        "HTTP/1.1 200 OK\r\netag: \"1\"\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    )?;
    stream.write_all(answer)
}
