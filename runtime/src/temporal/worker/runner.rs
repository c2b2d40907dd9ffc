//! Where a worker's jobs are done: finds the op, reads its inputs, and runs an attempt.
//!
//! The user's code, serde and destructors included, runs on the program's own runtime or on a
//! thread inside its context. The clock of an attempt runs here, where that code cannot hold it up.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{OnceCell, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tracing::Span;

use super::node_watchers::NodeWatchers;
use crate::config::client::Location;
use crate::engine::Retry;
use crate::exec::{self, Signal};
use crate::model::edges::EdgeKind;
use crate::model::event::Attempt;
use crate::model::failure::{Failure, FailureKind, drop_quietly};
use crate::model::portable::Portable;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::registry;
use crate::op::{
    Attempted, Body, Call, Context, Element, Entry, Extras, FailedAttempt, Input, OpDef, Scope,
    SharedMap,
};
use crate::temporal::store::{BlobStore, RunStore};
use crate::temporal::values::Values;
use crate::temporal::wire::{self, Arguments, Done, Ending, OpRef, Order, Reply, RunRef};
use crate::workflow::Workflow;

const NO_MAP: &str = "the context's map cannot be used on Temporal, where the ops of a run do not \
                      share a process; pass the value as an output, as params or as a resource";

/// How long an attempt that has timed out may take to let go before the run is told without it.
const LETTING_GO: Duration = Duration::from_millis(50);

/// What one job is about.
pub(super) struct JobSetup {
    pub(super) run: RunRef,
    pub(super) op: Arc<OpDef>,
    pub(super) cache: Option<Arc<InputCache>>,
    pub(super) threshold: usize,
    pub(super) grace: Duration,
}

/// A node's arguments, decoded once for all its jobs on this worker.
pub(super) struct InputCache {
    arguments: Arguments,
    decoded: OnceCell<Decoded>,
}

pub(super) struct Decoded {
    pub(super) inputs: Vec<Input>,
    params: Option<Value>,
    scope: Arc<Scope>,
    watchers: NodeWatchers,
    runtime: Handle,
}

impl Drop for Decoded {
    fn drop(&mut self) {
        let values = (std::mem::take(&mut self.inputs), self.params.take());
        self.runtime.spawn_blocking(move || drop(values));
    }
}

impl InputCache {
    pub(super) fn new(arguments: Arguments) -> Self {
        Self { arguments, decoded: OnceCell::new() }
    }
}

pub(super) struct Runner {
    workflow: Workflow,
    /// Every op of the program, since a client's pipeline file may name any.
    ops: BTreeMap<OpRef, Arc<OpDef>>,
    runtime: Handle,
    /// Where this machine finds the runs' store, if not where they say.
    own_store: Option<Location>,
    stores: Mutex<BTreeMap<Location, BlobStore>>,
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
    pub(super) fn new(workflow: Workflow, runtime: Handle, own_store: Option<Location>) -> Self {
        let ops = registry::ops().into_iter().map(|link| Arc::new((link.describe)()));
        let ops = ops.map(|op| (OpRef::of(&op), op)).collect();
        Self { workflow, ops, runtime, own_store, stores: Mutex::default() }
    }

