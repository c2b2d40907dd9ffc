//! A graph and its settings, checked and ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::params::Sources;
use super::select::Selection;
use super::{Graph, Resource, Settings};
use crate::model::name::NodeIndex;
use crate::model::pool::PoolLimits;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::Name;
use crate::model::topology::{Class, Topology};
use crate::model::value::{Type, Value};

/// Made once per workflow, and shared by its runs. Its node ids are those of `graph`.
pub(crate) struct Plan {
    /// The nodes that are part of a run.
    pub(crate) graph: Arc<Graph>,
    /// The graph before targets narrowed it.
    pub(crate) whole: Arc<Graph>,
    pub(crate) topology: Arc<Topology>,
    /// With every node counted as equally long. `None` where nothing can wait for a slot, or the
    /// workflow asks for first come, first served.
    pub(crate) ranks: Option<Arc<[u64]>>,
    /// Blocking attempts at once, unless `max_workers` says otherwise.
    pub(crate) default_threads: usize,
    pub(crate) params: BTreeMap<NodeIndex, Value>,
    pub(crate) provided: BTreeMap<NodeIndex, Value>,
    /// By name. The topology knows them by their positions here.
    pub(crate) pools: Vec<(String, PoolLimits)>,
    /// Those that some node needs.
    pub(crate) resources: Vec<Arc<Resource>>,
    #[cfg_attr(not(feature = "journal"), allow(dead_code))]
    pub(crate) limit: Option<usize>,
}

impl Plan {
    /// Lists all the problems at once.
    pub(crate) fn new(whole: &Arc<Graph>, settings: &Settings) -> Result<Plan, Vec<Problem>> {
        let mut problems = whole.structural_problems();
        settings.check_limits(&mut problems);
        whole.check_units(settings, &mut problems);
        let selection = Selection::new(whole, settings, &mut problems);
        let graph = &selection.graph;

        let sources = Sources::new(whole, settings, &mut problems);
        let mut params = BTreeMap::new();
        let mut resources = Vec::new();
        for node in graph.not_bare().filter(|node| !selection.provided.contains_key(node)) {
            graph.check_options(node, settings, &mut problems);
            let Some(op) = graph.node(node).op() else { continue };
            if op.input.is_some() {
                let name = Name(graph.name(node));
                let complaint = format!(
                    "is an input, and was not given; call `.provide::<{name}>(..)` on the workflow, or add `--input {name}=VALUE`"
                );
                problems.push(graph.problem(node, ProblemKind::Params, &complaint));
            }
            match sources.params(graph, node, op) {
                Ok(value) => params.extend(value.map(|value| (node, value))),
                Err(more) => problems.extend(more),
            }
            for &ty in &op.resources {
                match find_resource(settings, ty) {
                    Ok(found) if resources.iter().any(|known| Arc::ptr_eq(known, found)) => {}
                    Ok(found) => resources.push(Arc::clone(found)),
                    Err(complaint) => {
                        problems.push(graph.problem(node, ProblemKind::Resource, &complaint))
                    }
                }
            }
        }
        let joins = selection.joins(whole, &mut problems);
        if !problems.is_empty() {
            return Err(problems);
        }

        let topology = selection.topology(graph.deps_with_waits(whole), joins, settings);
        let uncopied = graph.check_readers(&topology);
        if !uncopied.is_empty() {
            return Err(uncopied);
        }
        let blocks = graph.ids().any(|node| topology.rules(node).class == Class::Blocking);
        let has_pools = topology.rules.iter().any(|rules| !rules.pools.is_empty());
        let may_wait = settings.max_workers.is_some() || blocks || has_pools;
        // Counting the cores reads files, which takes longer than running a small async graph.
        let cores = blocks.then(std::thread::available_parallelism).and_then(Result::ok);
        Ok(Plan {
            default_threads: cores.map_or(0, usize::from).max(4),
            ranks: (may_wait && !settings.first_come).then(|| topology.ranks(|_| Duration::ZERO)),
            topology: Arc::new(topology),
            graph: selection.graph,
            whole: Arc::clone(whole),
            params,
            provided: selection.provided,
            pools: settings.pools.clone().into_iter().collect(),
            resources,
            limit: settings.limit,
        })
    }

    /// The nodes that a plan would have, whatever else is wrong with it.
    #[cfg(all(feature = "cli", feature = "journal"))]
    pub(crate) fn nodes(whole: &Arc<Graph>, settings: &Settings) -> Arc<crate::model::name::Names> {
        Arc::clone(&Selection::new(whole, settings, &mut Vec::new()).graph.names)
    }

    /// The node of a run that is `node` in the whole graph.
    pub(crate) fn selected(&self, node: NodeIndex) -> Option<NodeIndex> {
        if Arc::ptr_eq(&self.graph, &self.whole) {
            Some(node)
        } else {
            self.graph.names.find(self.whole.name(node))
        }
    }
}

fn find_resource(settings: &Settings, ty: Type) -> Result<&Arc<Resource>, String> {
    settings.resources.iter().find(|resource| resource.ty == ty).ok_or_else(|| {
        let wrapped = settings.resources.iter().find(|resource| resource.ty.name.contains(ty.name));
        let hint = match wrapped.map(|resource| resource.ty) {
            Some(other) if other.name.starts_with("core::result::Result<") => {
                format!("the workflow has a `{other}`, so use `try_resource_with`")
            }
            Some(other) => format!("the workflow has a `{other}`, but the types must be the same"),
            None if ty.name.starts_with("alloc::sync::Arc<dyn ") => {
                "give the workflow one with `.resource_dyn(..)`".to_owned()
            }
            None => "give the workflow one with `.resource(..)`".to_owned(),
        };
        format!("needs a resource of type `{ty}`; {hint}")
    })
}
