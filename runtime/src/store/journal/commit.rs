//! How the result of a node goes into the journal, and the end of a run.

use std::sync::{Arc, OnceLock};

use super::error::Result;
use super::node_plan::Output;
use super::pass::Pass;
use super::recipe::{Extent, Flaw, Kept, Order, Outcome, Role, Stamp, bytes_of, hash_of};
use super::session::{Running, Session};
use super::sql::results::{self, ResultRow};
use super::sql::row::now;
use super::sql::runs;
use super::sql::wait::Wait;
use super::status::RunStatus;
use crate::encoding::codec::Content;
use crate::model::name::NodeIndex;
use crate::model::record::Stop;
use crate::store::Commit;
use crate::store::values::BadValue;

impl Session {
    pub(super) fn record(&self, id: NodeIndex, commit: Commit, wait: &Wait) -> Result<()> {
        let (node, output) = (self.node(id), commit.output.as_ref());
        let pass = self.end_pass(id);
        let Some(Running { sight, earlier, .. }) = node.progress().running.take() else {
            return Ok(());
        };
        self.rely_on_streams(id);
        // The deps of a stage or a reader had not ended when it began.
        let recipe = self.recipe(id, self.taking(id), |dep| self.ending(dep));
        let (kept, value) = self.keep(id, &commit, pass.as_deref());
        let mut dependants = self.plan.topology.dependants.of(id).iter();
        let is_read =
            dependants.any(|edge| !edge.streams && Role::of(edge.kind) != Some(Role::Order));
        let content = match (&value, output) {
            (Some(bytes), _) if kept == Kept::Value => Content::of(bytes).ok(),
            (_, Some(output)) if is_read => self.inspect(id, output).comparable(),
            _ => None,
        };
        let shape = commit.shape.as_ref().map(hash_of);
        let outcome = Outcome { shape, ..Outcome::new(Stamp::fresh(), content, kept) };
        let has_run =
            pass.as_ref().map_or(!node.plan.streams(), |pass| pass.reused < pass.looked_up);
        // Only the time for all of its work says how long it will take again.
        let did_all =
            pass.as_ref().is_none_or(|pass| pass.reused == 0) && self.plan.limit.is_none();
        let took = did_all.then_some(commit.took);
        let made = pass.as_ref().map_or_else(now, |pass| pass.made);
        let (mut basis, pass) = match pass {
            Some(pass) => (pass.basis, Some(pass.id)),
            None => (
                self.basis(id, &sight),
                node.progress().latest.pass.filter(|_| node.plan.streams()),
            ),
        };
        basis.seen.add(&node.progress().children);
        let is_shared =
            outcome.kept.has_value() || node.plan.streams() && outcome.kept == Kept::Nothing;
        let owner = if is_shared { node.owner() } else { node.row };
        let mut row =
            ResultRow { id: 0, key: recipe.key(Extent::Node), basis, outcome, pass, made };
        let mut replaced = None;
        if node.plan.streams() {
            row.outcome.stamp = self.final_stamp(id, &row, earlier.as_ref(), has_run);
            replaced =
                earlier.map(|earlier| (self.owners(id, None), earlier.key, earlier.outcome.stamp));
        } else if let Some(ResultRow { outcome: earlier, .. }) = earlier.filter(|_| !has_run)
            && (earlier.content == row.outcome.content || earlier.order == Order::Unknown)
        {
            row.outcome.stamp = earlier.stamp;
        }
        {
            let mut progress = node.progress();
            progress.outcome = Some(row.outcome.clone());
            progress.latest.recipe = Some(recipe.clone());
        }
        // Queued, so that it is still committed if the wait for it is given up.
        let (node_row, result) = (node.row, Arc::new(OnceLock::new()));
        let (added, length) = (Arc::clone(&result), commit.item_count);
        self.writer.queue(move |sql| {
            if let Some((owners, key, stamp)) = replaced {
                results::remove_execution(sql, owners, key, stamp)?;
            }
            let result = results::add(sql, owner, &row, value.as_deref())?;
            added.get_or_init(|| result);
            results::set_length(sql, row.pass, length)?;
            runs::finish_node(sql, node_row, &bytes_of(&recipe), result, None, took)
        });
        self.writer.flush(wait)?;
        node.progress().latest.result = result.get().copied();
        Ok(())
    }

    /// Where the output is kept, and the value for the result's row.
    fn keep(&self, id: NodeIndex, commit: &Commit, pass: Option<&Pass>) -> (Kept, Option<Vec<u8>>) {
        let node = self.node(id);
        let (unstored, has_failures, has_unknown_children) = {
            let mut progress = node.progress();
            (progress.unstored_item.take(), progress.failed_items > 0, progress.children.is_unknown)
        };
        let kept = match (node.plan.storage, pass, &commit.output) {
            _ if let Some(flaw) = self.hidden_use(id) => Kept::Flawed(flaw),
            _ if has_unknown_children => Kept::Flawed(Flaw::RanChild),
            _ if has_failures => Kept::Flawed(Flaw::ItemsFailed),
            (Err(_), ..) | (_, None, None) => Kept::Nothing,
            (Ok(_), Some(pass), _) => {
                let total = pass.length.unwrap_or(pass.looked_up);
                match unstored {
                    Some(kept) => kept,
                    _ if pass.reused + pass.saved < total => Kept::Flawed(Flaw::ItemsFailed),
                    None if pass.placed == pass.unplaced => Kept::Items(total),
                    None => Kept::Nothing,
                }
            }
            (Ok(encoding), None, Some(output)) => match encoding.encode(&**output) {
                Ok(bytes) => return (Kept::Value, Some(bytes)),
                // It can be had by running the source again.
                Err(_) if node.plan.output == Output::Source => Kept::Nothing,
                Err(BadValue::Mutable(name)) => Kept::Mutable(name.to_owned()),
                Err(error) => {
                    tracing::warn!(node = self.plan.graph.name(id), %error, "the output is not stored");
                    Kept::Flawed(Flaw::Unencodable(error.to_string()))
                }
            },
        };
        (kept, None)
    }

    pub(super) fn record_end(
        &self,
        status: RunStatus,
        stopped_by: Option<Stop>,
        wait: &Wait,
    ) -> Result<()> {
        for id in self.plan.graph.ids() {
            self.record_unfinished(id, true);
            self.end_pass(id);
        }
        let run = self.run;
        self.writer.queue(move |sql| runs::end(sql, run, status, stopped_by));
        self.writer.flush(wait)
    }
}
