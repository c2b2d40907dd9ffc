//! Graphs of closures, for shapes that are known only at run time.

use std::fmt::{self, Debug, Display};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::closure::{Batches, returned, started, values, with_element};
use super::inputs::Wiring;
use super::{Draft, Graph, Inputs, Node, Row};
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::items::Items;
use crate::model::name::NodeIndex;
use crate::model::policy::{Policy, Tolerance};
use crate::model::random;
use crate::model::topology::Class;
use crate::model::value::BoxError;
use crate::op::{Call, FanType, List, Op, Work, wired};

/// Makes a workflow from closures, when its shape is known only at run time.
///
/// Each closure takes its [`Inputs`] and returns a `Result` whose error is a [`BoxError`], so `?`
/// works on any error. Mistakes are reported by [`Workflow::check`](crate::Workflow::check) or by
/// the run, all at once.
///
/// ```
/// use opweave::Workflow;
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let mut graph = Workflow::builder();
/// let shards: Vec<_> = (0..4u64)
///     .map(|n| graph.node(format_args!("shard{n}"), (), move |()| async move { Ok(n * 10) }).retries(2).handle())
///     .collect();
/// let total = graph.node_blocking("total", shards, |shards| Ok(shards.iter().map(|n| **n).sum::<u64>())).handle();
///
/// let run = graph.build().run().await?;
/// assert_eq!(run.node_output(total)?, &60);
/// # Ok(()) }
/// ```
#[must_use = "a builder does nothing until it is built and run"]
pub struct Builder {
    draft: Draft,
    batches: Batches,
    tag: u32,
}

impl Builder {
    pub(crate) fn new() -> Builder {
        Builder {
            draft: Draft::default(),
            batches: Batches::default(),
            tag: random::fresh() as u32 | 1,
        }
    }

    pub(crate) fn finish(mut self) -> Graph {
        self.draft.add_cleanups();
        self.draft.finish(self.tag)
    }

    /// Adds an async node.
    #[track_caller]
    pub fn node<I, T, F>(
        &mut self,
        id: impl Display,
        inputs: I,
        run: impl Fn(I::Values) -> F + Send + Sync + 'static,
    ) -> NodeOptions<'_, T>
    where
        I: Inputs,
        T: Send + Sync + 'static,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        self.add(id, Class::Async, None, inputs, move |inputs, call| {
            started(run(values(inputs, call)))
        })
    }

    /// Adds a node that runs off the async threads.
    #[track_caller]
    pub fn node_blocking<I: Inputs, T: Send + Sync + 'static>(
        &mut self,
        id: impl Display,
        inputs: I,
        run: impl Fn(I::Values) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> NodeOptions<'_, T> {
        self.add(id, Class::Blocking, None, inputs, move |inputs, call| {
            returned(run(values(inputs, call)))
        })
    }

    /// Adds an async node that runs once per element of `list`. The future cannot borrow the
    /// element, so clone what it needs first.
    #[track_caller]
    pub fn each<L, I, T, F>(
        &mut self,
        id: impl Display,
        list: Node<L>,
        inputs: I,
        run: impl Fn(&L::Element, I::Values) -> F + Send + Sync + 'static,
    ) -> NodeOptions<'_, L::Of<T>>
    where
        L: List,
        I: Inputs,
        T: Send + Sync + 'static,
        F: Future<Output = Result<T, BoxError>> + Send + 'static,
    {
        self.add(id, Class::Async, Some(Source::of::<L, T>(list)), inputs, move |inputs, call| {
            started(with_element::<L, I, F>(inputs, call, &run))
        })
    }

    /// Adds a node that runs once per element of `list`, off the async threads.
    #[track_caller]
    pub fn each_blocking<L: List, I: Inputs, T: Send + Sync + 'static>(
        &mut self,
        id: impl Display,
        list: Node<L>,
        inputs: I,
        run: impl Fn(&L::Element, I::Values) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> NodeOptions<'_, L::Of<T>> {
        self.add(
            id,
            Class::Blocking,
            Some(Source::of::<L, T>(list)),
            inputs,
            move |inputs, call| returned(with_element::<L, I, _>(inputs, call, &run)),
        )
    }

    /// Adds an op with all that it needs, unless it is here already, so that closures can read it.
    pub fn op<O: Op>(&mut self) -> Node<O::Output> {
        self.draft.add_ops(&[O::link()]);
        Node::new(wired(self.draft.node_of(O::link())), self.tag)
    }

    #[track_caller]
    #[inline]
    fn add<I: Inputs, T>(
        &mut self,
        name: impl Display,
        class: Class,
        source: Option<Source>,
        inputs: I,
        run: impl Fn(&I, &mut Call) -> Work + Send + Sync + 'static,
    ) -> NodeOptions<'_, T> {
        let mut wiring =
            Wiring { draft: &mut self.draft, tag: self.tag, foreign: false, context: false };
        let id = wiring.draft.add_name(name);
        let fan = source.map(|source| {
            wiring.depend(source.list, EdgeKind::Each);
            source.fan
        });
        inputs.wire(&mut wiring);
        let (body, slot) =
            self.batches.add(&mut wiring.draft.code, (inputs, run), Location::caller(), fan);
        let (context, bare) = (wiring.context, fan.is_none());
        wiring.draft.add_row(Row {
            body,
            slot,
            options: None,
            class,
            extras: context,
            context,
            bare,
        });
        wiring.report_foreign();
        NodeOptions { wiring, id, output: PhantomData }
    }
}

