//! The names under which workers and their queues appear in Temporal.
//!
//! Every worker polls the program's shared queue, which hosts runs, and a queue of its own, which
//! is how a run chooses it. Its identity on the shared queue is its [`Card`], so Temporal's list
//! of pollers is the list of workers.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::wire::FORMAT;
use crate::config::client::check_name;

/// With these limits, and that of a name, a card stays below the 1,000 bytes that Temporal allows an identity.
pub(super) const MAX_LABELS: usize = 12;
pub(super) const MAX_SLOTS: u32 = 10_000;

/// Any worker may have to replay a run's history, so all on a queue must decide alike.
pub(super) fn release() -> String {
    format!("{}-{FORMAT}", env!("CARGO_PKG_VERSION"))
}

pub(super) fn shared_queue(prefix: &str) -> String {
    format!("{prefix}@{}", release())
}

pub(super) fn own_queue(prefix: &str, worker: &WorkerId) -> String {
    format!("{}/{}", shared_queue(prefix), worker.0)
}

/// One process of a worker. While a worker is replaced, two have its name, and each has its own
/// jobs. It shows as the name alone.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct WorkerId(String);

impl Display for WorkerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.split('/').next().unwrap_or_default())
    }
}

/// What a worker says of itself: `gpu-1 slots=4 labels=gpu,eu started=1767225600000000`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Card {
    pub(super) name: String,
    pub(super) slots: u32,
    pub(super) labels: Vec<String>,
    /// When it started, in microseconds since 1970. Of several with one name, the latest counts.
    pub(super) started: u64,
}

impl Card {
    pub(super) fn id(&self) -> WorkerId {
        WorkerId(format!("{}/{}", self.name, self.started))
    }
}

impl Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, slots, labels, started } = self;
        write!(f, "{name} slots={slots} labels={} started={started}", labels.join(","))
    }
}

/// The poller is not a worker of ours.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct NotACard;

impl FromStr for Card {
    type Err = NotACard;

    fn from_str(identity: &str) -> Result<Self, NotACard> {
        let mut words = identity.split(' ');
        let mut next = |key| words.next().and_then(|word| word.strip_prefix(key)).ok_or(NotACard);
        let card = Self {
            name: next("")?.to_owned(),
            slots: next("slots=")?.parse().map_err(|_| NotACard)?,
            labels: next("labels=")?.split_terminator(',').map(str::to_owned).collect(),
            started: next("started=")?.parse().map_err(|_| NotACard)?,
        };
        let sound = check_name("", &card.name).is_ok() && (1..=MAX_SLOTS).contains(&card.slots);
        if sound { Ok(card) } else { Err(NotACard) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_survives_as_an_identity() {
        for labels in [vec![], vec!["gpu".to_owned(), "eu".to_owned()]] {
            let card = Card { name: "w-1.a".into(), slots: 4, labels, started: 7 };
            assert_eq!(card.to_string().parse(), Ok(card));
        }
    }

    #[test]
    fn other_pollers_are_not_workers() {
        for identity in ["", "4242@host", "w slots=0 labels= started=1", "w slots=x"] {
            assert_eq!(identity.parse::<Card>(), Err(NotACard), "{identity}");
        }
    }
}
