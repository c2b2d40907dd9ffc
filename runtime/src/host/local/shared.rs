//! What the runners of one run share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::field::Empty;
use tracing::{Dispatch, Span};

use super::clock;
use super::core::Core;
use super::launch::Launch;
use super::pace::Pace;
use super::pools::RunPools;
use super::pools::Within;
use super::threads::Threads;
use crate::engine::{Account, Engine, Limits, Saved};
use crate::exec::Executor;
use crate::graph::{Plan, Settings};
use crate::model::name::NodeIndex;
use crate::model::time::Time;
use crate::model::value::Value;
use crate::observe::{Observer, RunInfo, Watcher};
use crate::op::Scope;
use crate::report::Children;
use crate::store::Store;

/// Enough for the quickest items to go on while the journal waits for the disk. See [`Limits::widening`].
const WIDENING: usize = 8_000;

pub(super) struct Shared {
    pub(super) number: u64,
    pub(super) plan: Arc<Plan>,
    pub(super) settings: Arc<Settings>,
    pub(super) budgets: Vec<Account>,
    /// See [`Launch`].
    pub(super) depth: usize,
    pub(super) within: Option<Within>,
    /// Those that have ended, by the node of their parent.
    pub(super) children: Mutex<BTreeMap<NodeIndex, Children>>,
    pub(super) scope: Arc<Scope>,
    pub(super) resources: Arc<[Value]>,
    pub(super) executor: Arc<dyn Executor>,
    pub(super) store: Option<Arc<dyn Store>>,
    pub(super) pools: RunPools,
    pub(super) runtime: Handle,
    /// The run's span and, if the caller has one, its subscriber, which other threads would not see.
    pub(super) span: Span,
    pub(super) subscriber: Option<Dispatch>,
    pub(super) started: (Instant, Time),
    /// What stands for a stream among a call's inputs.
    pub(super) no_value: Value,

    pub(super) core: Mutex<Core>,
    pub(super) observers: Vec<Arc<dyn Observer>>,
    /// Held while events are delivered, which keeps them in order. Under `core` it is only tried.
    pub(super) watchers: Mutex<Vec<Box<dyn Watcher>>>,
    /// Events wait for whoever holds `watchers`.
    pub(super) has_events: AtomicBool,
    pub(super) threads: Threads,
    pub(super) pace: Pace,
    /// Wakes the caller's future: the run is done, or needs an earlier timer.
    pub(super) supervisor: Notify,
    pub(super) is_broken: AtomicBool,
}

impl Shared {
    pub(super) fn new(
        launch: Launch,
        number: u64,
        saved: Saved<Value>,
        runtime: Handle,
        resources: Vec<Value>,
    ) -> Shared {
        let Launch {
            run_id,
            plan,
            settings,
            depth,
            within,
            topology,
            limits,
            pools,
            map,
            executor,
            observers,
            store,
        } = launch;
        let info = || RunInfo { run_id: &run_id, graph: &plan.graph, started: SystemTime::now() };
        let watchers = Vec::from_iter(observers.iter().map(|observer| observer.watch(&info())));
        let spans = watchers.iter().filter_map(|watcher| watcher.spans()).collect();
        let start = Instant::now();
        let now = clock::time_of(start);
        let limits = Limits { run: number, stored: store.is_some(), widening: WIDENING, ..limits };
        let subscriber = tracing::dispatcher::get_default(|current| {
            (!current.is::<tracing::subscriber::NoSubscriber>()).then(|| current.clone())
        });
        Shared {
            number,
            budgets: limits.budgets.clone(),
            children: Mutex::default(),
            core: Mutex::new(Core {
                engine: Engine::new(topology, limits, pools.clone(), saved, now),
                standby: [false; 2],
                alarm: None,
                answers: Vec::new(),
                handles: Vec::new(),
            }),
            span: tracing::info_span!(
                "run",
                id = run_id,
                otel.status_code = Empty,
                otel.status_description = Empty
            )
            .or_current(),
            scope: Arc::new(Scope { run_id, map, spans }),
            resources: resources.into(),
            started: (start, now),
            no_value: Arc::new(()),
            watchers: Mutex::new(watchers),
            has_events: AtomicBool::new(false),
            threads: Threads::default(),
            pace: Pace::new(runtime.metrics().num_workers() > 1),
            supervisor: Notify::new(),
            is_broken: AtomicBool::new(false),
            plan,
            settings,
            depth,
            within,
            executor,
            store,
            pools,
            observers,
            runtime,
            subscriber,
        }
    }
}

/// Held by each task and thread of a run. Ops cannot make those panic; should anything else, what
/// they were doing would never be handed in, and the caller would wait for ever.
pub(super) struct PanicAlarm(pub(super) Arc<Shared>);

impl Drop for PanicAlarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.is_broken.store(true, std::sync::atomic::Ordering::Release);
            self.0.supervisor.notify_one();
        }
    }
}
