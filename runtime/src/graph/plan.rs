//! A graph and its settings, checked and ready to run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::params::Sources;
use super::{Graph, Resource, Settings, Target};
use crate::data::name::NodeId;
use crate::data::policy::Policy;
use crate::data::problem::{Problem, ProblemKind};
use crate::data::topology::{Class, Lane, Rules, Topology};
use crate::data::value::{Type, Value};

/// Items in flight for a fan-out that has no `concurrency` and no pool with a size.
pub(crate) const DEFAULT_CONCURRENCY: usize = 64;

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
    pub(crate) params: BTreeMap<NodeId, Value>,
    pub(crate) provided: BTreeMap<NodeId, Value>,
    /// Those that some node needs.
    pub(crate) resources: Vec<Arc<Resource>>,
}

/// The part of a graph that a run needs.
struct Selection {
    graph: Arc<Graph>,
    provided: BTreeMap<NodeId, Value>,
    targets: Vec<NodeId>,
    kept: Vec<NodeId>,
}

impl Plan {
    /// Lists all the problems at once.
    pub(crate) fn new(whole: &Arc<Graph>, settings: &Settings) -> Result<Plan, Vec<Problem>> {
        let mut problems = whole.structural_problems();
        settings.check_limits(&mut problems);
        let selection = Selection::new(whole, settings, &mut problems);
        let graph = &selection.graph;

        let sources = Sources::new(whole, settings, &mut problems);
        let mut params = BTreeMap::new();
        let mut resources = Vec::new();
        let needs_check =
            |node: &NodeId| !graph.node(*node).is_bare() && !selection.provided.contains_key(node);
        for node in graph.ids().filter(needs_check) {
            graph.check_options(node, settings, &mut problems);
            let Some(op) = graph.node(node).op() else { continue };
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
        if !problems.is_empty() {
            return Err(problems);
        }

        let topology = selection.topology(settings);
        let is_scarce = |lane: &Lane| lane.class == Class::Blocking || !lane.pools.is_empty();
        let may_wait = settings.max_workers.is_some() || topology.lanes.iter().any(is_scarce);
        // Counting the cores reads files, which takes longer than running a small async graph.
        let blocks = topology.lanes.iter().any(|lane| lane.class == Class::Blocking);
        let cores = blocks.then(std::thread::available_parallelism).and_then(Result::ok);
        Ok(Plan {
            default_threads: cores.map_or(0, usize::from).max(4),
            ranks: (may_wait && !settings.first_come).then(|| topology.ranks(|_| Duration::ZERO)),
            topology: Arc::new(topology),
            graph: selection.graph,
            whole: Arc::clone(whole),
            params,
            provided: selection.provided,
            resources,
        })
    }

    /// The node of a run that is `node` in the whole graph.
    pub(crate) fn selected(&self, node: NodeId) -> Option<NodeId> {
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
            None => "give the workflow one with `.resource(..)`".to_owned(),
        };
        format!("needs a resource of type `{ty}`; {hint}")
    })
}

impl Selection {
    fn new(whole: &Arc<Graph>, settings: &Settings, problems: &mut Vec<Problem>) -> Selection {
        let mut resolve = |targets: &[Target]| -> Vec<NodeId> {
            let found = targets.iter().map(|target| whole.resolve(target));
            found
                .filter_map(|found| found.map_err(|problem| problems.push(problem)).ok())
                .flatten()
                .collect()
        };
        let provided = settings.provided.iter();
        let all = Selection {
            graph: Arc::clone(whole),
            provided: provided
                .flat_map(|(link, value)| whole.nodes_of(link).map(|node| (node, value.clone())))
                .collect(),
            targets: resolve(&settings.targets),
            kept: resolve(&settings.kept),
        };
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
        let follow = |node: &NodeId| moved[node.index()];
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

    fn topology(&self, settings: &Settings) -> Topology {
        let graph = &self.graph;
        let positions: BTreeMap<&str, usize> =
            settings.pools.keys().map(String::as_str).zip(0..).collect();
        let mut lanes = BTreeMap::new();
        let mut rules = Vec::new();
        let mut add_rules = |class: Class, policy: &Policy, fans_out: bool, provided: bool| {
            let mut pools: Vec<usize> =
                policy.pools.iter().map(|pool| positions[pool.as_str()]).collect();
            pools.sort_unstable();
            pools.dedup();
            let smallest = policy.pools.iter().filter_map(|pool| settings.pools[pool].size).min();
            let fan_out =
                fans_out.then(|| policy.concurrency.or(smallest).unwrap_or(DEFAULT_CONCURRENCY));
            let fresh = lanes.len();
            let lane = *lanes.entry(Lane { class, pools }).or_insert(fresh);
            rules.push(Rules { policy: policy.clone(), lane, fan_out, provided });
            rules.len() as u32 - 1
        };
        let mut plain = [None; 2];
        let rules_of = graph.ids().map(|node| {
            let def = graph.node(node);
            if !def.is_bare() {
                let (policy, fans_out) = (&def.options().policy, def.fan().is_some());
                if self.provided.contains_key(&node) {
                    return add_rules(Class::Async, &Policy::DEFAULT, false, true);
                } else if fans_out || *policy != Policy::DEFAULT {
                    return add_rules(def.class(), policy, fans_out, false);
                }
            }
            *plain[def.class() as usize]
                .get_or_insert_with(|| add_rules(def.class(), &Policy::DEFAULT, false, false))
        });
        let rules_of = rules_of.collect();
        let mut lanes: Vec<(Lane, usize)> = lanes.into_iter().collect();
        lanes.sort_by_key(|&(_, position)| position);

        let dependants = graph.deps.reversed();
        let is_result = |node| settings.targets.is_empty() && dependants.of(node).is_empty();
        let mut kept: Vec<bool> = graph.ids().map(is_result).collect();
        for node in self.targets.iter().chain(&self.kept) {
            kept[node.index()] = true;
        }
        let lanes = lanes.into_iter().map(|(lane, _)| lane).collect();
        Topology { deps: Arc::clone(&graph.deps), dependants, rules_of, rules, lanes, kept }
    }
}
