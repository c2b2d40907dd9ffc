//! A workflow's settings for Temporal.

use std::sync::Arc;

use super::Workflow;
use crate::config::client::ClientConfig;
use crate::model::problem::Problem;
use crate::report::Error;

impl Workflow {
    /// The settings with which the command line's `run --temporal` and `worker` begin. They replace
    /// those of a pipeline file, whole. It needs the feature `temporal`.
    pub fn with_client_config(mut self, config: ClientConfig) -> Workflow {
        self.client = Some(Arc::new(config));
        self
    }

    /// The settings given to [`Workflow::with_client_config`], else those under `client:` in its pipeline file,
    /// else the defaults. It needs the feature `temporal`.
    ///
    /// # Errors
    ///
    /// Lists what is wrong under `client:`.
    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        let from_file = self.client_from_file().map_err(Error::invalid)?;
        Ok(self.client.as_deref().cloned().or(from_file).unwrap_or_default())
    }

    /// A mistake under `client:` is one in a local run too.
    pub(super) fn client_problems(&self) -> Vec<Problem> {
        self.client_from_file().err().unwrap_or_default()
    }

    fn client_from_file(&self) -> Result<Option<ClientConfig>, Vec<Problem>> {
        #[cfg(feature = "yaml")]
        if let Some(tree) = self.pipeline.as_ref().and_then(|file| file.client.as_ref()) {
            let config = ClientConfig::default().with_tree(tree)?;
            let placed = |problem: &Problem| problem.clone().at(tree.place());
            config.check().map_err(|error| Vec::from_iter(error.problems().iter().map(placed)))?;
            return Ok(Some(config));
        }
        Ok(None)
    }
}
