//! The caller's side of a run: it makes the resources, keeps the timers, and waits for the end.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::runtime::Handle;
use tokio::task::JoinError;
use tokio::time::Instant;

use super::clock;
use super::launch::Launch;
use super::registry::UnderWay;
use super::remote::Remote;
use super::shared::Shared;
use crate::engine::{Input, Known, Saved};
use crate::exec::{is_true, mark_failed};
use crate::model::event::{Event, EventKind};
use crate::model::failure::Failure;
use crate::model::race::unless;
use crate::model::record::{Origin, Stop};
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::report::{Error, ErrorKind, Facts, Report};

/// A run that has ended, with what a restart needs of it.
pub(crate) struct Finished {
    pub(crate) report: Report,
    pub(crate) saved: Saved<Value>,
}

impl Launch {
    /// Runs to the end. The error is for a run that never began; the report may hold failures.
    /// `saved` is what an earlier attempt at the run has left; it is taken once the run begins.
    ///
    /// If this future is dropped, the run is cancelled, and a task sees it to its end.
    pub(crate) async fn run(
        mut self,
        remote: Option<&Remote>,
        saved: &mut Option<Saved<Value>>,
    ) -> Result<Finished, Error> {
        let runtime = Handle::try_current().map_err(|_| Error::no_runtime())?;
        let _nested = self.enter_nested()?;
        let resources = match self.plan.resources.is_empty() {
            true => Vec::new(),
            false => Box::pin(self.make_resources(remote)).await?,
        };
        let (saved, shares_pools) =
            (saved.take().unwrap_or_else(|| self.provided()), !self.pools.0.is_empty());
        let shared = Arc::new(Shared::new(self, UnderWay::number(), saved, runtime, resources));
        let under_way =
            UnderWay::of(shared.number, &shared.runtime, Arc::<Shared>::downgrade(&shared));
        let supervisor = Supervisor { shared: Arc::clone(&shared), _under_way: under_way };
        for watcher in &mut *lock(&shared.watchers) {
            watcher.attach(Arc::<Shared>::downgrade(&shared), shared.started.0);
        }
        let mut guard = CancelOnDrop { run: Some(&shared), supervisor: Some(supervisor) };
        if let Some(remote) = remote {
            remote.attach(&shared);
        }
        // Other runs may depend on this one's timers, and its caller may stop polling it.
        let finished = match guard.supervisor.take_if(|_| shares_pools) {
            Some(supervisor) => joined(shared.runtime.spawn(supervisor.see_through()).await),
            None => {
                shared.supervise().await;
                let _supervisor = guard.supervisor.take();
                Ok(shared.conclude().await)
            }
        };
        guard.run = None;
        finished
    }

    fn provided(&self) -> Saved<Value> {
        let known =
            |value: &Value| Known::new(Some(Arc::clone(value)), is_true(value), Origin::Provided);
        let nodes = self.plan.provided.iter().map(|(&node, value)| (node, known(value)));
        Saved { nodes: nodes.collect(), ..Saved::default() }
    }

    async fn make_resources(&mut self, remote: Option<&Remote>) -> Result<Vec<Value>, Error> {
        let plan = Arc::clone(&self.plan);
        let all = async {
            let mut values = Vec::new();
            for resource in &plan.resources {
                values.push(
                    resource.get().await.map_err(|error| Error::new(ErrorKind::Setup, error))?,
                );
            }
            Ok(values)
        };
        self.prepare(remote, "its resources were being made", all).await?
    }

    /// Does `work` before the run, unless that is cancelled or its deadline passes. The time that it
    /// takes comes off the deadline. `doing` ends the sentence that says so.
    pub(crate) async fn prepare<T>(
        &mut self,
        remote: Option<&Remote>,
        doing: &str,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let (began, deadline) = (Instant::now(), self.limits.deadline);
        let cancelled = async {
            match remote {
                Some(remote) => remote.cancelled().await,
                None => pending().await,
            }
        };
        let late = async {
            match deadline {
                Some(deadline) => tokio::time::sleep(deadline).await,
                None => pending().await,
            }
        };
        let done = unless(late, unless(cancelled, work)).await;
        self.limits.deadline = deadline.map(|deadline| deadline.saturating_sub(began.elapsed()));
        done.ok_or_else(|| {
            Error::new(ErrorKind::Deadline, format!("the run missed its deadline while {doing}"))
        })?
        .ok_or_else(|| {
            Error::new(ErrorKind::Cancelled, format!("the run was cancelled while {doing}"))
        })
    }
}

