//! Checks a run from outside: what it starts, and how it ends.

use std::collections::{BTreeMap, BTreeSet};

use super::scenario::{Scenario, Val};
use super::serial::{self, Expected};
use crate::engine::{Account, Ended, TaskId};
use crate::model::name::NodeIndex;
use crate::model::pool::Key;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::Class;

/// What has come up, so that a change to the generator cannot quietly leave something out.
#[derive(Default)]
pub(super) struct Coverage(BTreeSet<&'static str>);

impl Coverage {
    pub(super) fn saw(&mut self, what: &'static str) {
        self.0.insert(what);
    }

    pub(super) fn assert_all_were_seen(&self) {
        let all = "abandoned, budget, buffered, cancel, crash, deadline, full window, gather, join, kept for a resume, \
                   packed, parked, partial leases, restart, reused item, short batch, split, stopped, store failed, throttled, timeout";
        assert_eq!(Vec::from_iter(self.0.iter().copied()).join(", "), all);
    }
}

/// An attempt that holds its slots.
pub(super) struct Holder {
    pub(super) node: NodeIndex,
    pub(super) key: Key,
}

pub(super) struct Referee<'a> {
    scenario: &'a Scenario,
    pub(super) expected: Vec<Expected>,
    pub(super) holders: BTreeMap<TaskId, Holder>,
    /// Per pool, each start with its tokens.
    starts: Vec<Vec<(Time, f64)>>,
    paused_until: BTreeMap<(usize, Key), Time>,
    /// Per lease: whether it has been released.
    leases: BTreeMap<(NodeIndex, u64), bool>,
    /// The items that have succeeded in this run.
    done: BTreeSet<(NodeIndex, u64)>,
    pub(super) is_stopped: bool,
    /// A cleanup has run out of time, so a lease may stay taken.
    pub(super) may_leak: bool,
    /// An attempt was abandoned, so a node may fail that need not have.
    pub(super) may_fail: bool,
    /// The streams that nothing has needed to the end.
    pub(super) stopped: BTreeSet<NodeIndex>,
}