impl Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("nodes", &self.draft.len()).finish()
    }
}

/// The list that a closure fans out over.
struct Source {
    list: Node<()>,
    fan: fn() -> FanType,
}

impl Source {
    fn of<L: List, T: Send + Sync + 'static>(list: Node<L>) -> Source {
        Source { list: Node::new(list.id, list.tag), fan: FanType::of::<L, T> }
    }
}

/// The options of a node that was just added to a [`Builder`]. They mean what those of
/// [`#[op]`](macro@crate::op) do.
pub struct NodeOptions<'a, T> {
    wiring: Wiring<'a>,
    id: NodeIndex,
    output: PhantomData<fn() -> T>,
}

impl<T> NodeOptions<'_, T> {
    /// The handle by which other nodes, and the caller after the run, read this node.
    pub fn handle(self) -> Node<T> {
        Node::new(self.id, self.wiring.tag)
    }

    fn policy(self, change: impl FnOnce(&mut Policy)) -> Self {
        change(&mut self.wiring.draft.last_options().policy);
        self
    }

    fn edge<D>(mut self, dep: Node<D>, kind: EdgeKind) -> Self {
        self.wiring.depend(dep, kind);
        self.wiring.report_foreign();
        self
    }

    /// Runs after `dep`, without reading it.
    pub fn after<D>(self, dep: Node<D>) -> Self {
        self.edge(dep, EdgeKind::Order)
    }

    /// Runs after the node with this id, which may be added later.
    pub fn after_id(self, dep: impl Into<String>) -> Self {
        self.wiring.draft.depend_by_name(dep.into());
        self
    }

    /// Is skipped unless `guard` gives `true`.
    pub fn when(self, guard: Node<bool>) -> Self {
        self.edge(guard, EdgeKind::When)
    }

    /// Is skipped unless `guard` gives `false`.
    pub fn unless(self, guard: Node<bool>) -> Self {
        self.edge(guard, EdgeKind::Unless)
    }

    /// Is a cleanup: runs once its deps have settled, however they ended, and after a cancel too.
    pub fn always(self) -> Self {
        self.policy(|policy| policy.always = true)
    }

    /// How many tries may follow the first. The default is none.
    pub fn retries(self, retries: u32) -> Self {
        self.policy(|policy| policy.retries = retries)
    }

    /// The wait before the first retry, which doubles with each further one. The default is a second.
    pub fn min_backoff(self, wait: Duration) -> Self {
        self.policy(|policy| policy.min_backoff = wait)
    }

    /// The longest wait before a retry. The default is a minute.
    pub fn max_backoff(self, wait: Duration) -> Self {
        self.policy(|policy| policy.max_backoff = Some(wait))
    }

    /// Takes up to this share, from 0 to 1, off each wait, by chance.
    pub fn jitter(self, share: f64) -> Self {
        self.policy(|policy| policy.jitter = share)
    }

    /// Retries only the errors of which `retry` says so; see [`Failure::downcast_ref`]. Timeouts
    /// and injected failures are retried without asking, and panics never.
    pub fn retry_if(self, retry: impl Fn(&Failure) -> bool + Send + Sync + 'static) -> Self {
        self.wiring.draft.last_options().retry_if = Some(Arc::new(retry));
        self
    }

    /// The time allowed for each attempt.
    pub fn timeout(self, limit: Duration) -> Self {
        self.policy(|policy| policy.timeout = Some(limit))
    }

    /// Needs a slot of this pool, and of any that were named before.
    pub fn pool(self, name: impl Into<String>) -> Self {
        self.policy(|policy| policy.pools.push(name.into()))
    }
}

impl<'a, L: List> NodeOptions<'a, L> {
    /// For a fan-out: how many items may be in flight.
    pub fn concurrency(self, items: usize) -> Self {
        self.policy(|policy| policy.concurrency = Some(items))
    }

    /// For a fan-out: so many items may fail, and the output is an [`Items`].
    pub fn max_failed_items(self, items: usize) -> NodeOptions<'a, Items<L::Element>> {
        self.tolerate(Tolerance::Count(items))
    }

    /// Like [`NodeOptions::max_failed_items`], as a percentage of the list, rounded down.
    pub fn max_failed_percent(self, percent: f64) -> NodeOptions<'a, Items<L::Element>> {
        self.tolerate(Tolerance::Percent(percent))
    }

    fn tolerate(self, tolerance: Tolerance) -> NodeOptions<'a, Items<L::Element>> {
        let NodeOptions { wiring, id, .. } =
            self.policy(|policy| policy.max_failed_items = Some(tolerance));
        NodeOptions { wiring, id, output: PhantomData }
    }
}

impl<T> Debug for NodeOptions<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodeOptions({})", self.id.0)
    }
}
