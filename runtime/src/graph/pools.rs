//! Finds what is wrong with a workflow's pools, and with the nodes that name them.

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
        let named = self.node(node).options().policy.pools.iter();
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
}

impl Settings {
    /// The limits that cannot work, whatever the graph is.
    pub(super) fn check_pools(&self, problems: &mut Vec<Problem>) {
        let flaws = self.pools.iter().flat_map(|(name, limits)| limits.flaws(name));
        problems.extend(flaws.map(|flaw| Problem::new(ProblemKind::Setting, flaw)));
    }
}
