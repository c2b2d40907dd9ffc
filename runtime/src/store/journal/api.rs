//! What a session offers to a run.
//!
//! The async methods do their work on tokio's blocking pool. Dropping one of their futures ends its
//! wait for a locked file; what it had queued is still committed. After one failed write all fail, but
//! for those of a cleanup, which runs whatever has become of the journal.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::Semaphore;
use tracing::Dispatch;

use super::error::{Cause, JournalError, Result};
use super::item::{LookedUp, Page, Recall};
use super::opening::Opening;
use super::session::Session;
use super::sql::wait::{SHORT_WAIT, Wait};
use super::sql::{runs, writer};
use super::status::RunStatus;
use crate::engine::ItemRecord;
use crate::model::name::NodeIndex;
use crate::model::pool::Costs;
use crate::model::record::{NodeState, Stop};
use crate::model::value::Value;
use crate::op::Input;
use crate::report::Report;
use crate::store::Commit;

pub(super) type Answer<T> = std::result::Result<T, JournalError>;

async fn off_thread<T: Send + 'static>(
    gate: Arc<Semaphore>,
    subscriber: Dispatch,
    path: &Path,
    wait: Wait,
    work: impl FnOnce(&Wait) -> Result<T> + Send + 'static,
) -> Answer<T> {
    let _cancel = wait.cancel_on_drop();
    let permit = gate.acquire_owned().await;
    let done = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        tracing::dispatcher::with_default(&subscriber, || work(&wait))
    });
    done.await
        .map_err(|error| Cause::Io(error.to_string()))
        .flatten()
        .map_err(|cause| cause.at(path))
}

impl Session {
    /// Claims a run: the one to resume, else a new one.
    pub(crate) async fn open(opening: Opening) -> Answer<Arc<Session>> {
        // A parent speaks for its children, which may be thousands, and a dry run has its table.
        let is_quiet = opening.is_dry_run || opening.parent.is_some();
        let subscriber = if is_quiet {
            Dispatch::none()
        } else {
            tracing::dispatcher::get_default(Clone::clone)
        };
        let path = opening.path.clone();
        off_thread(writer::gate(&path), subscriber, &path, Wait::default(), move |wait| {
            opening.open(wait).map(Arc::new)
        })
        .await
    }

