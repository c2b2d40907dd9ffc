//! What the runners of one run share, and the one way to change it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{Dispatch, Span};

use super::ledger::{Ledger, Trash};
use super::pace::Pace;
use super::pools::SharedPools;
use super::step::{Chore, Core, Step};
use super::threads::Threads;
use super::{Launch, runner};
use crate::data::event::Attempt;
use crate::data::sync::lock;
use crate::data::time::Time;
use crate::data::topology::Class;
use crate::data::value::Value;
use crate::graph::Plan;
use crate::op::Scope;
use crate::schedule::{Pools, RunKey, Scheduler};
use crate::seam::{Executor, LiveRun, RunInfo, Store};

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
    pools: Option<(Arc<SharedPools>, RunKey)>,
    /// With an empty set of pools, for a workflow that has none.
    core: Mutex<(Core, Pools)>,
}

/// What a step leaves to do once the run is unlocked.
#[derive(Default)]
struct Effects {
    trash: Trash,
    chores: Vec<Chore>,
    /// Per class: a runner is to be put on standby.
    call_up: [bool; 2],
    notify: bool,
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
        let mut woken = Vec::new();
        let output = self.step_alone(&mut woken, input);
        if !woken.is_empty() {
            tick_all(woken);
        }
        output
    }

    /// `woken` gets the other runs that were handed pool slots.
    fn step_alone<R>(
        self: &Arc<Self>,
        woken: &mut Vec<Weak<Shared>>,
        input: impl FnOnce(&mut Step<'_>) -> R,
    ) -> R {
        let clock = Time::from_epoch(Instant::now().saturating_duration_since(self.epoch));
        let mut effects = Effects::default();
        let output = {
            let mut guard = lock(&self.core);
            let (core, no_pools) = &mut *guard;
            core.now = core.now.max(clock);
            let mut shared_pools = self.pools.as_ref().map(|(pools, _)| lock(&pools.state));
            let pools: &mut Pools =
                shared_pools.as_mut().map_or(no_pools, |state| &mut state.pools);
            let is_watched = core.ledger.is_watched();
            core.scheduler.set_terse(!is_watched);
            let chores = &mut effects.chores;
            let mut step = Step { shared: self, now: core.now, core, pools, is_watched, chores };
            let output = input(&mut step);
            step.drain(&mut None);
            for class in Class::BOTH {
                effects.call_up[class as usize] = step.needs_standby(class);
            }
            effects.notify = step.needs_supervisor();
            if !step.core.ledger.trash.is_empty() {
                std::mem::swap(&mut effects.trash, &mut step.core.ledger.trash);
            }
            if let Some(state) = &mut shared_pools {
                woken.extend(state.take_woken());
            }
            output
        };
        self.carry_out(&mut effects);
        output
    }

    fn carry_out(self: &Arc<Self>, effects: &mut Effects) {
        while let Some(value) = effects.trash.pop() {
            drop_quietly(value);
        }
        if !effects.chores.is_empty() {
            for chore in effects.chores.drain(..) {
                self.runtime.spawn(runner::chore(Arc::clone(self), chore));
            }
        }
        for class in Class::BOTH {
            if effects.call_up[class as usize] {
                runner::call_up(self, class);
            }
        }
        if effects.notify {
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
            tick_all(woken);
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
fn tick_all(mut woken: Vec<Weak<Shared>>) {
    while let Some(run) = woken.pop() {
        if let Some(run) = run.upgrade() {
            run.step_alone(&mut woken, |step| step.core.scheduler.tick(step.now, step.pools));
        }
    }
}

/// Drops something of the user's. A destructor that panics has been reported by the panic hook,
/// and must not take a runner with it.
pub(super) fn drop_quietly<T>(value: T) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
}
