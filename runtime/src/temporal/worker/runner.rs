//! Where a worker's jobs are done: finds the op, and runs an attempt.
//!
//! The user's code, serde and destructors included, runs on the program's own runtime or on a
//! thread inside its context. The clock of an attempt runs here, where that code cannot hold it up.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};
use tracing::Span;

use super::channel::Channel;
use super::setup::{JobSetup, ListPort};
use crate::config::client::{ClientConfig, EncryptionKey, Location};
use crate::engine::{Made, Retry};
use crate::exec::{self, Signal};
use crate::model::event::Attempt;
use crate::model::failure::{Failure, FailureKind, drop_quietly};
use crate::model::portable::Portable;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::{
    Attempted, Body, Call, Context, FailedAttempt, FanType, Function, OpDef, Outlet, Port, registry,
};
use crate::temporal::cipher::mismatch;
use crate::temporal::store::{BlobStore, RunStore, StoreError};
use crate::temporal::values::{ValueError, Values, encode};
use crate::temporal::wire::{Done, Ending, ItemDone, OpRef, Order, Reply, RunRef};
use crate::workflow::Workflow;
use crate::workflow::child::OnWorker;

/// How long an attempt that has timed out may take to let go before the run is told without it.
const TIME_TO_LET_GO: Duration = Duration::from_millis(50);

pub(super) struct Runner {
    pub(super) workflow: Workflow,
    /// Every op of the program, since a client's pipeline file may name any.
    ops: BTreeMap<OpRef, Arc<OpDef>>,
    runtime: Handle,
    /// Where this machine finds the runs' store, if not where they say.
    own_store: Option<Location>,
    stores: Mutex<BTreeMap<Location, BlobStore>>,
    key: Option<EncryptionKey>,
    /// By execution. The jobs of one share them, so that their items share packs.
    values: Mutex<BTreeMap<u64, Weak<Values>>>,
}

/// Tells the op that nobody waits for it any more, and drops it if it is async.
struct StopOnDrop {
    context: Context,
    signal: Arc<Signal>,
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.context.cancel();
        self.signal.raise();
    }
}

impl Runner {
    pub(super) fn new(workflow: Workflow, runtime: Handle, config: &ClientConfig) -> Self {
        let ops = registry::ops().into_iter().map(|link| Arc::new((link.describe)()));
        let ops = ops.map(|op| (OpRef::of(&op), op)).collect();
        let (own_store, key) = (config.active_store(), config.encryption_key.clone());
        let (stores, values) = Default::default();
        Self { workflow, ops, runtime, own_store, stores, key, values }
    }

    /// This program's op, or why it is not the one that the client means. `key` names the run's.
    pub(super) fn find(&self, wanted: &OpRef, key: Option<&str>) -> Result<Arc<OpDef>, String> {
        if let Some(why) = mismatch(self.key.as_ref(), key) {
            return Err(why.to_owned());
        }
        let path = &wanted.path;
        let Some(op) = self.ops.get(wanted) else {
            let shown =
                |op: &OpRef| op.version.as_ref().map_or("none".into(), |v| format!("`{v}`"));
            return Err(match self.ops.keys().find(|own| own.path == *path) {
                None => format!("it has no op `{path}`"),
                Some(own) if own.version != wanted.version => {
                    format!("its `{path}` has the version {}, not {}", shown(own), shown(wanted))
                }
                Some(_) => format!("its `{path}` has other code; build it from the same source"),
            });
        };
        let resources = &self.workflow.settings().resources;
        match op.resources.iter().find(|&&ty| resources.iter().all(|own| own.ty != ty)) {
            Some(ty) => Err(format!("it has no resource `{ty}`, which `{path}` needs")),
            None => Ok(Arc::clone(op)),
        }
    }

    pub(super) fn values(&self, run: &RunRef) -> Result<Arc<Values>, StoreError> {
        let mut shared = lock(&self.values);
        if let Some(values) = shared.get(&run.execution).and_then(Weak::upgrade) {
            return Ok(values);
        }
        let location = run.store.as_ref().map(|named| self.own_store.as_ref().unwrap_or(named));
        let open = |location: &Location| {
            let mut stores = lock(&self.stores);
            if !stores.contains_key(location) {
                stores.insert(location.clone(), BlobStore::open(location)?);
            }
            Ok::<_, StoreError>(stores[location].clone())
        };
        let store = RunStore::new(run, location.map(open).transpose()?, self.key.as_ref())?;
        let values = Arc::new(Values { store, runtime: self.runtime.clone() });
        shared.retain(|_, values| values.strong_count() > 0);
        shared.insert(run.execution, Arc::downgrade(&values));
        Ok(values)
    }

