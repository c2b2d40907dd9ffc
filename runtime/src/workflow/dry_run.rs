//! Finding out what a run would do, by a run in which no op is called.

use std::sync::Arc;

use super::Workflow;
use crate::engine::{Limits, Try};
use crate::exec::Executor;
use crate::model::failure::Failure;
use crate::model::topology::Topology;
use crate::op::{Call, FailedAttempt, Work};
use crate::report::{DryRun, Error};

struct WouldRun;

impl Executor for WouldRun {
    fn execute(&self, _: Try, _: &mut Call) -> Work {
        Work::Done(Err(FailedAttempt::fatal(Failure::new("it would run"))))
    }
}

impl Workflow {
    /// Says for each node whether [`Workflow::run`] would reuse it or run it, and why, with its items
    /// and their cost where those can be known.
    ///
    /// It calls no op, and works on a temporary copy of the journal. It does make the resources, which
    /// `uses` and `cost` may need.
    ///
    /// # Errors
    ///
    /// If the run could not begin.
    pub async fn dry_run(&self) -> Result<DryRun, Error> {
        let mut launch = self.launch()?;
        let mut topology = Topology::clone(&launch.topology);
        topology.rules.iter_mut().for_each(|rules| rules.pools.clear());
        (launch.topology, launch.executor, launch.observers) =
            (Arc::new(topology), Arc::new(WouldRun), Vec::new());
        launch.limits = Limits {
            is_dry_run: true,
            fail_fast: false,
            deadline: None,
            budgets: Vec::new(),
            ..launch.limits
        };
        let outlooks = self.open_journal(&mut launch, None).await?.outlooks().await?;
        Ok(DryRun::new(&launch.run(None, &mut None).await?.report, &outlooks))
    }
}
