//! Narrows a graph to its targets, what they need, and their cleanups.

use std::sync::Arc;

use super::{Graph, Target};
use crate::data::name::{Names, NodeId};
use crate::data::problem::{Problem, ProblemKind};
use crate::data::text::suggest;
use crate::data::topology::{Edge, EdgeKind, Edges};

impl Graph {
    /// The nodes that `target` names.
    pub(crate) fn resolve(&self, target: &Target) -> Result<Vec<NodeId>, Problem> {
        let unknown = |message| Problem::new(ProblemKind::UnknownName, message);
        match target {
            Target::Op(link) => Ok(self.nodes_of(link).collect()),
            Target::Handle { id, tag } if *tag == self.tag => Ok(vec![*id]),
            Target::Handle { .. } => {
                Err(unknown("a node handle belongs to another builder".to_owned()))
            }
            Target::Name(name) => match self.names.find(name) {
                Some(node) => Ok(vec![node]),
                None => Err(unknown(format!(
                    "there is no node `{name}`{}",
                    suggest(name, self.names.iter())
                ))),
            },
        }
    }

    fn is_cleanup(&self, node: NodeId) -> bool {
        self.node(node).options().policy.always
    }

    /// What a workflow without targets is for: the nodes that only cleanups follow.
    pub(super) fn ends(&self, dependants: &Edges) -> Vec<NodeId> {
        let is_end = |&node: &NodeId| {
            let follows_work = self.is_cleanup(node) && !self.deps.of(node).is_empty();
            !follows_work && dependants.of(node).iter().all(|edge| self.is_cleanup(edge.node))
        };
        self.ids().filter(is_end).collect()
    }

    /// Per node, whether it is part of a run of `targets`. A provided node needs nothing.
    pub(super) fn needed(
        &self,
        dependants: &Edges,
        targets: &[NodeId],
        provided: &[bool],
    ) -> Vec<bool> {
        let mut selected = vec![false; self.len()];
        let mut stack = targets.to_vec();
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut selected[node.index()], true) && !provided[node.index()] {
                stack.extend(self.deps.of(node).iter().map(|edge| edge.node));
            }
        }
        stack.extend(self.ids().filter(|node| selected[node.index()]));
        while let Some(node) = stack.pop() {
            for follower in dependants.of(node).iter().map(|edge| edge.node) {
                let mut deps = self.deps.of(follower).iter();
                if !selected[follower.index()]
                    && self.is_cleanup(follower)
                    && deps.all(|edge| edge.kind == EdgeKind::Order || selected[edge.node.index()])
                {
                    selected[follower.index()] = true;
                    stack.push(follower);
                }
            }
        }
        selected
    }

    /// The graph of the selected nodes, and where in it each node of this one is.
    pub(super) fn narrowed(
        &self,
        selected: &[bool],
        provided: &[bool],
    ) -> (Graph, Vec<Option<NodeId>>) {
        let mut fresh = NodeId::all(self.len());
        let moved: Vec<Option<NodeId>> =
            selected.iter().map(|&selected| if selected { fresh.next() } else { None }).collect();
        let (mut names, mut nodes, mut deps) = (Names::default(), Vec::new(), Edges::default());
        for node in self.ids().filter(|node| selected[node.index()]) {
            names.push_str(self.name(node));
            nodes.push(self.nodes[node.index()]);
            deps.push_node();
            for edge in self.deps.of(node).iter().filter(|_| !provided[node.index()]) {
                if let Some(node) = moved[edge.node.index()] {
                    deps.push(Edge { node, kind: edge.kind });
                }
            }
        }
        let graph = Graph {
            names: Arc::new(names),
            nodes,
            code: Arc::clone(&self.code),
            deps: Arc::new(deps),
            problems: Vec::new(),
            in_order: self.in_order,
            tag: 0,
        };
        (graph, moved)
    }
}
