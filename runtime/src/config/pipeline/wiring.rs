//! Turns stages into a graph: what each runs after, and which stage each parameter reads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::catalog::Catalog;
use super::lookup::{Lookup, Resolved};
use super::reader::{At, Reader};
use super::stage::{Stage, Wire};
use crate::graph::{Draft, Graph};
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::problem::ProblemKind;
use crate::model::text::quoted_list;
use crate::op::{Link, OpDef};

/// The edges of one node.
#[derive(Default)]
struct Edges {
    deps: Vec<usize>,
    guards: Vec<(usize, EdgeKind)>,
    /// Per input of the op.
    sources: Vec<Option<(usize, Wire)>>,
    /// Something is missing that has been reported, so no more can be inferred.
    is_incomplete: bool,
}

struct Wiring<'a> {
    reader: &'a mut Reader,
    catalog: &'a Catalog,
    lookup: &'a Lookup,
}

/// The graph of the stages, as far as they make sense: the validator may find more in the rest.
pub(super) fn build(lookup: &mut Lookup, catalog: &Catalog, reader: &mut Reader) -> Graph {
    let mut wiring = Wiring { reader, catalog, lookup };
    let mut edges: Vec<Edges> = (0..lookup.nodes.len()).map(|node| wiring.direct(node)).collect();
    wiring.through_ancestors(&mut edges);
    let graph = wiring.graph(&edges);
    for (node, edges) in lookup.nodes.iter_mut().zip(edges) {
        node.stage.wires = edges.sources.into_iter().flatten().map(|(_, wire)| wire).collect();
    }
    graph
}

