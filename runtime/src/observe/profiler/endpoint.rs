//! ZeroMQ's `tcp://` and `ipc://` addresses.

use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;

use tokio::net::TcpStream;

use super::ProfilerError;
use super::zmtp::Stream;

#[derive(Debug, Clone)]
pub(super) enum Endpoint {
    /// The host is a name, an address without brackets, or `*`. Port 0 is any free one.
    Tcp {
        host: String,
        port: u16,
    },
    Ipc(PathBuf),
}

impl Endpoint {
    pub(super) fn parse(text: &str) -> Result<Self, ProfilerError> {
        let bad = |cause| ProfilerError::BadEndpoint { endpoint: text.to_owned(), cause };
        match text.split_once("://") {
            Some(("tcp", address)) => {
                let (host, port) = address.rsplit_once(':').ok_or_else(|| bad("it has no port"))?;
                let port = if port == "*" { Ok(0) } else { port.parse() };
                let port = port.map_err(|_| bad("its port is not a number up to 65535"))?;
                match host.trim_start_matches('[').trim_end_matches(']') {
                    "" => Err(bad("it has no host")),
                    host => Ok(Self::Tcp { host: host.to_owned(), port }),
                }
            }
            Some(("ipc", _)) if cfg!(not(unix)) => Err(bad("this system has no socket files")),
            Some(("ipc", "" | "*")) => Err(bad("it has no path")),
            Some(("ipc", path)) if path.starts_with('@') => {
                Err(bad("an abstract socket cannot be kept from other users"))
            }
            Some(("ipc", path)) => Ok(Self::Ipc(path.into())),
            _ => Err(bad("it starts with neither `tcp://` nor `ipc://`")),
        }
    }

    /// As [`parse`](Self::parse), without the wildcards that only a listener can use.
    pub(super) fn parse_peer(text: &str) -> Result<Self, ProfilerError> {
        match Self::parse(text)? {
            Self::Tcp { host, port } if host == "*" || port == 0 => {
                let cause = "a client needs the stage's real host and port";
                Err(ProfilerError::BadEndpoint { endpoint: text.to_owned(), cause })
            }
            endpoint => Ok(endpoint),
        }
    }

    pub(super) async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Tcp { host, port } => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            #[cfg(unix)]
            Self::Ipc(path) => Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
            #[cfg(not(unix))]
            Self::Ipc(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "tcp://[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "tcp://{host}:{port}"),
            Self::Ipc(path) => write!(f, "ipc://{}", path.display()),
        }
    }
}
