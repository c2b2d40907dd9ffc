//! What a result was made from. It is reused only where the recipe is the same.
//!
//! These types are stored, so a change to them is a change of the file's format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::encoding::codec::{self, Content};
use crate::model::edges::EdgeKind;
use crate::model::random;

pub(super) type Hash = [u8; 32];

/// Tells one execution of a node from all others. A reused result keeps its stamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(pub(super) i64);

impl Stamp {
    pub(super) fn fresh() -> Stamp {
        Stamp(random::fresh().cast_signed())
    }
}

/// Fields with a default are missing in what format 1 wrote.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub(super) method: Method,
    /// One for each edge but guards, which cannot change a result.
    pub(super) inputs: Vec<Ingredient>,
    /// All the code that the op reaches. It is no part of the key, so that `reuse` can overlook it.
    #[serde(default)]
    pub(super) reach: Option<u128>,
    /// The [`Content::order`] of the params.
    #[serde(default)]
    pub(super) params_order: Option<Hash>,
    /// For a lease, how often it had been released in this run before it was taken.
    #[serde(default)]
    pub(super) taking: u32,
    /// For a cleanup, the `taking` of each lease that it releases.
    #[serde(default)]
    pub(super) releases: Vec<u32>,
    /// For a join or gather over whole lists, which of their elements belong together.
    #[serde(default)]
    pub(super) shapes: Vec<Fingerprint>,
    /// The run's, if it may cut this node short.
    #[serde(default)]
    pub(super) limit: Option<usize>,
}

/// The part of a recipe that is known before the run. Names are without their modules, so that
/// moving code repeats nothing. The keys of format 1's cache hash it, so it cannot gain a field.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Method {
    pub(super) op: String,
    /// Only for a cached op that has a namesake in the program.
    pub(super) module: Option<String>,
    /// Only for an op that can ask its context for it.
    pub(super) node: Option<String>,
    /// The function alone.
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
    /// The [`Content::order`] of the input.
    #[serde(default)]
    pub(super) order: Option<Hash>,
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
            EdgeKind::Value | EdgeKind::Optional | EdgeKind::Outcome | EdgeKind::Reader => {
                Some(Role::Value)
            }
            EdgeKind::Each | EdgeKind::Gather => Some(Role::List),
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
pub(super) struct Outcome {
    pub(super) stamp: Stamp,
    /// The [`Content::hash`] of an output that is read and can be compared.
    pub(super) content: Option<Hash>,
    pub(super) order: Order,
    /// Under `flatten`, a hash of how many elements each item has made.
    pub(super) shape: Option<Hash>,
    pub(super) kept: Kept,
}

/// The [`Content::order`] of an output.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Order {
    Known(Option<Hash>),
    /// Format 1 did not record it. It is found when the output is loaded.
    Unknown,
}

impl Outcome {
    pub(super) fn new(stamp: Stamp, content: Option<Content>, kept: Kept) -> Outcome {
        let order = Order::Known(content.and_then(|content| content.order));
        Outcome { stamp, content: content.map(|content| content.hash), order, shape: None, kept }
    }

    /// What a dependant that reads the output gets, and its order.
    pub(super) fn print(&self) -> (Fingerprint, Option<Hash>) {
        match (self.content, self.order) {
            (Some(content), Order::Known(order)) => (Fingerprint::Content(content), order),
            (Some(content), Order::Unknown) => (Fingerprint::Content(content), None),
            (None, _) => (Fingerprint::Execution(self.stamp), None),
        }
    }
}

/// Where a result's value is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kept {
    /// In the result's row.
    Value,
    /// In so many items of the result's pass.
    Items(usize),
    /// In format 1's cache. The result's row has the keys.
    Cache,
    /// Nowhere, and the stream had not ended. The result only stands for what its readers got of it.
    Unfinished,
    /// Nowhere. The result stands for as long as nothing needs the value.
    Nothing,
    /// Nowhere, because the value holds a type of this name, which can change.
    Mutable(String),
    /// The result cannot stand.
    Flawed(Flaw),
}

impl Kept {
    pub(super) fn has_value(&self) -> bool {
        matches!(self, Kept::Value | Kept::Items(_) | Kept::Cache)
    }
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
    #[error("it ran a child that has to be looked into")]
    RanChild,
    #[error("some of its items had failed")]
    ItemsFailed,
    #[error("some of its items could not be stored")]
    ItemsUnencodable,
    #[error("its output could not be stored: {0}")]
    Unencodable(String),
}

/// What differs from when a result was made.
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
    #[error("other elements of its lists belong together")]
    Shapes,
    #[error("the `limit` changed")]
    Limit,
    #[error("`rerun` names it")]
    Asked,
    #[error("it is older than its `cache` allows")]
    Age,
    #[error("a cleanup has released its output")]
    Released,
    #[error("what it `uses` changed")]
    Uses,
    #[error("`{}` changed", .0.display())]
    File(PathBuf),
}

