//! [`Workflow`]: a graph with its settings, and the ways to run it.

pub(crate) mod child;
#[cfg(feature = "temporal")]
mod client;
mod dry_run;
pub(crate) mod events;
#[cfg(feature = "test-util")]
mod explore;
mod handle;
#[cfg_attr(not(feature = "journal"), path = "absent/journal.rs")]
mod journal;
#[cfg_attr(not(feature = "journal"), path = "absent/journal_settings.rs")]
mod journal_settings;
mod observe;
#[cfg(feature = "yaml")]
mod pipeline;
mod pool;
mod pools;
mod settings;
mod targets;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

pub use events::Events;
#[cfg(feature = "test-util")]
pub use explore::{Counterexample, Exploration, ExploreError};
pub use handle::{Canceller, RunHandle};
pub(crate) use journal::OpenJournal;
pub use pool::{IntoPool, Pool};
pub use targets::Targets;

use crate::engine::Limits;
use crate::exec::fault::{FaultPlan, Faulty};
use crate::exec::{Direct, Executor};
use crate::graph::{Builder, Draft, Graph, Plan, Settings, Target};
use crate::host::local::{Launch, Remote};
use crate::model::duration::since_1970;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::random;
use crate::observe::Observer;
use crate::op::SharedMap;
use crate::op::registry;
use crate::report::{Error, Run};

/// A graph of ops and the settings to run it with.
///
/// ```
/// use opweave::{Workflow, op};
///
/// #[op]
/// async fn words() -> Vec<String> {
///     vec!["warp".into(), "weft".into()]
/// }
///
/// #[op(deps = [words], each = words, pool = "model")]
/// async fn length(words: &str) -> usize {
///     words.len()
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
/// let run = Workflow::of::<length>().pool("model", 8).run().await?;
/// assert_eq!(run.output::<length>()?, &[4, 4]);
/// # Ok(()) }
/// ```
///
/// | To | Call |
/// |---|---|
/// | make one | [`of`](Self::of), [`all`](Self::all), [`builder`](Self::builder), `from_yaml`, `from_yaml_file` |
/// | choose what runs | [`targets`](Self::targets), [`provide`](Self::provide), [`keep`](Self::keep) |
/// | give ops what they need | [`params`](Self::params), [`resource`](Self::resource), [`resource_with`](Self::resource_with), [`share`](Self::share) |
/// | limit it | [`max_workers`](Self::max_workers), [`pool`](Self::pool), [`rate_limit`](Self::rate_limit), [`deadline`](Self::deadline), [`fail_fast`](Self::fail_fast) |
/// | survive a crash | `journal`, `resume` |
/// | test it | [`check`](Self::check), [`faults`](Self::faults), `explore` |
/// | run it | [`run`](Self::run), or [`start`](Self::start) to cancel or watch it |
/// | look at it | [`diagram`](Self::diagram), `html_report`, `profiler` |
///
/// No setting fails when it is made: [`check`](Workflow::check), or the run, lists all problems at
/// once. A workflow may run many times, also at once. Those runs share its pools, rate limits and
/// resources, and so does a clone, but for the pools that it changes.
#[derive(Clone)]
#[must_use = "a workflow does nothing until it is run"]
pub struct Workflow {
    graph: Arc<Graph>,
    /// As code and flags gave them.
    settings: Arc<Settings>,
    /// Those with the pipeline file's underneath. Made on first use, like `plan`.
    #[cfg(feature = "yaml")]
    layered: OnceLock<Arc<Settings>>,
    pub(crate) faults: Option<Arc<FaultPlan>>,
    pub(crate) journal: Option<Arc<journal_settings::JournalSettings>>,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    /// The file that the graph came from.
    #[cfg(feature = "yaml")]
    pub(crate) pipeline: Option<Arc<crate::config::pipeline::PipelineFile>>,
    #[cfg(feature = "temporal")]
    client: Option<Arc<crate::config::client::ClientConfig>>,
    /// Made on first use, and forgotten when the graph or a setting changes.
    plan: OnceLock<Result<Arc<Plan>, Error>>,
    /// The state of each pool, made on first use. Clones share it until they change that pool.
    pools: BTreeMap<String, pool::NamedPool>,
}

impl Workflow {
    /// A workflow of one op or a tuple of ops, and all that they need: `of::<a>()`, `of::<(a, b)>()`.
    ///
    /// It also takes in each `always` op of the program that has a dep among those, and reads only
    /// from them: choosing targets never loses a cleanup.
    pub fn of<T: Targets>() -> Workflow {
        let targets = T::links();
        let mut workflow = Workflow::new(Draft::of_targets(&targets));
        workflow.settings_mut().targets = targets.into_iter().map(Target::Op).collect();
        workflow
    }

    /// A workflow of every op in the program.
    ///
    /// The ops of another crate count only if the program names that crate: `use my_ops as _;`.
    /// Without any op the workflow is invalid.
    ///
    /// ```standalone_crate
    /// let error = opweave::Workflow::all().check().unwrap_err();
    /// assert!(error.to_string().contains("this program has no ops"));
    /// ```
    pub fn all() -> Workflow {
        let mut graph = Draft::of_ops(&registry::ops());
        if graph.len() == 0 {
            let message = "this program has no ops; if they are in another crate, name it in the \
                           source, as in `use my_ops as _;`";
            graph.problems.push(Problem::new(ProblemKind::UnknownName, message));
        }
        Workflow::new(graph)
    }

