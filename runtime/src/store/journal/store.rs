//! A session as a run's [`Store`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::item::{ItemKey, Page, Recall};
use super::session::Session;
use crate::engine::ItemRecord;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::rerun::RerunReason;
use crate::model::sync::lock;
use crate::model::value::{BoxFuture, Value, wired};
use crate::op::Input;
use crate::report::Report;
use crate::store::seam::{
    Answer, Charged, ChildOpening, Commit, Lookup, PoolCharge, Recalled, Store, StoredItem,
    identity_of_batch,
};

pub(crate) struct SessionStore {
    session: Arc<Session>,
    /// For a child: its parent's store, and the pools that it has from there.
    parent: Option<(Arc<SessionStore>, BTreeSet<String>)>,
    /// Why a node's stored result was not used, and whether anything has then run.
    reruns: Mutex<BTreeMap<NodeIndex, (Option<RerunReason>, bool)>>,
}

impl SessionStore {
    pub(crate) fn new(session: Arc<Session>) -> SessionStore {
        SessionStore { session, parent: None, reruns: Mutex::default() }
    }
}

impl Store for SessionStore {
    fn recall(&self, node: NodeIndex, inputs: Vec<Input>) -> Answer<'_, Recalled> {
        let topology = &self.session.plan.topology;
        let stage = topology.stage(node);
        // A failure is recorded by its item's key, so even an item that is never reused is looked up.
        let fans_out = stage.is_some_and(|stage| stage.fans_out());
        let looks_up = fans_out || stage.is_some_and(|stage| stage.streams);
        Box::pin(async move {
            Ok(match self.session.recall(node, inputs).await.map_err(Failure::new)? {
                Recall::Reused { value, shape } => Recalled::Reused { value, shape },
                Recall::Run(why) => {
                    lock(&self.reruns).insert(node, (why, !fans_out));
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
    ) -> Answer<'_, Vec<StoredItem>> {
        Box::pin(async move {
            let found =
                self.session.look_up(node, Page { inputs, items }).await.map_err(Failure::new)?;
            if let Some((why, has_run)) = lock(&self.reruns).get_mut(&node) {
                *why = why.take().or(found.why);
                *has_run |= found.items.iter().any(|item| item.result.is_none());
            }
            Ok(found.items)
        })
    }

    fn identity(&self, node: NodeIndex, keys: &[Value]) -> Option<u128> {
        match keys {
            [] => self.session.identity(node),
            _ => identity_of_batch(
                keys.iter()
                    .map(|key| wired(key.downcast_ref::<ItemKey>()).details.as_ref()?.identity),
            ),
        }
    }

    fn record(&self, node: NodeIndex, key: Value, result: &Value) -> Option<Value> {
        self.session.item_end(node, wired(key.downcast_ref()), result);
        Some(key)
    }

    fn save(&self, node: NodeIndex, records: Vec<ItemRecord<Value>>) -> Answer<'_, ()> {
        Box::pin(async move { self.session.save(node, records).await.map_err(Failure::new) })
    }

    fn commit(&self, node: NodeIndex, commit: Commit) -> Answer<'_, ()> {
        Box::pin(async move { self.session.commit(node, commit).await.map_err(Failure::new) })
    }

    fn charge(&self, charge: PoolCharge) {
        match self.parent.as_ref().filter(|(_, pools)| pools.contains(&charge.pool)) {
            Some((parent, _)) => parent.charge(charge),
            None => self.session.charge(charge),
        }
    }

    fn commit_charges(&self, node: NodeIndex) -> Answer<'_, ()> {
        Box::pin(async move { self.session.commit_charges(node).await.map_err(Failure::new) })
    }

    fn take_charges(&self, pool: &str, taker: u64) -> Answer<'_, Charged> {
        let taken = self.session.take_charges(pool.to_owned(), taker);
        Box::pin(async move { taken.await.map_err(Failure::new) })
    }

    fn open_child(
        self: Arc<Self>,
        node: NodeIndex,
        child: ChildOpening,
    ) -> Answer<'static, Arc<dyn Store>> {
        Box::pin(async move {
            let pools = child.settings.inherited_pools.clone();
            let session = self.session.open_child(node, child).await.map_err(Failure::new)?;
            Ok(Arc::new(SessionStore { parent: Some((self, pools)), ..SessionStore::new(session) })
                as _)
        })
    }

    fn close_child(&self, has_succeeded: bool) -> BoxFuture<'_, Value> {
        Box::pin(async move { Arc::new(self.session.close_child(has_succeeded).await) as Value })
    }

    fn note_children(&self, node: NodeIndex, keys: &[Value], depended_on: Vec<Value>) {
        self.session.note_children(node, keys, &depended_on);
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
