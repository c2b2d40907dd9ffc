//! A session as the driver's [`Store`].

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;

use super::error::JournalError;
use super::item::{ItemEnd, ItemKey, Page, PageItem, Recall, Supply};
use super::session::Session;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::rerun::RerunReason;
use crate::model::sync::lock;
use crate::model::value::{BoxFuture, Value};
use crate::op::Input;
use crate::report::Report;
use crate::store::{Recalled, Store};

type Answer<T> = Result<T, Failure>;

const PAGE: usize = 1024;

pub(crate) struct SessionStore {
    session: Arc<Session>,
    runtime: Handle,
    fans: Vec<Arc<Fan>>,
}

#[derive(Default)]
struct Fan {
    /// By position.
    keys: Mutex<Vec<ItemKey>>,
    unsaved: Mutex<Vec<(ItemKey, ItemEnd)>>,
    saving: tokio::sync::Mutex<()>,
}

impl Fan {
    /// When this is done, all items that had ended before it are saved.
    async fn save(&self, session: &Arc<Session>, node: NodeIndex) -> Result<(), JournalError> {
        let _saving = self.saving.lock().await;
        let page = std::mem::take(&mut *lock(&self.unsaved));
        if page.is_empty() { Ok(()) } else { session.save(node, page).await }
    }
}

impl SessionStore {
    pub(crate) fn new(session: Arc<Session>, runtime: Handle) -> SessionStore {
        let fans = session.plan.graph.ids().map(|_| Arc::default()).collect();
        SessionStore { session, runtime, fans }
    }

    async fn look_up_all(
        &self,
        node: NodeIndex,
        inputs: &[Input],
        mut why: Option<RerunReason>,
    ) -> Result<Recalled, JournalError> {
        let fan = self.session.plan.graph.node(node).fan();
        let Some((fan, list)) = fan.zip(self.session.list(node, inputs)) else {
            return Ok(Recalled::Run { items: Vec::new(), why });
        };
        let mut keys = vec![ItemKey::default(); (fan.length)(list)];
        let positions = Vec::from_iter(
            (0..keys.len()).filter(|&at| matches!((fan.element)(list, at), Some(Ok(_)))),
        );
        let mut items = Vec::new();
        for positions in positions.chunks(PAGE) {
            let item = |&at: &usize| PageItem {
                position: Some(at),
                lineage: at as u128,
                reads: Vec::new(),
            };
            let page =
                Page { inputs: inputs.to_vec(), items: positions.iter().map(item).collect() };
            let looked_up = self.session.look_up(node, page).await?;
            why = why.or(looked_up.why);
            for (&at, (key, value)) in positions.iter().zip(looked_up.items) {
                keys[at] = key;
                items.extend(value.map(|value| (at, value)));
            }
        }
        *lock(&self.fans[node.index()].keys) = keys;
        Ok(Recalled::Run { why: why.filter(|_| items.len() < positions.len()), items })
    }
}

impl Store for SessionStore {
    fn recall(&self, node: NodeIndex, inputs: Vec<Input>) -> BoxFuture<'_, Answer<Recalled>> {
        Box::pin(async move {
            match self
                .session
                .recall(node, inputs.clone(), Supply::Whole)
                .await
                .map_err(Failure::new)?
            {
                Recall::Reused(output) => Ok(Recalled::Reused(output)),
                Recall::Run(why) => {
                    self.look_up_all(node, &inputs, why).await.map_err(Failure::new)
                }
            }
        })
    }

    fn identify(&self, node: NodeIndex, item: usize) -> Option<u128> {
        lock(&self.fans[node.index()].keys).get(item)?.identity()
    }

    fn encode_item(&self, node: NodeIndex, value: &Value) -> Answer<Option<Vec<u8>>> {
        // The driver passes on only what is `Some`, and no encoding is empty.
        self.session
            .encode_item(node, value)
            .map(|bytes| Some(bytes.unwrap_or_default()))
            .map_err(Failure::new)
    }

    fn save_item(&self, node: NodeIndex, item: usize, encoded: Vec<u8>) {
        let fan = &self.fans[node.index()];
        let Some(key) = lock(&fan.keys).get(item).cloned() else { return };
        let mut unsaved = lock(&fan.unsaved);
        unsaved.push((key, ItemEnd::Succeeded(Some(encoded).filter(|bytes| !bytes.is_empty()))));
        if unsaved.len() == 1 {
            let (fan, session) = (Arc::clone(fan), Arc::clone(&self.session));
            // A failure is kept, and reaches the run with its next item or commit.
            self.runtime.spawn(async move { _ = fan.save(&session, node).await });
        }
    }

    fn commit(&self, node: NodeIndex, output: Value, took: Duration) -> BoxFuture<'_, Answer<()>> {
        Box::pin(async move {
            self.fans[node.index()].save(&self.session, node).await.map_err(Failure::new)?;
            self.session.commit(node, Some(output), took).await.map_err(Failure::new)
        })
    }

    fn settled(&self, node: NodeIndex, state: NodeState, _: Vec<Option<Value>>) {
        *lock(&self.fans[node.index()].keys) = Vec::new();
        self.session.settled(node, state);
    }

    fn finish<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            for (node, fan) in self.session.plan.graph.ids().zip(&self.fans) {
                _ = fan.save(&self.session, node).await;
            }
            self.session.finish(report).await;
        })
    }
}
