//! Checks each command of the scheduler against the rules, from the outside.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::scenario::Scenario;
use crate::engine::pools::PATIENCE;
use crate::engine::{Command, Opened, Outcome, Scheduler, Task, Verdict};
use crate::model::event::Wait;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::Class;

/// A node or an item.
type Unit = (NodeIndex, Option<usize>);

/// What the referee has seen of one run.
#[derive(Default)]
struct Run {
    max_workers: Option<usize>,
    /// The strongest reason to stop, and when cleanup began to be hurried.
    stop: Option<Stop>,
    hurried_at: Option<Time>,
    ready: BTreeSet<NodeIndex>,
    settled: BTreeMap<NodeIndex, NodeState>,
    released: BTreeSet<NodeIndex>,
    /// What may start: from when, and as which attempt.
    startable: BTreeMap<Unit, (Time, u32)>,
    /// Attempts that hold slots, with their start and the time of their interrupt.
    holding: Vec<(Task, Time, Option<Time>)>,
    failed_items: BTreeMap<NodeIndex, usize>,
    doomed: BTreeSet<NodeIndex>,
    first_start: BTreeMap<NodeIndex, Time>,
}

pub(super) struct Referee<'a> {
    scenario: &'a Scenario,
    runs: Vec<Run>,
    /// Per pool.
    starts: Vec<Vec<Time>>,
    /// Per run and lane: how many other attempts have used its pools since it had work and a worker.
    passed: BTreeMap<(usize, usize), usize>,
}

impl Run {
    fn is_barred(&self, scenario: &Scenario, node: NodeIndex) -> bool {
        self.stop.is_some_and(|stop| {
            stop == Stop::Dropped || !scenario.topology.rules(node).policy.always
        })
    }

    fn has_worker(&self, scenario: &Scenario, node: NodeIndex) -> bool {
        let blocks = |node| scenario.topology.lane(node).class == Class::Blocking;
        match self.max_workers {
            Some(workers) => self.holding.len() < workers,
            None => {
                !blocks(node)
                    || self.holding.iter().filter(|held| blocks(held.0.node)).count()
                        < scenario.limits.default_threads
            }
        }
    }

    /// When an attempt that started at `started` must be interrupted.
    fn limit(&self, scenario: &Scenario, node: NodeIndex, started: Time) -> Option<Time> {
        let grace = |hurried: Time| {
            hurried.max(self.first_start[&node]).after(scenario.limits.grace).max(started)
        };
        let timeout = scenario.topology.rules(node).policy.timeout;
        timeout.map(|limit| started.after(limit)).or(self.hurried_at.map(grace))
    }

    /// Whether only workers and pools could keep `unit` from starting.
    fn may_start(&self, scenario: &Scenario, now: Time, unit: Unit) -> bool {
        let (node, item) = unit;
        let own = || self.holding.iter().filter(|held| held.0.node == node);
        self.startable.get(&unit).is_some_and(|&(from, _)| from <= now)
            && !self.is_barred(scenario, node)
            && !self.doomed.contains(&node)
            && !self.settled.contains_key(&node)
            && own().all(|held| held.0.item != item)
            && own().count() < scenario.topology.rules(node).fan_out.unwrap_or(1)
    }
}

