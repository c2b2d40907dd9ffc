//! What became of a control message, stage by stage.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io;

use crate::exec::fault::messages::SendError;
use crate::model::text::{Printable, suggest};

/// What became of a message to one stage.
#[derive(Debug)]
#[non_exhaustive]
pub enum Delivery {
    /// The stage's socket took it. The protocol has no reply, so a stage that could not act on
    /// it says so in its own log.
    #[non_exhaustive]
    Sent {
        /// The number of the try that worked, from 1.
        tries: u32,
    },
    /// The client gave up.
    #[non_exhaustive]
    Unreachable {
        /// How often it tried.
        tries: u32,
        /// Why the last try failed.
        cause: SendError<io::Error>,
    },
    /// The client has no stage of that name.
    Unknown,
}

/// What became of a message to several stages. It displays as a line for each.
#[derive(Debug)]
#[must_use = "a stage may have been unreachable or unknown"]
pub struct Broadcast {
    deliveries: BTreeMap<String, Delivery>,
    known: Vec<String>,
}

impl Broadcast {
    pub(super) fn new(deliveries: Vec<(String, Delivery)>, known: Vec<String>) -> Self {
        Self { deliveries: deliveries.into_iter().collect(), known }
    }

    /// Whether every stage that was addressed took the message.
    pub fn all_sent(&self) -> bool {
        self.deliveries.values().all(|delivery| matches!(delivery, Delivery::Sent { .. }))
    }

    /// The outcome for a stage, if it was addressed.
    pub fn stage(&self, name: &str) -> Option<&Delivery> {
        self.deliveries.get(name)
    }

    /// The stages that were addressed, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Delivery)> {
        self.deliveries.iter().map(|(name, delivery)| (name.as_str(), delivery))
    }
}

impl Display for Broadcast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.iter().map(|(name, delivery)| match delivery {
            Delivery::Sent { tries: 1 } => format!("{name}: sent"),
            Delivery::Sent { tries } => format!("{name}: sent, on try {tries}"),
            Delivery::Unreachable { tries: 1, cause } => format!("{name}: unreachable: {cause}"),
            Delivery::Unreachable { tries, cause } => {
                format!("{name}: unreachable after {tries} tries: {cause}")
            }
            Delivery::Unknown => {
                format!(
                    "{name}: unknown stage{}",
                    suggest(name, self.known.iter().map(String::as_str))
                )
            }
        });
        Printable(lines.collect::<Vec<_>>().join("\n")).fmt(f)
    }
}
