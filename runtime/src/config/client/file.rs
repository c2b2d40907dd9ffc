//! The `client:` key of a pipeline file.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::settings::{ClientConfig, KEY_VARIABLE, ShowRoute, Tls};
use crate::encoding::tree::{Tree, from_tree};
use crate::model::problem::{Problem, ProblemKind};

/// The aliases are Petals' names for the same settings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    initial_peers: Option<Vec<String>>,
    namespace: Option<String>,
    tls: Option<TlsFile>,
    api_key: Option<IgnoredAny>,
    encryption_key: Option<IgnoredAny>,
    #[serde(alias = "dht_prefix")]
    queue_prefix: Option<String>,
    #[serde(alias = "daemon_startup_timeout")]
    startup_timeout: Option<Duration>,
    show_route: Option<Route>,
    allowed_servers: Option<Vec<String>>,
    blocked_servers: Option<Vec<String>>,
    #[serde(alias = "active_adapter")]
    required_label: Option<String>,
    use_server_to_server: Option<bool>,
    store: Option<String>,
    store_threshold: Option<usize>,
    connect_timeout: Option<Duration>,
    request_timeout: Option<Duration>,
    heartbeat_timeout: Option<Duration>,
    update_period: Option<Duration>,
    max_retries: Option<u32>,
    min_backoff: Option<Duration>,
    max_backoff: Option<Duration>,
    ban_timeout: Option<Duration>,
    max_pinged: Option<usize>,
    ping_timeout: Option<Duration>,
    max_history_events: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsFile {
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
    server_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected `never`, `on_reroute` or `always`")]
enum Route {
    Named(ShowRoute),
    Flag(bool),
}

impl ClientConfig {
    /// These settings, with what `tree` says on top.
    pub(crate) fn with_tree(self, tree: &Tree) -> Result<Self, Vec<Problem>> {
        let problem = |message, place: &dyn std::fmt::Display| {
            Problem::new(ProblemKind::Setting, format!("in `client`: {message}")).at(place)
        };
        if tree.is_null() {
            return Ok(self);
        }
        let file: File = from_tree(tree).map_err(|errors| {
            Vec::from_iter(errors.into_iter().map(|e| problem(e.message, &e.place)))
        })?;
        let secrets = [
            (file.api_key, "an API key", "TEMPORAL_API_KEY"),
            (file.encryption_key, "an encryption key", KEY_VARIABLE),
        ];
        if let Some((_, what, variable)) = secrets.iter().find(|(given, ..)| given.is_some()) {
            let why =
                format!("{what} cannot be given here, where others may read it; set {variable}");
            return Err(vec![problem(why, tree.place())]);
        }
        let mut config = self;
        macro_rules! take {
            ($($plain:ident)*; $($optional:ident)*) => {
                $(config.$plain = file.$plain.unwrap_or(config.$plain);)*
                $(config.$optional = file.$optional.or(config.$optional);)*
            };
        }
        take!(
            initial_peers namespace queue_prefix startup_timeout blocked_servers use_server_to_server
            store_threshold connect_timeout request_timeout heartbeat_timeout update_period min_backoff
            max_backoff ban_timeout max_pinged ping_timeout max_history_events;
            allowed_servers required_label store max_retries
        );
        if let Some(TlsFile { ca, cert, key, server_name }) = file.tls {
            let old = config.tls.unwrap_or_default();
            config.tls = Some(Tls {
                ca: ca.or(old.ca),
                cert: cert.or(old.cert),
                key: key.or(old.key),
                server_name: server_name.or(old.server_name),
            });
        }
        config.show_route = match file.show_route {
            Some(Route::Named(when)) => when,
            Some(Route::Flag(true)) => ShowRoute::Always,
            Some(Route::Flag(false)) => ShowRoute::Never,
            None => config.show_route,
        };
        Ok(config)
    }
}
