//! A session as a run's [`Store`].

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::item::{self, ItemEnd, ItemKey, Page, Recall};
use super::session::Session;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::rerun::RerunReason;
use crate::model::sync::lock;
use crate::model::value::{BoxFuture, Value};
use crate::op::{Input, wired};
use crate::report::Report;
use crate::store::seam::{
    Answer, Charged, Commit, FailedItem, Lookup, PoolCharge, Recalled, Store,
};

pub(crate) struct SessionStore {
    session: Arc<Session>,
    /// Why a node's stored result was not used, and whether anything has then run.
    reruns: Mutex<BTreeMap<NodeIndex, (Option<RerunReason>, bool)>>,
}

impl SessionStore {
    pub(crate) fn new(session: Arc<Session>) -> SessionStore {
        SessionStore { session, reruns: Mutex::default() }
    }
}

impl Store for SessionStore {
    fn recall(&self, node: NodeIndex, inputs: Vec<Input>) -> Answer<'_, Recalled> {
        let topology = &self.session.plan.topology;
        let stage = topology.rules(node).stage.map(|stage| &topology.flows.stages[stage as usize]);
        // A failure is recorded by its item's key, so even an item that is never reused is looked up.
        let looks_up = stage.is_some_and(|stage| stage.fans_out());
        Box::pin(async move {
            Ok(match self.session.recall(node, inputs).await.map_err(Failure::new)? {
                Recall::Reused { value, shape } => Recalled::Reused { value, shape },
                Recall::Run(why) => {
                    lock(&self.reruns).insert(node, (why, !looks_up));
                    Recalled::Run { looks_up }
                }
            })
        })
    }

    fn look_up(
        &self,
        node: NodeIndex,
        inputs: Vec<Input>,
        items: Vec<Lookup>,
    ) -> Answer<'_, Vec<(Option<Value>, Option<Value>)>> {
        Box::pin(async move {
            let found =
                self.session.look_up(node, Page { inputs, items }).await.map_err(Failure::new)?;
            if let Some((why, has_run)) = lock(&self.reruns).get_mut(&node) {
                *why = why.take().or(found.why);
                *has_run |=
                    found.items.iter().any(|answer| matches!(answer, item::Answer::ToRun(_)));
            }
            let answers = found.items.into_iter().map(|answer| match answer {
                item::Answer::Stored(result) => (None, Some(result)),
                item::Answer::ToRun(key) => (Some(Arc::new(key) as Value), None),
            });
            Ok(answers.collect())
        })
    }

    fn identity(&self, node: NodeIndex, keys: &[Value]) -> Option<u128> {
        let mut identities = keys.iter().map(|key| wired(key.downcast_ref::<ItemKey>()).identity);
        let first = identities.next().unwrap_or_else(|| self.session.identity(node))?;
        // A batch is known by its items, in their order.
        identities.try_fold(first, |all, next| Some(all.rotate_left(7).wrapping_mul(31) ^ next?))
    }

    fn record(&self, node: NodeIndex, key: &Value, result: &Value) -> Option<Value> {
        Some(Arc::new(self.session.item_end(node, ItemKey::of(Arc::clone(key)), result)))
    }

    fn record_failure(&self, item: FailedItem) -> Value {
        Arc::new(ItemEnd::Failed(item))
    }

    fn save(&self, node: NodeIndex, records: Vec<Value>) -> Answer<'_, ()> {
        let own =
            |record: Value| wired(record.downcast::<ItemEnd>().ok().and_then(Arc::into_inner));
        Box::pin(async move {
            self.session
                .save(node, records.into_iter().map(own).collect())
                .await
                .map_err(Failure::new)
        })
    }

    fn commit(&self, node: NodeIndex, commit: Commit) -> Answer<'_, ()> {
        Box::pin(async move { self.session.commit(node, commit).await.map_err(Failure::new) })
    }

    fn charge(&self, charge: PoolCharge) {
        self.session.charge(charge);
    }

    fn commit_charges(&self, node: NodeIndex) -> Answer<'_, ()> {
        Box::pin(async move { self.session.commit_charges(node).await.map_err(Failure::new) })
    }

    fn take_charges(&self, pool: &str, taker: u64) -> Answer<'_, Charged> {
        let taken = self.session.take_charges(pool.to_owned(), taker);
        Box::pin(async move { taken.await.map_err(Failure::new) })
    }

    fn settled(&self, node: NodeIndex, state: NodeState) {
        self.session.settled(node, state);
    }

    fn hurry(&self) {
        self.session.hurry();
    }

    fn take_reruns(&self) -> BTreeMap<NodeIndex, RerunReason> {
        let reruns = std::mem::take(&mut *lock(&self.reruns)).into_iter();
        reruns.filter_map(|(node, (why, has_run))| Some((node, why.filter(|_| has_run)?))).collect()
    }

    fn has_failed(&self) -> bool {
        self.session.writer.check().is_err()
    }

    fn finish<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()> {
        Box::pin(self.session.finish(report))
    }
}
