//! The client that starts and stops the profilers of running stages.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::broadcast::{Broadcast, Delivery};
use super::endpoint::Endpoint;
use super::zmtp::{Connection, MAX_MESSAGE_BYTES, Role};
use super::{Control, ProfilerError, ProfilerStart, ProfilerStop};
use crate::exec::fault::FaultPlan;
use crate::exec::fault::messages::{MessageInjector, SendError};
use crate::model::duration::Rounded;
use crate::report::Error;

const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// Starts and stops the profilers of running processes, by the names of their stages.
///
/// All stages are told at once, so a dead one delays no other. Clones share their connections.
/// Dropping a future of this client stops its sends, some of which may have arrived.
///
/// ```no_run
/// use opweave::ProfilerControlClient;
/// use opweave::profiler::{ProfilerStart, ProfilerStop};
///
/// # async fn profile() -> Result<(), opweave::profiler::ProfilerError> {
/// let client = ProfilerControlClient::new([
///     ("ingest", "tcp://127.0.0.1:7001"),
///     ("train", "ipc:///run/app/train.sock"),
/// ])?;
/// let started = client.broadcast_start(ProfilerStart::new("slow-night"), &[]).await;
/// assert!(started.all_sent(), "{started}");
/// println!("{}", client.broadcast_stop(ProfilerStop::any(), &["train"]).await);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct ProfilerControlClient {
    stages: Arc<BTreeMap<String, Arc<Stage>>>,
    injector: Arc<MessageInjector>,
    connect_timeout: Duration,
    send_timeout: Duration,
    retries: u32,
}

