//! The settings of a client, and their defaults.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use serde::{Deserialize, Serialize};

use super::places::{Location, program_name};

/// The largest value that travels through Temporal itself, in bytes.
pub(crate) const MAX_INLINE: usize = 1 << 20;

pub(super) const MAX_RETRIES_VARIABLE: &str = "OPWEAVE_MAX_RETRIES";
pub(super) const KEY_VARIABLE: &str = "OPWEAVE_ENCRYPTION_KEY";

/// The settings of a run on Temporal. A worker reads those that say how to connect: the
/// addresses, `namespace`, `tls`, `api_key`, `connect_timeout`, `queue_prefix`, `store` and
/// `encryption_key`.
///
/// ```
/// use std::time::Duration;
///
/// let mut config = opweave::ClientConfig::new("temporal.internal:7233");
/// config.blocked_servers.push("old-laptop".into());
/// config.request_timeout = Duration::from_secs(600);
/// assert!(config.check().is_ok());
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ClientConfig {
    /// Temporal addresses, tried in order. Default: `127.0.0.1:7233`.
    pub initial_peers: Vec<String>,
    /// The Temporal namespace. Default: `default`.
    pub namespace: String,
    /// How to use TLS. With `None` it is used for `https://` addresses, and whenever there is an
    /// API key unless the address says `http://`.
    pub tls: Option<Tls>,
    /// Sent with every request. Default: none.
    pub api_key: Option<ApiKey>,
    /// Encrypts a run's values and params, in Temporal and in the store. The client and its workers
    /// need the same one. Default: `OPWEAVE_ENCRYPTION_KEY`, else none.
    pub encryption_key: Option<EncryptionKey>,
    /// Keeps different programs' workers apart. Default: the program's name.
    pub queue_prefix: String,
    /// How long to wait for an eligible worker, at the start and whenever none is left, and for a
    /// store that fails.
    /// Default: 60 s.
    pub startup_timeout: Duration,
    /// When to log the chosen worker.
    pub show_route: ShowRoute,
    /// If set, only the workers of these names are used.
    pub allowed_servers: Option<Vec<String>>,
    /// Workers that are never used, even if they are allowed.
    pub blocked_servers: Vec<String>,
    /// If set, only workers that carry this label are used.
    pub required_label: Option<String>,
    /// Whether large values go from worker to worker through `store`. Default: true.
    pub use_server_to_server: bool,
    /// Where large values go: a folder that the client and all workers share, or
    /// `s3://bucket/prefix`. Without one, a value may have 1 MiB at most.
    pub store: Option<String>,
    /// Values of more bytes than this go through `store`. Default: 32 KiB.
    pub store_threshold: usize,
    /// How long to try each address. Default: 5 s.
    pub connect_timeout: Duration,
    /// The timeout of each attempt of an op that has none of its own; for a source or a reader, of
    /// each item. Default: 180 s.
    pub request_timeout: Duration,
    /// A worker that is silent for so long is asked once more, and taken for lost if it stays silent
    /// for as long again. Default: 10 s.
    pub heartbeat_timeout: Duration,
    /// How often the list of workers is refreshed; at once when none is left. Default: 60 s.
    pub update_period: Duration,
    /// Redeliveries of an attempt after a lost or silent worker, apart from the op's own
    /// `retries`. Default: `OPWEAVE_MAX_RETRIES`, else no limit.
    pub max_retries: Option<u32>,
    /// The wait before the second redelivery, which then doubles. The first has none. Default: 1 s.
    pub min_backoff: Duration,
    /// The longest wait before a redelivery. Default: 60 s.
    pub max_backoff: Duration,
    /// A worker that fails to answer is avoided for so long, and twice as long each time after
    /// that. Zero turns bans off. Default: 15 s.
    pub ban_timeout: Duration,
    /// Workers that are pinged at each refresh. Default: 3.
    pub max_pinged: usize,
    /// How long a ping may take. Default: 2 s.
    pub ping_timeout: Duration,
    /// A run moves to a fresh Temporal history after so many events. Default: 2,000.
    pub max_history_events: u32,
    /// What the environment held instead of a count. `Default` cannot fail, so `check` reports it.
    pub(super) bad_max_retries: Option<String>,
}