/// Whose recipe is meant: that of a fan-out's items leaves the list out, since each has its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) enum Extent {
    Node,
    Items,
}

impl Ingredient {
    fn essence(&self, extent: Extent) -> (Role, Option<(Fingerprint, Option<Hash>)>) {
        let counts = extent == Extent::Node || self.role != Role::List;
        (self.role, counts.then_some((self.print, self.order)))
    }
}

impl Recipe {
    /// How the part that is known before the run differs.
    pub(super) fn method_change_from(&self, old: &Recipe) -> Option<Change> {
        let (now, then) = (&self.method, &old.method);
        let has_all = old.reach.is_some();
        if (&now.op, &now.module, &now.node) != (&then.op, &then.module, &then.node) {
            Some(Change::Op)
        } else if now.output != then.output {
            Some(Change::Output(then.output.clone()))
        } else if now.version != then.version {
            Some(Change::Version)
        } else if now.params != then.params || has_all && self.params_order != old.params_order {
            Some(Change::Params)
        } else {
            (if has_all { self.reach != old.reach } else { now.code != then.code })
                .then_some(Change::Code)
        }
    }

    /// It is only for messages: whether a result is found is up to [`Recipe::key`].
    pub(super) fn change_from(&self, old: &Recipe, extent: Extent) -> Option<Change> {
        let now = if old.reach.is_some() { self } else { &self.without_order() };
        let pairs = now.inputs.iter().zip(&old.inputs);
        let mut changed = pairs.filter(|(now, then)| now.essence(extent) != then.essence(extent));
        let of_inputs = match changed.next() {
            _ if now.inputs.len() != old.inputs.len() => Some(Change::Deps),
            Some((now, then)) if now.role != then.role || now.dep != then.dep => Some(Change::Deps),
            Some((Ingredient { dep, print: Fingerprint::Execution(_), .. }, _)) => {
                Some(Change::DepRan(dep.clone()))
            }
            Some((now, _)) => Some(Change::Input(now.dep.clone())),
            None if extent == Extent::Items => None,
            None if self.limit != old.limit => Some(Change::Limit),
            None => (self.shapes != old.shapes).then_some(Change::Shapes),
        };
        let released = (self.taking != old.taking).then_some(Change::Released);
        self.method_change_from(old).or(of_inputs).or(released)
    }

    /// What results are found by. It is the same for recipes that differ in nothing but code.
    pub(super) fn key(&self, extent: Extent) -> Hash {
        let Method { op, module, node, code: _, version, params, output } = &self.method;
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.essence(extent)).collect();
        let method = (op, module, node, version, params, self.params_order, output);
        let shapes = (extent == Extent::Node).then_some((&self.shapes, self.limit));
        hash_of(&(extent, method, inputs, self.taking, &self.releases, shapes))
    }

    /// Stands for all the lists of a fan-out.
    pub(super) fn lists(&self) -> Hash {
        let lists = self.inputs.iter().filter(|input| input.role == Role::List);
        hash_of(&(Vec::from_iter(lists.map(|list| list.essence(Extent::Node))), &self.shapes))
    }

    /// What sets the idempotency keys of a lease that is taken again, and of its cleanup, apart from
    /// the earlier ones.
    pub(super) fn retaking(&self) -> Option<u128> {
        let is_retaken = self.taking > 0 || self.releases.iter().any(|&taking| taking > 0);
        is_retaken.then(|| short(&hash_of(&(self.taking, &self.releases))))
    }

    /// As format 1 would have recorded it.
    pub(super) fn without_order(&self) -> Recipe {
        let mut recipe = Recipe { params_order: None, ..self.clone() };
        recipe.inputs.iter_mut().for_each(|input| input.order = None);
        recipe
    }

    /// The key of format 1's cache.
    pub(super) fn format1_key(&self, extent: Extent) -> Hash {
        let essences = self.inputs.iter().map(|input| input.essence(extent));
        let inputs = essences.map(|(role, counted)| (role, counted.map(|(print, _)| print)));
        hash_of(&(extent, &self.method, Vec::from_iter(inputs)))
    }
}

/// The first half of a hash.
pub(super) fn short(hash: &Hash) -> u128 {
    u128::from_be_bytes(hash.as_chunks().0[0])
}

pub(super) fn bytes_of(record: &impl Serialize) -> Vec<u8> {
    codec::encode(record).expect("the journal's own records are shallow, and always serialize")
}

pub(super) fn hash_of(record: &impl Serialize) -> Hash {
    blake3::hash(&bytes_of(record)).into()
}
