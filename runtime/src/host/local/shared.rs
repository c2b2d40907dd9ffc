//! What the runners of one run share, and the one way to change it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{Dispatch, Span};

use super::ledger::Ledger;
use super::pace::Pace;
use super::pools::SharedPools;
use super::step::{Chore, Core, Step};
use super::threads::Threads;
use super::{Launch, runner};
use crate::engine::{Pools, RunKey, Scheduler};
use crate::exec::Executor;
use crate::graph::Plan;
use crate::model::event::Attempt;
use crate::model::sync::lock;
use crate::model::time::Time;
use crate::model::topology::Class;
use crate::model::value::Value;
use crate::observe::{LiveRun, RunInfo};
use crate::op::{Input, Scope};
use crate::store::Store;

pub(super) struct Shared {
    pub(super) plan: Arc<Plan>,
    pub(super) scope: Arc<Scope>,
    pub(super) resources: Arc<[Value]>,
    pub(super) executor: Arc<dyn Executor>,
    pub(super) store: Option<Arc<dyn Store>>,
    pub(super) runtime: Handle,
    /// The caller's span and, if it has one, subscriber, which other threads would not see.
    pub(super) span: Span,
    pub(super) subscriber: Option<Dispatch>,
    pub(super) epoch: Instant,
    pub(super) threads: Threads,
    pub(super) pace: Pace,
    /// Wakes the caller's future: the run is done, or needs an earlier timer.
    pub(super) supervisor: Notify,
    pub(super) is_broken: AtomicBool,
    pools: Option<(Arc<SharedPools>, RunKey)>,
    /// With an empty set of pools, for a workflow that has none.
    core: Mutex<(Core, Pools)>,
}

/// What a step leaves to do once the run is unlocked.
#[derive(Default)]
pub(super) struct Effects {
    /// Outputs that nothing reads any more. Their destructors are the user's code.
    released: Vec<Option<Value>>,
    trash: Vec<Input>,
    chores: VecDeque<Chore>,
    /// The other runs that were handed pool slots.
    woken: Vec<Weak<Shared>>,
}

impl Shared {
    pub(super) fn new(launch: Launch, runtime: Handle, resources: Vec<Value>) -> Arc<Shared> {
        let Launch {
            run_id,
            plan,
            topology,
            mut limits,
            pools,
            map,
            executor,
            observers,
            store,
            ..
        } = launch;
        limits.stored = store.is_some();
        let watchers = observers.iter().map(|observer| {
            observer.watch(&RunInfo {
                run_id: &run_id,
                graph: &plan.graph,
                started: SystemTime::now(),
            })
        });
        let watchers: Vec<_> = watchers.collect();
        let spans = watchers.iter().filter_map(|watcher| watcher.spans()).collect();
        let start = Instant::now();
        let epoch = pools.as_ref().map_or(start, |pools| *pools.epoch.get_or_init(|| start));
        let now = Time::from_epoch(start.saturating_duration_since(epoch));
        let pools = pools.map(|pools| {
            let key = lock(&pools.state).pools.join();
            (pools, key)
        });
        let ledger = Ledger::new(&plan, &limits, now, watchers);
        let key = pools.as_ref().map(|&(_, key)| key).unwrap_or_default();
        let subscriber = tracing::dispatcher::get_default(|current| {
            (!current.is::<tracing::subscriber::NoSubscriber>()).then(|| current.clone())
        });
        let shared = Arc::new(Shared {
            core: Mutex::new((
                Core::new(Scheduler::new(topology, limits, key, now), ledger, now),
                Pools::default(),
            )),
            span: Span::current(),
            scope: Arc::new(Scope { run_id, map, spans }),
            resources: resources.into(),
            threads: Threads::default(),
            pace: Pace::new(runtime.runtime_flavor() != RuntimeFlavor::CurrentThread),
            supervisor: Notify::new(),
            is_broken: AtomicBool::new(false),
            plan,
            executor,
            store,
            runtime,
            subscriber,
            epoch,
            pools,
        });
        if let Some((pools, key)) = &shared.pools {
            lock(&pools.state).runs.insert(*key, Arc::downgrade(&shared));
        }
        for watcher in &mut lock(&shared.core).0.ledger.watchers {
            watcher.attach(Arc::<Shared>::downgrade(&shared), start);
        }
        shared
    }

