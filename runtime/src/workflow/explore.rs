//! Runs a workflow under many seeds of faults and delays, for the user's own tests.

use std::fmt::{self, Debug, Display};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use super::Workflow;
use crate::engine::Try;
use crate::exec::fault::{Faulty, Injection, Injector};
use crate::exec::{Direct, Executor};
use crate::graph::Graph;
use crate::host::local::{RunPools, SharedPool};
use crate::model::failure::Failure;
use crate::model::random::{mix, unit};
use crate::model::topology::{Class, Topology};
use crate::model::value::BoxError;
use crate::op::{Call, FailedAttempt, Work};
use crate::report::{Error, ErrorKind, Report};

/// A run that takes longer than this in virtual time is taken to hang, and is cancelled.
const PATIENCE: Duration = Duration::from_secs(365 * 24 * 3600);

impl Workflow {
    /// Explores how the workflow takes failures and delays. See [`Exploration`]. It needs the
    /// feature `test-util`.
    pub fn explore(&self) -> Exploration {
        Exploration { workflow: self.clone(), failure_rate: 0.2, max_delay: Duration::from_secs(1) }
    }
}

/// Runs a workflow under many seeds, each of which delays attempts and makes some of them fail, and
/// checks an invariant on every report. It needs the feature `test-util`.
///
/// Each run gets a single-threaded runtime of its own with a paused clock, so waits take no real
/// time, and a seed replays exactly as long as the ops are async and depend on nothing else.
///
/// ```
/// use opweave::{NodeState, Workflow, op};
///
/// #[op(retries = 1)]
/// async fn acquire() -> u32 { 7 }
///
/// #[op(deps = [acquire])]
/// async fn work() {}
///
/// #[op(deps = [acquire, work], always)]
/// async fn release(acquire: &u32) {}
///
/// let found = Workflow::of::<work>().explore().check(100, |report| {
///     let succeeded = |id| report.node(id).is_some_and(|node| node.state() == NodeState::Succeeded);
///     if succeeded("acquire") && !succeeded("release") {
///         return Err("the lease leaked".into());
///     }
///     Ok(())
/// });
/// // `release` has no retries, so some seed makes it fail.
/// assert!(found.unwrap_err().seed().is_some());
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Exploration {
    workflow: Workflow,
    failure_rate: f64,
    max_delay: Duration,
}

/// Why an exploration did not pass.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum ExploreError {
    /// The workflow could not run at all.
    #[error(transparent)]
    Workflow(#[from] Error),
    /// The invariant did not hold.
    #[error("{0}")]
    Broken(Counterexample),
}

/// The first run in which an invariant did not hold.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Counterexample {
    /// The seed, for [`Exploration::replay`].
    pub seed: u64,
    /// The report of that run.
    pub report: Report,
    /// What the invariant returned, or its panic.
    pub failure: Failure,
}

impl ExploreError {
    /// The first failing seed.
    pub fn seed(&self) -> Option<u64> {
        match self {
            ExploreError::Workflow(_) => None,
            ExploreError::Broken(example) => Some(example.seed),
        }
    }
}

impl Debug for ExploreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the invariant fails under seed {}: {:#}\n{}",
            self.seed, self.failure, self.report
        )
    }
}

impl Exploration {
    /// The chance, from 0 to 1, that an attempt fails. The default is 0.2.
    pub fn failure_rate(self, chance: f64) -> Exploration {
        Exploration { failure_rate: chance, ..self }
    }

    /// The longest delay before an attempt, which counts against its timeout. The default is a second.
    pub fn max_delay(self, delay: Duration) -> Exploration {
        Exploration { max_delay: delay, ..self }
    }

