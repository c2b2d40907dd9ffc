//! What stands for a stream, which is read before it has ended.
//!
//! Those who read it item by item cannot compare its content, so they depend on its stamp. It gets that
//! when it begins: the stamp of a stored result whose recipe, code and files still hold, else a fresh one.
//! So a change to a source or a stage reaches every reader after it before that is asked about.

use super::node_plan::Output;
use super::recipe::{Extent, Kept, Stamp};
use super::session::Session;
use super::sql::results::{self, ResultRow};
use super::sql::row::now;
use crate::model::name::NodeIndex;
use crate::model::sync::lock;

impl Session {
    /// Whether the node gives the stream that it gave before, if nothing has changed for it.
    pub(super) fn can_repeat_stream(&self, id: NodeIndex) -> bool {
        let plan = &self.node(id).plan;
        match plan.output {
            Output::Whole => false,
            Output::Source => !plan.always_runs(),
            Output::Stage => {
                plan.storage.is_ok()
                    && !plan.has_uses_per_item()
                    && self.has_comparable_elements(id)
            }
        }
    }

    /// Whether the node's stored list would not do for its dependants, or would take memory in vain.
    pub(super) fn must_flow(&self, id: NodeIndex) -> bool {
        let mut dependants = self.plan.topology.dependants.of(id).iter();
        let plan = &self.node(id).plan;
        !plan.is_collected || plan.storage.is_err() || dependants.any(|edge| edge.streams)
    }

    /// The stamp of a stream that has ended with this key. It loses that of the result which it was
    /// to repeat if it has turned out otherwise.
    pub(super) fn final_stamp(
        &self,
        id: NodeIndex,
        ended: &ResultRow,
        earlier: Option<&ResultRow>,
        has_run: bool,
    ) -> Stamp {
        let has_differed = earlier.is_some_and(|earlier| {
            earlier.key != ended.key || has_run && earlier.outcome.kept != Kept::Unfinished
        });
        let begun = self.node(id).progress().outcome.as_ref().map(|outcome| outcome.stamp);
        begun.filter(|_| !has_differed).unwrap_or_else(Stamp::fresh)
    }

    /// `reader` has succeeded, perhaps before the end of its stream. Its result can only be found again
    /// through those of the nodes before it.
    pub(super) fn rely_on_streams(&self, reader: NodeIndex) {
        let mut stack = vec![reader];
        while let Some(node) = stack.pop() {
            for edge in self.edges(node).iter().filter(|edge| edge.streams) {
                let is_new = match &mut self.node(edge.node).progress().running {
                    Some(running) => !std::mem::replace(&mut running.is_relied_on, true),
                    None => false,
                };
                if is_new {
                    self.record_unfinished(edge.node, false);
                    stack.push(edge.node);
                }
            }
        }
    }

    /// Gives a result to a stream that is relied on and has not ended. If its items have files of their
    /// own, that waits until all of them are saved.
    pub(super) fn record_unfinished(&self, id: NodeIndex, is_all_saved: bool) {
        let node = self.node(id);
        // Held throughout, so that the stream's own commit comes before or after all of this.
        let pass = lock(&node.pass);
        let (sight, outcome, key) = {
            let progress = node.progress();
            let running =
                progress.running.as_ref().filter(|it| it.is_relied_on && it.earlier.is_none());
            let (Some(running), Some(outcome), Some(recipe)) =
                (running, &progress.outcome, &progress.latest.recipe)
            else {
                return;
            };
            if progress.failed_items > 0 {
                return;
            }
            (running.sight.clone(), outcome.clone(), recipe.key(Extent::Node))
        };
        let has_sights = pass.as_ref().is_some_and(|pass| pass.has_sights);
        if node.plan.always_runs() || self.hidden_use(id).is_some() || has_sights && !is_all_saved {
            return;
        }
        let basis = pass.as_ref().map_or_else(|| self.basis(id, &sight), |pass| pass.basis.clone());
        let row = ResultRow {
            id: 0,
            key,
            basis,
            outcome,
            made: pass.as_ref().map_or_else(now, |pass| pass.made),
            pass: pass.as_ref().map(|pass| pass.id),
        };
        if let Some(running) = &mut node.progress().running {
            running.earlier = Some(row.clone());
        }
        let owner = node.owner();
        self.writer.queue(move |sql| results::add(sql, owner, &row, None).map(drop));
    }
}
