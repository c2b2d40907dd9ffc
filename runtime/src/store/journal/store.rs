//! A session as the driver's [`Store`]. Its blocking work goes to tokio's blocking pool.

use std::sync::Arc;
use std::time::Duration;

use super::error::Result;
use super::session::Session;
use super::status::RunStatus;
use super::values;
use super::writes::Write;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Stop};
use crate::model::value::{BoxFuture, Value};
use crate::op::Input;
use crate::report::Report;
use crate::store::{Recalled, Store};

type Answer<T> = std::result::Result<T, Failure>;

impl Session {
    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Session) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let _permit = self.threads.acquire().await;
        let session = Arc::clone(self);
        let done =
            tokio::task::spawn_blocking(move || work(&session)).await.map_err(Failure::new)?;
        done.map_err(|cause| Failure::new(cause.at(&self.path)))
    }
}

impl Store for Arc<Session> {
    fn recall(&self, node: NodeIndex, inputs: Vec<Input>) -> BoxFuture<'_, Answer<Recalled>> {
        let promised = self.node(node).slot().promised.clone();
        Box::pin(async move {
            match promised {
                Some(output) => Ok(Recalled::Reused(output)),
                None => self.off_thread(move |session| session.recall(node, &inputs)).await,
            }
        })
    }

    fn identify(&self, node: NodeIndex, item: usize) -> Option<u128> {
        *self.node(node).slot().identities.get(item)?
    }

    fn encode_item(&self, node: NodeIndex, value: &Value) -> Answer<Option<Vec<u8>>> {
        self.writer.check().map_err(|cause| Failure::new(cause.at(&self.path)))?;
        let codec = self.node(node).nature.storage.ok().filter(|_| self.hidden_use(node).is_none());
        let Some(codec) = codec else { return Ok(None) };
        let encoded = values::encode(codec, &**value).inspect_err(|error| {
            self.node(node).slot().fan.iter_mut().for_each(|fan| fan.has_unencodable = true);
            tracing::warn!(node = self.plan.graph.name(node), %error, "an item is not stored");
        });
        Ok(encoded.ok())
    }

    fn save_item(&self, node: NodeIndex, item: usize, encoded: Vec<u8>) {
        Session::save_item(self, node, item, encoded);
    }

    fn commit(&self, node: NodeIndex, output: Value, took: Duration) -> BoxFuture<'_, Answer<()>> {
        Box::pin(self.off_thread(move |session| session.commit(node, &output, took)))
    }

    fn settled(&self, id: NodeIndex, state: NodeState, _: Vec<Option<Value>>) {
        let node = self.node(id);
        let mut slot = node.slot();
        (slot.ended, slot.identities) = (Some(state), Vec::new());
        // A restart that revokes a lease may ask again, and a promised node lacks the inputs to run.
        if state == NodeState::Succeeded && !self.has_leases {
            // The run holds the promised value now, so its destructor does not run here.
            slot.promised = None;
        }
        self.writer.queue(Write::State { node: node.row, state: state.as_str() });
    }

    fn finish<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()> {
        let status = match report.facts().stopped_by {
            _ if report.is_ok() => RunStatus::Succeeded,
            Some(Stop::Cancel | Stop::Dropped) => RunStatus::Cancelled,
            _ => RunStatus::Failed,
        };
        self.writer.queue(Write::Ended(status));
        Box::pin(async move {
            // Every result was confirmed when it was made, so nothing is lost by this.
            if let Err(error) = self.off_thread(|session| session.writer.flush()).await {
                tracing::warn!(%error, "the end of the run is not recorded");
            }
        })
    }
}
