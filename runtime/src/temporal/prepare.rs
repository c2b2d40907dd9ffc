//! Checks that a workflow can leave this process, and turns it into the first state of a run.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::blob::Blob;
use super::cipher::name_of;
use super::dispatcher::Dispatcher;
use super::driver::{Driver, NodeSpec, Restart, RunSpec, Snapshot, time_at};
use super::error::TemporalError;
use super::journal::RunJournal;
use super::message_faults::{KindFaults, WireFaults};
use super::route::Router;
use super::values::{ValueError, Values, lacks_serde};
use super::wire::{MAX_MESSAGE, OpRef, RunRef};
use crate::config::client::ClientConfig;
use crate::engine::{Engine, Known, Limits, PoolState, Saved};
use crate::exec::is_true;
use crate::graph::Plan;
use crate::host::local::Launch;
use crate::model::duration::since_1970;
use crate::model::name::NodeIndex;
use crate::model::policy::Storing;
use crate::model::problem::{Problem, ProblemKind};
use crate::model::random;
use crate::model::record::Origin;
use crate::model::text::quoted_list;

use crate::op::OpDef;
use crate::report::Error;
use crate::store::charged_at;
use crate::store::elements::Lists;
use crate::store::values::why_no_encoding;
use crate::workflow::Workflow;

/// Validates `workflow`, and lists what keeps it from running on Temporal. It does not connect.
///
/// # Errors
///
/// An error of the kind [`Invalid`](crate::ErrorKind::Invalid) that names each node whose output or
/// params lack serde, each that is a closure, and each with `store = false` if
/// [its settings](Workflow::client_config) have no encryption key.
pub fn check(workflow: &Workflow) -> Result<(), Error> {
    workflow.plan()?;
    check_under(workflow, &workflow.client_config()?)
}

pub(crate) fn check_under(workflow: &Workflow, config: &ClientConfig) -> Result<(), Error> {
    let plan = workflow.plan()?;
    let graph = &plan.graph;
    let refusal = |message| Problem::new(ProblemKind::Setting, message);
    let mut problems = Vec::new();
    for (node, op) in graph.ops() {
        let params =
            op.params.filter(|_| plan.params.contains_key(&node)).map(|params| params.value);
        let element = op.element.or(op.fan.map(|fan| fan.item_type));
        let output = element.filter(|element| element.codec.is_none());
        for (what, ty) in [("output", output.or(Some(op.output))), ("params", params)] {
            let Some(ty) = ty.filter(|ty| ty.codec.is_none()) else { continue };
            let (name, why) = (graph.name(node), lacks_serde(ty));
            let message =
                format!("`{name}` cannot run on Temporal, which must carry its {what}: {why}");
            problems.push(refusal(message).at(graph.node(node).place()));
        }
    }
    for (node, op) in running_ops(plan) {
        if let Some(why) = why_no_encoding(graph.node(node)).filter(|_| op.output.codec.is_some()) {
            let complaint = format!(
                "cannot run on Temporal, since its output `{}` {why}; {}",
                why.ty(),
                why.fix()
            );
            problems.push(graph.problem(node, ProblemKind::Setting, &complaint));
        }
    }
    let secret =
        graph.ids().filter(|&node| graph.node(node).options().policy.store == Storing::Never);
    problems.extend(secret.filter(|_| config.encryption_key.is_none()).map(|node| {
        let complaint = "has `store = false`, but Temporal would write its output down; give the \
                         client and the workers a key in OPWEAVE_ENCRYPTION_KEY";
        graph.problem(node, ProblemKind::Setting, complaint)
    }));
    let mut closures = graph.ids().filter(|&node| graph.node(node).op().is_none()).peekable();
    if closures.peek().is_some() {
        let names = quoted_list(closures.map(|node| graph.name(node)));
        problems
            .push(refusal(format!("a closure cannot run on Temporal; make an `#[op]` of {names}")));
    }
    let shared = &workflow.settings().shared;
    let readers: Vec<_> =
        running_ops(plan).filter(|(_, op)| op.context).map(|(node, _)| graph.name(node)).collect();
    if !shared.is_empty() && !readers.is_empty() {
        problems.push(refusal(format!(
            "the context's map does not reach workers on Temporal, so {} could not see {}; use \
             params or a resource",
            quoted_list(readers),
            quoted_list(shared.keys()),
        )));
    }
    if problems.is_empty() { Ok(()) } else { Err(Error::invalid(problems)) }
}

