//! Random workloads, and a serial model of how they end.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::{Limits, Opened, Outcome};
use crate::model::name::NodeIndex;
use crate::model::policy::{Policy, PoolLimits, Rate, Tolerance};
use crate::model::random::mix;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::{Class, Edge, EdgeKind, Edges, Lane, Rules, Topology};

pub(super) struct Dice(u64);

impl Dice {
    pub(super) fn new(seed: u64) -> Dice {
        Dice(seed)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = mix(self.0, [1]);
        (self.0 % bound as u64) as usize
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn millis(&mut self, choices: &[u64]) -> Duration {
        Duration::from_millis(self.pick(choices))
    }
}

/// What one attempt does if it is left alone.
pub(super) struct Try {
    pub(super) takes: Duration,
    pub(super) outcome: Outcome,
}

pub(super) struct Scenario {
    seed: u64,
    crowded: bool,
    pub(super) topology: Arc<Topology>,
    pub(super) limits: Limits,
    pub(super) pools: Vec<PoolLimits>,
    pub(super) runs: usize,
    pub(super) cancels: Vec<(Time, usize, Stop)>,
    pub(super) resize: Option<(Time, usize)>,
}

// Attempts take an even number of milliseconds, and timeouts, with or without the grace, an odd
// one. So whether an attempt is in time never hangs on a tie, and the model can tell.
const GRACE: Duration = Duration::from_millis(20);

fn policy(dice: &mut Dice, fans_out: bool) -> Policy {
    let tolerances = [Tolerance::Count(1), Tolerance::Percent(50.0), Tolerance::Count(usize::MAX)];
    Policy {
        retries: dice.pick(&[0, 0, 1, 3, u32::MAX]),
        min_backoff: dice.millis(&[0, 1, 4, 30]),
        max_backoff: dice.pick(&[None, Some(Duration::from_millis(6)), Some(Duration::MAX)]),
        jitter: dice.pick(&[0.0, 0.0, 0.5]),
        timeout: dice.pick(&[None, None, Some(Duration::from_millis(7)), Some(Duration::MAX)]),
        max_failed_items: (fans_out && dice.one_in(2)).then(|| dice.pick(&tolerances)),
        always: dice.one_in(5),
        ..Policy::DEFAULT
    }
}

impl Scenario {
    pub(super) fn new(seed: u64) -> Scenario {
        let dice = &mut Dice::new(seed);
        let pool = |dice: &mut Dice| {
            let rate = dice
                .one_in(3)
                .then(|| Rate { starts: 1 + dice.below(3), per: dice.millis(&[3, 10]) });
            PoolLimits { size: (rate.is_none() || dice.one_in(2)).then(|| 1 + dice.below(3)), rate }
        };
        // Long lists that compete for two single slots, where a node that needs both could starve.
        let crowded = dice.one_in(50);
        let pools: Vec<PoolLimits> = match crowded {
            true => vec![PoolLimits { size: Some(1), rate: None }; 2],
            false => (0..dice.below(4)).map(|_| pool(dice)).collect(),
        };
        let count = 1 + dice.below(12);
        let (mut deps, mut rules, mut lanes) = (Edges::default(), Vec::new(), Vec::new());
        for node in 0..count {
            use EdgeKind::*;
            deps.push_node();
            for _ in 0..dice.below(if crowded { 2 } else { 4 }).min(node) {
                let kind = dice.pick(&[
                    Order, Order, Value, Value, Value, Each, Optional, Outcome, When, Unless,
                ]);
                deps.push(Edge { node: NodeIndex::at(dice.below(node)), kind });
            }
            let lane = Lane {
                class: dice.pick(&[Class::Async, Class::Async, Class::Blocking]),
                pools: (0..pools.len()).filter(|_| dice.one_in(2)).collect(),
            };
            if !lanes.contains(&lane) {
                lanes.push(lane.clone());
            }
            let fan_out = dice.one_in(if crowded { 2 } else { 4 }).then(|| 1 + dice.below(4));
            let lane = lanes.iter().position(|known| *known == lane).unwrap();
            rules.push(Rules {
                policy: policy(dice, fan_out.is_some()),
                lane,
                fan_out,
                provided: dice.one_in(25),
            });
        }
        let topology = Topology {
            dependants: deps.reversed(),
            deps: Arc::new(deps),
            rules_of: (0..count as u32).collect(),
            kept: (0..count).map(|_| dice.one_in(4)).collect(),
            rules,
            lanes,
        };
        let limits = Limits {
            max_workers: dice.one_in(2).then(|| 1 + dice.below(4)),
            default_threads: 1 + dice.below(3),
            deadline: dice.one_in(8).then(|| dice.millis(&[0, 5, 25, 60])),
            grace: GRACE,
            fail_fast: dice.one_in(8),
            seed,
            stored: dice.one_in(4),
            ranks: dice.one_in(2).then(|| topology.ranks(|_| Duration::ZERO)),
        };
        let runs = dice.pick(&[1, 1, 2, 3]);
        let moment =
            |dice: &mut Dice| Time::from_epoch(Duration::from_millis(dice.below(40) as u64));
        let cancels = (0..dice.pick(&[0, 0, 0, 1, 2]))
            .map(|_| {
                (
                    moment(dice),
                    dice.below(runs),
                    dice.pick(&[Stop::Cancel, Stop::Cancel, Stop::Dropped]),
                )
            })
            .collect();
        let resize = dice.one_in(8).then(|| (moment(dice), 1 + dice.below(4)));
        Scenario {
            seed,
            crowded,
            topology: Arc::new(topology),
            limits,
            pools,
            runs,
            cancels,
            resize,
        }
    }