impl Shared {
    /// Fires the engine's timers until the run is done.
    async fn supervise(self: &Arc<Self>) {
        loop {
            let is_broken = self.is_broken.load(Ordering::Acquire);
            assert!(
                !is_broken,
                "opweave panicked outside an op, as shown above, and cannot end the run"
            );
            let alarm = self.step(|step| {
                step.handle(Input::Tick);
                step.carry_out();
                let engine = &step.core.engine;
                step.core.alarm = (!engine.is_done()).then(|| engine.next_deadline());
                step.core.alarm
            });
            let Some(alarm) = alarm else { return };
            let woken = self.supervisor.notified();
            match clock::moment_of(alarm) {
                Some(alarm) => drop(Box::pin(tokio::time::timeout_at(alarm, woken)).await),
                None => woken.await,
            }
        }
    }

    async fn conclude(self: &Arc<Self>) -> Finished {
        let (saved, ended, ended_at) = self.step(|step| {
            let engine = &mut step.core.engine;
            (engine.take_saved(), engine.end(), engine.now().max(step.now))
        });
        let reruns = self.store.as_ref().map(|store| store.take_reruns()).unwrap_or_default();
        let (run_id, plan, map) =
            (self.scope.run_id.clone(), Arc::clone(&self.plan), Arc::clone(&self.scope.map));
        let report = Report::new(Facts {
            reruns,
            children: std::mem::take(&mut lock(&self.children)),
            ..Facts::new(run_id, plan, map, self.started.1..ended_at, ended)
        });
        if !report.is_ok() {
            mark_failed(&self.span, "the run did not succeed");
        }
        let watchers = {
            let mut watchers = lock(&self.watchers);
            let mut events = self.waiting_events(&mut lock(&self.core));
            self.show(&mut watchers, &mut events);
            if !watchers.is_empty() {
                let event = Event {
                    at: report.elapsed(),
                    kind: EventKind::RunEnded { ok: report.is_ok() },
                };
                watchers.iter_mut().for_each(|watcher| watcher.event(&event));
            }
            std::mem::take(&mut *watchers)
        };
        if let Some(store) = &self.store {
            store.finish(&report).await;
        }
        watchers.into_iter().for_each(|watcher| watcher.finish(&report));
        Finished { report, saved }
    }
}

/// Closes the run when it is dropped, be it by a runtime that shuts down.
struct Supervisor {
    shared: Arc<Shared>,
    _under_way: UnderWay,
}

impl Supervisor {
    async fn see_through(self) -> Finished {
        self.shared.supervise().await;
        self.shared.conclude().await
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.shared.threads.close();
        if !lock(&self.shared.core).engine.is_done() {
            // This may be unwinding from a panic in a step, and a second one would abort the process.
            _ = Failure::catch(|| self.shared.step(|step| step.core.engine.leave_pools(step.now)));
        }
    }
}

/// What a task of a run gave. Its panic is ours or tokio's, never an op's, and goes on to the caller.
pub(crate) fn joined<T>(result: Result<T, JoinError>) -> Result<T, Error> {
    result.map_err(|error| match error.try_into_panic() {
        Ok(payload) => std::panic::resume_unwind(payload),
        Err(_) => Error::new(ErrorKind::Cancelled, "the runtime shut down during the run"),
    })
}

struct CancelOnDrop<'a> {
    /// `None` once the run has ended.
    run: Option<&'a Arc<Shared>>,
    /// `None` if a task has it.
    supervisor: Option<Supervisor>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let Some(shared) = self.run else { return };
        let _clock = shared.runtime.enter();
        _ = Failure::catch(|| shared.handle(Input::Stop(Stop::Cancel)));
        if let Some(supervisor) = self.supervisor.take() {
            shared.spawn(async move { drop(supervisor.see_through().await) });
        }
    }
}