fn running_ops(plan: &Plan) -> impl Iterator<Item = (NodeIndex, &OpDef)> {
    plan.graph.ops().filter(|(node, _)| !plan.provided.contains_key(node))
}

/// A workflow that may run on Temporal, with the id of its run.
pub(super) struct Prepared {
    pub(super) workflow: Workflow,
    pub(super) launch: Launch,
    pub(super) journal: RunJournal,
    /// It stays until a start is known to have come through, since one that was given up may have too.
    pub(super) next_execution: u64,
    /// The distinct ops that will run, sorted.
    pub(super) ops: Vec<OpRef>,
    pub(super) faults: WireFaults,
    /// Once it has started: a moment, and how long it had run by then. Its deadline spans restarts.
    clock: Option<(Instant, Duration)>,
}

impl Prepared {
    pub(super) fn new(workflow: &Workflow, config: &ClientConfig) -> Result<Self, Error> {
        check_under(workflow, config)?;
        let mut launch = workflow.launch()?;
        let journal = RunJournal::of(workflow, &mut launch);
        let mut ops: Vec<_> = running_ops(&launch.plan).map(|(_, op)| OpRef::of(op)).collect();
        ops.sort();
        ops.dedup();
        let kind_faults = |kind| {
            let (failures, delay) = workflow
                .faults
                .as_ref()
                .map(|plan| plan.messages.of_kind(kind))
                .unwrap_or_default();
            KindFaults { failures, delay }
        };
        let [dispatch, result, ping] = ["dispatch", "result", "ping"].map(kind_faults);
        let faults = WireFaults { dispatch, result, ping, ..WireFaults::default() };
        let next_execution = random::fresh();
        Ok(Self {
            workflow: workflow.clone(),
            launch,
            journal,
            next_execution,
            ops,
            faults,
            clock: None,
        })
    }

    /// Starts the clock of the deadline, unless it is running.
    pub(super) fn has_run_for(&mut self, time: Duration) {
        self.clock.get_or_insert((Instant::now(), time));
    }

    pub(super) fn time_left(&self) -> Option<Duration> {
        let used = self.clock.map(|(moment, before)| before.saturating_add(moment.elapsed()));
        Some(self.launch.limits.deadline?.saturating_sub(used.unwrap_or_default()))
    }

    /// Names the next execution of the run.
    pub(super) fn execution(&self, config: &ClientConfig) -> RunRef {
        RunRef {
            id: self.launch.run_id.clone(),
            execution: self.next_execution,
            store: config.active_store(),
            patience: config.startup_timeout,
            key: config.encryption_key.as_ref().map(name_of),
        }
    }

