//! What a run asks of the client that keeps its journal, and what it is told.
//!
//! Questions are numbered, and the client takes them up in that order. It reads them with a query and
//! answers with signals, so either may be repeated.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blob::Blob;
use super::wire::{Elements, Format, Input, Wide, size_of};
use crate::encoding::codec::{decode, encode};
use crate::engine::{Found, ItemRecord, Known};
use crate::model::name::NodeIndex;
use crate::model::pool::Charge;
use crate::model::portable::Portable;
use crate::model::record::NodeState;
use crate::op::Use;

/// Quoting may double a part.
const PART: usize = 400_000;

/// Each stands for the method of [`Store`](crate::store::Store) that has its name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Question {
    Recall(NodeIndex, Vec<Input>),
    LookUp(NodeIndex, Vec<Sought>),
    Save(NodeIndex, Vec<ItemRecord<Token>>),
    Commit {
        node: NodeIndex,
        output: Option<Blob>,
        shape: Option<Vec<usize>>,
        item_count: usize,
        took: Duration,
    },
    CommitCharges(NodeIndex),
    Notice(Notice),
    /// A piece of the JSON of a question that no message could hold, and whether it is the last.
    Part(String, bool),
}

impl Question {
    /// Itself, or its parts.
    pub(super) fn into_parts(self) -> Vec<Question> {
        if size_of(&self) <= 2 * PART {
            return vec![self];
        }
        let json = serde_json::to_string(&self).expect("it is plain data");
        let (mut parts, mut rest) = (Vec::new(), json.as_str());
        while !rest.is_empty() {
            let (part, later) = rest.split_at(rest.floor_char_boundary(PART));
            parts.push(Question::Part(part.to_owned(), later.is_empty()));
            rest = later;
        }
        parts
    }
}

/// A question that needs no answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Notice {
    /// To the pool at this position.
    Charge(usize, Charge),
    Used(NodeIndex, Use),
    Settled(NodeIndex, NodeState),
    Hurry,
    /// The run has no [`Token`] from an earlier look-up but these.
    KeepOnly(BTreeSet<u64>),
}

/// See [`Lookup`](crate::store::Lookup).
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Sought(pub(super) Option<usize>, pub(super) Wide, pub(super) Elements);

/// Stands for the journal's key of an item, which stays with the client.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Token {
    /// The number of its look-up, and its place in that.
    pub(super) key: (u64, usize),
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) identity: Option<Wide>,
    /// Once the item has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) result: Option<Blob>,
}

impl Token {
    /// The engine holds it as a value.
    pub(super) fn blob(&self) -> Blob {
        Blob::Inline(encode(self).expect("it is plain data").into())
    }

    pub(super) fn of(blob: &Blob) -> Token {
        let Blob::Inline(bytes) = blob else { unreachable!("a token is never stored") };
        decode(bytes).expect("the engine gives back what it was given")
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Questions {
    pub(super) format: Format,
    pub(super) execution: u64,
    pub(super) questions: Vec<(u64, Question)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Answer {
    Run {
        looks_up: bool,
        identity: Option<Wide>,
    },
    Reused(Known<Blob>),
    /// For the items of a look-up from this place on. Further answers have the rest.
    Found(usize, Vec<Found<Blob>>),
    Done,
    /// `is_final`: nothing more can be stored.
    Failed {
        failure: Portable,
        is_final: bool,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Answers {
    pub(super) format: Format,
    /// If it is not the run's, another client has taken the journal over.
    pub(super) execution: u64,
    /// The client has all questions before this one.
    pub(super) taken: u64,
    pub(super) answers: Vec<(u64, Answer)>,
    /// How much of a history they take.
    pub(super) size: usize,
}