/// When the worker chosen for an attempt is logged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ShowRoute {
    /// Never.
    Never,
    /// When an attempt is delivered again.
    #[default]
    OnReroute,
    /// For every attempt.
    Always,
}

/// The files and names for TLS. The default trusts the system's root certificates.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tls {
    /// A PEM file of root certificates to trust instead.
    pub ca: Option<PathBuf>,
    /// A PEM file with this process's own certificate, for mutual TLS.
    pub cert: Option<PathBuf>,
    /// A PEM file with the private key of `cert`.
    pub key: Option<PathBuf>,
    /// The name that the server's certificate must have, if it is not the address's host.
    pub server_name: Option<String>,
}

/// A secret. `Debug` does not show it, and it cannot be read back.
#[derive(Clone, PartialEq, Eq)]
pub struct ApiKey(pub(crate) String);

impl ApiKey {
    /// Takes the key without the white space around it, such as a file's last line break.
    pub fn new(key: impl AsRef<str>) -> Self {
        Self(key.as_ref().trim().to_owned())
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ApiKey(..)")
    }
}

/// A secret of at least 32 characters, which should be random. `Debug` does not show it, and it
/// cannot be read back.
#[derive(Clone, PartialEq, Eq)]
pub struct EncryptionKey(pub(crate) String);

impl EncryptionKey {
    /// Takes the key without the white space around it, such as a file's last line break.
    pub fn new(key: impl AsRef<str>) -> Self {
        Self(key.as_ref().trim().to_owned())
    }
}

impl fmt::Debug for EncryptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("EncryptionKey(..)")
    }
}

impl Default for ClientConfig {
    fn default() -> Self {
        let variable = env::var_os(MAX_RETRIES_VARIABLE)
            .map(|text| text.to_string_lossy().trim().to_owned())
            .filter(|text| !text.is_empty());
        let max_retries = variable.as_ref().and_then(|text| text.parse().ok());
        Self {
            initial_peers: vec!["127.0.0.1:7233".to_owned()],
            namespace: "default".to_owned(),
            tls: None,
            api_key: None,
            // An empty one is refused, since a secret that failed to load must not turn encryption off.
            encryption_key: env::var_os(KEY_VARIABLE)
                .map(|key| EncryptionKey::new(key.to_string_lossy())),
            queue_prefix: program_name(),
            startup_timeout: Duration::from_secs(60),
            show_route: ShowRoute::default(),
            allowed_servers: None,
            blocked_servers: Vec::new(),
            required_label: None,
            use_server_to_server: true,
            store: None,
            store_threshold: 32 << 10,
            connect_timeout: Duration::from_secs(5),
            request_timeout: Duration::from_secs(180),
            heartbeat_timeout: Duration::from_secs(10),
            update_period: Duration::from_secs(60),
            max_retries,
            min_backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(60),
            ban_timeout: Duration::from_secs(15),
            max_pinged: 3,
            ping_timeout: Duration::from_secs(2),
            max_history_events: 2_000,
            bad_max_retries: variable.filter(|_| max_retries.is_none()),
        }
    }
}

impl ClientConfig {
    /// The defaults, with this one address: `host:port`, `http://host:port` or `https://host:port`.
    pub fn new(address: impl Into<String>) -> Self {
        Self { initial_peers: vec![address.into()], ..Self::default() }
    }

    /// The store that runs use, which is none if values may not go by reference.
    pub(crate) fn active_store(&self) -> Option<Location> {
        let text = self.store.as_deref().filter(|_| self.use_server_to_server)?;
        Location::parse(text).ok()
    }
}
