//! What a run and a worker say to each other. It travels as JSON, which Temporal's UI can show.

use std::io;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blob::Blob;
use crate::config::client::Location;
use crate::engine::{self, Estimate, Made, Results, Retry};
use crate::exec::fault::Injection;
use crate::model::pool::Costs;
use crate::model::portable::Portable;
use crate::model::random;
use crate::op::{OpDef, Use};

/// Temporal refuses a payload of 2 MiB, and would be asked again and again.
pub(super) const MAX_MESSAGE: usize = 1_900_000;
/// The most that one reply may take, so that it fits into an answer.
pub(super) const MAX_REPLY: usize = MAX_MESSAGE - 100_000;

/// The first field of every message: the version of its format.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub(super) struct Format;

/// It stands for the messages, a run's state, and all that decides how a history replays. Queues
/// are named for it, and the tests replay histories that were recorded under it.
pub(super) const FORMAT: u32 = 3;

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

/// A `u128`, which the SDK's way of reading JSON would round.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Wide(u64, u64);

impl From<u128> for Wide {
    fn from(number: u128) -> Wide {
        Wide((number >> 64) as u64, number as u64)
    }
}

impl From<Wide> for u128 {
    fn from(Wide(high, low): Wide) -> u128 {
        u128::from(high) << 64 | u128::from(low)
    }
}

/// Names a job within one execution of a run.
pub(super) type Ticket = u64;

/// One execution of a run. A restart by the controller is another execution under the same id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct RunRef {
    pub(super) id: String,
    pub(super) execution: u64,
    pub(super) store: Option<Location>,
    /// For how long a store that fails is asked again.
    pub(super) patience: Duration,
    /// The name of the key that its values are encrypted with.
    pub(super) key: Option<String>,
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
        let policy = &op.options.policy;
        let gives = [policy.stream, policy.flatten, policy.batch.is_some()].map(u64::from);
        let shape = random::mix(u64::from(op.link.gives_items()), reads.chain(gives));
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
    /// Counts the histories of the execution. Nobody waits for the answer to an earlier one's request.
    pub(super) history: u64,
    pub(super) node: u32,
    pub(super) op: OpRef,
    /// Left out when the worker should have it already.
    pub(super) arguments: Option<Arguments>,
    pub(super) jobs: Vec<Job>,
    /// For a source or a reader, which travels alone.
    pub(super) supply: Option<Supply>,
    /// Earlier jobs whose replies have arrived, so that the worker need not keep them.
    pub(super) received: Vec<Ticket>,
    /// The bytes that the answer may take.
    pub(super) allowance: usize,
    /// It is to be answered at once, news or not, since the run is in doubt about the worker.
    pub(super) is_urgent: bool,
    /// The node's. They are for chores: the engine retries attempts.
    pub(super) retries: u32,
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
    /// The input whose element is shown with an item that fails.
    pub(super) shown: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Input {
    Value(Blob),
    Failure(Portable),
    Stream,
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
    /// Work out `key` and `cost` of the attempts that would read these elements.
    Estimate(Vec<Elements>),
    /// Say how long the node's lists are, and which of their positions have failed.
    Open {
        /// The run takes no more than this of the first.
        limit: Option<usize>,
    },
    /// Put the node's output together from its items.
    Close {
        results: Results<Blob>,
        /// Other nodes need to know which elements were made from which item.
        with_shape: bool,
    },
    /// Move these outcomes to the store.
    StorePage(Page),
    /// Move this value to the store.
    StoreValue(Blob),
}

/// What the items of an attempt read, each with the number of the input that it is part of.
pub(super) type Elements = Vec<(usize, Element)>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Element {
    /// Of the whole list among the node's arguments.
    At(usize),
    Own(Blob),
}

impl Element {
    pub(super) fn blob(&self) -> Option<&Blob> {
        if let Self::Own(blob) = self { Some(blob) } else { None }
    }
}

/// About how much of a message they take.
pub(super) fn weight_of(elements: &Elements) -> usize {
    elements.iter().map(|(_, element)| 20 + element.blob().map_or(0, Blob::weight)).sum()
}

/// One attempt at a node, an item or a batch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) item: Option<usize>,
    pub(super) number: u32,
    /// It counts from the moment at which the attempt has a slot.
    pub(super) limit: Duration,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) elements: Elements,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) stream: Option<StreamOrder>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) injection: Option<Injection>,
    /// What blocking code returns after its time limit still counts, or it would never be released.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) takes_lease: bool,
    /// What stands for it in its idempotency key, if the journal has said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) identity: Option<Wide>,
    /// A journal wants [`ItemDone::whole`], and what blocking code returns after a stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_journalled: bool,
}

/// For an attempt that gives or reads a stream.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct StreamOrder {
    pub(super) gives: bool,
    pub(super) reads: bool,
    /// The time limit starts anew with each item, and stands still while the op waits on its stream.
    pub(super) times_each_item: bool,
    /// Its items are leases, so they cannot be given or read a second time.
    pub(super) has_leases: bool,
}

