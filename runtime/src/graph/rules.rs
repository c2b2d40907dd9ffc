//! Turns the options of the selected nodes into what the scheduler goes by.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Settings;
use super::select::Selection;
use crate::model::policy::Policy;
use crate::model::topology::{Class, Lane, Rules, Topology};

/// Items in flight for a fan-out that has no `concurrency` and no pool with a size.
pub(crate) const DEFAULT_CONCURRENCY: usize = 64;

impl Selection {
    pub(super) fn topology(&self, settings: &Settings) -> Topology {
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