    /// The first state of an execution. Large params and provided outputs go to the store.
    pub(super) async fn snapshot(
        &self,
        config: &ClientConfig,
        run: RunRef,
        values: &Values,
        router: Router,
        mut restart: Restart,
    ) -> Result<Snapshot, TemporalError> {
        let Launch { plan, topology, limits, .. } = &self.launch;
        if !restart.forgotten.is_empty() {
            let names = quoted_list(restart.forgotten.iter().map(|&node| plan.graph.name(node)));
            tracing::warn!(
                "the restart repeats the finished work of {names}, which was over what may pass \
                 through Temporal; set a `store` to keep it"
            );
        }
        let faults = self.workflow.faults.as_ref().map(|faults| faults.injector(&plan.graph));
        let pools = self.pools(run.execution).await?;
        let spec = RunSpec {
            run,
            has_journal: self.launch.store.is_some(),
            prefix: config.queue_prefix.clone(),
            ops: self.ops.clone(),
            nodes: self.nodes(values, config, &mut restart.saved).await?,
            faults: faults.unwrap_or_default(),
            store_threshold: config.store_threshold,
            grace: limits.grace,
            request_timeout: config.request_timeout,
            heartbeat_timeout: config.heartbeat_timeout,
            ping_timeout: config.ping_timeout,
            max_history_events: config.max_history_events,
            show_route: config.show_route,
        };
        for (account, budget) in limits.budgets.iter().zip(&restart.budgets) {
            account.recall(budget.spent);
        }
        // The workers' slots limit blocking ops, not this machine's cores.
        let limits = Limits {
            default_threads: usize::MAX,
            stored: true,
            host_times_attempts: true,
            // What is under way has to fit into the state that moves to a fresh history.
            widening: 0,
            deadline: self.time_left(),
            ..limits.clone()
        };

        let engine = Engine::new(
            Arc::clone(topology),
            limits,
            pools,
            restart.saved,
            time_at(Duration::ZERO),
        );
        let dispatcher = Dispatcher::new(router, self.faults.clone(), config.startup_timeout);
        Snapshot::of(&mut Driver::new(spec, engine, dispatcher, restart.tries)).map_err(|size| {
            let why = format!(
                "its graph, params and provided outputs take {size} bytes, over the {MAX_MESSAGE} \
                 that may pass through Temporal; set a `store`, or use `each` in place of many nodes"
            );
            TemporalError::failed("start the run", why)
        })
    }

    /// With what the journal knows of their rates and pauses.
    async fn pools(&self, execution: u64) -> Result<Vec<PoolState>, TemporalError> {
        let mut pools = Vec::new();
        for (name, limits) in &self.workflow.settings().pools {
            let mut pool = PoolState::new(limits.clone());
            if let Some(store) = &self.launch.store {
                let taken = store.take_charges(name, execution).await;
                let (_, recent) = taken.map_err(|error| {
                    TemporalError::failed("start the run", format!("{error:#}"))
                })?;
                let recent =
                    charged_at(recent, since_1970(SystemTime::now()), time_at(Duration::ZERO));
                recent.for_each(|(then, charge)| pool.recall(then, &charge));
            }
            pools.push(pool);
        }
        Ok(pools)
    }

    /// Also adds the provided outputs to `saved`.
    async fn nodes(
        &self,
        values: &Values,
        config: &ClientConfig,
        saved: &mut Saved<Blob>,
    ) -> Result<Vec<NodeSpec>, TemporalError> {
        let (plan, pools) = (&self.launch.plan, &self.workflow.settings().pools);
        let (mut nodes, threshold) = (Vec::new(), config.store_threshold);
        for (node, op) in plan.graph.ops() {
            let name = plan.graph.name(node);
            let failed = |why: ValueError| {
                TemporalError::failed("start the run", format!("{:#}", why.failure.0))
            };
            let mut params = None;
            if let Some((value, ty)) = plan.params.get(&node).zip(op.params) {
                let what = format!("the params of `{name}`");
                params = Some(
                    values
                        .write(value.clone(), ty.value, threshold, &what)
                        .await
                        .map_err(failed)?,
                );
            }
            if let Some(value) = plan.provided.get(&node) {
                let what = format!("the provided output of `{name}`");
                let blob = values
                    .write(value.clone(), op.output, threshold, &what)
                    .await
                    .map_err(failed)?;
                saved.nodes.insert(node, Known::new(Some(blob), is_true(value), Origin::Provided));
            }
            let own_pools = &plan.topology.rules(node).policy.pool;
            let is_rationed = own_pools.iter().any(|pool| pools[pool].memory().is_some());
            // A failure is not encrypted, and so would give its element away.
            let mut lists =
                Lists::of(plan, node).0.into_iter().filter(|_| config.encryption_key.is_none());
            nodes.push(NodeSpec {
                shown: lists.find(|(_, list)| list.is_finest).map(|(slot, _)| slot),
                name: name.to_owned(),
                op: self.ops.binary_search(&OpRef::of(op)).unwrap_or(0) as u32,
                params,
                // An op that takes the context can pause its pools.
                is_punctual: is_rationed || (op.context && !own_pools.is_empty()),
                is_rationed,
            });
        }
        Ok(nodes)
    }
}