    /// Makes the op's resources, unless they are made already.
    pub(super) async fn resources(&self, op: &OpDef) -> Result<Arc<[Value]>, String> {
        let mut values = Vec::new();
        for resource in &self.workflow.settings().resources {
            if op.resources.contains(&resource.ty) {
                let resource = Arc::clone(resource);
                let made = self.runtime.spawn(async move { resource.get().await }).await;
                let made = made.map_err(|error| error.to_string())?;
                values.push(made.map_err(|error| format!("{:#}", Failure::new(error)))?);
            }
        }
        Ok(values.into())
    }

    /// Returns once the op has let go. `overdue` is called if that is long after its time limit.
    /// `slot` is dropped then, or after the grace period. Dropping the future abandons the op.
    pub(super) async fn attempt(
        &self,
        setup: &JobSetup,
        order: Order,
        channel: Option<&Arc<Channel>>,
        slot: impl Sized,
        interrupt: impl Future<Output = ()>,
        overdue: impl FnOnce(),
    ) -> Reply {
        let mut interrupt = pin!(interrupt);
        let prepared = async {
            let resources = self.resources(&setup.op).await.map_err(Reply::Unfit)?;
            let arguments = async {
                let decoded = setup.decoded(&self.workflow).await?;
                let mut call = setup.call(decoded, resources, &order.elements).await?;
                setup.lend_list(&mut call).await?;
                Ok((decoded, call))
            };
            let failed = |ValueError { failure, retry }| Done::failed_attempt(failure, retry);
            arguments.await.map_err(failed).map_err(Reply::Done)
        };
        let (decoded, mut call) = tokio::select! {
            biased;
            () = &mut interrupt => return Reply::Interrupted,
            prepared = prepared => match prepared {
                Ok(prepared) => prepared,
                Err(reply) => return reply,
            },
        };
        let Order { item, number, limit, .. } = order;
        let attempt = Attempt { node: decoded.watchers.node(), item, number };
        let span = tracing::info_span!(
            "attempt",
            run = setup.run.id,
            node = &*attempt.node,
            item,
            attempt = number
        );
        let host = setup.op.context.then(|| Box::new(OnWorker(self.workflow.clone())) as _);
        let context =
            Context::hosted(&decoded.scope, attempt.clone(), order.identity.map(u128::from), host);
        let list_port = setup.op.element_read.map(|_| Arc::<ListPort>::default());
        if let Some(extras) = call.extras.as_mut().and_then(Arc::get_mut) {
            let port = list_port.clone().map(|port| port as Arc<dyn Port>);
            extras.port = channel.map(|channel| Arc::clone(channel) as Arc<dyn Port>).or(port);
            extras.context = Some(context.clone());
        }
        let overdue_at = async {
            match channel.filter(|channel| channel.order.times_each_item) {
                Some(channel) => channel.overdue(limit).await,
                None => sleep(limit).await,
            }
        };

        let signal = Arc::<Signal>::default();
        let stop = StopOnDrop { context: context.clone(), signal: Arc::clone(&signal) };
        decoded.watchers.started(&attempt);
        let began = Instant::now();
        let mut end = pin!(self.launch(Arc::clone(&setup.op), call, &order, span, signal));
        let ended = tokio::select! {
            biased;
            () = interrupt => Err(Failure::cancelled()),
            attempted = &mut end => Ok(attempted),
            () = overdue_at => Err(Failure::timeout(limit)),
        };
        let took = began.elapsed();
        let failure = match &ended {
            Ok(attempted) => attempted.as_ref().err().map(|fault| fault.failure().clone()),
            Err(failure) => Some(failure.clone()),
        };
        decoded.watchers.ended(attempt, took, failure);

        let ending = match ended {
            Ok(attempted) => {
                // The next attempt need not wait for the store.
                drop(slot);
                self.ending(setup, &order, attempted, &context).await
            }
            Err(failure) => {
                channel.into_iter().for_each(|channel| channel.stop());
                drop(stop);
                let timed_out = failure.kind() == FailureKind::Timeout;
                let mut late = timeout(TIME_TO_LET_GO, &mut end).await;
                if late.is_err() {
                    if timed_out {
                        overdue();
                    }
                    // The run says so too, but its word is lost if that is the last thing it does.
                    late = timeout(setup.grace, &mut end).await;
                }
                let is_worth_keeping =
                    order.is_journalled && !timed_out && !context.was_told_to_stop();
                match late {
                    Ok(value @ Ok(_)) if order.takes_lease || is_worth_keeping => {
                        self.ending(setup, &order, value, &context).await
                    }
                    late => {
                        if late.is_err() {
                            drop(slot);
                            drop(end.await);
                        }
                        match timed_out {
                            true => Ending::TimedOut,
                            false if !setup.op.context => return Reply::Interrupted,
                            // The run has to learn what it has said that it spent.
                            false => Ending::Failure {
                                failure: Portable::of(&failure),
                                retry: Retry::Never,
                            },
                        }
                    }
                }
            }
        };
        let has_read = list_port.is_some_and(|port| port.has_read());
        let shown = match ending {
            Ending::Failure { .. } | Ending::TimedOut => {
                setup.shown(decoded, &order.elements).await
            }
            _ => None,
        };
        let (spent, shown) = (context.take_spent(), shown.unwrap_or_default());
        let uses = decoded.scope.map.uses();
        Reply::Done(Done::Attempted { took, ending, spent, has_read, shown, uses })
    }