impl<'a> Referee<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Referee<'a> {
        let (holders, paused_until, leases, done, is_stopped, may_leak, may_fail, stopped) =
            Default::default();
        let (expected, starts) =
            (serial::evaluate(scenario), vec![Vec::new(); scenario.pools.len()]);
        Referee {
            scenario,
            expected,
            holders,
            starts,
            paused_until,
            leases,
            done,
            is_stopped,
            may_leak,
            may_fail,
            stopped,
        }
    }

    pub(super) fn takes_slots(&mut self, id: TaskId, holder: Holder) {
        let Scenario { topology, limits, pools, .. } = self.scenario;
        let (node, key, rules) = (holder.node, holder.key, topology.rules(holder.node));
        self.holders.insert(id, holder);
        let count = |counts: &dyn Fn(&Holder) -> bool| {
            self.holders.values().filter(|it| counts(it)).count()
        };
        let blocking = count(&|it| topology.rules(it.node).class == Class::Blocking);
        assert!(
            limits
                .max_workers
                .map_or(blocking <= limits.default_threads, |most| self.holders.len() <= most)
        );
        assert!(count(&|it| it.node == node) <= rules.concurrency, "over its concurrency");
        for pool in &rules.pools {
            let is_in = |it: &Holder| topology.rules(it.node).pools.contains(pool);
            assert!(
                count(&is_in) <= pools[*pool].size.unwrap_or(usize::MAX),
                "a pool is over its size"
            );
            let has_limit = key != Key::NONE && pools[*pool].per_key.is_some();
            assert!(
                !has_limit || count(&|it| is_in(it) && it.key == key) == 1,
                "a key is over its size"
            );
        }
    }

    pub(super) fn starts(&mut self, now: Time, node: NodeIndex, key: Key, tokens: f64) {
        let rules = self.scenario.topology.rules(node);
        assert!(!self.is_stopped || rules.policy.always, "only cleanups start after a stop");
        for &pool in &rules.pools {
            for key in [Key::NONE, key] {
                assert!(
                    self.paused_until.get(&(pool, key)).is_none_or(|&until| until <= now),
                    "a start in a pause"
                );
            }
            self.starts[pool].push((now, tokens));
            let within = |per| self.starts[pool].iter().filter(move |(at, _)| at.after(per) > now);
            let limits = &self.scenario.pools[pool];
            assert!(
                limits.rate.is_none_or(|rate| within(rate.per).count() <= rate.starts),
                "over a rate"
            );
            for rate in &limits.rates {
                assert!(
                    within(rate.per).map(|it| it.1).sum::<f64>() <= rate.limit,
                    "over a rate of tokens"
                );
            }
        }
        for budget in self.scenario.limits.budgets.iter().map(Account::budget) {
            assert!(
                self.starts[budget.pool].iter().map(|it| it.1).sum::<f64>() <= budget.limit,
                "over the budget"
            );
        }
    }

    pub(super) fn throttled(&mut self, node: NodeIndex, key: Key, until: Time) {
        let pools = &self.scenario.topology.rules(node).pools;
        self.paused_until.extend(pools.iter().map(|&pool| ((pool, key), until)));
    }

    pub(super) fn succeeded(&mut self, node: NodeIndex, item: u64) {
        assert!(self.done.insert((node, item)), "an item has succeeded twice");
    }

    pub(super) fn has_made(&mut self, node: NodeIndex, values: impl IntoIterator<Item = u64>) {
        if self.scenario.topology.rules(node).lease {
            self.leases.extend(values.into_iter().map(|value| ((node, value), false)));
        }
    }

    /// An attempt of `user` has these values of `dep`, at its start or its end.
    pub(super) fn uses(&mut self, user: NodeIndex, dep: NodeIndex, values: &[u64], starts: bool) {
        let is_cleanup = self.scenario.topology.rules(user).policy.always;
        for value in values {
            if let Some(is_released) =
                self.leases.get_mut(&(dep, *value)).filter(|_| starts || !is_cleanup)
            {
                assert!(
                    !*is_released,
                    "node {} has a lease of {} that was released",
                    user.0, dep.0
                );
                *is_released = is_cleanup;
            }
        }
    }

    /// A stream that fails or is stopped takes its readers along, at a moment that depends on timing. So
    /// what they and their dependants give is certain only if nothing fails.
    fn is_certain(&self, node: NodeIndex) -> bool {
        let Scenario { topology, ops, .. } = self.scenario;
        let ancestors = topology.deps.reached_from([node]);
        let is_early = |node: &NodeIndex| ops[node.index()].takes.is_some();
        let is_fine = |node: &NodeIndex| self.expected[node.index()].state == NodeState::Succeeded;
        !ancestors.iter().any(is_early) || ancestors.iter().all(is_fine)
    }

    pub(super) fn ended(
        &mut self,
        ended: &Ended<Val>,
        outputs: &BTreeMap<NodeIndex, Val>,
        coverage: &mut Coverage,
    ) {
        let topology = &self.scenario.topology;
        assert!(self.holders.is_empty());
        let leaked = Vec::from_iter(self.leases.iter().filter(|(_, is_released)| !**is_released));
        assert!(self.may_leak || leaked.is_empty(), "leases were not released: {leaked:?}");
        coverage.0.extend(ended.stopped_by.and_then(|stop| match stop {
            Stop::BudgetSpent => Some("budget"),
            Stop::Store => Some("store failed"),
            Stop::Deadline => Some("deadline"),
            Stop::Cancel => Some("cancel"),
            Stop::FailFast => None,
        }));
        let is_undisturbed = ended.stopped_by.is_none() && !self.may_fail;
        let all_succeed = self.expected.iter().all(|it| it.state.is_ok());
        for node in
            NodeIndex::all(topology.len()).filter(|&node| !topology.rules(node).policy.always)
        {
            let (state, expected) =
                (ended.records[node.index()].state, &self.expected[node.index()]);
            assert_eq!(state == NodeState::Succeeded, !ended.whys.contains_key(&node));
            if state == NodeState::Stopped {
                coverage.saw("stopped");
                self.stopped.insert(node);
            } else if self.stopped.contains(&node) && ended.records[node.index()].attempts == 0 {
                continue;
            }
            if let Some(counts) = ended.items.get(&node) {
                let accounted = counts.succeeded + counts.failed + counts.carried;
                assert!(
                    accounted <= counts.total
                        && (state != NodeState::Succeeded || accounted == counts.total)
                );
            }
            if is_undisturbed && (all_succeed || !topology.flows.has_streams()) {
                let is_unneeded = state == NodeState::Stopped && !topology.kept[node.index()];
                assert!(
                    state == expected.state || is_unneeded,
                    "node {} is {state}, not {}",
                    node.0,
                    expected.state
                );
            }
            if state == NodeState::Succeeded && is_undisturbed && self.is_certain(node) {
                assert_eq!(expected.state, state, "node {} is falsely green", node.0);
                let output = ended.outputs.get(&node).or(outputs.get(&node));
                assert!(output.is_some() || !topology.kept[node.index()]);
                assert!(
                    output.is_none() || output == expected.output.as_ref(),
                    "node {} gives {output:?}",
                    node.0
                );
                let counts = ended.items.get(&node).map(|it| [it.succeeded, it.failed, it.carried]);
                assert!(
                    counts.is_none() || counts == expected.items,
                    "node {} counts {counts:?}",
                    node.0
                );
            }
        }
    }
}
