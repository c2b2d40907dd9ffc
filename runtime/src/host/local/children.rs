//! Running a child: what it has from its parent, and what it leaves to that.

use std::sync::{Arc, Weak};

use tracing::instrument::{Instrument, WithSubscriber};

use super::child_watcher::ChildObserver;
use super::family::Family;
use super::launch::Launch;
use super::pools::SharedPool;
use super::pools::Within;
use super::registry::UnderWay;
use super::remote::Remote;
use super::shared::Shared;
use super::supervisor::joined;
use crate::engine::{Account, Input, Task};
use crate::graph::Settings;
use crate::model::pool::Costs;
use crate::model::race::unless;
use crate::model::record::Stop;
use crate::model::sync::lock;
use crate::model::text::Name;
use crate::op::Context;
use crate::report::{Error, ErrorKind, Report, Run};
use crate::store::ChildOpening;

const MAX_DEPTH: usize = 64;

/// An attempt that may run children. It does not keep its run alive, since an op may keep its context.
pub(crate) struct Parent {
    pub(super) run: Weak<Shared>,
    pub(super) task: Task,
    pub(super) family: Arc<Family>,
}

/// What a child has where it sets nothing itself.
pub(crate) struct Inheritance {
    pub(crate) settings: Arc<Settings>,
    /// In the order of those in `settings`.
    pub(crate) pools: Vec<Arc<SharedPool>>,
}

/// Counts as a child of its parent until it is dropped.
struct Child {
    run: Arc<Shared>,
    task: Task,
    family: Arc<Family>,
    key: Arc<str>,
    spent: Costs,
    _under_way: UnderWay,
}

fn too_late() -> Error {
    Error::new(ErrorKind::Cancelled, "the attempt that would run this child has ended")
}

impl Parent {
    pub(crate) fn inheritance(&self) -> Result<Inheritance, Error> {
        let run = self.run.upgrade().ok_or_else(too_late)?;
        Ok(Inheritance { settings: Arc::clone(&run.settings), pools: run.pools.0.clone() })
    }

    pub(crate) fn has_store(&self) -> bool {
        self.run.upgrade().is_some_and(|run| run.store.is_some())
    }

    /// Has `run` run the child in a task of its own, so that its cleanups are seen through whatever
    /// becomes of this future. Dropping that cancels the child.
    pub(crate) async fn run<F: Future<Output = Result<Run, Error>> + Send + 'static>(
        &self,
        context: &Context,
        key: &str,
        mut launch: Launch,
        run: impl FnOnce(Launch, Remote) -> F + Send + 'static,
    ) -> Result<Run, Error> {
        let mut child = self.adopt(key)?;
        child.equip(context, &mut launch);
        let (shared, remote) = (Arc::clone(&child.run), CancelOnDrop(Remote::default()));
        let orders = remote.0.clone();
        let task = async move {
            let result = child.see_through(launch, orders, run).await;
            child.leave(result.as_ref().map_or_else(Error::report, |run| Some(run.report())));
            result
        };
        let result =
            joined(shared.runtime.spawn(task.in_current_span().with_current_subscriber()).await)?;
        self.family.until(|| !lock(&shared.core).engine.awaits_slots(self.task.id)).await;
        result
    }

    fn adopt(&self, key: &str) -> Result<Child, Error> {
        let run = self.run.upgrade().ok_or_else(too_late)?;
        if run.depth >= MAX_DEPTH {
            return Err(Error::bad_setting(format_args!(
                "children nest at most {MAX_DEPTH} deep; run rounds in a loop of one op, not one inside the other"
            )));
        }
        self.family.change(|family| match family.is_over {
            true => Err(too_late()),
            false if family.keys.insert(key.to_owned()) => {
                family.running += 1;
                Ok(())
            }
            false => Err(Error::bad_setting(format_args!(
                "this attempt has run a child with the key `{}` already; give each its own, such as the number of its round",
                Name(key)
            ))),
        })?;
        let _clock = run.runtime.enter();
        run.handle(Input::ChildBegan(self.task.id));
        let (family, _under_way) = (Arc::clone(&self.family), UnderWay::soon(&run.runtime));
        Ok(Child {
            run: Arc::clone(&run),
            task: self.task,
            family,
            key: key.into(),
            spent: Costs::default(),
            _under_way,
        })
    }
}

impl Child {
    fn equip(&self, context: &Context, launch: &mut Launch) {
        let run = &self.run;
        launch.run_id = format!("{}/{}", context.idempotency_key(), self.key);
        launch.depth = run.depth + 1;
        launch.within = Some(Within::new(run.number, self.task));
        for account in &mut launch.limits.budgets {
            let pool = &launch.plan.pools[account.pool].0;
            let is_it = |own: &&_| {
                launch.settings.inherited_pools.contains(pool) && is_same(run, own, pool, account)
            };
            if let Some(own) = run.budgets.iter().find(is_it) {
                *account = own.for_pool(account.pool);
            }
        }
        if !run.observers.is_empty() {
            let (run, key, context) = (Arc::clone(run), Arc::clone(&self.key), context.clone());
            launch.observers.push(Arc::new(ChildObserver {
                run,
                parent: self.task.attempt,
                key,
                context,
            }));
        }
    }

    async fn see_through<F: Future<Output = Result<Run, Error>>>(
        &self,
        mut launch: Launch,
        remote: Remote,
        run: impl FnOnce(Launch, Remote) -> F,
    ) -> Result<Run, Error> {
        let orders = remote.clone();
        let mut whole = Box::pin(async {
            let Some(store) = &self.run.store else { return run(launch, orders).await };
            let Launch { run_id, plan, settings, map, .. } = launch.clone();
            let opening = Arc::clone(store)
                .open_child(self.task.attempt.node, ChildOpening { run_id, plan, settings, map });
            let setup = |error| Error::new(ErrorKind::Setup, error);
            let own = launch
                .prepare(Some(&orders), "its journal was being opened", opening)
                .await?
                .map_err(setup)?;
            launch.store = Some(Arc::clone(&own));
            let result = match launch.recall_spending().await {
                Ok(()) => run(launch, orders).await,
                Err(error) => Err(setup(error)),
            };
            let depended_on = own.close_child(result.is_ok()).await;
            self.family.change(|family| family.depended_on.push(depended_on));
            result
        });
        match unless(self.family.until(|| self.family.is_over()), &mut whole).await {
            Some(result) => result,
            None => {
                remote.cancel();
                whole.await
            }
        }
    }

    fn leave(&mut self, report: Option<&Report>) {
        let Some(report) = report else { return };
        let attempt = self.task.attempt;
        self.spent = report.facts().usage.spent.clone();
        lock(&self.run.children).entry(attempt.node).or_default().add(
            &self.key,
            attempt.item,
            report,
        );
        // What has ended the child ends its parent's run too, if they share it.
        let stop = report.facts().stopped_by.filter(|stop| match stop {
            Stop::BudgetSpent => {
                self.run.budgets.iter().any(|account| account.budget().refused.is_some())
            }
            other => *other == Stop::Store,
        });
        stop.into_iter().for_each(|stop| self.run.handle(Input::Stop(stop)));
    }
}

fn is_same(run: &Shared, own: &Account, pool: &str, other: &Account) -> bool {
    run.plan.pools[own.pool].0 == pool && own.unit == other.unit
}

impl Drop for Child {
    fn drop(&mut self) {
        let _clock = self.run.runtime.enter();
        self.run.handle(Input::ChildEnded(self.task.id, std::mem::take(&mut self.spent)));
        self.family.change(|family| family.running -= 1);
    }
}

struct CancelOnDrop(Remote);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
