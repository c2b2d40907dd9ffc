//! Binding an endpoint so that strangers cannot reach it: the protocol has no authentication.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use tokio::net::TcpListener;

use super::ProfilerError;
use super::endpoint::Endpoint;
use super::zmtp::Stream;

/// Who may connect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Loopback, or the owner of the socket file.
    Private,
    Public,
}

pub(super) enum Socket {
    Tcp(TcpListener),
    #[cfg(unix)]
    Ipc(file::SocketFile),
}

impl Socket {
    /// The socket, and its endpoint without wildcards. Needs the context of a tokio runtime.
    pub(super) fn bind(
        endpoint: &Endpoint,
        access: Access,
    ) -> Result<(Self, Endpoint), ProfilerError> {
        let failed = |cause| ProfilerError::Listen { endpoint: endpoint.to_string(), cause };
        match endpoint {
            Endpoint::Tcp { host, port } => {
                let host = if host == "*" { "0.0.0.0" } else { host };
                let mut addresses: Vec<_> =
                    (host, *port).to_socket_addrs().map_err(failed)?.collect();
                if access == Access::Private && !addresses.iter().all(|at| at.ip().is_loopback()) {
                    return Err(ProfilerError::NotLoopback { endpoint: endpoint.to_string() });
                }
                // A libzmq client reaches for IPv4 alone, unless told otherwise.
                addresses.sort_by_key(SocketAddr::is_ipv6);
                bind_tcp(&addresses).map_err(failed)
            }
            #[cfg(unix)]
            Endpoint::Ipc(path) => {
                let file = file::SocketFile::bind(path, access).map_err(failed)?;
                Ok((Self::Ipc(file), endpoint.clone()))
            }
            #[cfg(not(unix))]
            Endpoint::Ipc(_) => Err(failed(io::ErrorKind::Unsupported.into())),
        }
    }

    pub(super) async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
            #[cfg(unix)]
            Self::Ipc(file) => Ok(Box::new(file.listener.accept().await?.0)),
        }
    }
}

fn bind_tcp(addresses: &[SocketAddr]) -> io::Result<(Socket, Endpoint)> {
    let listener = std::net::TcpListener::bind(addresses)?;
    listener.set_nonblocking(true)?;
    let at = listener.local_addr()?;
    let endpoint = Endpoint::Tcp { host: at.ip().to_string(), port: at.port() };
    Ok((Socket::Tcp(TcpListener::from_std(listener)?), endpoint))
}

#[cfg(unix)]
mod file {
    use std::fs::{self, Permissions};
    use std::io::{self, ErrorKind};
    use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
    use std::os::unix::net::UnixStream;
    use std::path::{Path, PathBuf};

    use tokio::net::{UnixListener, UnixSocket};

    use super::Access;

    /// A listening socket file, which is removed on drop.
    pub(in crate::observe::profiler) struct SocketFile {
        pub(super) listener: UnixListener,
        path: PathBuf,
        inode: u64,
    }

    impl SocketFile {
        pub(super) fn bind(path: &Path, access: Access) -> io::Result<Self> {
            remove_if_stale(path)?;
            let socket = UnixSocket::new_stream()?;
            socket.bind(path)?;
            // Nobody can connect before `listen`, so there is no moment with a looser mode.
            if access == Access::Private {
                fs::set_permissions(path, Permissions::from_mode(0o600))?;
            }
            let (listener, inode) = (socket.listen(128)?, fs::metadata(path)?.ino());
            Ok(Self { listener, path: std::path::absolute(path)?, inode })
        }
    }

    impl Drop for SocketFile {
        fn drop(&mut self) {
            // Another process may have put its own socket there since.
            if fs::symlink_metadata(&self.path).is_ok_and(|file| file.ino() == self.inode) {
                let _ = fs::remove_file(&self.path);
            }
        }
    }

    /// A killed process leaves its socket file behind.
    fn remove_if_stale(path: &Path) -> io::Result<()> {
        let Ok(existing) = fs::symlink_metadata(path) else { return Ok(()) };
        if !existing.file_type().is_socket() {
            let why = "a file that is not a socket is in the way; choose another path";
            return Err(io::Error::new(ErrorKind::AlreadyExists, why));
        }
        match UnixStream::connect(path) {
            Ok(_) => {
                let why = "another process listens there; give each stage a path of its own";
                Err(io::Error::new(ErrorKind::AddrInUse, why))
            }
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
            Err(error) => Err(error),
        }
    }
}
