//! What a result was made from. It is reused only where the recipe is the same.
//!
//! These types are stored, so a change to them is a change of the file's format. Cache keys hash
//! them too: a new field must be left out where it is absent, or every stored result is lost.

use serde::{Deserialize, Serialize};

use crate::encoding::codec;
use crate::model::random;
use crate::model::topology::EdgeKind;

pub(super) type Hash = [u8; 32];

/// Tells one execution of a node from all others. A reused result keeps its stamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(pub(super) i64);

impl Stamp {
    pub(super) fn fresh() -> Stamp {
        Stamp(random::fresh().cast_signed())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub(super) method: Method,
    /// One for each edge but guards, which cannot change a result.
    pub(super) inputs: Vec<Ingredient>,
}

/// The part of a recipe that is known before the run. Names are without their modules, so that
/// moving code repeats nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Method {
    pub(super) op: String,
    /// Only for a cached op that has a namesake in the program.
    pub(super) module: Option<String>,
    /// Only for an op that can ask its context for it.
    pub(super) node: Option<String>,
    pub(super) code: u128,
    pub(super) version: Option<String>,
    pub(super) params: Option<Hash>,
    pub(super) output: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Ingredient {
    /// Only for messages.
    pub(super) dep: String,
    pub(super) role: Role,
    pub(super) print: Fingerprint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    Order,
    Value,
    List,
}

impl Role {
    pub(super) fn of(kind: EdgeKind) -> Option<Role> {
        match kind {
            EdgeKind::Order => Some(Role::Order),
            EdgeKind::Value | EdgeKind::Optional | EdgeKind::Outcome => Some(Role::Value),
            EdgeKind::Each => Some(Role::List),
            EdgeKind::When | EdgeKind::Unless => None,
        }
    }
}

/// What a node got from a dep.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Fingerprint {
    Content(Hash),
    /// Something that cannot be compared: an effect, a failure, or a value without an encoding.
    Execution(Stamp),
    Skipped,
}

/// A node's result, apart from its value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct StoredResult {
    pub(super) stamp: Stamp,
    pub(super) content: Option<Hash>,
    pub(super) kept: Kept,
    /// A cleanup that takes the output has started.
    pub(super) is_released: bool,
}

impl StoredResult {
    pub(super) fn new(stamp: Stamp, content: Option<Hash>, kept: Kept) -> StoredResult {
        StoredResult { stamp, content, kept, is_released: false }
    }

    pub(super) fn print(&self, role: Role) -> Fingerprint {
        match self.content {
            Some(content) if role != Role::Order => Fingerprint::Content(content),
            _ => Fingerprint::Execution(self.stamp),
        }
    }
}

/// Where a result's value is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kept {
    /// In the node's row.
    Value,
    /// In so many rows of items.
    Items(usize),
    Cache,
    /// Nowhere. The result stands for as long as nothing needs the value.
    Nothing,
    /// The result cannot stand.
    Flawed(Flaw),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(super) enum Flaw {
    #[error("it wrote to the context's map")]
    WroteToMap,
    #[error("it read what an op wrote to the context's map")]
    ReadFromMap,
    #[error("it has `cache` and asked for the run's id")]
    ReadRunId,
    #[error("it has `cache` and read from the context's map")]
    ReadGiven,
    #[error("some of its items had failed")]
    ItemsFailed,
    #[error("some of its items could not be stored")]
    ItemsUnencodable,
    #[error("its output could not be stored: {0}")]
    Unencodable(String),
}

/// How a recipe differs from an earlier one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(super) enum Change {
    #[error("it was another op before")]
    Op,
    #[error("its output was a `{0}` before")]
    Output(String),
    #[error("its code changed")]
    Code,
    #[error("its `version` changed")]
    Version,
    #[error("its params changed")]
    Params,
    #[error("its deps changed")]
    Deps,
    #[error("its input `{0}` changed")]
    Input(String),
    #[error("its dep `{0}` ran again")]
    DepRan(String),
}

/// Whose recipe is meant: that of a fan-out's items leaves the list out, since each has its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) enum Extent {
    Node,
    Items,
}

impl Ingredient {
    fn essence(&self, extent: Extent) -> (Role, Option<Fingerprint>) {
        (self.role, (extent == Extent::Node || self.role != Role::List).then_some(self.print))
    }
}

impl Method {
    pub(super) fn change_from(&self, old: &Method) -> Option<Change> {
        if (&self.op, &self.module, &self.node) != (&old.op, &old.module, &old.node) {
            Some(Change::Op)
        } else if self.output != old.output {
            Some(Change::Output(old.output.clone()))
        } else if self.code != old.code {
            Some(Change::Code)
        } else if self.version != old.version {
            Some(Change::Version)
        } else {
            (self.params != old.params).then_some(Change::Params)
        }
    }
}

impl Recipe {
    pub(super) fn change_from(&self, old: &Recipe, extent: Extent) -> Option<Change> {
        if let Some(change) = self.method.change_from(&old.method) {
            return Some(change);
        }
        if self.inputs.len() != old.inputs.len() {
            return Some(Change::Deps);
        }
        let mut pairs = self.inputs.iter().zip(&old.inputs);
        Some(match pairs.find(|(now, then)| now.essence(extent) != then.essence(extent))? {
            (now, then) if now.role != then.role || now.dep != then.dep => Change::Deps,
            (Ingredient { dep, print: Fingerprint::Execution(_), .. }, _) => {
                Change::DepRan(dep.clone())
            }
            (now, _) => Change::Input(now.dep.clone()),
        })
    }

    /// The same for all recipes between which there is no change.
    pub(super) fn key(&self, extent: Extent) -> Hash {
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.essence(extent)).collect();
        hash_of(&(extent, &self.method, inputs))
    }
}

/// The cache key of an item. `position` is given only for an op that asked for it.
pub(super) fn item_key(recipe: &Hash, element: &Hash, position: Option<usize>) -> Hash {
    let mut hasher = blake3::Hasher::new();
    hasher.update(recipe).update(element);
    if let Some(position) = position {
        hasher.update(&(position as u64).to_le_bytes());
    }
    hasher.finalize().into()
}

pub(super) fn bytes_of(record: &impl Serialize) -> Vec<u8> {
    codec::encode(record).expect("the journal's own records are shallow, and always serialize")
}

pub(super) fn hash_of(record: &impl Serialize) -> Hash {
    blake3::hash(&bytes_of(record)).into()
}
