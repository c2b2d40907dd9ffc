//! A graph under construction.

use std::borrow::Borrow;
use std::collections::hash_map::{self, HashMap};
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use foldhash::fast::FixedState;

use super::{Code, Graph, Row};
use crate::model::edges::{Edge, EdgeKind, Edges};
use crate::model::name::{Names, NodeIndex};
use crate::model::problem::{Problem, ProblemKind};
use crate::model::sync::lock;
use crate::model::text::suggest;
use crate::model::topology::Class;
use crate::op::registry;
use crate::op::{Link, OpDef, Options};

/// Nodes are added one by one, each followed by its edges: first one per input, in the order of
/// the inputs, then any others. An edge may lead to a node that comes later.
#[derive(Default)]
pub(crate) struct Draft {
    names: Names,
    nodes: Vec<Row>,
    pub(super) code: Code,
    deps: Edges,
    /// Order-only edges to nodes that are known by name alone, ascending by the node that has them.
    by_name: Vec<(NodeIndex, String)>,
    /// The nodes that [`Draft::add_ops`] made.
    ops: HashMap<&'static Link, NodeIndex, FixedState>,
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

    /// The same, made once for each list of targets that the program names. A service may ask for it
    /// with each request, and an op with each child.
    pub(crate) fn of_targets(targets: &[&'static Link]) -> Arc<Graph> {
        static MADE: Mutex<Vec<(Vec<&'static Link>, Arc<Graph>)>> = Mutex::new(Vec::new());
        let made =
            lock(&MADE).iter().find(|(own, _)| own == targets).map(|(_, graph)| Arc::clone(graph));
        made.unwrap_or_else(|| {
            // Not under the lock, since describing an op runs the user's code.
            let graph = Arc::new(Draft::of_ops(targets));
            lock(&MADE).push((targets.to_vec(), Arc::clone(&graph)));
            graph
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Adds a node of an op, without edges. It has the op's options unless others are given.
    #[cfg(any(feature = "yaml", feature = "temporal"))]
    pub(crate) fn add_op(
        &mut self,
        name: impl Display,
        op: impl Borrow<OpDef> + Send + Sync + 'static,
        options: Option<Options>,
    ) -> NodeIndex {
        self.add_op_row(op);
        if let Some(options) = options {
            *self.last_options() = options;
            self.note_port();
        }
        self.add_name(name)
    }

    fn add_op_row(&mut self, op: impl Borrow<OpDef> + Send + Sync + 'static) {
        let def: &OpDef = op.borrow();
        let class = if def.is_async() { Class::Async } else { Class::Blocking };
        let context = def.context;
        let extras = context || def.params.is_some() || !def.resources.is_empty();
        let body = self.code.add_body(Box::new(op));
        self.add_row(Row { body, slot: 0, options: None, class, extras, context, bare: false });
        self.note_port();
    }

    /// Call it when the last node may have become a source or a reader.
    pub(super) fn note_port(&mut self) {
        if let Some(row) = self.nodes.last_mut() {
            row.extras |= self.code.node(row).has_port();
        }
    }

    /// Half of adding a node. Edges may be added from here on.
    #[inline]
    pub(super) fn add_name(&mut self, name: impl Display) -> NodeIndex {
        self.deps.push_node();
        self.names.push(name)
    }

    /// The other half.
    #[inline]
    pub(super) fn add_row(&mut self, row: Row) {
        self.nodes.push(row);
    }

    /// Gives the last node an edge.
    #[inline]
    pub(crate) fn depend(&mut self, dep: NodeIndex, kind: EdgeKind) {
        self.leads_forward |= dep.index() + 1 >= self.deps.len();
        self.deps.push(Edge::new(dep, kind));
    }

    /// Makes the last node run after the one with this name.
    pub(super) fn depend_by_name(&mut self, dep: String) {
        self.by_name.push((NodeIndex::at(self.len() - 1), dep));
    }

    pub(super) fn last_options(&mut self) -> &mut Options {
        let last = self.len() - 1;
        self.code.options_mut(&mut self.nodes[last])
    }

    /// Notes a problem of the last node. `complaint` continues a sentence that begins with its name.
    pub(super) fn complain(&mut self, kind: ProblemKind, complaint: &str) {
        let name = self.names.get(NodeIndex::at(self.len() - 1));
        let problem = Problem::new(kind, format!("`{name}` {complaint}"));
        self.problems.push(problem.at(self.code.node(&self.nodes[self.len() - 1]).place()));
    }

    /// Adds ops as declared, each after its deps, unless they are here already.
    pub(super) fn add_ops(&mut self, targets: &[&'static Link]) {
        // Ids are given out first, so that even a cycle becomes a graph for the validator to refuse.
        let mut order = Vec::new();
        let mut stack = vec![(None, targets.iter())];
        while let Some((link, deps)) = stack.last_mut() {
            match deps.next() {
                Some(&dep) => {
                    if let hash_map::Entry::Vacant(unseen) = self.ops.entry(dep) {
                        unseen.insert(NodeIndex::default());
                        stack.push((Some(dep), dep.deps.iter()));
                    }
                }
                None => {
                    order.extend(*link);
                    stack.pop();
                }
            }
        }
        for (at, link) in (self.len()..).zip(&order) {
            self.ops.insert(link, NodeIndex::at(at));
        }
        for link in order {
            self.add_declared((link.describe)());
        }
    }

    pub(super) fn node_of(&self, link: &Link) -> Option<NodeIndex> {
        self.ops.get(link).copied()
    }

    /// Adds an op with its edges to those of its deps that are here.
    fn add_declared(&mut self, op: OpDef) {
        self.deps.push_node();
        for (dep, kind) in op.edges() {
            if let Some(dep) = self.node_of(dep) {
                self.depend(dep, kind);
            }
        }
        self.names.push_str(op.link.name);
        self.add_op_row(op);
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
                    self.ops.insert(link, NodeIndex::at(self.nodes.len() + taken.len()));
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
            not_bare: Row::not_bare(&self.nodes),
            nodes: self.nodes,
            code: Arc::new(self.code),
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
        for node in NodeIndex::all(self.len()) {
            self.deps.push_node();
            for &edge in known.of(node) {
                self.deps.push(edge);
            }
            while let Some((_, name)) = by_name.next_if(|(owner, _)| *owner == node) {
                if let Some(dep) = self.names.find(&name) {
                    self.leads_forward |= dep >= node;
                    self.deps.push(Edge::new(dep, EdgeKind::Order));
                    continue;
                }
                let hint =
                    (self.problems.len() < SUGGESTIONS).then(|| suggest(&name, self.names.iter()));
                let (own, hint) = (self.names.get(node), hint.unwrap_or_default());
                let message = format!("`{own}` has the unknown dep `{name}`{hint}");
                let place = self.code.node(&self.nodes[node.index()]).place();
                self.problems.push(Problem::new(ProblemKind::UnknownName, message).at(place));
            }
        }
    }
}