    /// Runs the seeds `0..seeds`, and stops at the first whose report `invariant` refuses, with an
    /// error or a failed assertion. A run that hangs counts as refused. This blocks; call it from a
    /// plain `#[test]`.
    ///
    /// # Errors
    ///
    /// That seed, or why the workflow could not run.
    pub fn check(
        &self,
        seeds: u64,
        mut invariant: impl FnMut(&Report) -> Result<(), BoxError>,
    ) -> Result<(), ExploreError> {
        for seed in 0..seeds {
            let report = self.replay(seed)?;
            let hangs = self.workflow.settings().deadline.is_none() && report.elapsed() >= PATIENCE;
            let failure = match Failure::catch(|| invariant(&report)) {
                _ if hangs => {
                    Failure::new("the run hangs: it had not ended after a year of virtual time")
                }
                Ok(Ok(())) => continue,
                Ok(Err(error)) => Failure::new(error),
                Err(panic) => panic,
            };
            return Err(ExploreError::Broken(Counterexample { seed, report, failure }));
        }
        Ok(())
    }

    /// Runs one seed, and gives its report, whether or not the run succeeded.
    ///
    /// # Errors
    ///
    /// If the workflow could not run.
    pub fn replay(&self, seed: u64) -> Result<Report, Error> {
        if !(0.0..=1.0).contains(&self.failure_rate) {
            let message =
                format!("the failure rate is {}; it is a chance, from 0 to 1", self.failure_rate);
            return Err(Error::bad_setting(message));
        }
        let (workflow, mut launch) = (&self.workflow, self.workflow.launch()?);
        let graph = Arc::clone(&launch.plan.graph);
        let mut topology = Topology::clone(&launch.topology);
        topology.rules.iter_mut().for_each(|rules| rules.class = Class::Async);
        let inner =
            workflow.with_faults(&graph, Arc::new(Offload(Arc::new(Direct(Arc::clone(&graph))))));
        let chaos =
            Chaos { graph, seed, failure_rate: self.failure_rate, max_delay: self.max_delay };

        launch.run_id = format!("seed-{seed}");
        launch.topology = Arc::new(topology);
        launch.limits.seed = seed;
        launch.limits.deadline.get_or_insert(PATIENCE);
        launch.pools = RunPools(workflow.settings().pools.values().map(SharedPool::new).collect());
        launch.executor = Arc::new(Faulty { injector: chaos, inner });

        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .start_paused(true)
                .build();
            runtime
                .map_err(|error| Error::new(ErrorKind::Setup, error))?
                .block_on(launch.run(None, &mut None))
                .map(|it| it.report)
        };
        // On a thread of its own, since the caller's may already belong to a runtime.
        std::thread::scope(|scope| scope.spawn(run).join())
            .unwrap_or_else(|payload| resume_unwind(payload))
    }
}

/// Faults as a function of the seed and the attempt, and so independent of what else runs.
struct Chaos {
    graph: Arc<Graph>,
    seed: u64,
    failure_rate: f64,
    max_delay: Duration,
}

impl Injector for Chaos {
    fn injection(&self, attempt: Try) -> Injection {
        let node = mix(self.seed, self.graph.name(attempt.node).bytes().map(u64::from));
        let draw = |purpose| {
            unit(mix(node, [attempt.item.unwrap_or(0) as u64, attempt.number.into(), purpose]))
        };
        let delay = Duration::try_from_secs_f64(self.max_delay.as_secs_f64() * draw(0));
        Injection {
            delay: delay.unwrap_or(self.max_delay),
            fails: draw(1) < self.failure_rate,
            panics: false,
        }
    }
}

/// Runs plain functions as tokio's own blocking tasks, during which a paused clock stands still.
/// On other threads they would see it jump to their timeout.
struct Offload(Arc<Direct>);

impl Executor for Offload {
    fn execute(&self, attempt: Try, call: &mut Call) -> Work {
        if self.0.0.node(attempt.node).class() == Class::Async {
            return self.0.execute(attempt, call);
        }
        let (direct, mut call) = (Arc::clone(&self.0), std::mem::take(call));
        let blocking = tokio::task::spawn_blocking(move || direct.execute(attempt, &mut call));
        Work::Async(Box::pin(async {
            match blocking.await.map_err(|error| error.try_into_panic()) {
                Ok(Work::Done(attempted)) => attempted,
                Err(Ok(payload)) => resume_unwind(payload),
                Ok(_) | Err(Err(_)) => {
                    Err(FailedAttempt::fatal(Failure::new("the blocking op did not run")))
                }
            }
        }))
    }
}