    /// Takes away the pools and the store, and makes two nodes in three plain.
    pub(super) fn simplify(&mut self) {
        let topology = Arc::make_mut(&mut self.topology);
        topology.lanes.iter_mut().for_each(|lane| lane.pools.clear());
        topology.lanes.push(Lane { class: Class::Async, pools: Vec::new() });
        for (_, rules) in topology.rules.iter_mut().enumerate().filter(|(at, _)| at % 3 != 2) {
            (rules.lane, rules.fan_out) = (topology.lanes.len() - 1, None);
            (rules.policy.timeout, rules.policy.always) = (None, false);
        }
        (self.pools, self.limits.stored) = (Vec::new(), false);
    }

    fn dice(&self, node: NodeIndex, parts: [u64; 2]) -> Dice {
        Dice::new(mix(mix(self.seed, [node.0.into()]), parts))
    }

    fn truth(&self, node: NodeIndex) -> bool {
        self.topology.rules(node).fan_out.is_none() && self.dice(node, [0, 0]).one_in(2)
    }

    /// The same whenever it is asked. From the sixth attempt on everything succeeds at once.
    pub(super) fn attempt(&self, node: NodeIndex, item: Option<usize>, number: u32) -> Try {
        let dice = &mut self.dice(node, [1 + item.unwrap_or(0) as u64, number.into()]);
        let calm = number > 5;
        let takes = if calm { Duration::ZERO } else { dice.millis(&[0, 2, 2, 4, 4, 6, 6, 10, 40]) };
        let outcome = match dice.below(8) {
            0 | 1 if !calm && !self.crowded => {
                Outcome::Failed { retry: !dice.one_in(5), floor: dice.millis(&[0, 0, 9]) }
            }
            _ => Outcome::Succeeded { truth: self.truth(node) },
        };
        Try { takes, outcome }
    }

    pub(super) fn opened(&self, node: NodeIndex) -> Opened {
        let (rules, dice) = (self.topology.rules(node), &mut self.dice(node, [0, 1]));
        if rules.provided || (self.limits.stored && dice.one_in(6)) {
            return Opened::Done { truth: self.truth(node) };
        }
        if rules.fan_out.is_none() {
            return Opened::Run;
        }
        let total = if self.crowded { 60 } else { dice.pick(&[0, 1, 3, 8, 30]) };
        let (reused, carried) =
            (0..total).filter(|_| dice.one_in(6)).partition(|item| item % 2 == 0);
        Opened::Items { total, reused, carried }
    }

    /// Whether a node or an item succeeds, in a run that nothing stops.
    fn succeeds(&self, node: NodeIndex, item: Option<usize>) -> bool {
        let policy = &self.topology.rules(node).policy;
        let timeout = policy.timeout.unwrap_or(Duration::MAX);
        let blocks = self.topology.lane(node).class == Class::Blocking;
        for number in 1..=policy.retries.saturating_add(1) {
            match self.attempt(node, item, number) {
                Try { takes, .. } if blocks && takes > timeout.saturating_add(GRACE) => {
                    return false;
                }
                Try { takes, .. } if takes > timeout => {}
                Try { outcome: Outcome::Succeeded { .. }, .. } => return true,
                Try { outcome: Outcome::Failed { retry, .. }, .. } if !retry => return false,
                Try { .. } => {}
            }
        }
        false
    }

    /// How many items of `node` may fail.
    pub(super) fn allowed_failures(&self, node: NodeIndex, total: usize) -> usize {
        match self.topology.rules(node).policy.max_failed_items {
            Some(Tolerance::Count(count)) => count,
            Some(Tolerance::Percent(percent)) => total * percent as usize / 100,
            None => 0,
        }
    }

    /// How a node ends if it runs, in a run that nothing stops.
    pub(super) fn own_state(&self, node: NodeIndex) -> NodeState {
        let succeeds = match self.opened(node) {
            Opened::Items { total, reused, carried } => {
                let own =
                    (0..total).filter(|item| !reused.contains(item) && !carried.contains(item));
                let failed = own.filter(|&item| !self.succeeds(node, Some(item))).count();
                failed == 0
                    || (failed <= self.allowed_failures(node, total)
                        && failed < total - carried.len())
            }
            Opened::Run => self.succeeds(node, None),
            other => other != Opened::Failed,
        };
        if succeeds { NodeState::Succeeded } else { NodeState::Failed }
    }

    /// How a node ends without running, given how its deps did; `None` if it may run.
    pub(super) fn obstacle(
        &self,
        node: NodeIndex,
        state: impl Fn(NodeIndex) -> NodeState,
    ) -> Option<NodeState> {
        use {EdgeKind::*, NodeState::*};
        let (deps, always) = (self.topology.deps.of(node), self.topology.rules(node).policy.always);
        let says_no = |e: &Edge| {
            state(e.node) == Succeeded && e.kind == if self.truth(e.node) { Unless } else { When }
        };
        let needed = deps
            .iter()
            .filter(|e| e.kind != Outcome && !(always && matches!(e.kind, Order | Optional)));
        let any = |states: &[NodeState]| needed.clone().any(|e| states.contains(&state(e.node)));
        match () {
            () if deps.iter().any(says_no) => Some(Skipped),
            () if any(&[Failed, UpstreamFailed]) => Some(UpstreamFailed),
            () if any(&[Cancelled]) => Some(Cancelled),
            () => needed
                .clone()
                .any(|e| e.kind != Optional && state(e.node) == Skipped)
                .then_some(Skipped),
        }
    }
}
