//! What the engine asks for besides attempts: the store, estimates, and putting lists together.

use std::sync::Arc;

use tracing::instrument::WithSubscriber;

use super::core::{Chore, Close};
use super::shared::{PanicAlarm, Shared};
use crate::engine::{Closing, Found, Input, Known, Opened};
use crate::exec::{assemble, estimate, is_true, made_of, open};
use crate::model::failure::{Failure, drop_quietly};
use crate::model::name::NodeIndex;
use crate::model::record::{Origin, Stop};
use crate::model::value::{BoxFuture, Value};
use crate::op;
use crate::store::{Commit, Lookup, Recalled, Store, StoredItem};

type Answer<T> = Result<T, Failure>;

impl Shared {
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        match &self.subscriber {
            Some(subscriber) => self.runtime.spawn(task.with_subscriber(subscriber.clone())),
            None => self.runtime.spawn(task),
        };
    }

    pub(super) fn start_chore(self: &Arc<Self>, chore: Chore) {
        let alarm = PanicAlarm(Arc::clone(self));
        self.spawn(async move { alarm.0.chore(chore).await });
    }

    async fn chore(self: &Arc<Self>, chore: Chore) {
        let input = match chore {
            Chore::Recall(batch) => return self.recall_all(batch).await,
            Chore::LookUp(node, inputs, page) => {
                Input::LookedUp(node, self.look_up(node, inputs, page).await)
            }
            Chore::Save(node, records) => {
                Input::Saved(node, self.ask(|store| store.save(node, records)).await)
            }
            Chore::Estimate(jobs) => {
                let estimates =
                    jobs.into_iter().map(|(node, call)| estimate(self.plan.graph.node(node), call));
                Input::Estimated(estimates.collect())
            }
            Chore::Close(close) => self.close(close).await,
            Chore::Warn(attempt) => {
                let node = self.plan.graph.name(attempt.node);
                return tracing::warn!(
                    node,
                    item = attempt.item,
                    "abandoned an attempt that did not stop"
                );
            }
        };
        self.answer([input]);
    }

    /// After a failed write nothing new starts, since its result could not be kept.
    fn answer(self: &Arc<Self>, inputs: impl IntoIterator<Item = Input<Value>>) {
        let has_failed = self.store.as_ref().is_some_and(|store| store.has_failed());
        self.step(|step| {
            // Its caches hold the items, and it would only wait for the lock meanwhile.
            if !has_failed && self.has_quick_runner(step.core) {
                return step.core.answers.extend(inputs);
            }
            let mut stops = false;
            for input in inputs {
                stops |= has_failed && input.is_failure();
                step.handle(input);
            }
            if stops {
                step.handle(Input::Stop(Stop::Store));
            }
        });
    }

    async fn ask<'a, T>(
        &'a self,
        question: impl FnOnce(&'a dyn Store) -> BoxFuture<'a, Answer<T>>,
    ) -> Answer<T> {
        let store = self.store.as_deref().expect("the engine knows whether there is a store");
        Failure::catch_async(async { question(store).await }).await.flatten()
    }

    async fn recall_all(self: &Arc<Self>, batch: Vec<(NodeIndex, Vec<op::Input>)>) {
        let ask = |(node, inputs)| {
            let shared = Arc::clone(self);
            (node, self.runtime.spawn(async move { shared.recall(node, inputs).await }))
        };
        let mut answers = Vec::new();
        for (node, task) in Vec::from_iter(batch.into_iter().map(ask)) {
            answers.push(Input::Opened(node, task.await.map_err(Failure::new).flatten()));
        }
        self.answer(answers);
    }

    async fn recall(&self, node: NodeIndex, inputs: Vec<op::Input>) -> Answer<Opened<Value>> {
        let opened =
            self.ask(|store| store.recall(node, inputs.clone())).await.map(
                |recalled| match recalled {
                    Recalled::Run { looks_up } => open(&self.plan, node, &inputs, looks_up),
                    Recalled::Reused { value, shape } => {
                        let truth = value.as_ref().is_some_and(is_true);
                        Opened::Reused(Known { value, truth, shape, origin: Origin::Reused })
                    }
                },
            );
        drop_quietly(inputs);
        opened
    }

    async fn look_up(
        &self,
        node: NodeIndex,
        inputs: Vec<op::Input>,
        page: Vec<Lookup>,
    ) -> Answer<Vec<Found<Value>>> {
        let found = self.ask(|store| store.look_up(node, inputs, page)).await?;
        let made = |result| made_of(self.plan.graph.node(node), result);
        let found = found.into_iter().map(|StoredItem { key, result, awaits_position }| Found {
            key,
            result: result.map(made),
            awaits_position,
        });
        Ok(found.collect())
    }

    async fn close(
        &self,
        Close { node, closing, items, output, item_count, took }: Close,
    ) -> Input<Value> {
        let known = match items.map(|items| assemble(self.plan.graph.node(node), items)).transpose()
        {
            Ok(known) => known,
            Err(failure) => return Input::Closed(node, None, Err(failure)),
        };
        let mut committed = Ok(());
        if self.store.is_some() && closing == Closing::Output {
            let output = known.as_ref().map_or(output, |known| known.value.clone());
            let shape = known.as_ref().and_then(|known| known.shape.clone());
            committed = self
                .ask(|store| store.commit(node, Commit { item_count, output, shape, took }))
                .await;
        }
        Input::Closed(node, known, committed)
    }
}
