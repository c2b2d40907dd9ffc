//! Finds the settings that cannot work.

use std::time::Duration;

use temporalio_client::Url;

use super::places::{Location, check_name};
use super::settings::{ClientConfig, KEY_VARIABLE, MAX_INLINE, MAX_RETRIES_VARIABLE};
use crate::model::problem::{Problem, ProblemKind};
use crate::report::Error;

const DEFAULT_PORT: u16 = 7233;
const SHORTEST_KEY: usize = 32;

/// `Ok` if there are no problems.
pub(crate) fn refuse(problems: Vec<String>) -> Result<(), Error> {
    let problem = |message| Problem::new(ProblemKind::Setting, message);
    if problems.is_empty() {
        Ok(())
    } else {
        Err(Error::invalid(problems.into_iter().map(problem).collect()))
    }
}

impl ClientConfig {
    /// Checks the settings without connecting.
    ///
    /// # Errors
    ///
    /// Lists every setting that cannot work.
    pub fn check(&self) -> Result<(), Error> {
        let mut problems = Vec::new();
        self.check_connection(&mut problems);
        self.check_workers(&mut problems);
        self.check_amounts(&mut problems);
        refuse(problems)
    }

    /// The URL of an address. Its scheme says whether TLS is used.
    pub(crate) fn url(&self, address: &str) -> Result<Url, String> {
        if address.contains('@') {
            // It may hold a password, so it is not repeated.
            return Err("a Temporal address cannot hold a user or password; use an API key".into());
        }
        let secure = self.tls.is_some() || self.api_key.is_some();
        let implied = if secure { "https" } else { "http" };
        let (scheme, place) = address.split_once("://").unwrap_or((implied, address));
        let place = place.trim_end_matches('/');
        let has_port = place.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let port = if has_port { String::new() } else { format!(":{DEFAULT_PORT}") };
        let url = Url::parse(&format!("{scheme}://{place}{port}")).ok();
        match url.filter(|url| url.path() == "/" && url.query().is_none()) {
            Some(_) if scheme == "http" && self.tls.is_some() => {
                Err(format!("{address:?} says `http://`, but TLS is set; leave the scheme out"))
            }
            Some(url) if matches!(scheme, "http" | "https") => Ok(url),
            _ => Err(format!("{address:?} is not an address; write one like `127.0.0.1:7233`")),
        }
    }

    fn check_connection(&self, problems: &mut Vec<String>) {
        if self.initial_peers.is_empty() {
            problems.push("`initial_peers` is empty; give an address like `127.0.0.1:7233`".into());
        }
        problems.extend(self.initial_peers.iter().filter_map(|peer| self.url(peer).err()));
        if self.namespace.is_empty() {
            problems.push("`namespace` is empty; Temporal's own is `default`".into());
        }
        let unsendable = |key: &str| key.is_empty() || !key.bytes().all(|b| b.is_ascii_graphic());
        if self.api_key.as_ref().is_some_and(|key| unsendable(&key.0)) {
            problems.push("the API key is empty, or is not one word of printable ASCII".into());
        }
        if self.encryption_key.as_ref().is_some_and(|key| key.0.len() < SHORTEST_KEY) {
            problems.push(format!(
                "the encryption key ({KEY_VARIABLE}) needs at least {SHORTEST_KEY} characters; make \
                 one with `openssl rand -hex 32`"
            ));
        }
        if self.tls.as_ref().is_some_and(|tls| tls.cert.is_some() != tls.key.is_some()) {
            problems.push("mutual TLS needs both a certificate and its key".into());
        }
        problems.extend(self.store.as_deref().and_then(|store| Location::parse(store).err()));
    }

    fn check_workers(&self, problems: &mut Vec<String>) {
        problems.extend(check_name("`queue_prefix`", &self.queue_prefix).err());
        let listed = self.allowed_servers.iter().flatten().chain(&self.blocked_servers);
        problems.extend(listed.filter_map(|name| check_name("a worker's name", name).err()));
        problems.extend(self.required_label.iter().filter_map(|l| check_name("a label", l).err()));
        match self.allowed_servers.as_deref() {
            Some([]) => problems.push(
                "`allowed_servers` is empty, which allows nobody; leave it out to allow every worker"
                    .into(),
            ),
            Some(allowed) if allowed.iter().all(|name| self.blocked_servers.contains(name)) => {
                problems.push(
                    "every worker in `allowed_servers` is also in `blocked_servers`, which wins"
                        .into(),
                );
            }
            _ => {}
        }
        if let (Some(text), None) = (&self.bad_max_retries, self.max_retries) {
            problems.push(format!(
                "{MAX_RETRIES_VARIABLE} is {text:?}; set it to a count, or unset it for no limit"
            ));
        }
    }

    fn check_amounts(&self, problems: &mut Vec<String>) {
        let floors = [
            ("startup_timeout", self.startup_timeout, 1),
            ("connect_timeout", self.connect_timeout, 1),
            ("request_timeout", self.request_timeout, 1),
            ("ping_timeout", self.ping_timeout, 1),
            ("update_period", self.update_period, 100),
            ("heartbeat_timeout", self.heartbeat_timeout, 1000),
        ];
        for (key, value, floor) in floors {
            let floor = Duration::from_millis(floor);
            if value < floor {
                problems.push(format!("`{key}` is {value:?}; it must be at least {floor:?}"));
            }
        }
        if self.min_backoff > self.max_backoff {
            problems.push("`min_backoff` is above `max_backoff`; raise `max_backoff`".into());
        }
        if self.store_threshold > MAX_INLINE {
            problems.push(format!("`store_threshold` may be {MAX_INLINE} bytes at most"));
        }
        if !(50..=40_000).contains(&self.max_history_events) {
            problems.push("`max_history_events` must be from 50 to 40000".into());
        }
    }
}
