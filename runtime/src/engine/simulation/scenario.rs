//! A random graph, and what its ops do.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::{Account, Limits};
use crate::model::edges::{Edge, EdgeKind, Edges};
use crate::model::lineage;
use crate::model::name::NodeIndex;
use crate::model::policy::{Policy, Tolerance};
use crate::model::pool::{PoolLimits, Rate, UnitRate};
use crate::model::random::mix;
use crate::model::topology::{Class, Rules, Topology};

pub(super) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A value. In a list, `None` is a failed item.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Val {
    One(u64),
    List(Vec<Option<u64>>),
}

impl Val {
    pub(super) fn numbers(&self) -> Vec<u64> {
        match self {
            Val::One(number) => vec![*number],
            Val::List(list) => list.iter().flatten().copied().collect(),
        }
    }

    pub(super) fn truth(&self) -> bool {
        matches!(self, Val::One(number) if number % 4 > 0)
    }
}

pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = mix(self.0, [1]);
        (self.0 % bound as u64) as usize
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> Option<T> {
        (!all.is_empty()).then(|| all[self.below(all.len())])
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Op {
    pub(super) deps: Vec<Edge>,
    /// It makes a list of this length by itself, or passes on what it reads if it has a reader.
    pub(super) length: Option<usize>,
    /// A reader returns after so many elements.
    pub(super) takes: Option<usize>,
    /// One in so many of its inputs fails for good; zero is none.
    pub(super) bad: u64,
}

impl Op {
    pub(super) fn has(&self, kind: EdgeKind) -> bool {
        self.deps.iter().any(|edge| edge.kind == kind)
    }

    fn gives_list(&self) -> bool {
        self.length.is_some() || self.has(EdgeKind::Each)
    }

    pub(super) fn fails_on(&self, input: u64) -> bool {
        self.bad > 0 && mix(input, [7]).is_multiple_of(self.bad)
    }
}

pub(super) struct Scenario {
    pub(super) seed: u64,
    pub(super) ops: Vec<Op>,
    pub(super) topology: Arc<Topology>,
    pub(super) limits: Limits,
    pub(super) pools: Vec<PoolLimits>,
    pub(super) cancel_at: Option<Duration>,
    /// The process dies after so many steps, and the run is resumed.
    pub(super) crash_after: Option<usize>,
    /// The store fails from this write on.
    pub(super) writes: Option<usize>,
}

/// What a call of a node makes of its inputs.
pub(super) fn digest(node: NodeIndex, inputs: impl IntoIterator<Item = u64>) -> u64 {
    mix(node.0.into(), inputs.into_iter().chain([0]))
}

/// The elements that `flatten` makes of a result.
pub(super) fn parts(result: u64) -> impl Iterator<Item = u64> {
    (0..result % 4).map(move |part| mix(result, [part]))
}

fn edges(ops: &[Op]) -> Edges {
    let mut deps = Edges::default();
    for op in ops {
        deps.push_node();
        op.deps.iter().for_each(|&edge| deps.push(edge));
    }
    deps
}

fn random_op(dice: &mut Dice, ops: &[Op], streams: bool, policy: &mut Policy) -> Op {
    let earlier = Vec::from_iter(NodeIndex::all(ops.len()));
    let (lists, plain): (Vec<_>, Vec<_>) =
        earlier.iter().partition(|node| ops[node.index()].gives_list());
    let mut op = Op::default();
    match (dice.below(10), dice.pick(&lists[lists.len().saturating_sub(4)..])) {
        (0..=4, Some(list)) => {
            op.deps.push(Edge::new(list, EdgeKind::Each));
            for kind in [EdgeKind::Each, EdgeKind::Gather] {
                let other =
                    dice.pick(&lists).filter(|&it| op.deps.iter().all(|edge| edge.node != it));
                op.deps
                    .extend(other.filter(|_| dice.one_in(2)).map(|other| Edge::new(other, kind)));
            }
            policy.flatten = dice.one_in(3);
            policy.batch = dice.one_in(4).then(|| 1 + dice.below(6));
            policy.batch_wait = dice.one_in(2).then(|| ms(5));
        }
        (5..=6, Some(list)) => {
            op.deps.push(Edge::new(list, EdgeKind::Reader));
            op.length = dice.one_in(3).then_some(0);
            policy.unordered = op.length.is_none() && dice.one_in(3);
            op.takes = (!policy.unordered && dice.one_in(5)).then(|| dice.below(4));
        }
        (0..=7, _) => op.length = Some(dice.below(12)),
        _ => {}
    }
    policy.stream = op.length.is_some() && streams && !dice.one_in(5);
    policy.window = (policy.stream && !dice.one_in(4)).then(|| 1 + dice.below(4));
    while let Some(dep) =
        dice.pick(&earlier).filter(|_| dice.one_in(if op.deps.is_empty() { 2 } else { 5 }))
    {
        let kinds = [
            EdgeKind::Value,
            EdgeKind::Value,
            EdgeKind::Order,
            EdgeKind::Optional,
            EdgeKind::Outcome,
        ];
        op.deps.push(Edge::new(dep, kinds[dice.below(kinds.len())]));
    }
    op.deps.extend(
        dice.pick(&plain).filter(|_| dice.one_in(8)).map(|it| Edge::new(it, EdgeKind::When)),
    );
    op
}

/// A cleanup for `lease` that waits for all its readers, as the graph would have it.
fn cleanup(dice: &mut Dice, ops: &[Op], lease: NodeIndex) -> Op {
    let each = ops[lease.index()].gives_list() && !dice.one_in(3);
    let reads = |op: &Op| op.deps.iter().any(|edge| edge.node == lease && edge.kind.reads());
    let readers = NodeIndex::all(ops.len()).filter(|node| reads(&ops[node.index()]));
    let own = Edge::new(lease, if each { EdgeKind::Each } else { EdgeKind::Value });
    Op {
        deps: [own].into_iter().chain(readers.map(|it| Edge::new(it, EdgeKind::Order))).collect(),
        ..Op::default()
    }
}

fn random_pool(dice: &mut Dice) -> PoolLimits {
    let tokens = UnitRate { unit: "tokens".into(), limit: 60.0, per: ms(40) };
    PoolLimits {
        size: (!dice.one_in(4)).then(|| 1 + dice.below(3)),
        adaptive: dice.one_in(4),
        rate: dice.one_in(3).then(|| Rate { starts: 1 + dice.below(4), per: ms(20) }),
        paced: dice.one_in(3),
        rates: dice.one_in(3).then_some(tokens).into_iter().collect(),
        per_key: dice
            .one_in(2)
            .then(|| Box::new(PoolLimits { size: Some(1), ..PoolLimits::default() })),
        ..PoolLimits::default()
    }
}

impl Scenario {
    pub(super) fn new(seed: u64) -> Scenario {
        let dice = &mut Dice(seed);
        let (streams, fails) = (!dice.one_in(3), dice.one_in(2));
        let pools = Vec::from_iter((0..dice.below(3)).map(|_| random_pool(dice)));
        let (mut ops, mut rules) = (Vec::new(), Vec::<Rules>::new());
        for _ in 0..2 + dice.below(9) {
            let mut own = Rules::plain(if dice.one_in(3) { Class::Blocking } else { Class::Async });
            ops.push(random_op(dice, &ops, streams, &mut own.policy));
            let node = NodeIndex::at(rules.len());
            // Lists that do not belong together would be refused.
            own.between = loop {
                let flattens = |it: NodeIndex| rules.get(it.index()).unwrap_or(&own).policy.flatten;
                match lineage::relate(&edges(&ops), flattens).remove(&node).transpose() {
                    Ok(between) => break between.unwrap_or_default(),
                    Err(_) => drop(ops[node.index()].deps.remove(1)),
                }
            };
            let (op, policy) = (&mut ops[node.index()], &mut own.policy);
            let has_items = op.has(EdgeKind::Each) || policy.stream;
            if has_items && dice.one_in(2) {
                let tolerances =
                    [Tolerance::Percent(100.0), Tolerance::Percent(30.0), Tolerance::Count(2)];
                policy.max_failed_items = dice.pick(&tolerances);
            }
            op.bad =
                if (fails || policy.max_failed_items.is_some()) && dice.one_in(3) { 5 } else { 0 };
            (policy.retries, policy.min_backoff) =
                (dice.below(3) as u32, ms(dice.below(20) as u64));
            let takes_many_steps =
                op.has(EdgeKind::Reader) || (op.length.is_some() && !policy.stream);
            policy.timeout = (!op.has(EdgeKind::Reader) && dice.one_in(4) && !takes_many_steps)
                .then_some(ms(50));
            own.concurrency = if op.has(EdgeKind::Each) { 1 + dice.below(4) } else { 1 };
            own.pools = (0..pools.len()).filter(|_| dice.one_in(2)).collect();
            own.lane = own.pools.iter().map(|pool| 2 << pool).sum::<u32>() + own.class as u32;
            (own.estimated, own.positional) = (dice.one_in(4), dice.one_in(4));
            rules.push(own);
        }
        let workers = ops.len();
        for lease in NodeIndex::all(workers) {
            if dice.one_in(6) && !ops[lease.index()].has(EdgeKind::Reader) {
                ops.push(cleanup(dice, &ops[..workers], lease));
                rules.push(Rules {
                    policy: Policy { always: true, ..Policy::DEFAULT },
                    ..Rules::plain(Class::Async)
                });
            }
        }
        let kept = Vec::from_iter(ops.iter().map(|_| dice.one_in(6)));
        let is_kept =
            |node: NodeIndex, dependants: &[Edge]| dependants.is_empty() || kept[node.index()];
        let topology =
            Topology::new(edges(&ops).into(), (0..ops.len() as u32).collect(), rules, is_kept);
        let limits = Limits {
            max_workers: dice.one_in(2).then(|| 1 + dice.below(3)),
            default_threads: 1 + dice.below(2),
            deadline: dice.one_in(12).then(|| ms(dice.below(200) as u64)),
            grace: ms(100),
            fail_fast: dice.one_in(8),
            stored: dice.one_in(2),
            may_restart: dice.one_in(3),
            widening: 3,
            host_times_attempts: !streams && dice.one_in(3),
            budgets: Vec::from_iter(
                (!pools.is_empty() && dice.one_in(6))
                    .then(|| Account::new(0, "tokens".into(), 80.0)),
            ),
            ranks: (!dice.one_in(3)).then(|| topology.ranks(|_| Duration::ZERO)),
            ..Limits::default()
        };
        Scenario {
            cancel_at: dice.one_in(8).then(|| ms(dice.below(150) as u64)),
            crash_after: (limits.stored && dice.one_in(3)).then(|| dice.below(80)),
            writes: (limits.stored && dice.one_in(6)).then(|| dice.below(12)),
            topology: Arc::new(topology),
            seed,
            ops,
            limits,
            pools,
        }
    }
}

impl Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (node, op) in NodeIndex::all(self.ops.len()).zip(&self.ops) {
            let Rules { policy: p, class, pools, concurrency, estimated, positional, .. } =
                self.topology.rules(node);
            let deps = self.topology.deps.of(node).iter();
            let deps = Vec::from_iter(deps.map(|it| {
                format!("{:?}{} {}", it.kind, if it.streams { "~" } else { "" }, it.node.0)
            }));
            let flags = [
                ("stream", p.stream),
                ("flatten", p.flatten),
                ("always", p.always),
                ("unordered", p.unordered),
            ];
            let more = [
                ("estimated", *estimated),
                ("positional", *positional),
                ("kept", self.topology.kept[node.index()]),
            ];
            let flags =
                Vec::from_iter(flags.iter().chain(&more).filter(|flag| flag.1).map(|flag| flag.0));
            writeln!(f, "{}: {deps:?} {flags:?} {class:?} pools {pools:?} x{concurrency}", node.0)?;
            writeln!(
                f,
                "    length {:?} takes {:?} bad {} window {:?} batch {:?}",
                op.length, op.takes, op.bad, p.window, p.batch
            )?;
            writeln!(
                f,
                "    retries {} timeout {:?} may fail {:?}",
                p.retries, p.timeout, p.max_failed_items
            )?;
        }
        write!(
            f,
            "{:?}\n{:?}\ncancel {:?}, crash {:?}, writes {:?}",
            self.limits, self.pools, self.cancel_at, self.crash_after, self.writes
        )
    }
}