    pub(super) async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Session, &Wait) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let (session, gate) = (Arc::clone(self), Arc::clone(&self.gate));
        off_thread(
            gate,
            self.subscriber.clone(),
            &self.path,
            Wait::hurried_by(&self.is_hurried),
            move |wait| work(&session, wait),
        )
        .await
    }

    /// For a cleanup, the wait is short, and `otherwise` stands in for an error.
    pub(super) async fn work_for<T: Send + 'static>(
        self: &Arc<Self>,
        node: NodeIndex,
        otherwise: impl FnOnce() -> T,
        work: impl FnOnce(&Session, &Wait) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        if !self.is_cleanup(node) {
            return self.work(work).await;
        }
        let done = self.work(|session, wait| work(session, &wait.at_most(Some(SHORT_WAIT)))).await;
        Ok(done.unwrap_or_else(|_| otherwise()))
    }

    fn is_cleanup(&self, node: NodeIndex) -> bool {
        self.plan.topology.rules(node).policy.always
    }

    pub(crate) fn run_id(&self) -> &str {
        &self.run_id
    }

    /// For longest-path-first ordering, from recorded durations.
    pub(crate) fn ranks(&self) -> Option<Arc<[u64]>> {
        self.ranks.clone()
    }

    /// Asked once, when a node is ready, and not for a provided one. `inputs` has one entry per edge
    /// that reads. The deps that have ended must have been [settled](Session::settled).
    pub(super) async fn recall(
        self: &Arc<Self>,
        node: NodeIndex,
        inputs: Vec<Input>,
    ) -> Answer<Recall> {
        if let Some(reused) = self.keep_promise(node) {
            return Ok(reused);
        }
        self.make_resources().await;
        let unrecorded = || {
            self.release_leases(node);
            Recall::Run(None)
        };
        self.work_for(node, unrecorded, move |session, wait| session.decide(node, &inputs, wait))
            .await
    }

    pub(super) async fn make_resources(&self) {
        if self.resources.get().is_none() {
            let mut resources = Vec::new();
            let with_uses = || self.plan.graph.ops().filter(|(_, op)| op.uses.is_some());
            // A client on Temporal must not make those that only its workers need.
            let is_used = |ty| with_uses().any(|(_, op)| op.resources.contains(ty));
            for resource in self.plan.resources.iter().filter(|resource| is_used(&resource.ty)) {
                resources.extend(resource.get().await.ok());
            }
            self.resources.get_or_init(|| resources.into());
        }
    }

    /// What goes into the idempotency key of a node that is no fan-out, once it has been recalled.
    /// Only a lease that is taken again, and its cleanup, have something.
    pub(crate) fn identity(&self, node: NodeIndex) -> Option<u128> {
        self.node(node).progress().latest.recipe.as_ref()?.retaking()
    }

    /// For a fan-out that has been recalled to run. Each item is looked up once.
    pub(super) async fn look_up(self: &Arc<Self>, node: NodeIndex, page: Page) -> Answer<LookedUp> {
        let length = page.items.len();
        let unrecorded = || LookedUp::nothing(length);
        self.work_for(node, unrecorded, move |session, wait| {
            session.look_up_page(node, &page, wait)
        })
        .await
    }

    /// Completes when the items are committed.
    pub(super) async fn save(
        self: &Arc<Self>,
        node: NodeIndex,
        page: Vec<ItemRecord<Value>>,
    ) -> Answer<()> {
        self.work_for(node, || (), move |session, wait| session.save_page(node, page, wait)).await
    }

    /// Makes a node's result safe, after all its items have been saved.
    pub(super) async fn commit(self: &Arc<Self>, node: NodeIndex, commit: Commit) -> Answer<()> {
        self.work_for(node, || (), move |session, wait| session.record(node, commit, wait)).await
    }

    /// A node has ended. It takes only a short lock.
    pub(crate) fn settled(&self, id: NodeIndex, state: NodeState) {
        let node = self.node(id);
        let mut progress = node.progress();
        progress.ended = Some(state);
        // A restart that revokes a lease may ask again, and a promised node lacks the inputs to run.
        if state == NodeState::Succeeded && !self.has_leases {
            // The run holds the promised value now, so its destructor does not run here.
            progress.promised = None;
        }
        let row = node.row;
        self.writer.queue(move |sql| runs::set_state(sql, row, state.as_str()));
    }

    /// Makes every wait for a locked file short, from now on.
    pub(crate) fn hurry(&self) {
        self.is_hurried.store(true, Ordering::Relaxed);
    }

    pub(crate) fn note_restart(&self) {
        let run = self.run;
        self.writer.queue(move |sql| runs::reopen(sql, run));
    }

    /// Records how the run has ended.
    pub(crate) async fn finish(self: &Arc<Self>, report: &Report) {
        let stopped_by = report.facts().stopped_by;
        let status = match stopped_by {
            _ if report.is_ok() && self.plan.limit.is_some() => RunStatus::Partial,
            _ if report.is_ok() => RunStatus::Succeeded,
            Some(Stop::Cancel) => RunStatus::Cancelled,
            _ => RunStatus::Failed,
        };
        for (&node, spent) in &report.facts().spent {
            let items = report
                .facts()
                .items
                .get(&node)
                .filter(|_| self.plan.graph.node(node).fan().is_some());
            let ran = items.map_or(1, |items| items.succeeded - items.reused + items.failed).max(1);
            let (row, cost): (_, Costs) = (self.node(node).row, spent.times(1.0 / ran as f64));
            self.writer.queue(move |sql| runs::set_cost(sql, row, &cost));
        }
        // Every result was confirmed when it was made, so nothing is lost by this.
        if let Err(error) =
            self.work(move |session, wait| session.record_end(status, stopped_by, wait)).await
        {
            tracing::warn!(%error, "the end of the run is not recorded");
        }
    }

    /// When this is done, the run can be resumed. Dropping the session does the same in the background.
    pub(crate) async fn close(self: &Arc<Self>) {
        let close = |session: &Session, wait: &Wait| {
            session.writer.close(&wait.at_most(Some(SHORT_WAIT)));
            Ok(())
        };
        _ = self.work(close).await;
    }
}
