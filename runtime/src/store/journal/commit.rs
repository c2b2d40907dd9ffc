//! How the result of a node goes into the journal, and the end of a run.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::error::Result;
use super::item::Supply;
use super::pass::Pass;
use super::recipe::{Extent, Flaw, Kept, Order, Outcome, Role, Stamp, bytes_of};
use super::session::{Running, Session};
use super::sql::results::{self, ResultRow};
use super::sql::runs;
use super::sql::wait::Wait;
use super::status::RunStatus;
use crate::encoding::codec::Content;
use crate::model::name::NodeIndex;
use crate::model::value::Value;
use crate::store::values::BadValue;

impl Session {
    pub(super) fn record(
        &self,
        id: NodeIndex,
        output: Option<&Value>,
        took: Duration,
        wait: &Wait,
    ) -> Result<()> {
        let node = self.node(id);
        let Some(Running { sight, earlier }) = node.progress().running.take() else {
            return Ok(());
        };
        let pass = self.end_pass(id);
        // The deps of a stage or a reader had not ended when it began.
        let recipe = self.recipe(id, self.taking(id), |dep| self.ending(dep));
        let (kept, value) = self.keep(id, output, pass.as_deref());
        let is_read = self
            .plan
            .topology
            .dependants
            .of(id)
            .iter()
            .any(|edge| Role::of(edge.kind) != Some(Role::Order));
        let content = match (&value, output) {
            (Some(bytes), _) => Content::of(bytes).ok(),
            (None, Some(output)) if is_read => self.inspect(id, output).comparable(),
            _ => None,
        };
        let mut outcome = Outcome::new(Stamp::fresh(), content, kept);
        let has_run = pass.as_ref().is_none_or(|pass| pass.reused < pass.looked_up);
        if let Some(earlier) = earlier.filter(|_| !has_run)
            && (earlier.content == outcome.content || earlier.order == Order::Unknown)
        {
            outcome.stamp = earlier.stamp;
        }

        let took = pass.as_ref().is_none_or(|pass| pass.reused == 0).then_some(took);
        let (basis, pass) = match pass {
            Some(pass) => (pass.basis, Some(pass.id)),
            None => (self.basis(id, &sight), None),
        };
        let owner = if outcome.kept.has_value() { node.owner() } else { node.row };
        let row = ResultRow { id: 0, key: recipe.key(Extent::Node), basis, outcome, pass };
        {
            let mut progress = node.progress();
            progress.outcome = Some(row.outcome.clone());
            progress.latest.recipe = Some(recipe.clone());
        }
        // Queued, so that it is still committed if the wait for it is given up.
        let (node_row, result) = (node.row, Arc::new(OnceLock::new()));
        let added = Arc::clone(&result);
        self.writer.queue(move |sql| {
            let result = results::add(sql, owner, &row, value.as_deref())?;
            added.get_or_init(|| result);
            runs::finish_node(sql, node_row, &bytes_of(&recipe), result, None, took)
        });
        self.writer.flush(wait)?;
        node.progress().latest.result = result.get().copied();
        Ok(())
    }

    /// Where the output is kept, and the value for the result's row.
    fn keep(
        &self,
        id: NodeIndex,
        output: Option<&Value>,
        pass: Option<&Pass>,
    ) -> (Kept, Option<Vec<u8>>) {
        let node = self.node(id);
        let kept = match (node.plan.storage, pass, output) {
            _ if let Some(flaw) = self.hidden_use(id) => Kept::Flawed(flaw),
            (Err(_), ..) | (_, None, None) => Kept::Nothing,
            (Ok(_), Some(pass), _) => {
                let total = pass.length.unwrap_or(pass.looked_up);
                match node.progress().unstored_item.take() {
                    Some(kept) => kept,
                    None if pass.reused + pass.saved < total => Kept::Flawed(Flaw::ItemsFailed),
                    None if pass.supply == Supply::Whole => Kept::Items(total),
                    // A stream is never loaded whole: its items are looked up as they come.
                    None => Kept::Nothing,
                }
            }
            (Ok(encoding), None, Some(output)) => match encoding.encode(&**output) {
                Ok(bytes) => return (Kept::Value, Some(bytes)),
                Err(BadValue::Mutable(name)) => Kept::Mutable(name.to_owned()),
                Err(error) => {
                    tracing::warn!(node = self.plan.graph.name(id), %error, "the output is not stored");
                    Kept::Flawed(Flaw::Unencodable(error.to_string()))
                }
            },
        };
        (kept, None)
    }

    pub(super) fn record_end(&self, status: RunStatus, wait: &Wait) -> Result<()> {
        self.plan.graph.ids().for_each(|id| drop(self.end_pass(id)));
        let run = self.run;
        self.writer.queue(move |sql| runs::end(sql, run, status));
        self.writer.flush(wait)
    }
}
