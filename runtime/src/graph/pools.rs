//! Finds what is wrong with a workflow's pools, and with the nodes that name them.

use std::collections::BTreeSet;

use super::{Graph, Settings};
use crate::model::name::NodeIndex;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::text::{Name, SUGGESTIONS, nearest};

impl Graph {
    /// The pools that a node names and the workflow lacks.
    pub(super) fn check_pool_names(
        &self,
        node: NodeIndex,
        settings: &Settings,
        problems: &mut Vec<Problem>,
    ) {
        let named = self.node(node).options().policy.pool.iter();
        for pool in named.filter(|&pool| !settings.pools.contains_key(pool)) {
            let known = settings.pools.keys().map(String::as_str);
            let close = (problems.len() < SUGGESTIONS).then(|| nearest(pool, known)).flatten();
            let pool = Name(pool);
            let hint = match close {
                Some(other) => format!("did you mean `{other}`?"),
                None => format!(
                    "call `.pool(\"{pool}\", size)` or `.rate_limit(\"{pool}\", ..)` on the workflow"
                ),
            };
            let complaint =
                format!("needs the pool `{pool}`, which has neither a size nor a rate; {hint}");
            problems.push(self.problem(node, ProblemKind::Setting, &complaint));
        }
    }

    /// A misspelt unit would silently limit nothing.
    pub(super) fn check_units(&self, settings: &Settings, problems: &mut Vec<Problem>) {
        let own =
            settings.pools.iter().filter(|(name, _)| !settings.inherited_pools.contains(*name));
        for (name, limits) in own.filter(|(_, limits)| limits.units().next().is_some()) {
            let users = self.ids().map(|node| self.node(node));
            let users =
                Vec::from_iter(users.filter(|def| def.options().policy.pool.contains(name)));
            let named = BTreeSet::from_iter(
                users.iter().filter_map(|def| def.op()).flat_map(|op| op.units).copied(),
            );
            let idle = BTreeSet::from_iter(
                limits.units().filter(|unit| !users.is_empty() && !named.contains(unit)),
            );
            for unit in idle {
                let (pool, close, unit) =
                    (Name(name), nearest(unit, named.iter().copied()), Name(unit));
                let hint = match close {
                    Some(other) => format!("did you mean `{other}`?"),
                    None => format!("give one of them an estimate, as in `cost({unit} = 100)`"),
                };
                let message = format!(
                    "the pool `{pool}` limits `{unit}`, which none of its ops names; {hint}"
                );
                let problem = Problem::new(ProblemKind::Setting, message);
                problems.push(match settings.units_given_at.get(name) {
                    Some(place) => problem.at(place),
                    None => problem,
                });
            }
        }
    }
}

impl Settings {
    /// The limits that cannot work, whatever the graph is.
    pub(super) fn check_pools(&self, problems: &mut Vec<Problem>) {
        let flaws = self.pools.iter().flat_map(|(name, limits)| limits.flaws(name));
        problems.extend(flaws.map(|flaw| Problem::new(ProblemKind::Setting, flaw)));
    }
}
