//! A source's or a reader's way to its stream.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use super::shared::Shared;
use super::step::Step;
use crate::engine::{Read, TaskId};
use crate::model::edges::EdgeKind;
use crate::model::failure::{Failure, drop_quietly};
use crate::model::name::NodeIndex;
use crate::model::value::Value;
use crate::op::{Port, Pull};

/// It does not keep its run alive, since an op may keep its `Reader`.
pub(super) struct RunPort {
    run: Weak<Shared>,
    id: TaskId,
    node: NodeIndex,
    streams_in: bool,
}

impl RunPort {
    pub(super) fn new(run: &Arc<Shared>, id: TaskId, node: NodeIndex) -> RunPort {
        let streams_in = run.plan.topology.deps.of(node).iter().any(|edge| edge.streams);
        RunPort { run: Arc::downgrade(run), id, node, streams_in }
    }

    fn step<R>(&self, work: impl FnOnce(&mut Step<'_>) -> R) -> Option<R> {
        self.run.upgrade().map(|run| run.step(work))
    }

    /// The waker is in place before the engine's commands are carried out, so none is missed.
    fn park<T>(&self, step: &mut Step<'_>, role: usize, cx: &Context<'_>) -> Poll<T> {
        step.core.handles[self.id.slot as usize].parked[role] = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Port for RunPort {
    fn poll_pull(
        &self,
        item: &mut Option<Result<Value, Failure>>,
        cx: &mut Context<'_>,
    ) -> Poll<Pull> {
        let pulled =
            self.step(|step| match step.core.engine.pull(step.now, self.id, item.take()) {
                true => Poll::Ready(Pull::Next),
                false if step.core.engine.has_given_enough(self.id) => Poll::Ready(Pull::Enough),
                false if step.core.engine.is_told_to_stop(self.id) => Poll::Ready(Pull::Stop),
                false => self.park(step, 0, cx),
            });
        drop_quietly(item.take());
        pulled.unwrap_or(Poll::Ready(Pull::Stop))
    }

    fn streams_in(&self) -> bool {
        self.streams_in
    }

    fn poll_read(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Value>, Failure>> {
        let read = self.step(|step| match step.core.engine.read(step.now, self.id) {
            Read::Item(value) => Poll::Ready(Ok(Some(value))),
            Read::End => Poll::Ready(Ok(None)),
            Read::Failed(dep) => {
                let name = |node| step.shared.plan.graph.name(node);
                Poll::Ready(Err(step.core.engine.failure(dep, &name).blocking(name(dep))))
            }
            Read::Cancelled => Poll::Ready(Err(Failure::cancelled())),
            Read::Wait => self.park(step, 1, cx),
        });
        read.unwrap_or_else(|| Poll::Ready(Err(Failure::cancelled())))
    }

    fn take_list(&self) -> Option<Value> {
        self.step(|step| {
            let mut deps = step.shared.plan.topology.deps.of(self.node).iter();
            let list = deps.find(|edge| edge.kind == EdgeKind::Reader)?.node;
            step.core.engine.read_whole(self.id, list)
        })?
    }
}
