//! The flags that lead to Temporal, for `run` and `worker` alike.

use std::env;

use super::home;
use crate::config::client::{ApiKey, ClientConfig};
use crate::encoding::tree::Tree;
use crate::report::Error;
use crate::workflow::Workflow;

/// A flag would show the key to everyone who can list processes.
const KEY_VARIABLE: &str = "TEMPORAL_API_KEY";
pub(super) const HEADING: &str = "Temporal";

/// The flags that clients and workers share.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = HEADING)]
pub(super) struct ConnectArgs {
    /// Use the Temporal server at this address; several are tried in order. An API key is read
    /// from TEMPORAL_API_KEY
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    pub(super) temporal: Vec<String>,

    /// The Temporal namespace
    #[arg(long, value_name = "NAME", requires = "temporal")]
    namespace: Option<String>,

    /// Keeps different programs' workers apart [default: the program's name]
    #[arg(long, value_name = "NAME", requires = "temporal")]
    queue_prefix: Option<String>,

    /// Where large values go: a shared folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "PLACE", requires = "temporal")]
    store: Option<String>,

    /// Connect with TLS
    #[arg(long, requires = "temporal")]
    tls: bool,

    /// Change a key of `client:`, such as `blocked_servers=[w3]` or `tls.ca=ca.pem`
    #[arg(long, value_name = "KEY=VALUE", requires = "temporal")]
    client: Vec<String>,
}

impl ConnectArgs {
    pub(super) fn config(&self, workflow: &Workflow) -> Result<ClientConfig, Error> {
        let mut config = workflow.client_config()?;
        for setting in &self.client {
            // The value is left out of the place, for someone may try an API key here.
            let (key, value) = setting
                .split_once('=')
                .ok_or_else(|| Error::bad_setting("`--client` takes KEY=VALUE"))?;
            let tree = Tree::from_setting(key, value, &format!("--client {key}"));
            config =
                config.with_tree(&tree.map_err(Error::bad_setting)?).map_err(Error::invalid)?;
        }
        config.initial_peers.clone_from(&self.temporal);
        config.namespace = self.namespace.clone().unwrap_or(config.namespace);
        config.queue_prefix = self.queue_prefix.clone().unwrap_or(config.queue_prefix);
        config.store = self.store.as_deref().map(home::expanded_text).or(config.store);
        if self.tls {
            config.tls.get_or_insert_default();
        }
        if let Some(key) = env::var_os(KEY_VARIABLE).filter(|key| !key.is_empty()) {
            config.api_key = Some(ApiKey::new(key.to_string_lossy()));
        }
        Ok(config)
    }
}