    /// Starts the op where its kind belongs. It stops, if it can, once `signal` is raised.
    async fn launch(
        &self,
        op: Arc<OpDef>,
        mut call: Call,
        order: &Order,
        span: Span,
        signal: Arc<Signal>,
    ) -> Attempted {
        let is_async = matches!(op.entry, Function::Async(_));
        let (number, injection) = (order.number, order.injection.unwrap_or_default());
        // A pipeline file may have made a source of an op that returns a `Vec`.
        let split = op.options.as_source.and_then(|list| list.split).filter(|_| gives(order));
        let execute = move || {
            injection.before(number, move || match split {
                Some(split) => Outlet::of(&call).after(op.call(0, &mut call), split),
                None => op.call(0, &mut call),
            })
        };
        let (send, receive) = oneshot::channel();
        if is_async {
            self.runtime.spawn(async move {
                let mut underway = exec::begin(Some(&span), execute);
                let attempted = poll_fn(|cx| exec::poll(&mut underway, &signal, cx)).await;
                drop_quietly(underway);
                drop_quietly(send.send(attempted));
            });
        } else {
            let runtime = self.runtime.clone();
            let spawned = exec::spawn_thread(move || {
                let _runtime = runtime.enter();
                drop_quietly(send.send(exec::run_blocking(
                    &runtime,
                    Some(&span),
                    &signal,
                    execute,
                )));
            });
            spawned.map_err(|error| FailedAttempt::passing(Failure::new(error)))?;
        }
        match receive.await {
            Ok(attempted) => attempted,
            // The runtime is shutting down. That is no failure of the op, which is to be redelivered.
            Err(_) => pending().await,
        }
    }

    async fn ending(
        &self,
        setup: &JobSetup,
        order: &Order,
        attempted: Attempted,
        context: &Context,
    ) -> Ending {
        let value = match attempted {
            Ok(value) => value,
            Err(fault) => {
                let (failure, retry) = exec::retry_of(None, fault, Some(context));
                // An error's `Display` is the user's code too.
                let words = self.runtime.spawn_blocking(move || Portable::of(&failure)).await;
                let failure =
                    words.unwrap_or_else(|_| Portable::error("its error could not be shown"));
                return Ending::Failure { failure, retry };
            }
        };
        let JobSetup { op, values, threshold, .. } = setup;
        let written = match op.fan {
            _ if gives(order) => Ok(Ending::End),
            Some(fan) => {
                items(setup, fan, value, order.is_journalled && fan.flatten.is_some()).await
            }
            None => {
                let truth = exec::is_true(&value);
                let blob = values.write(value, op.output, *threshold, "its output").await;
                blob.map(|blob| Ending::Value { blob, truth })
            }
        };
        written.unwrap_or_else(|ValueError { failure, retry }| Ending::Failure { failure, retry })
    }
}

fn gives(order: &Order) -> bool {
    order.stream.is_some_and(|stream| stream.gives)
}

/// Takes apart what an attempt at an item or a batch has returned, and puts each value away.
async fn items(
    setup: &JobSetup,
    fan: FanType,
    returned: Value,
    wants_whole: bool,
) -> Result<Ending, ValueError> {
    const WHAT: &str = "its output";
    let ty = setup.op.element.unwrap_or(fan.item_type);
    let encoded = setup.values.guarded(move || {
        let split = |split: Option<fn(Value) -> Vec<Value>>, value| match split {
            Some(split) => split(value),
            None => vec![value],
        };
        let (mut lengths, mut encoded) = (Vec::new(), Vec::new());
        for result in split(fan.unbatch, returned) {
            if wants_whole {
                encoded.push(encode(&*result, fan.item_type, WHAT)?);
            }
            let elements = split(fan.flatten, result);
            lengths.push(elements.len());
            for element in elements {
                encoded.push(encode(&*element, ty, WHAT)?);
            }
        }
        Ok((lengths, encoded))
    });
    let (lengths, encoded) = encoded.await?;
    let blobs = setup.values.store.put_items(encoded).await.map_err(ValueError::sending(WHAT))?;
    let mut blobs = blobs.into_iter();
    let mut results = Vec::from_iter(lengths.into_iter().filter_map(|length| {
        let whole = wants_whole.then(|| blobs.next()).flatten();
        let made = match fan.flatten {
            Some(_) => Made::Many(blobs.by_ref().take(length).collect()),
            None => Made::One(blobs.next()?),
        };
        Some(ItemDone { made, whole })
    }));
    Ok(match results.pop_if(|_| fan.unbatch.is_none()) {
        Some(item) => Ending::Item(item),
        None => Ending::Batch(results),
    })
}