    /// Starts a workflow of closures.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) fn new(graph: impl Into<Arc<Graph>>) -> Workflow {
        Workflow {
            graph: graph.into(),
            settings: Arc::default(),
            #[cfg(feature = "yaml")]
            layered: OnceLock::new(),
            faults: None,
            journal: None,
            observers: Vec::new(),
            #[cfg(feature = "yaml")]
            pipeline: None,
            #[cfg(feature = "temporal")]
            client: None,
            plan: OnceLock::new(),
            pools: BTreeMap::new(),
        }
    }

    /// The whole graph, before targets narrow it.
    pub(crate) fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// The settings in effect.
    pub(crate) fn settings(&self) -> &Arc<Settings> {
        #[cfg(feature = "yaml")]
        if let Some(file) = &self.pipeline {
            return self.layered.get_or_init(|| Arc::new(file.under(&self.settings)));
        }
        &self.settings
    }

    /// For all but the pools, which have [`Workflow::pool`].
    pub(crate) fn settings_mut(&mut self) -> &mut Settings {
        self.plan.take();
        #[cfg(feature = "yaml")]
        self.layered.take();
        Arc::make_mut(&mut self.settings)
    }

    /// Validates the workflow without running anything.
    ///
    /// # Errors
    ///
    /// An error of kind [`Invalid`](crate::ErrorKind::Invalid) that lists every problem.
    pub fn check(&self) -> Result<(), Error> {
        self.plan().map(|_| ())
    }

    pub(crate) fn plan(&self) -> Result<&Arc<Plan>, Error> {
        let plan = self.plan.get_or_init(|| {
            let more =
                self.faults.as_ref().map(|faults| faults.problems(&self.graph)).unwrap_or_default();
            #[cfg(feature = "temporal")]
            let more = [more, self.client_problems()].concat();
            let plan = Plan::new(&self.graph, self.settings());
            let more = [more, self.journal_problems(plan.as_ref().ok())].concat();
            match plan {
                Ok(plan) if more.is_empty() => Ok(Arc::new(plan)),
                Ok(_) => Err(Error::invalid(more)),
                Err(problems) => Err(Error::invalid([problems, more].concat())),
            }
        });
        plan.as_ref().map_err(Error::clone)
    }

    /// Runs the workflow on the current tokio runtime.
    ///
    /// Dropping the future cancels the run. Its cleanups go on in the background, for as long as the
    /// runtime lives; [`drain`](crate::drain) waits for them.
    ///
    /// # Errors
    ///
    /// If the workflow is invalid, a resource cannot be made, any node fails, or the deadline
    /// passes. The error has the report of a run that began.
    ///
    /// # Panics
    ///
    /// If the run needs a timer, and the runtime was built without `enable_time`.
    pub fn run(&self) -> impl Future<Output = Result<Run, Error>> + Send + 'static + use<> {
        self.run_as(self.launch(), None)
    }

    /// The one way in which a launch of this workflow is run locally.
    pub(crate) fn run_as(
        &self,
        launch: Result<Launch, Error>,
        remote: Option<Remote>,
    ) -> impl Future<Output = Result<Run, Error>> + Send + use<> {
        let journalled = self.journal.is_some().then(|| Box::new(self.clone()));
        async move {
            if let Some(workflow) = journalled {
                return Box::pin(workflow.run_journalled(launch?, remote.as_ref())).await;
            }
            launch?.run(remote.as_ref(), &mut None).await?.report.into_result()
        }
    }

    async fn run_journalled(
        self,
        mut launch: Launch,
        remote: Option<&Remote>,
    ) -> Result<Run, Error> {
        let journal = self.open_journal(&mut launch, remote).await?;
        let finished = launch.run(remote, &mut None).await;
        journal.close().await;
        finished?.report.into_result()
    }

    /// Prepares one run.
    pub(crate) fn launch(&self) -> Result<Launch, Error> {
        let (plan, settings) = (self.plan()?, self.settings());
        let chance = random::fresh();
        Ok(Launch {
            run_id: run_id(chance),
            plan: Arc::clone(plan),
            settings: Arc::clone(settings),
            depth: 0,
            within: None,
            topology: Arc::clone(&plan.topology),
            limits: Limits {
                max_workers: settings.max_workers,
                default_threads: plan.default_threads,
                deadline: settings.deadline,
                grace: settings.grace(),
                fail_fast: settings.fail_fast,
                seed: settings.seed.unwrap_or(chance),
                ranks: plan.ranks.clone(),
                limit: settings.limit,
                budgets: self.budgets(),
                ..Limits::default()
            },
            pools: self.run_pools(),
            map: Arc::new(SharedMap::new(settings.shared.clone())),
            executor: self.with_faults(&plan.graph, Arc::new(Direct(Arc::clone(&plan.graph)))),
            observers: self.observers.clone(),
            store: None,
        })
    }

    fn with_faults(&self, graph: &Graph, inner: Arc<dyn Executor>) -> Arc<dyn Executor> {
        match &self.faults {
            Some(faults) => Arc::new(Faulty { injector: faults.injector(graph), inner }),
            None => inner,
        }
    }
}

/// Milliseconds since 1970 and 48 random bits, so that ids sort by time.
fn run_id(chance: u64) -> String {
    let millis = since_1970(SystemTime::now()).as_millis() as u64;
    format!("{millis:011x}-{:012x}", chance >> 16)
}

impl Builder {
    /// The workflow of the nodes that were added.
    pub fn build(self) -> Workflow {
        Workflow::new(self.finish())
    }
}

impl Debug for Workflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workflow")
            .field("nodes", &Vec::from_iter(self.graph.names.iter()))
            .finish_non_exhaustive()
    }
}