impl Wiring<'_> {
    /// Like [`Lookup::declared`], for a dep or guard that has to be there.
    fn required(&mut self, stage: &Stage, link: &'static Link, key: &str) -> Option<usize> {
        let found = self.lookup.declared(link);
        let is_reported =
            self.catalog.was_misspelt(link) || self.lookup.named(link.name) == Some(None);
        if found.is_none() && !is_reported && !stage.is_incomplete && !self.lookup.has_nameless {
            let (own, dep) = (&stage.name.value, link.name);
            let (cause, fix) = match self.lookup.of_op(link) {
                [] => ("is not listed".to_owned(), format!("add `- name: {dep}`, or name another")),
                all => {
                    let names = all.iter().take(16).map(|&node| self.lookup.name(node));
                    (format!("runs as {}", quoted_list(names)), "choose".to_owned())
                }
            };
            let message = format_args!(
                "`{own}` depends on `{dep}`, which {cause}; {fix} under this stage's `{key}`"
            );
            self.reader.report(ProblemKind::UnknownName, &stage.name.place, message);
        }
        found
    }

    /// The node of a stage that the file names.
    fn named(&mut self, stage: &Stage, name: &At<String>) -> Option<usize> {
        if let Some(node) = self.lookup.named(&name.value) {
            return node;
        }
        if self.lookup.has_nameless || self.reader.has_given_up() {
            return None;
        }
        let (own, dep) = (&stage.name.value, &name.value);
        if self.catalog.has(dep) {
            let message = format_args!(
                "`{own}` depends on `{dep}`, which is not listed; add `- name: {dep}`"
            );
            self.reader.report(ProblemKind::UnknownName, &name.place, message);
        } else {
            let others = self.lookup.names();
            let message = format_args!("`{own}` has the unknown dep `{dep}`");
            self.reader.unknown_name(name, others.filter(|other| other != own), message);
        }
        None
    }

    /// All of a node's edges that can be told without looking beyond its deps.
    fn direct(&mut self, node: usize) -> Edges {
        let Resolved { stage, op } = &self.lookup.nodes[node];
        let mut edges = Edges { is_incomplete: stage.is_incomplete, ..Edges::default() };
        self.add_named_inputs(stage, op, &mut edges);
        self.add_deps(stage, op, &mut edges);
        let kept =
            op.guards.iter().filter(|(_, kind)| stage.guards.iter().all(|own| own.0 != *kind));
        for &(guard, kind) in kept {
            let key = if kind == EdgeKind::When { "when" } else { "unless" };
            edges.guards.extend(self.required(stage, guard, key).map(|guard| (guard, kind)));
        }
        for (kind, guard) in &stage.guards {
            edges.guards.extend(self.named(stage, guard).map(|guard| (guard, *kind)));
        }

        for (input, source) in op.inputs.iter().zip(&mut edges.sources) {
            let declared = self.lookup.declared(input.dep).filter(|dep| edges.deps.contains(dep));
            *source = source.or(declared.map(|dep| (dep, Wire::Declared)));
        }
        for slot in 0..op.inputs.len() {
            let open = self.unmatched(op, &edges, slot);
            if open.deps.len() == 1 && open.slots == [slot] {
                edges.sources[slot] = Some((open.deps[0], Wire::SameType));
            }
        }
        edges
    }

    fn add_named_inputs(&mut self, stage: &Stage, op: &OpDef, edges: &mut Edges) {
        edges.sources = vec![None; op.inputs.len()];
        for (parameter, source) in &stage.inputs {
            let name = parameter.value.trim_start_matches('_');
            let slot = op.inputs.iter().position(|input| input.name == name);
            if slot.is_none() {
                let own = &stage.name.value;
                let message = format_args!("`{own}` has no parameter `{name}` that reads a dep");
                self.reader.unknown_name(
                    parameter,
                    op.inputs.iter().map(|input| input.name),
                    message,
                );
            }
            match slot.zip(self.named(stage, source)) {
                Some((slot, source)) => edges.sources[slot] = Some((source, Wire::Named)),
                None => edges.is_incomplete = true,
            }
        }
    }

    fn add_deps(&mut self, stage: &Stage, op: &OpDef, edges: &mut Edges) {
        let mut deps = Vec::new();
        match &stage.deps {
            Some(listed) => deps.extend(listed.value.iter().map(|dep| self.named(stage, dep))),
            None => {
                for (input, source) in op.inputs.iter().zip(&edges.sources) {
                    if source.is_none() && !edges.is_incomplete {
                        deps.push(self.required(stage, input.dep, "deps"));
                    } else {
                        // What `inputs` has replaced need not be listed.
                        deps.extend(self.lookup.declared(input.dep).map(Some));
                    }
                }
                deps.extend(op.order_only().map(|dep| self.required(stage, dep, "deps")));
            }
        }
        edges.is_incomplete |= deps.contains(&None);
        let mut seen = HashSet::new();
        edges.deps = deps.into_iter().flatten().filter(|&dep| seen.insert(dep)).collect();
    }

    /// The deps that nothing reads yet and the parameters without a source, of the type of `slot`.
    fn unmatched(&self, op: &OpDef, edges: &Edges, slot: usize) -> Unmatched {
        let ty = op.inputs[slot].ty();
        let is_free = |dep: &usize| edges.sources.iter().flatten().all(|(read, _)| read != dep);
        let fits = |dep: &usize| self.lookup.nodes[*dep].op.output.ty == ty;
        let is_open = |slot: &usize| edges.sources[*slot].is_none() && op.inputs[*slot].ty() == ty;
        Unmatched {
            deps: edges.deps.iter().copied().filter(fits).filter(is_free).collect(),
            slots: (0..op.inputs.len()).filter(is_open).collect(),
        }
    }

    /// Wires the remaining parameters to their declared deps where those are ancestors.
    fn through_ancestors(&mut self, edges: &mut [Edges]) {
        let mut dependants = vec![Vec::new(); edges.len()];
        for (node, edges) in edges.iter().enumerate() {
            let sources = edges.sources.iter().flatten().map(|&(source, _)| source);
            let guards = edges.guards.iter().map(|&(guard, _)| guard);
            for dep in edges.deps.iter().copied().chain(sources).chain(guards) {
                dependants[dep].push(node);
            }
        }
        // Behind a node that lacks an edge, an ancestor may be out of sight.
        let incomplete = (0..edges.len()).filter(|&node| edges[node].is_incomplete).collect();
        let follows_incomplete = descendants(&dependants, incomplete);
        // One search per declared dep, of which there are no more than the program has ops.
        let mut searched = HashMap::new();
        for (node, edges) in edges.iter_mut().enumerate() {
            let op = &self.lookup.nodes[node].op;
            for (slot, input) in op.inputs.iter().enumerate() {
                if edges.sources[slot].is_none() {
                    let ancestor = self.lookup.declared(input.dep).filter(|&dep| {
                        searched.entry(dep).or_insert_with(|| descendants(&dependants, vec![dep]))
                            [node]
                    });
                    edges.sources[slot] = ancestor.map(|dep| (dep, Wire::Ancestor));
                }
                if edges.sources[slot].is_none()
                    && !edges.is_incomplete
                    && !follows_incomplete[node]
                {
                    self.report_unwired(node, edges, slot);
                }
            }
        }
    }

    fn report_unwired(&mut self, node: usize, edges: &Edges, slot: usize) {
        let Resolved { stage, op } = &self.lookup.nodes[node];
        let (own, parameter, ty) = (&stage.name.value, op.inputs[slot].name, op.inputs[slot].ty());
        let name = |node: &usize| self.lookup.name(*node);
        let open = self.unmatched(op, edges, slot);
        let fix = |source: &str| format!("`inputs: {{{parameter}: {source}}}`");
        let rest = match &open.deps[..] {
            [] => {
                let gives = |dep| {
                    format!("`{}` gives `{}`", name(dep), self.lookup.nodes[*dep].op.output.ty)
                };
                let given: Vec<String> = edges.deps.iter().take(8).map(gives).collect();
                let cause = match given.join(", ") {
                    given if given.is_empty() => "it has no deps".to_owned(),
                    given => format!("no dep is left that gives one ({given})"),
                };
                let source = self.lookup.declared(op.inputs[slot].dep);
                let source = source.as_ref().map_or("STAGE", name);
                format!("{cause}; add such a stage to its `deps`, or write {}", fix(source))
            }
            [only] => {
                let parameters = quoted_list(open.slots.iter().map(|&slot| op.inputs[slot].name));
                let only = name(only);
                format!("{parameters} could all read `{only}`; say which with {}", fix(only))
            }
            all @ [first, ..] => {
                let all = quoted_list(all.iter().map(name));
                format!("{all} all give one; choose with {}", fix(name(first)))
            }
        };
        let place = stage.deps.as_ref().map_or(&stage.name.place, |deps| &deps.place);
        let message =
            format_args!("`{own}` needs `{ty}` for its parameter `{parameter}`, but {rest}");
        self.reader.report(ProblemKind::Wiring, place, message);
    }

    fn graph(&self, edges: &[Edges]) -> Graph {
        let mut draft = Draft::default();
        for (Resolved { stage, op }, edges) in self.lookup.nodes.iter().zip(edges) {
            draft.add_op(&stage.name.value, Arc::clone(op), Some(stage.options_over(&op.options)));
            // Inputs are matched to edges by position, so those after a gap can only order.
            let mut is_aligned = true;
            for (input, source) in op.inputs.iter().zip(&edges.sources) {
                is_aligned &= source.is_some();
                if let Some((source, _)) = *source {
                    let kind = if is_aligned { input.kind } else { EdgeKind::Order };
                    draft.depend(NodeIndex::at(source), kind);
                }
            }
            let is_unread = |dep: &&usize| {
                edges.sources.iter().flatten().all(|(source, _)| source != *dep)
                    && edges.guards.iter().all(|(guard, _)| guard != *dep)
            };
            for &dep in edges.deps.iter().filter(is_unread) {
                draft.depend(NodeIndex::at(dep), EdgeKind::Order);
            }
            for &(guard, kind) in &edges.guards {
                draft.depend(NodeIndex::at(guard), kind);
            }
        }
        draft.finish(0)
    }
}

/// Deps and parameters of one type that are still unmatched.
struct Unmatched {
    deps: Vec<usize>,
    slots: Vec<usize>,
}

/// Per node, whether it depends on one of `roots`, however indirectly.
fn descendants(dependants: &[Vec<usize>], mut roots: Vec<usize>) -> Vec<bool> {
    let mut reached = vec![false; dependants.len()];
    while let Some(node) = roots.pop() {
        let followers = dependants[node].iter().copied();
        roots.extend(followers.filter(|&node| !std::mem::replace(&mut reached[node], true)));
    }
    reached
}
