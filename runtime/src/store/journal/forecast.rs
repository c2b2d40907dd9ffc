//! Decides, before a resumed run starts, which nodes are certain to be reused.
//!
//! This cannot wait until a node is ready: one whose output was not stored may be passed over only
//! if nothing after it is going to run. So each node is first taken to end as it did before, if its
//! recipe still holds. Then [`Forecast::spread`] passes "may run" on: down to all that depends on such a
//! node, and up to each dep whose output it needs and cannot have. A node that may run can still be
//! reused when its turn comes.
//!
//! A stream that such a node needs flows again. That is passed up in the same way, but not down: its
//! other dependants have had the same stream.

use std::sync::Arc;

use super::error::Result;
use super::recipe::{Kept, Role};
use super::session::{Found, Session};
use super::sql::wait::Wait;
use crate::encoding::codec::{self, Content};
use crate::model::edges::{Edge, EdgeKind};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::sync::lock;
use crate::model::value::Value;
use crate::op::Input;

struct Forecast<'a> {
    session: &'a Session,
    wait: &'a Wait,
    /// Per node: `Succeeded` by being reused or provided, `Skipped`, or `None` if it may run.
    endings: Vec<Option<NodeState>>,
    found: Vec<Option<Found>>,
    outputs: Vec<Option<Value>>,
    flows_again: Vec<bool>,
    /// Nodes that may run or flow again, and have not passed that on yet.
    unspread: Vec<NodeIndex>,
}

impl Session {
    /// Does nothing in a new run, or the second time.
    pub(super) fn forecast(&self, wait: &Wait) -> Result<()> {
        let mut lacks_forecast = lock(&self.lacks_forecast);
        if !*lacks_forecast {
            return Ok(());
        }
        let topology = &self.plan.topology;
        let mut forecast = Forecast {
            session: self,
            wait,
            endings: vec![None; topology.len()],
            found: vec![None; topology.len()],
            outputs: self
                .plan
                .graph
                .ids()
                .map(|node| self.plan.provided.get(&node).cloned())
                .collect(),
            flows_again: vec![false; topology.len()],
            unspread: Vec::new(),
        };
        for node in topology.dependants.sorted() {
            let ending = forecast.as_before(node)?;
            forecast.endings[node.index()] = ending;
            forecast.unspread.extend(ending.is_none().then_some(node));
        }
        forecast.spread()?;
        for node in self.plan.graph.ids() {
            let edges = topology.dependants.of(node);
            if topology.kept[node.index()] || edges.iter().any(|edge| Role::of(edge.kind).is_none())
            {
                forecast.demand(node, true)?;
            } else if edges.is_empty() && forecast.is_unfinished(node) {
                forecast.flow_again(node);
            }
            forecast.spread()?;
        }
        let nodes = self.plan.graph.ids().zip(forecast.flows_again);
        for (((node, flows_again), found), output) in
            nodes.zip(forecast.found).zip(forecast.outputs)
        {
            let mut progress = self.node(node).progress();
            progress.flows_again = flows_again;
            progress.promised =
                found.filter(|_| !flows_again).map(|found| (Arc::new(found), output));
        }
        *lacks_forecast = false;
        Ok(())
    }
}

impl<'a> Forecast<'a> {
    fn ending(&self, node: NodeIndex) -> Option<NodeState> {
        self.endings[node.index()]
    }

    fn deps(&self, node: NodeIndex) -> impl Iterator<Item = &'a Edge> + use<'a> {
        self.session.edges(node).iter()
    }

    /// How the node ends if none of its deps runs.
    fn as_before(&mut self, id: NodeIndex) -> Result<Option<NodeState>> {
        let (session, node) = (self.session, self.session.node(id));
        if session.plan.provided.contains_key(&id) {
            return Ok(Some(NodeState::Succeeded));
        }
        if self.is_guarded_off(id) {
            return Ok(Some(NodeState::Skipped));
        }
        let is_cleanup = session.plan.topology.rules(id).policy.always;
        let passes_skip = |edge: &Edge| {
            self.ending(edge.node) == Some(NodeState::Skipped)
                && !matches!(edge.kind, EdgeKind::Optional | EdgeKind::Outcome)
        };
        if node.plan.always_runs() {
            return Ok(None);
        } else if !is_cleanup && self.deps(id).any(passes_skip) {
            return Ok(Some(NodeState::Skipped));
        }
        let found =
            self.find(id)?.filter(|found| !matches!(found.row.outcome.kept, Kept::Flawed(_)));
        let Some(found) = found else { return Ok(None) };
        node.progress().outcome = Some(found.row.outcome.clone());
        self.found[id.index()] = Some(found);
        Ok(Some(NodeState::Succeeded))
    }

    fn find(&mut self, id: NodeIndex) -> Result<Option<Found>> {
        let (session, plan) = (self.session, &self.session.node(id).plan);
        if session.node(id).progress().latest.recipe.is_none() {
            return Ok(None);
        }
        let recipe = session.recipe(id, session.taking(id), |dep| self.ending(dep));
        let candidates = session.candidates(id, &recipe, self.wait)?;
        let mut uses = None;
        // Format 1 recorded no `uses`.
        if plan.uses.is_some() && candidates.iter().any(|row| !row.basis.is_format1()) {
            let needs_inputs = candidates.iter().any(|row| row.basis.uses_inputs);
            let inputs = if needs_inputs { self.inputs(id)? } else { Some(Vec::new()) };
            let Some(inputs) = inputs.filter(|_| !plan.has_uses_per_item()) else {
                return Ok(None);
            };
            uses = session.shared_uses(id, &inputs).uses;
        }
        let mut found = session.choose(id, &recipe, &candidates, uses, self.wait)?.ok();
        if let Some(found) = found.as_mut().filter(|found| found.row.basis.is_format1())
            && session.read_edges(id).next().is_none()
        {
            session.adopt(id, found, &session.sight(id, &[]));
        }
        Ok(found)
    }

