//! The provider's limits, from the command line to the pool `llm`.

use std::num::NonZeroU64;
use std::time::Duration;

use opweave::Pool;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The model's limits")]
pub(crate) struct Limits {
    /// Requests a minute [default: 500]
    #[arg(long, global = true, value_name = "N")]
    rpm: Option<NonZeroU64>,
    /// Tokens a minute [default: 200000]
    #[arg(long, global = true, value_name = "N")]
    tpm: Option<NonZeroU64>,
    /// Tokens that a run and its resumes may spend [default: 10000000]
    #[arg(long, global = true, value_name = "N")]
    token_budget: Option<NonZeroU64>,
}

impl Limits {
    pub(crate) fn are_given(&self) -> bool {
        self.rpm.or(self.tpm).or(self.token_budget).is_some()
    }

    /// Requests are a unit of cost, and not the pool's starts, so that rules run at full speed.
    pub(crate) fn pool(&self) -> Pool {
        let or = |limit: Option<NonZeroU64>, default| limit.map_or(default, NonZeroU64::get);
        Pool::new()
            .size(32)
            .adaptive()
            .rate_of("requests", or(self.rpm, 500), MINUTE)
            .rate_of("tokens", or(self.tpm, 200_000), MINUTE)
            .budget("tokens", or(self.token_budget, 10_000_000))
    }
}
