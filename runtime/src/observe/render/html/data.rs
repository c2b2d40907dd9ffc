//! A recorded run as the JSON that the page's script reads. Times are in microseconds.

use std::cmp::Reverse;
use std::time::Duration;

use serde_json::{Value, json};

use super::flow::Flow;
use super::lists::{self, Room};
use super::recording::{Recording, Slice, Tally, shortened};
use crate::graph::rules::DEFAULT_CONCURRENCY;
use crate::model::duration::micros;
use crate::model::failure::FailureKind;
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin};
use crate::observe::order::places_by_start;
use crate::report::Report;
use crate::report::usage::spending;

/// More than a picture can hold, so that a picture's nodes are all there, at their own positions.
const MAX_NODES: usize = 10_000;

pub(super) struct Finished {
    pub(super) report: Report,
    pub(super) recording: Recording,
    pub(super) flow: Flow,
    /// How often the controller had begun this run before.
    pub(super) restarts: usize,
}

pub(super) fn of(run: &Finished) -> Value {
    let Finished { report, recording, flow, restarts } = run;
    let mut critical = vec![false; report.nodes().len()];
    report.critical_nodes().into_iter().for_each(|node| critical[node.index()] = true);

    let mut shown: Vec<NodeIndex> = report.graph().ids().collect();
    shown.sort_by_key(|node| {
        let node = &report.nodes()[node.index()];
        Reverse((node.state() == NodeState::Failed, node.elapsed()))
    });
    shown.truncate(MAX_NODES);
    shown.sort();
    let places = places_by_start(report);
    let mut order = Vec::from_iter(0..shown.len());
    order.sort_by_key(|&at| places[shown[at].index()]);
    let rates = flow.rates(report, &Vec::from_iter(order.iter().map(|&at| shown[at])));
    let room = Room::for_each(report, recording);

    let (path, tallies) = (report.critical_path(), recording.nodes.values());
    let outcomes = ["succeeded"].into_iter().chain(FailureKind::ALL.map(FailureKind::as_str));
    json!({
        "id": report.run_id(),
        "ok": report.is_ok(),
        "restarts": restarts,
        "elapsed": micros(report.elapsed()),
        "critical": { "text": path.to_string(), "duration": micros(path.elapsed()) },
        "without_waits": without_waits(run),
        "busy": total(tallies.clone().map(|tally| tally.busy)),
        "attempts": recording.attempts,
        "failed_attempts": tallies.clone().map(|tally| tally.failed_attempts).sum::<u64>(),
        "waits": waits(run, &Vec::from_iter(report.graph().ids())),
        "usage": report.facts().usage.lines(),
        "held_up": flow.hold_ups.line(report),
        "rates": rates,
        "order": order,
        "outcomes": Value::from_iter(outcomes),
        "node_count": report.nodes().len(),
        "nodes": Value::from_iter(shown.into_iter().map(|id| node(run, id, critical[id.index()], room))),
    })
}

fn node(run: &Finished, id: NodeIndex, critical: bool, room: Room) -> Value {
    let Finished { report, recording, .. } = run;
    let (node, op) = (&report.nodes()[id.index()], report.graph().node(id).op());
    let never_ran = Tally::default();
    let tally = recording.nodes.get(&id).unwrap_or(&never_ran);
    let items = node.items().map(|items| {
        let counts = [
            ("in all", items.total),
            ("succeeded", items.succeeded),
            ("failed", items.failed),
            ("reused", items.reused),
            ("had failed upstream", items.carried),
        ];
        json!(counts)
    });
    let slices = &recording.slices[recording.slices.partition_point(|slice| slice.node < id)..];
    json!({
        "id": node.id(),
        "op": op.map(|op| op.link.name).filter(|&op| op != node.id()),
        "doc": op.map(|op| op.doc),
        "state": node.state().as_str(),
        "origin": node.origin().filter(|&origin| origin != Origin::Computed).map(Origin::as_str),
        "rerun_reason": node.rerun_reason().map(ToString::to_string),
        "critical": critical,
        "ready": node.ready_at().map(micros),
        "started": node.started_at().map(micros),
        "settled": micros(node.settled_at()),
        "items": items,
        "attempts": node.attempts(),
        "failed_attempts": tally.failed_attempts,
        "spent": spending(&node.spent),
        "busy": micros(tally.busy),
        "p50": tally.durations.percentile(50),
        "p95": tally.durations.percentile(95),
        "max": tally.durations.percentile(100),
        "waits": waits(run, &[id]),
        "failure": node.failure().map(shortened),
        "errors": lists::errors(tally, room),
        "failed_items": lists::failed_items(node, room),
        "child_count": node.child_count(),
        "children": lists::children(node, room),
        "slices": packed(slices.iter().take_while(|slice| slice.node == id)),
    })
}

/// Summed over `nodes`.
fn waits(Finished { report, recording, .. }: &Finished, nodes: &[NodeIndex]) -> Value {
    let tallies = nodes.iter().filter_map(|&node| Some((node, recording.nodes.get(&node)?)));
    let of = |cause: fn(&Tally) -> Duration| total(tallies.clone().map(|(_, tally)| cause(tally)));
    // A fan-out that has its concurrency from the size of a pool is held up by that pool.
    let saturated = |by_pool: bool| {
        let matching = tallies.clone().filter(|&(node, _)| {
            let rules = report.facts().plan.topology.rules(node);
            let is_own = rules.policy.concurrency.is_some();
            by_pool == (!is_own && rules.concurrency != DEFAULT_CONCURRENCY)
        });
        total(matching.map(|(node, tally)| {
            let topology = &report.facts().plan.topology;
            let is_stage = topology.deps.of(node).iter().any(|edge| edge.streams);
            // Between its other starts, a stage has waited for its stream.
            match tally.peak {
                _ if !is_stage => tally.saturated,
                (most, time) if most >= topology.rules(node).concurrency => {
                    time.min(tally.saturated)
                }
                _ => Duration::ZERO,
            }
        }))
    };
    json!({
        "deps": total(nodes.iter().filter_map(|node| report.nodes()[node.index()].ready_at())),
        "worker": of(|tally| tally.worker),
        "pool": of(|tally| tally.pool).saturating_add(saturated(true)),
        "concurrency": saturated(false),
        "rate_limit": of(|tally| tally.rate_limit),
        "backoff": of(|tally| tally.backoff),
    })
}

/// The run's length if each node took no longer than its longest attempt.
fn without_waits(Finished { report, recording, .. }: &Finished) -> u64 {
    let longest = |node: NodeIndex| {
        let attempt = recording.nodes.get(&node).and_then(|tally| tally.durations.percentile(100));
        Duration::from_micros(attempt.unwrap_or(0))
    };
    micros(report.longest_chain(longest).1)
}

fn total(durations: impl Iterator<Item = Duration>) -> u64 {
    micros(durations.fold(Duration::ZERO, Duration::saturating_add))
}

/// Five numbers a slice: the time since the start of the one before, its length, its item from 1
/// (0 for none), its attempt, and its position in `outcomes`.
fn packed<'a>(slices: impl Iterator<Item = &'a Slice>) -> Value {
    let mut before = 0;
    let numbers = slices.flat_map(|slice| {
        let gap = slice.start - std::mem::replace(&mut before, slice.start);
        let kind = FailureKind::ALL.iter().position(|&kind| Some(kind) == slice.failure);
        let from_one = |index: Option<usize>| index.map_or(0, |index| index as u64 + 1);
        [gap, slice.took, from_one(slice.item), slice.number.into(), from_one(kind)]
    });
    numbers.collect()
}