    /// This program's op, or why it is not the one that the client means.
    pub(super) fn find(&self, wanted: &OpRef) -> Result<Arc<OpDef>, String> {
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

    pub(super) fn values(&self, run: &RunRef) -> Result<Values, Portable> {
        let location = run.store.as_ref().map(|named| self.own_store.as_ref().unwrap_or(named));
        let open = |location: &Location| {
            let mut stores = lock(&self.stores);
            if !stores.contains_key(location) {
                stores
                    .insert(location.clone(), BlobStore::open(location).map_err(Portable::error)?);
            }
            Ok::<_, Portable>(stores[location].clone())
        };
        let store = location.map(open).transpose()?;
        Ok(Values::new(RunStore::new(store, &run.id), self.runtime.clone()))
    }

    pub(super) async fn decoded<'a>(&self, setup: &'a JobSetup) -> Result<&'a Decoded, Portable> {
        let JobSetup { run, op, .. } = setup;
        let cache = setup.cache.as_ref().ok_or_else(|| Portable::error("it has no inputs"))?;
        let Arguments { name, params, inputs } = &cache.arguments;
        let decode = async || {
            let values = self.values(run)?;
            let mut decoded = Vec::new();
            for (input, def) in inputs.iter().zip(&op.inputs) {
                decoded.push(match input {
                    wire::Input::Failure(failure) => Err(failure.0.clone()),
                    wire::Input::Value(blob) => {
                        let what = format!("the input `{}`", def.name);
                        Ok(values.read(blob, (def.dep.describe)().output, &what).await?)
                    }
                });
            }
            let params = match params.as_ref().zip(op.params) {
                Some((blob, ty)) => Some(values.read(blob, ty.value, "the params").await?),
                None => None,
            };
            let watchers = NodeWatchers::new(&self.workflow, &run.id, name, op);
            let (map, spans) = (Arc::new(SharedMap::refusing(NO_MAP)), watchers.spans().collect());
            let scope = Arc::new(Scope { run_id: run.id.clone(), map, spans });
            Ok(Decoded { inputs: decoded, params, scope, watchers, runtime: self.runtime.clone() })
        };
        cache.decoded.get_or_try_init(decode).await
    }

    /// Makes the op's resources, unless they are made already.
    async fn resources(&self, op: &OpDef) -> Result<Arc<[Value]>, String> {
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
        setup: JobSetup,
        order: Order,
        slot: impl Sized,
        interrupt: impl Future<Output = ()>,
        overdue: impl FnOnce(),
    ) -> Reply {
        let mut interrupt = pin!(interrupt);
        let (resources, decoded) = tokio::select! {
            both = async { (self.resources(&setup.op).await, self.decoded(&setup).await) } => both,
            () = &mut interrupt => return Reply::Interrupted,
        };
        let (resources, decoded) = match (resources, decoded) {
            (Err(why), _) => return Reply::Unfit(why),
            (_, Err(failure)) => return Reply::Done(Done::Failed(failure)),
            (Ok(resources), Ok(decoded)) => (resources, decoded),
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
        let context = Context::new(&decoded.scope, attempt.clone(), None);
        let extras = Extras {
            params: decoded.params.clone(),
            resources,
            context: Some(context.clone()),
            port: None,
        };
        let list = setup.op.inputs.iter().position(|input| input.kind == EdgeKind::Each);
        let elements = Vec::from_iter(list.zip(item.map(Element::At)));
        let call =
            Call { inputs: decoded.inputs.to_vec(), elements, extras: Some(Box::new(extras)) };

        let signal = Arc::<Signal>::default();
        let stop = StopOnDrop { context: context.clone(), signal: Arc::clone(&signal) };
        decoded.watchers.started(&attempt);
        let began = Instant::now();
        let mut end = pin!(self.launch(Arc::clone(&setup.op), call, order, span, signal));
        let ended = tokio::select! {
            biased;
            () = interrupt => Err(Failure::cancelled()),
            attempted = &mut end => Ok(attempted),
            () = sleep(limit) => Err(Failure::timeout(limit)),
        };
        let took = began.elapsed();
        let failure = match &ended {
            Ok(attempted) => attempted.as_ref().err().map(|fault| fault.failure.clone()),
            Err(failure) => Some(failure.clone()),
        };
        decoded.watchers.ended(attempt, took, failure);

        let ending = match ended {
            Ok(attempted) => self.ending(&setup, attempted, &context).await,
            Err(failure) => {
                drop(stop);
                let timed_out = failure.kind() == FailureKind::Timeout;
                let mut late = timeout(LETTING_GO, &mut end).await;
                if late.is_err() {
                    if timed_out {
                        overdue();
                    }
                    // The run says so too, but its word is lost if that is the last thing it does.
                    late = timeout(setup.grace, &mut end).await;
                }
                match late {
                    Ok(lease @ Ok(_)) if order.takes_lease => {
                        self.ending(&setup, lease, &context).await
                    }
                    late => {
                        if late.is_err() {
                            drop(slot);
                            drop(end.await);
                        }
                        if !timed_out {
                            return Reply::Interrupted;
                        }
                        Ending::TimedOut
                    }
                }
            }
        };
        Reply::Done(Done::Attempted { took, ending, spent: context.take_spent() })
    }

    /// Starts the op where its kind belongs. It stops, if it can, once `signal` is raised.
    async fn launch(
        &self,
        op: Arc<OpDef>,
        mut call: Call,
        order: Order,
        span: Span,
        signal: Arc<Signal>,
    ) -> Attempted {
        let is_async = matches!(op.entry, Entry::Async(_));
        let execute = move || {
            order.injection.unwrap_or_default().before(order.number, move || op.call(0, &mut call))
        };
        let (send, receive) = oneshot::channel();
        if is_async {
            self.runtime.spawn(async move {
                let mut underway = exec::begin(span, execute);
                let attempted = poll_fn(|cx| exec::poll(&mut underway, &signal, cx)).await;
                drop_quietly(underway);
                drop_quietly(send.send(attempted));
            });
        } else {
            let runtime = self.runtime.clone();
            let spawned = exec::spawn_thread(move || {
                let _runtime = runtime.enter();
                drop_quietly(send.send(exec::run_blocking(&runtime, span, &signal, execute)));
            });
            spawned.map_err(|error| FailedAttempt::passing(Failure::new(error)))?;
        }
        match receive.await {
            Ok(attempted) => attempted,
            // The runtime is shutting down. That is no failure of the op, which is to be redelivered.
            Err(_) => pending().await,
        }
    }

    async fn ending(&self, setup: &JobSetup, attempted: Attempted, context: &Context) -> Ending {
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
        let truth = exec::is_true(&value);
        let ty = setup.op.fan.map_or(setup.op.output, |fan| fan.item_type);
        let written = async {
            self.values(&setup.run)?.write(value, ty, setup.threshold, "its output").await
        };
        match written.await {
            Ok(blob) => Ending::Value { blob, truth },
            Err(failure) => Ending::Failure { failure, retry: Retry::Never },
        }
    }

    pub(super) fn runtime(&self) -> &Handle {
        &self.runtime
    }
}
