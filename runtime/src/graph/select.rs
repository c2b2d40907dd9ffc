//! Narrows a graph to its targets, what they need, and their cleanups.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Graph, Row, Settings, Target};
use crate::model::edges::{Edge, EdgeKind, Edges};
use crate::model::name::{Names, NodeIndex};
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::suggest;
use crate::model::value::Value;

/// The part of a graph that a run needs.
pub(super) struct Selection {
    pub(super) graph: Arc<Graph>,
    pub(super) provided: BTreeMap<NodeIndex, Value>,
    pub(super) targets: Vec<NodeIndex>,
    pub(super) kept: Vec<NodeIndex>,
}

impl Selection {
    pub(super) fn new(
        whole: &Arc<Graph>,
        settings: &Settings,
        problems: &mut Vec<Problem>,
    ) -> Selection {
        let mut resolve = |targets: &[Target]| -> Vec<NodeIndex> {
            let found = targets.iter().map(|target| whole.resolve(target));
            found
                .filter_map(|found| found.map_err(|problem| problems.push(problem)).ok())
                .flatten()
                .collect()
        };
        let provided = settings.provided.iter();
        let mut all = Selection {
            graph: Arc::clone(whole),
            provided: provided
                .flat_map(|(link, value)| whole.nodes_of(link).map(|node| (node, value.clone())))
                .collect(),
            targets: resolve(&settings.targets),
            kept: resolve(&settings.kept),
        };
        // What code provides gives way to `--input`.
        all.provided.extend(super::overrides::inputs(&all.graph, settings, problems));
        if settings.targets.is_empty() && all.provided.is_empty() {
            all
        } else {
            all.narrowed(settings)
        }
    }

    fn narrowed(self, settings: &Settings) -> Selection {
        let whole = &self.graph;
        let dependants = whole.deps.reversed();
        let is_provided: Vec<bool> =
            whole.ids().map(|node| self.provided.contains_key(&node)).collect();
        let roots =
            if settings.targets.is_empty() { &whole.ends(&dependants) } else { &self.targets };
        let selected = whole.needed(&dependants, roots, &is_provided);
        if self.provided.is_empty() && selected.iter().all(|&selected| selected) {
            return self;
        }
        let (graph, moved) = whole.narrowed(&selected, &is_provided);
        let follow = |node: &NodeIndex| moved[node.index()];
        Selection {
            graph: Arc::new(graph),
            provided: self
                .provided
                .iter()
                .filter_map(|(node, value)| Some((follow(node)?, value.clone())))
                .collect(),
            targets: self.targets.iter().filter_map(follow).collect(),
            kept: self.kept.iter().filter_map(follow).collect(),
        }
    }
}

impl Graph {
    /// The nodes that `target` names.
    pub(crate) fn resolve(&self, target: &Target) -> Result<Vec<NodeIndex>, Problem> {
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

    #[inline]
    pub(super) fn is_cleanup(&self, node: NodeIndex) -> bool {
        !self.node(node).is_bare() && self.node(node).options().policy.always
    }

    /// What a workflow without targets is for: the nodes that only cleanups follow.
    fn ends(&self, dependants: &Edges) -> Vec<NodeIndex> {
        let is_end = |&node: &NodeIndex| {
            let follows_work = self.is_cleanup(node) && !self.deps.of(node).is_empty();
            !follows_work && dependants.of(node).iter().all(|edge| self.is_cleanup(edge.node))
        };
        self.ids().filter(is_end).collect()
    }

    /// Per node, whether it is part of a run of `targets`. A provided node needs nothing.
    fn needed(&self, dependants: &Edges, targets: &[NodeIndex], provided: &[bool]) -> Vec<bool> {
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
    fn narrowed(&self, selected: &[bool], provided: &[bool]) -> (Graph, Vec<Option<NodeIndex>>) {
        let mut fresh = NodeIndex::all(self.len());
        let moved: Vec<Option<NodeIndex>> =
            selected.iter().map(|&selected| if selected { fresh.next() } else { None }).collect();
        let (mut names, mut nodes, mut deps) = (Names::default(), Vec::new(), Edges::default());
        for node in self.ids().filter(|node| selected[node.index()]) {
            names.push_str(self.name(node));
            nodes.push(self.nodes[node.index()]);
            deps.push_node();
            for edge in self.deps.of(node).iter().filter(|_| !provided[node.index()]) {
                if let Some(node) = moved[edge.node.index()] {
                    deps.push(Edge::new(node, edge.kind));
                }
            }
        }
        let graph = Graph {
            names: Arc::new(names),
            not_bare: Row::not_bare(&nodes),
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