impl ProfilerControlClient {
    /// A client of these stages, each a name with its `tcp://` or `ipc://` endpoint.
    ///
    /// # Errors
    ///
    /// If an endpoint is malformed, or a name is given twice.
    pub fn new(
        stages: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, ProfilerError> {
        let mut by_name = BTreeMap::new();
        for (name, endpoint) in stages {
            let (name, endpoint) = (name.as_ref(), Endpoint::parse_peer(endpoint.as_ref())?);
            let stage = Arc::new(Stage { endpoint, connection: Mutex::default() });
            if by_name.insert(name.to_owned(), stage).is_some() {
                return Err(ProfilerError::DuplicateStage { stage: name.to_owned() });
            }
        }
        Ok(Self {
            stages: Arc::new(by_name),
            injector: Arc::default(),
            connect_timeout: Duration::from_secs(2),
            send_timeout: Duration::from_secs(5),
            retries: 5,
        })
    }

    /// How long to go on trying to reach a stage, retries included. The default is 2 s.
    #[must_use]
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// How long one send may take, an injected delay included. The default is 5 s. A send that
    /// timed out is not tried again, since it may still arrive.
    #[must_use]
    pub fn send_timeout(self, send_timeout: Duration) -> Self {
        Self { send_timeout, ..self }
    }

    /// Tries after the first, for each stage; 5 by default. The waits double from 20 ms to 1 s.
    #[must_use]
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Applies the message faults of `plan` to this client's sends. A stage is a destination.
    ///
    /// # Errors
    ///
    /// If the plan names a kind of message that the program does not have.
    pub fn faults(self, plan: &FaultPlan) -> Result<Self, Error> {
        Ok(Self { injector: Arc::new(MessageInjector::new(&plan.messages)?), ..self })
    }

    /// Connects to each stage that is not connected yet. It may be repeated, or left out: a
    /// broadcast connects by itself.
    ///
    /// # Errors
    ///
    /// [`ProfilerError::Unreachable`], with the stages that are still not connected.
    pub async fn start(&self) -> Result<(), ProfilerError> {
        let mut connecting = JoinSet::new();
        for (name, stage) in self.stages.iter() {
            let (name, stage, limit) = (name.clone(), Arc::clone(stage), self.connect_timeout);
            connecting.spawn(async move {
                let mut slot = stage.connection.lock().await;
                if slot.is_none() {
                    *slot = stage.connect(limit).await.ok();
                }
                slot.is_none().then_some(name)
            });
        }
        let mut stages = Vec::from_iter(connecting.join_all().await.into_iter().flatten());
        stages.sort();
        if stages.is_empty() { Ok(()) } else { Err(ProfilerError::Unreachable { stages }) }
    }

    /// Closes the connections. It may be repeated, and a later broadcast connects again.
    pub async fn close(&self) {
        for stage in self.stages.values() {
            *stage.connection.lock().await = None;
        }
    }

    /// Tells these stages to start recording; all of them, if `stages` is empty.
    pub async fn broadcast_start(&self, start: ProfilerStart, stages: &[&str]) -> Broadcast {
        self.broadcast(start.into(), stages).await
    }

    /// Tells these stages to finish recording; all of them, if `stages` is empty.
    pub async fn broadcast_stop(&self, stop: ProfilerStop, stages: &[&str]) -> Broadcast {
        self.broadcast(stop.into(), stages).await
    }

    async fn broadcast(&self, message: Control, stages: &[&str]) -> Broadcast {
        let names: BTreeSet<&str> = match stages {
            [] => self.stages.keys().map(String::as_str).collect(),
            chosen => chosen.iter().copied().collect(),
        };
        let (kind, bytes) = (message.kind().name(), Arc::<[u8]>::from(message.encode()));
        let mut sends = JoinSet::new();
        for name in names.into_iter().map(str::to_owned) {
            let (client, bytes) = (self.clone(), bytes.clone());
            sends.spawn(async move {
                let delivery = client.deliver(&name, kind, bytes).await;
                (name, delivery)
            });
        }
        Broadcast::new(sends.join_all().await, self.stages.keys().cloned().collect())
    }

    async fn deliver(&self, name: &str, kind: &'static str, bytes: Arc<[u8]>) -> Delivery {
        let Some(stage) = self.stages.get(name) else { return Delivery::Unknown };
        let (mut tries, mut backoff, mut patience) = (0_u32, FIRST_BACKOFF, self.connect_timeout);
        loop {
            tries = tries.saturating_add(1);
            let (began, write) = (Instant::now(), stage.clone().send(bytes.clone(), patience));
            let Err(cause) = self.injector.send(kind, name, &bytes, self.send_timeout, write).await
            else {
                return Delivery::Sent { tries };
            };
            let is_final = match &cause {
                SendError::Injected { .. } => false,
                SendError::Timeout(_) => true,
                SendError::Transport(error) => {
                    patience = patience.saturating_sub(began.elapsed() + backoff);
                    patience.is_zero() || error.kind() == ErrorKind::InvalidData
                }
            };
            if is_final || tries > self.retries {
                return Delivery::Unreachable { tries, cause };
            }
            sleep(backoff).await;
            backoff = MAX_BACKOFF.min(backoff * 2);
        }
    }
}

struct Stage {
    endpoint: Endpoint,
    /// Kept open, so that messages arrive in order. It is taken out while in use: a send that is
    /// cut off must not leave half a frame for the next one.
    connection: Mutex<Option<Connection>>,
}

impl Stage {
    async fn connect(&self, limit: Duration) -> io::Result<Connection> {
        let open = async { Connection::open(self.endpoint.connect().await?, Role::Push).await };
        let silent =
            |_| io::Error::new(ErrorKind::TimedOut, format!("no answer in {}", Rounded(limit)));
        let opened = timeout(limit, open).await.map_err(silent).flatten();
        opened.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", self.endpoint)))
    }

    async fn send(
        self: Arc<Self>,
        message: Arc<[u8]>,
        connect_timeout: Duration,
    ) -> io::Result<()> {
        if message.len() > MAX_MESSAGE_BYTES {
            let why = format!(
                "the message has {} bytes; the limit is {MAX_MESSAGE_BYTES}",
                message.len()
            );
            return Err(io::Error::new(ErrorKind::InvalidData, why));
        }
        let mut slot = self.connection.lock().await;
        if let Some(mut kept) = slot.take() {
            let silent =
                |_| io::Error::new(ErrorKind::TimedOut, format!("{}: no answer", self.endpoint));
            // If it is broken, the stage may have been restarted: that is not yet a failure.
            if timeout(connect_timeout, kept.send(&message)).await.map_err(silent)?.is_ok() {
                *slot = Some(kept);
                return Ok(());
            }
        }
        let mut fresh = self.connect(connect_timeout).await?;
        fresh.send(&message).await?;
        *slot = Some(fresh);
        Ok(())
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.endpoint)
    }
}
