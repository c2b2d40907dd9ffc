//! What a dry run can tell of a node that it does not reach, because a dep would have to run first.

use std::sync::Arc;

use super::api::Answer;
use super::basis::{Basis, Code, Judging};
use super::error::Result;
use super::node_plan::Output;
use super::reason::Reason;
use super::recipe::{Change, Extent, Role};
use super::session::Session;
use super::sql::results;
use super::sql::runs::NodeRow;
use super::sql::wait::Wait;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::report::{Outlook, Verdict};

impl Session {
    /// Per node. It is asked before any is recalled.
    pub(crate) async fn outlooks(self: &Arc<Self>) -> Answer<Vec<Outlook>> {
        self.make_resources().await;
        self.work(|session, wait| {
            session.forecast(wait)?;
            session.plan.graph.ids().map(|id| session.outlook(id, wait)).collect()
        })
        .await
    }

    fn outlook(&self, id: NodeIndex, wait: &Wait) -> Result<Outlook> {
        let (node, before) = (self.node(id), self.before(id, wait)?);
        let flows_again =
            node.progress().flows_again && node.plan.output == Output::Stage && !node.is_lease;
        let change =
            before.recipe.as_ref().and_then(|old| node.plan.recipe.method_change_from(old));
        let (verdict, reason) = match node.plan.storage {
            _ if self.is_certain(id) || flows_again => (Verdict::Reused, None),
            Err(bar) => (Verdict::Runs, Some(Reason::NotReusable(bar))),
            _ if node.is_forced() => (Verdict::Runs, Some(Reason::Change(Change::Asked))),
            _ if self.has_nothing(id, wait)? => (Verdict::Runs, change.map(Reason::Change)),
            _ => (Verdict::MayRun, change.map(Reason::Change)),
        };
        Ok(Outlook {
            verdict,
            reason: reason.map(Into::into),
            items: before.items,
            cost: before.cost,
        })
    }

    fn is_certain(&self, id: NodeIndex) -> bool {
        self.node(id).progress().promised.is_some() || self.plan.provided.contains_key(&id)
    }

    /// Whether nothing that is stored could stand for the node or an item, whatever its deps give.
    fn has_nothing(&self, id: NodeIndex, wait: &Wait) -> Result<bool> {
        let node = self.node(id);
        if node.takes_format1 {
            return Ok(false);
        }
        let mut shared = self
            .edges(id)
            .iter()
            .filter(|edge| Role::of(edge.kind).is_some_and(|role| role != Role::List));
        let NodeRow { pass, releases, .. } = node.progress().latest;
        let owners = self.owners(id, pass);
        let bases = if self.plan.graph.node(id).fan().is_some()
            && shared.all(|edge| self.is_certain(edge.node))
        {
            let key = self.recipe(id, releases, |_| Some(NodeState::Succeeded)).key(Extent::Items);
            let passes = self.writer.read(wait, |sql| results::passes(sql, owners, key))?;
            passes.into_iter().map(|pass| pass.basis).collect()
        } else if node.is_cached() {
            return Ok(false);
        } else {
            self.writer.read(wait, |sql| results::bases_of(sql, node.row))?
        };
        let is_of_other_code = |basis: &Basis| {
            node.judging == Judging::Strictly
                && matches!(&basis.code, Code::Reach(accepted) if !accepted.contains(&node.plan.reach()))
        };
        Ok(bases.iter().all(is_of_other_code))
    }
}
