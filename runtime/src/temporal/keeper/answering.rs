//! Answers a run's questions from the journal, which sees the same values as in a local run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::engine::{Found, ItemRecord, Known, Made};
use crate::exec::{is_true, made_of};
use crate::graph::Plan;
use crate::model::duration::since_1970;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::record::Origin;
use crate::model::sync::lock;
use crate::model::value::{BoxFuture, Value};
use crate::op::{self, OpDef, SharedMap, ValueType};
use crate::store::elements::Lists;
use crate::store::{Commit, Lookup, PoolCharge, Recalled, Store, StoredItem};
use crate::temporal::blob::Blob;
use crate::temporal::driver::needs_shape;
use crate::temporal::questions::{Answer, Notice, Question, Sought, Token};
use crate::temporal::values::{ValueError, Values, decode, encode};
use crate::temporal::wire::{self, Element, Wide, size_of};

/// A look-up is answered in parts of this size.
const PART: usize = 400_000;
/// A larger output that is reused goes to the store, since the run has not made room for it.
const SMALL_OUTPUT: usize = 96;

/// The keys that a look-up has given, and the elements that they refer to.
type Page = (Vec<Option<Value>>, Arc<[op::Elements]>);

type Answered = Result<Vec<Answer>, Failure>;

/// The journal of one execution of a run.
pub(in crate::temporal) struct Keeper {
    pub(in crate::temporal) store: Arc<dyn Store>,
    pub(super) execution: u64,
    plan: Arc<Plan>,
    map: Arc<SharedMap>,
    values: Values,
    /// What has come of a question in parts.
    parts: Mutex<String>,
    /// Those of the nodes whose items are being looked up.
    inputs: Mutex<BTreeMap<NodeIndex, Vec<op::Input>>>,
    /// By the number of their look-up.
    keys: Mutex<BTreeMap<u64, Page>>,
    /// The journal's own errors, of which the run has only the words.
    pub(in crate::temporal) failures: Mutex<BTreeMap<NodeIndex, Failure>>,
}

impl From<ValueError> for Failure {
    fn from(error: ValueError) -> Failure {
        error.failure.0
    }
}

impl Keeper {
    pub(in crate::temporal) fn new(
        store: Arc<dyn Store>,
        execution: u64,
        (plan, map): (Arc<Plan>, Arc<SharedMap>),
        values: Values,
    ) -> Arc<Keeper> {
        let (parts, inputs, keys, failures) = Default::default();
        Arc::new(Keeper { store, execution, plan, map, values, parts, inputs, keys, failures })
    }

