//! Turns the options of the selected nodes into what the engine goes by.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Settings;
use super::joins::Joins;
use super::select::Selection;
use crate::model::edges::{Edge, Edges};
use crate::model::policy::Policy;
use crate::model::topology::{Class, Rules, Topology};

/// Items in flight for a fan-out that has no `concurrency` and no pool with a size.
pub(crate) const DEFAULT_CONCURRENCY: usize = 64;

impl Selection {
    /// `between` has the nodes that take items from several lists.
    pub(super) fn topology(
        &self,
        deps: Arc<Edges>,
        mut between: Joins,
        settings: &Settings,
    ) -> Topology {
        let graph = &self.graph;
        let positions: BTreeMap<&str, usize> =
            settings.pools.keys().map(String::as_str).zip(0..).collect();
        let mut lanes = BTreeMap::new();
        let mut rules = Vec::from(Class::BOTH.map(Rules::plain));
        let rules_of = graph.ids().map(|node| {
            let def = graph.node(node);
            let is_provided = !def.is_bare() && self.provided.contains_key(&node);
            let is_plain = || {
                def.fan().is_none()
                    && !def.is_estimated()
                    && !def.is_source()
                    && def.options().policy == Policy::DEFAULT
            };
            if def.is_bare() || (!is_provided && is_plain()) {
                return def.class() as u32;
            } else if is_provided {
                rules.push(Rules { provided: true, ..Rules::plain(Class::Async) });
                return rules.len() as u32 - 1;
            }
            let policy = &def.options().policy;
            let mut pools = Vec::from_iter(policy.pool.iter().map(|pool| positions[pool.as_str()]));
            pools.sort_unstable();
            pools.dedup();
            let smallest = policy.pool.iter().filter_map(|pool| settings.pools[pool].size).min();
            let fresh = lanes.len() as u32;
            rules.push(Rules {
                policy: Policy { stream: def.is_source(), ..policy.clone() },
                passes_whole: !policy.stream,
                lane: *lanes.entry((def.class(), pools.clone())).or_insert(fresh),
                pools,
                concurrency: def
                    .fan()
                    .map_or(1, |_| policy.concurrency.or(smallest).unwrap_or(DEFAULT_CONCURRENCY)),
                estimated: def.is_estimated(),
                positional: def.takes_context(),
                between: between.remove(&node).unwrap_or_default(),
                ..Rules::plain(def.class())
            });
            rules.len() as u32 - 1
        });
        let rules_of = rules_of.collect();
        let kept = BTreeSet::from_iter(self.targets.iter().chain(&self.kept).copied());
        // An edge that only makes a cleanup wait does not take an output away from the caller.
        let is_result = |node, dependants: &[Edge]| {
            let is_declared =
                |edge: &Edge| graph.deps.of(edge.node).iter().any(|dep| dep.node == node);
            let is_wait = |edge: &Edge| graph.is_cleanup(edge.node) && !is_declared(edge);
            settings.targets.is_empty() && dependants.iter().all(is_wait)
        };
        Topology::new(deps, rules_of, rules, |node, dependants| {
            kept.contains(&node) || is_result(node, dependants)
        })
    }
}