    /// Locks the run, gives it an input, and carries out all that follows from that.
    pub(super) fn step<R>(self: &Arc<Self>, input: impl FnOnce(&mut Step<'_>) -> R) -> R {
        self.step_with(&mut Effects::default(), input)
    }

    /// For a runner, which keeps its `effects` and with them their allocations.
    #[inline(always)]
    pub(super) fn step_with<R>(
        self: &Arc<Self>,
        effects: &mut Effects,
        input: impl FnOnce(&mut Step<'_>) -> R,
    ) -> R {
        let output = self.step_alone(effects, input);
        if !effects.woken.is_empty() {
            tick_all(effects);
        }
        output
    }

    /// Leaves it to the caller to tick the runs that were woken.
    #[inline(always)]
    fn step_alone<R>(
        self: &Arc<Self>,
        effects: &mut Effects,
        input: impl FnOnce(&mut Step<'_>) -> R,
    ) -> R {
        let clock = Time::from_epoch(Instant::now().saturating_duration_since(self.epoch));
        let (output, call_up, notify) = {
            let mut guard = lock(&self.core);
            let (core, no_pools) = &mut *guard;
            core.now = core.now.max(clock);
            let mut shared_pools = self.pools.as_ref().map(|(pools, _)| lock(&pools.state));
            let pools: &mut Pools =
                shared_pools.as_mut().map_or(no_pools, |state| &mut state.pools);
            core.scheduler.set_terse(!core.ledger.is_watched());
            let mut step = Step { shared: self, now: core.now, core, pools };
            let output = input(&mut step);
            step.drain(None);
            let call_up = [step.needs_standby(Class::Async), step.needs_standby(Class::Blocking)];
            let notify = step.needs_supervisor();
            core.release_into(&mut effects.released);
            if !(core.chores.is_empty() && core.ledger.trash.is_empty()) {
                std::mem::swap(&mut effects.trash, &mut core.ledger.trash);
                std::mem::swap(&mut effects.chores, &mut core.chores);
            }
            if let Some(state) = &mut shared_pools {
                effects.woken.extend(state.take_woken());
            }
            (output, call_up, notify)
        };
        while let Some(value) = effects.released.pop() {
            drop_quietly(value);
        }
        if call_up[0] | call_up[1] | notify | !effects.trash.is_empty() | !effects.chores.is_empty()
        {
            self.carry_out(effects, call_up, notify);
        }
        output
    }

    /// What few steps leave to do.
    #[inline(never)]
    fn carry_out(self: &Arc<Self>, effects: &mut Effects, call_up: [bool; 2], notify: bool) {
        effects.trash.drain(..).for_each(drop_quietly);
        for chore in effects.chores.drain(..) {
            self.runtime.spawn(runner::chore(Arc::clone(self), chore));
        }
        for class in Class::BOTH {
            if call_up[class as usize] {
                runner::call_up(self, class);
            }
        }
        if notify {
            self.supervisor.notify_one();
        }
    }

    /// Lets the idle threads end, and gives back what the run has of the pools.
    pub(super) fn close(&self) {
        self.threads.close();
        if let Some((pools, key)) = &self.pools {
            let mut state = lock(&pools.state);
            state.runs.remove(key);
            state.pools.leave(*key);
            let woken = state.take_woken().collect();
            drop(state);
            tick_all(&mut Effects { woken, ..Effects::default() });
        }
    }
}

impl LiveRun for Shared {
    fn running(&self, visit: &mut dyn FnMut(Attempt, Duration)) {
        let Core { scheduler, ledger, .. } = &lock(&self.core).0;
        for (task, started_at) in scheduler.in_flight() {
            visit(ledger.attempt(task), started_at.since(ledger.started_at));
        }
    }
}

/// Each run may hand slots on to further ones, so this is a loop and not a recursion.
fn tick_all(effects: &mut Effects) {
    while let Some(run) = effects.woken.pop() {
        if let Some(run) = run.upgrade() {
            run.step_alone(effects, |step| step.core.scheduler.tick(step.now, step.pools));
        }
    }
}

/// Drops something of the user's. A destructor that panics has been reported by the panic hook,
/// and must not take a runner with it.
#[inline(always)]
pub(super) fn drop_quietly<T>(value: T) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
}
