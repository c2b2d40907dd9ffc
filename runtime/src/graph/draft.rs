//! A graph under construction.

use std::fmt::Display;
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::{Graph, NodeDef};
use crate::data::name::{Names, NodeId};
use crate::data::problem::{Problem, ProblemKind};
use crate::data::text::suggest;
use crate::data::topology::{Class, Edge, EdgeKind, Edges};
use crate::op::{Entry, Link, OpDef, Options};
use crate::registry;

type LinkMap<T> = std::collections::HashMap<&'static Link, T, FixedState>;

/// Nodes are added one by one, each followed by its edges: first one per input, in the order of
/// the inputs, then any others. An edge may lead to a node that comes later.
#[derive(Default)]
pub(crate) struct Draft {
    names: Names,
    nodes: Vec<NodeDef>,
    deps: Edges,
    /// Order-only edges to nodes that are known by name alone, ascending by the node that has them.
    by_name: Vec<(NodeId, String)>,
    /// The nodes that [`Draft::add_ops`] made.
    ops: LinkMap<NodeId>,
    problems: Vec<Problem>,
    leads_forward: bool,
}

impl Draft {
    /// A graph of `targets`, all that they need, and the registered cleanups that belong to those.
    pub(crate) fn of_ops(targets: &[&'static Link]) -> Graph {
        let mut draft = Draft::default();
        draft.add_ops(targets);
        draft.add_cleanups();
        draft.finish(0)
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Adds a node of an op, without edges.
    pub(crate) fn add_op(
        &mut self,
        name: impl Display,
        op: Arc<OpDef>,
        options: Options,
    ) -> NodeId {
        let class = match op.entry {
            Entry::Async(_) => Class::Async,
            Entry::Blocking(_) => Class::Blocking,
        };
        let extras = op.context || op.params.is_some() || !op.resources.is_empty();
        self.add_def(
            name,
            NodeDef { body: op, slot: 0, options: Some(Arc::new(options)), class, extras },
        )
    }

    pub(super) fn add_def(&mut self, name: impl Display, node: NodeDef) -> NodeId {
        self.add_body(node);
        self.add_name(name)
    }

    /// Half of [`Draft::add_def`]. Edges may be added from here on.
    pub(super) fn add_name(&mut self, name: impl Display) -> NodeId {
        self.deps.push_node();
        self.names.push(name)
    }

    /// The other half.
    pub(super) fn add_body(&mut self, node: NodeDef) {
        self.nodes.push(node);
    }

    /// Gives the last node an edge.
    pub(crate) fn depend(&mut self, dep: NodeId, kind: EdgeKind) {
        self.leads_forward |= dep.index() + 1 >= self.deps.len();
        self.deps.push(Edge { node: dep, kind });
    }

    /// Makes the last node run after the one with this name.
    pub(super) fn depend_by_name(&mut self, dep: String) {
        self.by_name.push((NodeId::at(self.len() - 1), dep));
    }

    fn last(&mut self) -> &mut NodeDef {
        let last = self.len() - 1;
        &mut self.nodes[last]
    }

    pub(super) fn last_options(&mut self) -> &mut Options {
        Arc::make_mut(self.last().options.get_or_insert_default())
    }

    /// Notes a problem of the last node. `complaint` continues a sentence that begins with its name.
    pub(super) fn complain(&mut self, kind: ProblemKind, complaint: &str) {
        let name = self.names.get(NodeId::at(self.len() - 1));
        let problem = Problem::new(kind, format!("`{name}` {complaint}"));
        let problem = problem.at(self.last().place());
        self.problems.push(problem);
    }

    /// Adds ops as declared, each after its deps, unless they are here already.
    pub(super) fn add_ops(&mut self, targets: &[&'static Link]) {
        // Ids are given out first, so that even a cycle becomes a graph for the validator to refuse.
        let mut order = Vec::new();
        let mut seen = LinkMap::<()>::default();
        let mut stack = vec![(None, targets.iter())];
        while let Some((link, deps)) = stack.last_mut() {
            match deps.next() {
                Some(&dep) if self.ops.contains_key(dep) || seen.insert(dep, ()).is_some() => {}
                Some(&dep) => stack.push((Some(dep), dep.deps.iter())),
                None => {
                    order.extend(*link);
                    stack.pop();
                }
            }
        }
        let first = self.len();
        self.ops.extend(order.iter().enumerate().map(|(at, &link)| (link, NodeId::at(first + at))));
        for link in order {
            self.add_declared((link.describe)());
        }
    }

    pub(super) fn node_of(&self, link: &Link) -> Option<NodeId> {
        self.ops.get(link).copied()
    }

    /// Adds an op with its edges to those of its deps that are here.
    fn add_declared(&mut self, op: OpDef) {
        let op = Arc::new(op);
        self.add_op(op.link.name, Arc::clone(&op), op.options.clone());
        for (dep, kind) in op.edges() {
            if let Some(dep) = self.node_of(dep) {
                self.depend(dep, kind);
            }
        }
    }

    /// Takes in each registered cleanup that has a dep here, and reads only nodes that are here.
    pub(super) fn add_cleanups(&mut self) {
        if self.ops.is_empty() {
            return;
        }
        let mut candidates = registry::cleanups();
        let mut taken = Vec::new();
        // One cleanup may follow another, so all are chosen before any gets its edges.
        loop {
            let before = taken.len();
            candidates.retain(|&link| {
                let is_here = |link: &Link| self.ops.contains_key(link);
                if is_here(link) || !link.deps.iter().any(|dep| is_here(dep)) {
                    return !is_here(link);
                }
                let op = (link.describe)();
                let belongs = op.edges().all(|(dep, kind)| kind == EdgeKind::Order || is_here(dep));
                if belongs {
                    self.ops.insert(link, NodeId::at(self.nodes.len() + taken.len()));
                    taken.push(op);
                }
                !belongs
            });
            if taken.len() == before {
                break;
            }
        }
        for op in taken {
            self.add_declared(op);
        }
    }

    pub(crate) fn finish(mut self, tag: u32) -> Graph {
        if !self.by_name.is_empty() {
            self.resolve_names();
        }
        Graph {
            names: Arc::new(self.names),
            nodes: self.nodes,
            deps: Arc::new(self.deps),
            problems: self.problems,
            in_order: !self.leads_forward,
            tag,
        }
    }

    fn resolve_names(&mut self) {
        /// Looking for the nearest name takes a pass over all names.
        const SUGGESTIONS: usize = 32;
        let known = std::mem::take(&mut self.deps);
        let mut by_name = std::mem::take(&mut self.by_name).into_iter().peekable();
        for node in NodeId::all(self.len()) {
            self.deps.push_node();
            for &edge in known.of(node) {
                self.deps.push(edge);
            }
            while let Some((_, name)) = by_name.next_if(|(owner, _)| *owner == node) {
                if let Some(dep) = self.names.find(&name) {
                    self.leads_forward |= dep >= node;
                    self.deps.push(Edge { node: dep, kind: EdgeKind::Order });
                    continue;
                }
                let hint =
                    (self.problems.len() < SUGGESTIONS).then(|| suggest(&name, self.names.iter()));
                let (own, hint) = (self.names.get(node), hint.unwrap_or_default());
                let message = format!("`{own}` has the unknown dep `{name}`{hint}");
                let place = self.nodes[node.index()].place();
                self.problems.push(Problem::new(ProblemKind::UnknownName, message).at(place));
            }
        }
    }
}