impl Referee<'_> {
    pub(super) fn new(scenario: &Scenario) -> Referee<'_> {
        let run = |_| Run { max_workers: scenario.limits.max_workers, ..Run::default() };
        let (runs, starts) =
            ((0..scenario.runs).map(run).collect(), vec![Vec::new(); scenario.pools.len()]);
        Referee { scenario, runs, starts, passed: BTreeMap::new() }
    }

    pub(super) fn came_back(&mut self, run: usize, task: Task) {
        self.runs[run].holding.retain(|held| held.0.id != task.id);
    }

    pub(super) fn opened(&mut self, now: Time, run: usize, node: NodeIndex) {
        self.runs[run].startable.insert((node, None), (now, 1));
    }

    pub(super) fn resized(&mut self, run: usize, workers: usize) {
        self.runs[run].max_workers = Some(workers);
    }

    pub(super) fn stopped(&mut self, now: Time, run: usize, reason: Stop) {
        let run = &mut self.runs[run];
        run.stop = run.stop.max(Some(reason));
        if reason != Stop::FailFast {
            run.hurried_at = Some(run.hurried_at.map_or(now, |earlier| earlier.min(now)));
        }
    }

    fn notice_deadline(&mut self, now: Time) {
        let deadline = self.scenario.limits.deadline.map(Time::from_epoch);
        if let Some(deadline) = deadline.filter(|&deadline| deadline <= now) {
            (0..self.runs.len()).for_each(|run| self.stopped(deadline, run, Stop::Deadline));
        }
    }

    fn pools_have_room(&self, now: Time, node: NodeIndex) -> bool {
        let pools_of = |node| &self.scenario.topology.lane(node).pools;
        pools_of(node).iter().all(|&pool| {
            let limits = self.scenario.pools[pool];
            let holders = self
                .runs
                .iter()
                .flat_map(|run| &run.holding)
                .filter(|held| pools_of(held.0.node).contains(&pool));
            let recent = |per| {
                self.starts[pool].iter().rev().take_while(|start| start.after(per) > now).count()
            };
            limits.size.is_none_or(|size| holders.count() < size)
                && limits.rate.is_none_or(|rate| recent(rate.per) < rate.starts)
        })
    }

    pub(super) fn check(&mut self, now: Time, at: usize, command: Command) {
        self.notice_deadline(now);
        let (scenario, run) = (self.scenario, &mut self.runs[at]);
        let topology = &scenario.topology;
        match command {
            Command::Ready(node) => {
                assert!(run.ready.insert(node), "{node:?} is ready twice");
                assert!(
                    topology.deps.of(node).iter().all(|edge| run.settled.contains_key(&edge.node)),
                    "{node:?} is ready early"
                );
                assert_eq!(
                    scenario.obstacle(node, |dep| run.settled[&dep]),
                    None,
                    "{node:?} must not run"
                );
                let rules = topology.rules(node);
                if rules.fan_out.is_none() && !rules.provided && !scenario.limits.stored {
                    run.startable.insert((node, None), (now, 1));
                }
            }
            Command::FannedOut(node, _) => {
                let Opened::Items { total, reused, carried } = scenario.opened(node) else {
                    panic!("{node:?} is no fan-out")
                };
                let own =
                    (0..total).filter(|item| !reused.contains(item) && !carried.contains(item));
                run.startable.extend(own.map(|item| ((node, Some(item)), (now, 1))));
            }
            Command::Started { task, .. } => self.check_start(now, at, task),
            Command::Interrupt(id) => {
                if let Some(held) = run.holding.iter_mut().find(|held| held.0.id == id) {
                    assert_eq!(held.2.replace(now), None, "interrupted twice");
                }
            }
            Command::Ended { task, verdict, took, retry_in } => {
                self.check_ended(now, at, task, verdict, took, retry_in)
            }
            Command::Abandoned(task) => {
                let held = run
                    .holding
                    .iter()
                    .find(|held| held.0 == task)
                    .expect("only a holder is abandoned");
                assert_eq!(
                    held.2.map(|at| at.after(scenario.limits.grace)),
                    Some(now),
                    "abandoned at the wrong time"
                );
                if run.startable.remove(&(task.node, task.item)).is_some() {
                    self.item_failed(now, at, task);
                }
                self.came_back(at, task);
            }
            Command::Settled(node, state) => self.check_settled(now, at, node, state),
            Command::Open(_) | Command::Close(_) => {}
        }
    }

    pub(super) fn check_release(&mut self, at: usize, node: NodeIndex) {
        let (topology, run) = (&self.scenario.topology, &mut self.runs[at]);
        assert!(
            !topology.kept[node.index()] && run.released.insert(node),
            "{node:?} must not be released"
        );
        let mut readers = topology.dependants.of(node).iter().filter(|edge| edge.kind.reads());
        assert!(
            readers.all(|edge| run.settled.contains_key(&edge.node)),
            "{node:?} is released early"
        );
    }

    fn check_start(&mut self, now: Time, at: usize, task: Task) {
        let (scenario, unit) = (self.scenario, (task.node, task.item));
        assert!(self.pools_have_room(now, task.node), "{task:?} exceeds a pool or a rate");
        let run = &mut self.runs[at];
        assert!(run.has_worker(scenario, task.node), "{task:?} exceeds the workers");
        assert!(run.may_start(scenario, now, unit), "{task:?} must not start");
        assert_eq!(run.startable.remove(&unit).map(|(_, number)| number), Some(task.number));
        run.holding.push((task, now, None));
        run.first_start.entry(task.node).or_insert(now);

        let (own, pools) =
            (scenario.topology.rules(task.node).lane, &scenario.topology.lane(task.node).pools);
        pools.iter().for_each(|&pool| self.starts[pool].push(now));
        self.passed.remove(&(at, own));
        // Each older claim may go first, and a few younger ones. Slots beyond the one that is kept
        // back stay in use, so only pools of one slot can show starvation.
        let bound = PATIENCE as usize + 2 * scenario.runs * scenario.topology.lanes.len();
        for (&(_, lane), passed) in &mut self.passed {
            let shares =
                |pool: &usize| pools.contains(pool) && scenario.pools[*pool].size == Some(1);
            *passed += usize::from(scenario.topology.lanes[lane].pools.iter().any(shares));
            assert!(*passed <= bound, "lane {lane} starves");
        }
    }

    fn check_ended(
        &mut self,
        now: Time,
        at: usize,
        task: Task,
        verdict: Verdict,
        took: Duration,
        retry_in: Option<Duration>,
    ) {
        let (scenario, run) = (self.scenario, &mut self.runs[at]);
        let policy = &scenario.topology.rules(task.node).policy;
        let script = scenario.attempt(task.node, task.item, task.number);
        let (may_retry, floor) = match (verdict, script.outcome) {
            (Verdict::Succeeded, Outcome::Succeeded { .. }) => (false, Duration::ZERO),
            (Verdict::Failed, Outcome::Failed { retry, floor }) => (retry, floor),
            (Verdict::TimedOut(_), _) => {
                let started = Time::from_epoch(now.since(Time::default()) - took);

                assert_eq!(
                    run.limit(scenario, task.node, started),
                    Some(now),
                    "timed out at the wrong time"
                );
                (true, Duration::ZERO)
            }
            (Verdict::Cancelled, _) => {
                assert!(
                    run.is_barred(scenario, task.node) || scenario.limits.fail_fast,
                    "{task:?} must not be cancelled"
                );
                (false, Duration::ZERO)
            }
            wrong => panic!("{task:?} ends as {wrong:?}"),
        };
        let Some(wait) = retry_in else {
            if !matches!(verdict, Verdict::Succeeded | Verdict::Cancelled) {
                self.item_failed(now, at, task);
            }
            return;
        };
        assert!(may_retry && task.number <= policy.retries, "{task:?} must not be retried");
        let full = (policy.min_backoff * 2u32.pow(task.number - 1))
            .min(policy.max_backoff.unwrap_or(Duration::MAX));
        assert!(
            (full.mul_f64(1.0 - policy.jitter).max(floor)..=full.max(floor)).contains(&wait),
            "wrong backoff {wait:?}"
        );
        run.startable.insert((task.node, task.item), (now.after(wait), task.number + 1));
    }

    fn item_failed(&mut self, now: Time, at: usize, task: Task) {
        let Opened::Items { total, .. } = self.scenario.opened(task.node) else { return };
        let run = &mut self.runs[at];
        let failed = run.failed_items.entry(task.node).or_default();
        *failed += 1;
        // An async item that timed out counts once it has let go, a moment later.
        let lingers = self.scenario.topology.lane(task.node).class == Class::Async
            && run.holding.iter().any(|held| held.0 == task);
        if *failed > self.scenario.allowed_failures(task.node, total) && !lingers {
            run.doomed.insert(task.node);
            if self.scenario.limits.fail_fast {
                self.stopped(now, at, Stop::FailFast);
            }
        }
    }

    fn check_settled(&mut self, now: Time, at: usize, node: NodeIndex, state: NodeState) {
        let (scenario, run) = (self.scenario, &mut self.runs[at]);
        let barred = run.is_barred(scenario, node)
            || (scenario.limits.fail_fast && !scenario.topology.rules(node).policy.always);
        let hurried = run.hurried_at.is_some() && run.ready.contains(&node);
        match scenario.obstacle(node, |dep| run.settled[&dep]) {
            Some(expected) => assert_eq!(state, expected, "{node:?}"),
            None if state == NodeState::Cancelled => {
                assert!(barred, "{node:?} must not be cancelled")
            }
            None if hurried && state == NodeState::Failed => {}
            None => assert_eq!(state, scenario.own_state(node), "{node:?}"),
        }
        assert_eq!(run.settled.insert(node, state), None, "{node:?} settles twice");
        if state == NodeState::Failed && scenario.limits.fail_fast {
            self.stopped(now, at, Stop::FailFast);
        }
    }

    /// Time is about to pass, so nothing that could happen now may be left.
    pub(super) fn check_idle(&mut self, now: Time) {
        self.notice_deadline(now);
        let (scenario, topology) = (self.scenario, &self.scenario.topology);
        let mut waiting = BTreeSet::new();
        let mut could_start = Vec::new();
        for (at, run) in self.runs.iter().enumerate() {
            // Whether these have given up is not to be seen from the outside.
            let is_unclear = |node: NodeIndex| {
                run.failed_items.contains_key(&node)
                    || run.stop.is_some()
                    || scenario.limits.fail_fast
            };
            for &unit in run.startable.keys().filter(|unit| !is_unclear(unit.0)) {
                if run.may_start(scenario, now, unit) && run.has_worker(scenario, unit.0) {
                    waiting.insert((at, topology.rules(unit.0).lane));
                    could_start.extend(self.pools_have_room(now, unit.0).then_some(unit));
                }
            }
            for node in NodeIndex::all(topology.len()) {
                let mut deps = topology.deps.of(node).iter();
                let is_decided = run.ready.contains(&node) || run.settled.contains_key(&node);
                assert!(
                    is_decided || deps.any(|edge| !run.settled.contains_key(&edge.node)),
                    "{node:?} is forgotten"
                );
                let mut readers =
                    topology.dependants.of(node).iter().filter(|edge| edge.kind.reads());
                let is_needed = !run.settled.contains_key(&node)
                    || readers.any(|edge| !run.settled.contains_key(&edge.node));
                assert!(
                    is_needed || topology.kept[node.index()] || run.released.contains(&node),
                    "{node:?} is not released"
                );
            }
            for &(task, started, interrupted) in &run.holding {
                let limit = run.limit(scenario, task.node, started);
                let is_due =
                    run.is_barred(scenario, task.node) || limit.is_some_and(|limit| limit <= now);
                assert!(interrupted.is_some() || !is_due, "{task:?} is not interrupted");
            }
        }
        // A slot may be kept back only for a node that needs several pools, or waits for a worker too.
        let lacks_worker = |run: &Run| {
            run.ready.iter().any(|&node| {
                !topology.lane(node).pools.is_empty() && !run.has_worker(scenario, node)
            })
        };
        let keeps_back = topology.lanes.iter().any(|lane| lane.pools.len() > 1)
            || self.runs.iter().any(lacks_worker);
        could_start.retain(|unit| !keeps_back || topology.lane(unit.0).pools.is_empty());
        assert_eq!(could_start, [], "these have their slots free, and wait");
        self.passed.retain(|lane, _| waiting.contains(lane));
        // With a limit on workers a lane may have to give up its place in line.
        let is_steady = |&(at, lane): &(usize, usize)| {
            self.runs[at].max_workers.is_none() && topology.lanes[lane].class == Class::Async
        };
        for lane in waiting.into_iter().filter(is_steady) {
            self.passed.entry(lane).or_default();
        }
    }

    pub(super) fn check_end(&self, schedulers: &[Scheduler]) {
        for (run, scheduler) in self.runs.iter().zip(schedulers) {
            assert!(run.holding.is_empty(), "the run is done while attempts hold slots");
            let recorded: Vec<NodeState> =
                scheduler.records().iter().map(|record| record.state).collect();
            assert_eq!(recorded, Vec::from_iter(run.settled.values().copied()));
            for (node, counts) in scheduler
                .item_counts()
                .filter(|(node, _)| run.settled[node] == NodeState::Succeeded)
            {
                assert_eq!(
                    counts.succeeded + counts.failed + counts.carried,
                    counts.total,
                    "{node:?} lost an item"
                );
            }
        }
    }
}

/// The cases that the simulation must have met.
pub(super) const LABELS: [&str; 11] = [
    "succeeded",
    "failed",
    "skipped",
    "upstream_failed",
    "cancelled",
    "abandoned",
    "timeout",
    "retry",
    "pool",
    "rate",
    "fan-out",
];

pub(super) fn label(command: Command) -> &'static str {
    match command {
        Command::Settled(_, state) => state.as_str(),
        Command::Abandoned(_) => "abandoned",
        Command::Ended { verdict: Verdict::TimedOut(_), .. } => "timeout",
        Command::Ended { retry_in: Some(_), .. } => "retry",
        Command::Started { waited_for: Wait::Pool, .. } => "pool",
        Command::Started { waited_for: Wait::RateLimit, .. } => "rate",
        Command::FannedOut(..) => "fan-out",
        _ => "other",
    }
}
