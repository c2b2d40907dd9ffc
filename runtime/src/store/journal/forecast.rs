//! Decides, before a resumed run starts, which nodes are certain to be reused.
//!
//! This cannot wait until a node is ready: one whose output was not stored may be passed over only
//! if nothing after it is going to run. Every node is first given the benefit of the doubt. Then
//! doubt spreads: forward to all that depends on a doubtful node, and backward to each dep whose
//! output it needs and cannot have. A doubtful node may still be reused when its turn comes.

use super::error::Result;
use super::recipe::{Extent, Hash, Kept, Role};
use super::session::Session;
use crate::encoding::codec;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::topology::{Edge, EdgeKind};
use crate::model::value::Value;

struct Forecast<'a> {
    session: &'a Session,
    /// Per node: `Succeeded` by being reused or provided, `Skipped`, or `None` if in doubt.
    endings: Vec<Option<NodeState>>,
    outputs: Vec<Option<Value>>,
    /// Doubtful nodes whose doubt has not spread yet.
    doubts: Vec<NodeIndex>,
}

impl Session {
    pub(super) fn forecast(&self) -> Result<()> {
        let topology = &self.plan.topology;
        let mut forecast = Forecast {
            session: self,
            endings: vec![None; topology.len()],
            outputs: vec![None; topology.len()],
            doubts: Vec::new(),
        };
        for node in topology.dependants.sorted() {
            forecast.endings[node.index()] = forecast.hope(node);
            forecast.doubts.extend(forecast.endings[node.index()].is_none().then_some(node));
        }
        forecast.spread()?;
        for node in self.plan.graph.ids() {
            let mut edges = topology.dependants.of(node).iter();
            if topology.kept[node.index()] || edges.any(|edge| Role::of(edge.kind).is_none()) {
                forecast.demand(node, true)?;
                forecast.spread()?;
            }
        }
        for (node, output) in self.plan.graph.ids().zip(forecast.outputs) {
            if forecast.endings[node.index()] == Some(NodeState::Succeeded) {
                self.node(node).slot().promised = Some(output);
            }
        }
        Ok(())
    }
}

impl Forecast<'_> {
    fn ending(&self, node: NodeIndex) -> Option<NodeState> {
        self.endings[node.index()]
    }

    fn deps(&self, node: NodeIndex) -> impl Iterator<Item = &Edge> {
        self.session.plan.graph.deps.of(node).iter()
    }

    fn content(&self, node: NodeIndex) -> Option<Hash> {
        self.session.node(node).slot().made.as_ref()?.content
    }

    /// How the node ends if all its deps end as hoped.
    fn hope(&self, id: NodeIndex) -> Option<NodeState> {
        let node = self.session.node(id);
        if self.session.plan.provided.contains_key(&id) {
            return Some(NodeState::Succeeded);
        }
        if self.is_guarded_off(id) {
            return Some(NodeState::Skipped);
        }
        // A guard without a content hash may yet say no.
        let is_unknown = |edge: &Edge| match self.ending(edge.node) {
            Some(NodeState::Succeeded) if Role::of(edge.kind).is_none() => {
                self.content(edge.node).is_none()
            }
            ending => ending.is_none(),
        };
        if node.nature.storage.is_err_and(|bar| bar.is_absolute()) || self.deps(id).any(is_unknown)
        {
            return None;
        }
        let passes_skip = |edge: &Edge| {
            self.ending(edge.node) == Some(NodeState::Skipped)
                && !matches!(edge.kind, EdgeKind::Optional | EdgeKind::Outcome)
        };
        if self.deps(id).any(passes_skip) {
            return Some(NodeState::Skipped);
        }
        let recipe = self.session.recipe(id, |dep| self.ending(dep));
        let slot = node.slot();
        let stands = !matches!(slot.made.as_ref()?.kept, Kept::Flawed(_))
            && recipe.change_from(slot.recipe.as_ref()?, Extent::Node).is_none();
        stands.then_some(NodeState::Succeeded)
    }

    fn is_guarded_off(&self, node: NodeIndex) -> bool {
        self.deps(node).filter(|edge| Role::of(edge.kind).is_none()).any(|guard| {
            let no = codec::encode(&(guard.kind == EdgeKind::Unless));
            let no = no.and_then(|no| codec::content_hash(&no)).ok();
            self.ending(guard.node) == Some(NodeState::Succeeded) && self.content(guard.node) == no
        })
    }

    fn doubt(&mut self, node: NodeIndex) {
        self.outputs[node.index()] = None;
        self.doubts.extend(self.endings[node.index()].take().map(|_| node));
    }

    fn spread(&mut self) -> Result<()> {
        let topology = &self.session.plan.topology;
        while let Some(node) = self.doubts.pop() {
            for edge in topology.dependants.of(node) {
                if self.ending(edge.node).is_some() && !self.is_guarded_off(edge.node) {
                    self.doubt(edge.node);
                }
            }
            // A cleanup runs however its deps ended, so it needs none that it does not read.
            let is_cleanup = topology.rules(node).policy.always;
            for edge in topology.deps.of(node) {
                if !is_cleanup && self.session.leases[edge.node.index()] {
                    // Its cleanup may have released it, or may do so before a restart.
                    self.doubt(edge.node);
                } else if edge.kind != EdgeKind::Order || !is_cleanup {
                    self.demand(edge.node, edge.kind != EdgeKind::Order)?;
                }
            }
        }
        Ok(())
    }

    /// Something that may run needs this node: its output, or only that it has run.
    fn demand(&mut self, id: NodeIndex, needs_output: bool) -> Result<()> {
        if self.ending(id) != Some(NodeState::Succeeded)
            || self.outputs[id.index()].is_some()
            || self.session.plan.provided.contains_key(&id)
        {
            return Ok(());
        }
        let node = self.session.node(id);
        let stored = {
            let slot = node.slot();
            slot.recipe.clone().zip(slot.made.clone())
        };
        match stored.filter(|(_, made)| made.kept != Kept::Nothing && node.nature.storage.is_ok()) {
            Some(_) if !needs_output => {}
            Some((recipe, made)) => match self.session.load(id, &recipe, &made)? {
                Ok(output) => self.outputs[id.index()] = Some(output),
                Err(_) => self.doubt(id),
            },
            None => self.doubt(id),
        }
        Ok(())
    }
}
