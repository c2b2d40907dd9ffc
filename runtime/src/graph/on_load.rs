//! The part of validation that a pipeline file gets as soon as it is loaded.

use super::params::Sources;
use super::{Graph, Settings};
use crate::model::problem::Problem;

impl Graph {
    /// What is wrong with this graph whatever pools, resources and missing params code may add.
    pub(crate) fn problems_on_load(&self, settings: &Settings) -> Vec<Problem> {
        let mut problems = self.structural_problems();
        let pools = self.ids().flat_map(|node| &self.node(node).options().policy.pool);
        let pools = pools.map(|pool| (pool.clone(), Default::default())).collect();
        let with_all_pools = Settings { pools, ..Settings::default() };
        // A bad override is not the file's problem, and is reported with the rest of the settings.
        let sources = Sources::new(self, settings, &mut Vec::new());
        for (node, op) in self.ops() {
            self.check_options(node, &with_all_pools, &mut problems);
            let params = self.node(node).options().params.as_ref();
            if params.is_some_and(|params| params.entries().is_none_or(|all| !all.is_empty())) {
                problems.extend(sources.params(self, node, op).err().into_iter().flatten());
            }
        }
        problems
    }

    /// What `--set` says about each node, in order.
    #[cfg(feature = "cli")]
    pub(crate) fn overrides<'a>(
        &self,
        settings: &'a Settings,
    ) -> std::collections::BTreeMap<&'a str, Vec<crate::encoding::tree::Tree>> {
        super::overrides::Overrides::new(self, settings, &mut Vec::new()).0
    }
}