    /// Questions have to come here in their order. Their answers may then be waited for in any.
    pub(super) fn take(
        self: &Arc<Self>,
        number: u64,
        question: Question,
    ) -> Option<BoxFuture<'static, Vec<Answer>>> {
        let keeper = Arc::clone(self);
        let done = |()| vec![Answer::Done];
        let (node, work): (_, BoxFuture<'static, Answered>) = match question {
            Question::Notice(notice) => {
                self.note(notice);
                return None;
            }
            Question::Part(part, is_last) => {
                lock(&self.parts).push_str(&part);
                let json = is_last.then(|| std::mem::take(&mut *lock(&self.parts)))?;
                return self
                    .take(number, serde_json::from_str(&json).expect("the parts came in order"));
            }
            Question::Recall(node, inputs) => (node, Box::pin(keeper.recall(node, inputs))),
            Question::LookUp(node, page) => {
                let inputs = lock(&self.inputs).get(&node).cloned().unwrap_or_default();
                (node, Box::pin(keeper.look_up(number, node, inputs, page)))
            }
            Question::Save(node, records) => {
                let (pages, mut elements) = (lock(&self.keys), Vec::new());
                let mut with_key = |Token { key: (page, at), result, .. }| {
                    let (keys, own): &Page = &pages[&page];
                    elements.push(Arc::clone(own));
                    (keys[at].clone().expect("a token stands for a key"), result)
                };
                let records = records.into_iter().map(|record| record.map(&mut with_key)).collect();
                let saving = async move {
                    let _elements = elements;
                    keeper.save(node, records).await.map(done)
                };
                (node, Box::pin(saving))
            }
            Question::Commit { node, output, shape, item_count, took } => {
                let commit = Commit { output: None, shape, item_count, took };
                (node, Box::pin(async move { keeper.commit(node, output, commit).await.map(done) }))
            }
            Question::CommitCharges(node) => {
                (node, Box::pin(async move { keeper.store.commit_charges(node).await.map(done) }))
            }
        };
        let keeper = Arc::clone(self);
        Some(Box::pin(async move {
            Failure::catch_async(work).await.flatten().unwrap_or_else(|failure| {
                let (words, is_final) = (Portable::of(&failure), keeper.store.has_failed());
                lock(&keeper.failures).entry(node).or_insert(failure);
                vec![Answer::Failed { failure: words, is_final }]
            })
        }))
    }

    fn note(&self, notice: Notice) {
        match notice {
            Notice::Charge(pool, charge) => {
                let (name, limits) = &self.plan.pools[pool];
                let counts_for = limits.memory().unwrap_or_default().max(charge.pause);
                let (pool, date) = (name.clone(), since_1970(SystemTime::now()));
                self.store.charge(PoolCharge {
                    pool,
                    known_to: self.execution,
                    date,
                    counts_for,
                    charge,
                });
            }
            Notice::Used(node, what) => self.map.note(node, what),
            Notice::Settled(node, state) => {
                self.store.settled(node, state);
                let inputs = lock(&self.inputs).remove(&node);
                self.values.runtime.spawn_blocking(move || drop(inputs));
            }
            Notice::Hurry => self.store.hurry(),
            Notice::KeepOnly(pages) => lock(&self.keys).retain(|page, _| pages.contains(page)),
        }
    }

    fn op(&self, node: NodeIndex) -> &OpDef {
        self.plan.graph.node(node).op().expect("a closure is refused before the run")
    }

    /// The type of what one of the node's items returns.
    fn result_type(&self, node: NodeIndex) -> Option<ValueType> {
        Some(self.op(node).fan?.item_type)
    }

    async fn read_all(&self, blobs: Vec<(Blob, ValueType)>) -> Result<Vec<Value>, Failure> {
        let (blobs, types): (Vec<_>, Vec<_>) = blobs.into_iter().unzip();
        let encoded =
            self.values.store.get_all(&blobs).await.map_err(ValueError::reading("an item"))?;
        let decoded =
            encoded.into_iter().zip(types).map(|(bytes, ty)| decode(&bytes, ty, "an item"));
        self.values.guarded(move || decoded.collect()).await.map_err(|failure| failure.0)
    }

    async fn recall(self: Arc<Self>, node: NodeIndex, given: Vec<wire::Input>) -> Answered {
        let (deps, mut inputs) = (self.plan.topology.deps.of(node), Vec::new());
        for (edge, input) in deps.iter().filter(|edge| edge.kind.reads()).zip(given) {
            inputs.push(match input {
                wire::Input::Value(blob) => {
                    Ok(self.values.read(&blob, self.op(edge.node).output, "an input").await?)
                }
                wire::Input::Failure(failure) => Err(failure.0),
                wire::Input::Stream => Ok(Arc::new(()) as Value),
            });
        }
        Ok(vec![match self.store.recall(node, inputs.clone()).await? {
            Recalled::Run { looks_up } => {
                lock(&self.inputs).extend(looks_up.then_some((node, inputs)));
                Answer::Run { looks_up, identity: self.store.identity(node, &[]).map(Wide::from) }
            }
            Recalled::Reused { value, shape } => {
                let mut known =
                    Known::new(None, value.as_ref().is_some_and(is_true), Origin::Reused);
                known.shape = shape.filter(|_| needs_shape(&self.plan.topology, node));
                if let Some(value) = value {
                    let ty = self.op(node).output;
                    known.value =
                        Some(self.values.write(value, ty, SMALL_OUTPUT, "its output").await?);
                }
                Answer::Reused(known)
            }
        }])
    }

    async fn look_up(
        self: Arc<Self>,
        number: u64,
        node: NodeIndex,
        inputs: Vec<op::Input>,
        page: Vec<Sought>,
    ) -> Answered {
        let page = self.lookups(node, page).await?;
        let elements = page.iter().map(|item| item.elements.clone()).collect();
        let stored = self.store.look_up(node, inputs, page).await?;
        lock(&self.keys)
            .insert(number, (stored.iter().map(|item| item.key.clone()).collect(), elements));
        let (mut answers, mut size) = (Vec::new(), PART);
        for (at, item) in self.found(number, node, stored).await?.into_iter().enumerate() {
            let own = size_of(&item);
            size += own;
            match answers.last_mut() {
                Some(Answer::Found(_, part)) if size <= PART => part.push(item),
                _ => {
                    answers.push(Answer::Found(at, vec![item]));
                    size = own;
                }
            }
        }
        // A stage that was shut meanwhile asks about nothing.
        answers.extend(answers.is_empty().then_some(Answer::Done));
        Ok(answers)
    }

    async fn lookups(&self, node: NodeIndex, page: Vec<Sought>) -> Result<Vec<Lookup>, Failure> {
        let lists = Lists::of(&self.plan, node);
        let blobs = page.iter().flat_map(|Sought(.., elements)| elements);
        let blobs = blobs
            .filter_map(|(slot, it)| Some((it.blob()?.clone(), lists.0[slot].list.element_type)));
        let mut values = self.read_all(blobs.collect()).await?.into_iter();
        let mut element = |(slot, element)| match element {
            Element::At(position) => Some((slot, op::Element::At(position))),
            Element::Own(_) => Some((slot, op::Element::Own(values.next()?))),
        };
        let lookup = |Sought(position, lineage, elements): Sought| Lookup {
            position,
            lineage: lineage.into(),
            elements: elements.into_iter().filter_map(&mut element).collect(),
        };
        Ok(page.into_iter().map(lookup).collect())
    }

    /// Puts the results where the workers find them.
    async fn found(
        self: &Arc<Self>,
        number: u64,
        node: NodeIndex,
        stored: Vec<StoredItem>,
    ) -> Result<Vec<Found<Blob>>, Failure> {
        let keeper = Arc::clone(self);
        let encoded = self.values.guarded(move || {
            let (mut items, mut encoded) = (Vec::new(), Vec::new());
            for (at, StoredItem { key, result, awaits_position }) in stored.into_iter().enumerate()
            {
                let identity = |key| keeper.store.identity(node, &[key]).map(Wide::from);
                let key = key.map(|key| {
                    Token { key: (number, at), identity: identity(key), result: None }.blob()
                });
                let made = result.map(|result| made_of(keeper.plan.graph.node(node), result));
                let ty = keeper.op(node).element.or(keeper.result_type(node));
                for (value, ty) in made.iter().flat_map(Made::values).zip(ty.into_iter().cycle()) {
                    encoded.push(encode(&**value, ty, "a stored item")?);
                }
                let lengths =
                    made.map(|made| matches!(made, Made::Many(_)).then(|| made.values().len()));
                items.push((key, lengths, awaits_position));
            }
            Ok((items, encoded))
        });
        let (items, encoded) = encoded.await.map_err(|failure| failure.0)?;
        let blobs = self.values.store.put_items(encoded).await;
        let mut blobs = blobs.map_err(ValueError::sending("a stored item"))?.into_iter();
        let found = items.into_iter().map(
            |(key, length, awaits_position): (_, Option<Option<usize>>, _)| {
                let result = length.and_then(|length| match length {
                    Some(length) => Some(Made::Many(blobs.by_ref().take(length).collect())),
                    None => blobs.next().map(Made::One),
                });
                Found { key, result, awaits_position }
            },
        );
        Ok(found.collect())
    }

    /// Each record has its item's key and, if that has succeeded, its result.
    async fn save(
        self: &Arc<Self>,
        node: NodeIndex,
        records: Vec<ItemRecord<(Value, Option<Blob>)>>,
    ) -> Result<(), Failure> {
        let blobs = records
            .iter()
            .filter_map(|record| record.value()?.1.clone().zip(self.result_type(node)));
        let (mut results, keeper) =
            (self.read_all(blobs.collect()).await?.into_iter(), Arc::clone(self));
        let records = records.into_iter().filter_map(move |record| match record {
            ItemRecord::Succeeded((key, result)) => {
                let result = result.and_then(|_| results.next())?;
                keeper.store.record(node, key, &result).map(ItemRecord::Succeeded)
            }
            other => Some(other.map(|(key, _)| key)),
        });
        let records = self.values.guarded(move || Ok(records.collect())).await;
        self.store.save(node, records.map_err(|failure| failure.0)?).await
    }

    async fn commit(
        &self,
        node: NodeIndex,
        output: Option<Blob>,
        mut commit: Commit,
    ) -> Result<(), Failure> {
        if let Some(blob) = output {
            commit.output =
                Some(self.values.read(&blob, self.op(node).output, "its output").await?);
        }
        self.store.commit(node, commit).await
    }
}
