//! Graphs of closures, for shapes that are known only at run time.

use std::fmt::{self, Debug, Display};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::closure::{Sites, iterated, returned, started, values, with_batch, with_element};
use super::inputs::Wiring;
use super::{Draft, Graph, Inputs, Node, Row};
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::items::Items;
use crate::model::name::NodeIndex;
use crate::model::options::with_options;
use crate::model::policy::{Policy, Tolerance};
use crate::model::random;
use crate::model::topology::Class;
use crate::model::value::{BoxError, wired};
use crate::op::parts::split;
use crate::op::{AsSource, Call, FanType, List, Op, Work};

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
    sites: Sites,
    tag: u32,
}

impl Builder {
    pub(crate) fn new() -> Builder {
        Builder {
            draft: Draft::default(),
            sites: Sites::default(),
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

    /// Adds an async node that runs once per `size` elements of `list`, and returns one result for each.
    #[track_caller]
    pub fn batch<L, I, T, F>(
        &mut self,
        id: impl Display,
        list: Node<L>,
        size: usize,
        inputs: I,
        run: impl Fn(&[&L::Element], I::Values) -> F + Send + Sync + 'static,
    ) -> NodeOptions<'_, L::Of<T>>
    where
        L: List,
        I: Inputs,
        T: Send + Sync + 'static,
        F: Future<Output = Result<Vec<T>, BoxError>> + Send + 'static,
    {
        let fan = || FanType { unbatch: Some(split::<Vec<T>>), ..FanType::of::<L, T>() };
        let source = Source { fan, ..Source::of::<L, T>(list) };
        self.add(id, Class::Async, Some(source), inputs, move |inputs, call| {
            started(with_batch::<L, I, F>(inputs, call, &run))
        })
        .policy(|policy| policy.batch = Some(size))
    }

    /// Adds a source that runs off the async threads. Its iterator is pulled only as there is room.
    #[track_caller]
    pub fn source<I: Inputs, S: IntoIterator<Item: Send + Sync + 'static>>(
        &mut self,
        id: impl Display,
        inputs: I,
        run: impl Fn(I::Values) -> Result<S, BoxError> + Send + Sync + 'static,
    ) -> NodeOptions<'_, Vec<S::Item>> {
        let source = self.add(id, Class::Blocking, None, inputs, move |inputs, call| {
            iterated(inputs, call, &run)
        });
        let source = source.stream();
        source.wiring.draft.last_options().as_source.iter_mut().for_each(|list| list.split = None);
        source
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
            self.sites.add(&mut wiring.draft.code, (inputs, run), Location::caller(), fan);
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

    /// Retries only the errors of which `retry` says so; see [`Failure::downcast_ref`]. Timeouts
    /// and injected failures are retried without asking, and panics never.
    pub fn retry_if(self, retry: impl Fn(&Failure) -> bool + Send + Sync + 'static) -> Self {
        self.wiring.draft.last_options().retry_if = Some(Arc::new(retry));
        self
    }

    /// Needs a slot of this pool, and of any that were named before.
    pub fn pool(self, name: impl Into<String>) -> Self {
        self.policy(|policy| policy.pool.push(name.into()))
    }
}

macro_rules! setters {
    (plain { $($(#[$doc:meta])* $key:ident($value:ident: $given:ty): $ty:ty = $default:expr, $to:ident;)* } other $other:tt) => {
        impl<T> NodeOptions<'_, T> {
            $($(#[$doc])* pub fn $key(self, $value: $given) -> Self {
                self.policy(|policy| policy.$key = $value.into())
            })*
        }
    };
}
with_options!(setters);

impl<T: Send + Sync + 'static> NodeOptions<'_, Vec<T>> {
    /// Is a source: the fan-outs after it pass each element on as soon as they are through with it.
    /// For items that do not fit into memory, see [`Builder::source`].
    pub fn stream(self) -> Self {
        let options = self.wiring.draft.last_options();
        if !std::mem::replace(&mut options.policy.stream, true) {
            options.as_source = Some(AsSource::of::<T>());
        }
        self.wiring.draft.note_port();
        self
    }
}

impl<'a, L: List> NodeOptions<'a, L> {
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