    /// The whole inputs of a node, if they can be had without running anything.
    fn inputs(&mut self, id: NodeIndex) -> Result<Option<Vec<Input>>> {
        let session = self.session;
        let input = |edge: &Edge| match self.ending(edge.node) {
            Some(NodeState::Succeeded) if !edge.kind.is_per_item() && !edge.streams => {
                Ok(self.output(edge.node)?.map(Ok))
            }
            _ => Ok(Some(Err(Failure::skipped()))),
        };
        session.read_edges(id).map(input).collect()
    }

    fn output(&mut self, id: NodeIndex) -> Result<Option<Value>> {
        if let (None, Some(found)) = (&self.outputs[id.index()], &mut self.found[id.index()]) {
            self.outputs[id.index()] = self.session.load(id, found, self.wait)?.ok();
        }
        Ok(self.outputs[id.index()].clone())
    }

    fn is_guarded_off(&self, node: NodeIndex) -> bool {
        self.deps(node).filter(|edge| Role::of(edge.kind).is_none()).any(|guard| {
            let no =
                codec::encode(&(guard.kind == EdgeKind::Unless)).and_then(|no| Content::of(&no));
            let said = self
                .session
                .node(guard.node)
                .progress()
                .outcome
                .as_ref()
                .and_then(|outcome| outcome.content);
            self.ending(guard.node) == Some(NodeState::Succeeded)
                && said == no.ok().map(|no| no.hash)
        })
    }

    fn may_run(&mut self, node: NodeIndex) {
        (self.found[node.index()], self.outputs[node.index()]) = (None, None);
        self.flows_again[node.index()] = false;
        if !self.session.plan.provided.contains_key(&node) {
            self.session.node(node).progress().outcome = None;
        }
        self.unspread.extend(self.endings[node.index()].take().map(|_| node));
    }

    /// The node's output is needed, and is not to be had from the journal.
    fn flow_again(&mut self, node: NodeIndex) {
        if !self.session.can_repeat_stream(node) {
            self.may_run(node);
        } else if !std::mem::replace(&mut self.flows_again[node.index()], true) {
            self.outputs[node.index()] = None;
            self.unspread.push(node);
        }
    }

    fn is_unfinished(&self, node: NodeIndex) -> bool {
        self.found[node.index()]
            .as_ref()
            .is_some_and(|found| found.row.outcome.kept == Kept::Unfinished)
    }

    fn spread(&mut self) -> Result<()> {
        let session = self.session;
        let topology = &session.plan.topology;
        while let Some(node) = self.unspread.pop() {
            let may_differ = self.ending(node).is_none();
            for edge in topology.dependants.of(node).iter().filter(|_| may_differ) {
                let only_waits =
                    edge.kind == EdgeKind::Order && session.node(edge.node).plan.is_releasing;
                if self.ending(edge.node).is_some()
                    && !only_waits
                    && !self.is_guarded_off(edge.node)
                {
                    self.may_run(edge.node);
                }
            }
            let is_cleanup = topology.rules(node).policy.always;
            for edge in topology.deps.of(node) {
                // A lease may have been released, or may be before a restart. Only a cleanup that has
                // not got through with it may have it as it is.
                if session.node(edge.node).is_lease
                    && (!is_cleanup || self.has_released(node, edge.node))
                {
                    self.may_run(edge.node);
                } else if edge.streams && edge.kind.reads() {
                    if self.found[edge.node.index()].is_some() {
                        self.flow_again(edge.node);
                    }
                } else if edge.kind != EdgeKind::Order || !is_cleanup {
                    // A cleanup runs however its deps ended, so it needs none that it does not read.
                    self.demand(edge.node, edge.kind != EdgeKind::Order)?;
                }
            }
            // A shape is known only with its list.
            session.flattens_between(node).try_for_each(|flatten| self.demand(flatten, true))?;
        }
        Ok(())
    }

    /// Whether a cleanup has succeeded with the latest taking of a lease.
    fn has_released(&self, cleanup: NodeIndex, lease: NodeIndex) -> bool {
        let taking = self.session.taking(lease);
        let latest = &self.session.node(cleanup).progress().latest;
        let released = latest.recipe.iter().flat_map(|recipe| &recipe.releases);
        let mut pairs = self.session.plan.topology.leases_of(cleanup).zip(released);
        latest.result.is_some() && pairs.any(|pair| pair == (lease, &taking))
    }

    /// Something that may run needs this node: its output, or only that it has run.
    fn demand(&mut self, id: NodeIndex, needs_output: bool) -> Result<()> {
        let found = self.found[id.index()].as_ref().filter(|_| !self.flows_again[id.index()]);
        let Some(kept) = found.map(|found| &found.row.outcome.kept) else { return Ok(()) };
        let plan = &self.session.node(id).plan;
        let is_stored =
            plan.storage.is_ok() && (kept.has_value() || plan.streams() && *kept == Kept::Nothing);
        if !is_stored || needs_output && self.output(id)?.is_none() {
            self.flow_again(id);
        }
        Ok(())
    }
}
