//! What a run and a worker say to each other. It travels as JSON, which Temporal's UI can show.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config::client::Location;
use crate::engine::{self, Ranges, Results, Retry};
use crate::exec::fault::Injection;
use crate::model::pool::Costs;
use crate::model::portable::Portable;
use crate::model::random;
use crate::op::OpDef;

/// Temporal refuses a payload of 2 MiB, and would be asked again and again.
pub(super) const MAX_MESSAGE: usize = 1_900_000;

/// The first field of every message: the version of its format.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub(super) struct Format;

const FORMAT: u32 = 2;

impl From<Format> for u32 {
    fn from(_: Format) -> u32 {
        FORMAT
    }
}

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        if found == FORMAT {
            return Ok(Self);
        }
        Err(format!(
            "the message has format {found}, and this program reads {FORMAT}; use one release of \
             opweave throughout"
        ))
    }
}

/// The length of `message` as a payload.
pub(super) fn size_of(message: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, message).map_or(usize::MAX, |()| counter.0)
}

/// An encoded value, or its name in the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Blob {
    #[serde(rename = "b", serialize_with = "to_base64", deserialize_with = "from_base64")]
    Inline(Arc<[u8]>),
    #[serde(rename = "stored")]
    Stored(String),
}

impl Blob {
    /// About how much of a message it takes.
    pub(super) fn weight(&self) -> usize {
        16 + match self {
            Self::Inline(bytes) => bytes.len().div_ceil(3) * 4,
            Self::Stored(name) => name.len(),
        }
    }

    pub(super) fn stored(&self) -> Option<&String> {
        if let Self::Stored(name) = self { Some(name) } else { None }
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map(Arc::from).map_err(D::Error::custom)
}

/// Names a job within one execution of a run.
pub(super) type Ticket = u64;

/// One execution of a run. A restart by the controller is another execution under the same id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct RunRef {
    pub(super) id: String,
    pub(super) execution: u64,
    pub(super) store: Option<Location>,
}

/// An op as the client has it. A worker runs it only if all of this matches.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct OpRef {
    pub(super) path: String,
    pub(super) code: String,
    pub(super) version: Option<String>,
}

impl OpRef {
    pub(super) fn of(op: &OpDef) -> Self {
        // The attribute is not part of the code's hash, but it decides how inputs are read.
        let reads = op.inputs.iter().map(|input| input.kind as u64);
        let shape = random::mix(u64::from(op.link.gives_items()), reads);
        Self {
            path: format!("{:?}", op.link),
            code: format!("{:032x}", op.reach ^ u128::from(shape)),
            version: op.options.policy.version.clone(),
        }
    }
}

/// Asks a worker to take on jobs of one node, and to report on those that it has.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) format: Format,
    pub(super) run: RunRef,
    pub(super) node: u32,
    pub(super) op: OpRef,
    /// Left out when the worker should have it already.
    pub(super) arguments: Option<Arguments>,
    pub(super) jobs: Vec<Job>,
    /// An attempt that does not stop within so long loses its slot.
    pub(super) grace: Duration,
    /// Results of more bytes go to the store.
    pub(super) threshold: usize,
    pub(super) dispatch_delay: Duration,
    pub(super) result_delay: Duration,
}

/// What all jobs of a node need.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Arguments {
    pub(super) name: String,
    pub(super) params: Option<Blob>,
    pub(super) inputs: Vec<Input>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Input {
    Value(Blob),
    Failure(Portable),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) ticket: Ticket,
    /// Left out once the worker has accepted the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) work: Option<Work>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) interrupted: bool,
    /// The run has heard [`Reply::Overdue`] already.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) overdue: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Work {
    Attempt(Order),
    /// Say how long the node's list is, and which of its positions have failed.
    Open,
    /// Put the node's output together from its items.
    Close(Results<Blob>),
    /// Move these outcomes to the store.
    StorePage(Page),
    /// Move this value to the store.
    StoreValue(Blob),
}

/// One attempt at a node or an item.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) item: Option<usize>,
    pub(super) number: u32,
    /// It counts from the moment at which the attempt has a slot.
    pub(super) limit: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) injection: Option<Injection>,
    /// What blocking code returns after its time limit still counts, or it would never be released.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) takes_lease: bool,
}

impl Work {
    pub(super) fn item(&self) -> Option<usize> {
        if let Self::Attempt(order) = self { order.item } else { None }
    }

    /// Whether further jobs will need the same arguments.
    pub(super) fn is_of_fan_out(&self) -> bool {
        self.item().is_some() || matches!(self, Self::Open)
    }

    pub(super) fn reads_inputs(&self) -> bool {
        matches!(self, Self::Attempt(_) | Self::Open)
    }
}

/// The outcomes of some items of a fan-out. In the store it is JSON.
pub(super) type Page = engine::Page<Blob>;

/// A job that was asked about and is not named here is still running.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) format: Format,
    pub(super) replies: Vec<(Ticket, Reply)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Reply {
    Done(Done),
    /// Blocking code has outlived its time limit, and runs on.
    Overdue,
    Interrupted,
    /// The worker lacks the job's work or its node's arguments.
    Unknown,
    Draining,
    Unfit(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Done {
    Attempted {
        took: Duration,
        ending: Ending,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        spent: Option<Costs>,
    },
    /// `page` has the failures of the `carried` positions, which had failed in the list already.
    Opened { total: usize, carried: Ranges, page: Option<Blob> },
    /// What `Close`, `StorePage` or `StoreValue` made.
    Made(Blob),
    /// A chore failed.
    Failed(Portable),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Ending {
    /// `truth`: the value is the `bool` `true`.
    Value {
        blob: Blob,
        truth: bool,
    },
    Failure {
        failure: Portable,
        retry: Retry,
    },
    TimedOut,
}

/// Tells a worker to stop jobs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Stops {
    pub(super) format: Format,
    pub(super) execution: u64,
    /// These still get a reply, once they have let go.
    pub(super) interrupt: Vec<Ticket>,
    /// Nobody waits for these any more.
    pub(super) forget: Vec<Ticket>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Ping {
    pub(super) format: Format,
    /// The ops to vouch for.
    pub(super) ops: Vec<OpRef>,
    pub(super) delay: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Pong {
    pub(super) format: Format,
    pub(super) draining: bool,
    /// Positions in [`Ping::ops`] that the worker cannot run, and why.
    pub(super) unfit: Vec<(u32, String)>,
}