/// How a source or a reader stands with the run. Each replaces the one before, so any may be lost, and
/// a worker that takes the job over learns from it what to catch up with.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Supply {
    /// Only the answer to the latest counts.
    pub(super) turn: u64,
    /// How many items the run has taken from a source, and their digest.
    pub(super) taken: u64,
    pub(super) digest: u64,
    /// How many it has room for, those included.
    pub(super) credit: u64,
    /// They are as many as the run's `limit`.
    pub(super) is_enough: bool,
    /// How many pages a reader is known to have asked for, and how many there are.
    pub(super) asked: u64,
    pub(super) pages: u64,
    /// The last of them, until the reader is through with it.
    pub(super) page: Option<Vec<Blob>>,
    /// Those before, for a worker that has not had the job, in a run without a store.
    pub(super) earlier: Vec<Vec<Blob>>,
    /// What follows the pages.
    pub(super) end: Option<Result<(), Portable>>,
}

/// Answers a [`Supply`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Flowed {
    /// A source's items after those that were taken, and the digest of all up to the last.
    pub(super) items: Vec<Result<Blob, Portable>>,
    pub(super) digest: u64,
    /// How many pages a reader has asked for. It is through with all but the last of those.
    pub(super) asked: u64,
}

impl Work {
    pub(super) fn item(&self) -> Option<usize> {
        if let Self::Attempt(order) = self { order.item } else { None }
    }

    pub(super) fn stream(&self) -> Option<StreamOrder> {
        if let Self::Attempt(order) = self { order.stream } else { None }
    }

    /// Whether further jobs will need the same arguments.
    pub(super) fn is_of_fan_out(&self) -> bool {
        self.item().is_some() || matches!(self, Self::Open { .. } | Self::Estimate(_))
    }

    pub(super) fn reads_inputs(&self) -> bool {
        matches!(self, Self::Attempt(_) | Self::Open { .. } | Self::Estimate(_))
    }

    pub(super) fn elements(&self) -> &[Elements] {
        match self {
            Self::Attempt(order) => std::slice::from_ref(&order.elements),
            Self::Estimate(all) => all,
            _ => &[],
        }
    }
}

/// The outcomes of some items of a fan-out. In the store it is JSON.
pub(super) type Page = engine::Page<Blob>;

/// A job that was asked about and is not named here is still running.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) format: Format,
    pub(super) replies: Vec<(Ticket, Reply)>,
    /// It comes before the reply of its job.
    pub(super) flowed: Option<Flowed>,
    /// How much of its allowance it takes.
    pub(super) size: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Reply {
    Done(Done),
    /// Blocking code has outlived its time limit, and runs on.
    Overdue,
    Interrupted,
    /// What there is to say is over the request's allowance.
    Bulky,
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
        /// It has begun on a whole list with a `Reader`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_read: bool,
        /// The elements of one that has failed, as JSON.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        shown: Vec<Option<String>>,
        /// What the node's attempts on this worker have done with their contexts.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        uses: Vec<Use>,
    },
    Estimated(Vec<Result<Estimate, Portable>>),
    /// `page` has the failures that `lists` leave out.
    Opened {
        lists: Vec<List>,
        page: Option<Blob>,
    },
    /// What `Close`, `StorePage` or `StoreValue` made, and the shape if it was asked for.
    Made(Blob, Option<Vec<usize>>),
    /// A chore failed.
    Failed(Portable),
}

impl Done {
    /// An attempt that failed outside its op's code.
    pub(super) fn failed_attempt(failure: Portable, retry: Retry) -> Self {
        let ending = Ending::Failure { failure, retry };
        Self::Attempted {
            took: Duration::ZERO,
            ending,
            spent: None,
            has_read: false,
            shown: Vec::new(),
            uses: Vec::new(),
        }
    }
}

/// A whole list that a node fans out over.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct List {
    pub(super) length: usize,
    pub(super) failed: Vec<(Range<usize>, Option<Portable>)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Ending {
    /// `truth`: the value is the `bool` `true`.
    Value {
        blob: Blob,
        truth: bool,
    },
    Item(ItemDone),
    Batch(Vec<ItemDone>),
    /// A source has no more items.
    End,
    Failure {
        failure: Portable,
        retry: Retry,
    },
    TimedOut,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ItemDone {
    pub(super) made: Made<Blob>,
    /// Under `flatten`, its result as the function returned it, which is what a journal stores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) whole: Option<Blob>,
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
    /// See [`RunRef::key`].
    pub(super) key: Option<String>,
    pub(super) delay: Duration,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Pong {
    pub(super) format: Format,
    pub(super) draining: bool,
    /// Positions in [`Ping::ops`] that the worker cannot run, and why.
    pub(super) unfit: Vec<(u32, String)>,
}
