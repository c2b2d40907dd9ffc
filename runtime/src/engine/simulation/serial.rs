//! What a scenario gives if its nodes run one after the other, on whole lists. It shares no code with the engine.

use super::scenario::{Scenario, Val, digest, parts};
use crate::model::edges::EdgeKind;
use crate::model::name::NodeIndex;
use crate::model::random::mix;
use crate::model::record::NodeState;

/// An element, and its place: its position in the first list, and then in each `flatten`.
type Element = (Vec<usize>, Option<u64>);

pub(super) struct Expected {
    pub(super) state: NodeState,
    pub(super) output: Option<Val>,
    /// For a node with items: how many succeeded, failed and were carried along.
    pub(super) items: Option<[usize; 3]>,
    elements: Vec<Element>,
}

/// What stands for a node's inputs that are not per item.
pub(super) fn base(node: NodeIndex, inputs: impl Iterator<Item = Option<Val>>) -> u64 {
    digest(node, inputs.map(|input| input.map_or(0, |input| mix(1, input.numbers()))))
}

/// What a reader gives that is no source. It is the same in any order if `unordered`.
pub(super) fn summary(base: u64, read: &[u64], unordered: bool) -> u64 {
    if unordered {
        read.iter().fold(base, |sum, it| sum.wrapping_add(*it))
    } else {
        mix(base, read.iter().copied())
    }
}

pub(super) fn evaluate(scenario: &Scenario) -> Vec<Expected> {
    let mut all = Vec::<Expected>::new();
    for (node, op) in NodeIndex::all(scenario.ops.len()).zip(&scenario.ops) {
        let rules = scenario.topology.rules(node);
        let (policy, dep) = (&rules.policy, |node: NodeIndex| &all[node.index()]);
        let ended = |state| Expected { state, output: None, items: None, elements: Vec::new() };
        let blocked_by = |states: &[NodeState]| {
            op.deps.iter().any(|edge| {
                let is_fine = edge.kind == EdgeKind::Outcome
                    || (edge.kind == EdgeKind::Optional
                        && dep(edge.node).state == NodeState::Skipped);
                states.contains(&dep(edge.node).state) && !is_fine
            })
        };
        let guards = op.deps.iter().filter(|edge| edge.kind == EdgeKind::When);
        if policy.always
            || guards.filter_map(|edge| dep(edge.node).output.as_ref()).any(|it| !it.truth())
        {
            // The referee follows cleanups by their leases.
            all.push(ended(NodeState::Skipped));
            continue;
        } else if blocked_by(&[NodeState::Failed, NodeState::UpstreamFailed]) {
            all.push(ended(NodeState::UpstreamFailed));
            continue;
        } else if blocked_by(&[NodeState::Skipped]) {
            all.push(ended(NodeState::Skipped));
            continue;
        }
        let is_whole =
            |kind: EdgeKind| kind.reads() && !kind.is_per_item() && kind != EdgeKind::Reader;
        let base = base(
            node,
            op.deps.iter().filter(|it| is_whole(it.kind)).map(|it| dep(it.node).output.clone()),
        );
        let read = op.deps.iter().find(|edge| edge.kind == EdgeKind::Reader).map(|edge| {
            Vec::from_iter(
                dep(edge.node)
                    .elements
                    .iter()
                    .filter_map(|it| it.1)
                    .take(op.takes.unwrap_or(usize::MAX)),
            )
        });
        let (mut elements, mut items) = (Vec::<Element>::new(), [0; 3]);
        let lists = Vec::from_iter(op.deps.iter().filter(|edge| edge.kind.is_per_item()));
        let each = lists.iter().filter(|edge| edge.kind == EdgeKind::Each);
        if let Some(finest) = each.max_by_key(|edge| depth(scenario, edge.node)) {
            for (position, (place, _)) in dep(finest.node).elements.iter().enumerate() {
                let mut inputs = Some(Vec::from_iter(rules.positional.then_some(position as u64)));
                for edge in &lists {
                    let mut all = dep(edge.node).elements.iter();
                    inputs = inputs.and_then(|mut inputs| {
                        match edge.kind {
                            EdgeKind::Each => {
                                inputs.push(all.find(|it| place.starts_with(&it.0)).unwrap().1?)
                            }
                            _ => inputs.extend(
                                all.filter(|it| it.0.starts_with(place)).filter_map(|it| it.1),
                            ),
                        }
                        Some(inputs)
                    });
                }
                let result =
                    inputs.map(|inputs| Some(mix(base, inputs)).filter(|&it| !op.fails_on(it)));
                items[result.map_or(2, |result| usize::from(result.is_none()))] += 1;
                let below = |part| [&place[..], &[part]].concat();
                match (result.flatten(), policy.flatten) {
                    (Some(result), true) => elements
                        .extend(parts(result).enumerate().map(|(at, it)| (below(at), Some(it)))),
                    (None, true) => elements.push((below(0), None)),
                    (result, false) => elements.push((place.clone(), result)),
                }
            }
        } else if op.fails_on(base) {
            all.push(ended(NodeState::Failed));
            continue;
        } else if let Some(length) = op.length {
            let inputs = read.unwrap_or_else(|| (0..length as u64).collect());
            for (position, input) in inputs.into_iter().enumerate() {
                let element =
                    Some(mix(base, [input])).filter(|&it| !(policy.stream && op.fails_on(it)));
                items[usize::from(element.is_none())] += 1;
                elements.push((vec![position], element));
            }
        } else {
            let output = Val::One(read.map_or(base, |read| summary(base, &read, policy.unordered)));
            all.push(Expected { output: Some(output), ..ended(NodeState::Succeeded) });
            continue;
        }
        let allowed = policy.max_failed_items.map_or(0, |allowed| allowed.of(items.iter().sum()));
        all.push(match items {
            [succeeded, failed, _] if failed > allowed || (failed > 0 && succeeded == 0) => {
                ended(NodeState::Failed)
            }
            _ => Expected {
                state: NodeState::Succeeded,
                output: Some(Val::List(elements.iter().map(|it| it.1).collect())),
                items: (policy.stream || !lists.is_empty()).then_some(items),
                elements,
            },
        });
    }
    all
}

/// How often `flatten` was applied on the way to a list.
fn depth(scenario: &Scenario, list: NodeIndex) -> usize {
    let each = scenario.ops[list.index()].deps.iter().filter(|edge| edge.kind == EdgeKind::Each);
    let flattens = scenario.topology.rules(list).policy.flatten;
    each.map(|edge| depth(scenario, edge.node)).max().unwrap_or(0) + usize::from(flattens)
}
