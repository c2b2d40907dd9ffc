//! Fan-outs over whole lists: which items there are, and letting them begin as there is room.

use std::ops::Range;

use super::items::work_of;
use super::step::Step;
use crate::engine::admission::Pools;
use crate::engine::protocol::ListFacts;
use crate::engine::results::Ranges;
use crate::engine::state::{Cursor, State};
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::flow::{Reach, StagePlan};
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;
use crate::model::topology::Rules;

/// How far beyond its window a fan-out looks for an item whose key is not busy.
const PAST_BUSY_KEYS: usize = 100_000;

/// So many items of a list begin together, which is cheaper than one before each attempt.
const TOGETHER: usize = 32;

impl<V, P> State<V, P> {
    /// The positions that were made from `positions`, through these nodes with `flatten`.
    pub(crate) fn made_from(
        &self,
        positions: Range<usize>,
        between: &[NodeIndex],
    ) -> Option<Range<usize>> {
        between.iter().try_fold(positions, |positions, node| {
            let shape = self.ledger.shapes.get(node)?;
            Some(*shape.get(positions.start)?..*shape.get(positions.end)?)
        })
    }

    /// The position that `position` was made from.
    pub(crate) fn origin_of(&self, position: usize, between: &[NodeIndex]) -> usize {
        let shapes = between.iter().rev().map(|node| &self.ledger.shapes[node]);
        shapes
            .fold(position, |position, shape| shape.partition_point(|&start| start <= position) - 1)
    }
}

fn ties(plan: &StagePlan) -> impl Iterator<Item = (EdgeKind, &[NodeIndex])> {
    plan.ties.iter().filter_map(|tie| match &tie.reach {
        Reach::Whole(between) => Some((tie.kind, &between[..])),
        _ => None,
    })
}

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// The number of items, if the lists fit each other. They may not if one was provided.
    fn length(&self, plan: &StagePlan, lists: &[ListFacts]) -> Option<usize> {
        let is_finest =
            |&((kind, between), _): &((_, &[_]), _)| kind == EdgeKind::Each && between.is_empty();
        let total = ties(plan).zip(lists).find(is_finest)?.1.length;
        let fits = |((kind, between), list): ((_, &[_]), &ListFacts)| {
            let (top, bottom) =
                if kind == EdgeKind::Each { (list.length, total) } else { (total, list.length) };
            self.state.made_from(0..top, between) == Some(0..bottom)
        };
        ties(plan).zip(lists).all(fits).then_some(total)
    }

    /// Does nothing for a node of another sort.
    pub(super) fn open_lists(
        &mut self,
        node: NodeIndex,
        looks_up: bool,
        mut lists: Vec<ListFacts>,
        page: Option<V>,
    ) -> Result<(), Failure> {
        let is_whole = |&stage: &u32| self.plan(stage).is_over_lists();
        let Some(stage) = self.rules(node).stage.filter(is_whole) else { return Ok(()) };
        let plan = self.plan(stage);
        let whole = plan.ties.iter().filter(|tie| matches!(tie.reach, Reach::Whole(_)));
        for (_, list) in
            whole.zip(&mut lists).filter(|(tie, _)| self.topology.is_limited(node, tie.dep))
        {
            let Some(limit) = self.state.limits.limit else { break };
            list.length = list.length.min(limit);
            for (positions, _) in &mut list.failed {
                *positions = positions.start.min(limit)..positions.end.min(limit);
            }
        }
        let total = self.length(plan, &lists).ok_or_else(|| {
            let lengths = Vec::from_iter(lists.iter().map(|list| list.length.to_string()));
            Failure::new(format!(
                "its lists have {} elements, so they do not belong together; provide lists that do",
                lengths.join(" and ")
            ))
        })?;
        let mut results = self.state.saved.items.remove(&node).unwrap_or_default();
        let done = results.succeeded();
        results.pages.extend(page);
        let mut carried = Ranges::default();
        for ((_, between), list) in
            ties(plan).zip(lists).filter(|((kind, _), _)| *kind == EdgeKind::Each)
        {
            let mut own = Vec::new();
            for (positions, failure) in list.failed {
                let positions = self.state.made_from(positions, between).unwrap_or_default();
                if let Some(failure) = failure {
                    let new = positions.clone().filter(|&position| !carried.contains(position));
                    results
                        .tail
                        .extend(new.map(|position| (position, Err(Portable(failure.clone())))));
                    self.state.ledger.released.failures.push(failure);
                }
                own.push(positions);
            }
            carried = carried.iter().chain(own).collect();
        }
        let own = self.state.stage(stage);
        own.counts.total = total;
        (own.counts.succeeded, own.counts.reused) = (done.count(), done.count());
        own.counts.carried = carried.count();
        // The store tells equal elements apart by counting them, so it has to see every one.
        let passed_over: Ranges = carried.iter().chain(done.iter().filter(|_| !looks_up)).collect();
        own.cursor = Cursor { next: passed_over.next_outside(0), passed_over, done };
        own.results = results;
        Ok(())
    }

    /// Lets items begin. Far ahead of the next attempt, that is of use only to look them up or learn their keys.
    #[inline]
    pub(super) fn feed(&mut self, stage: u32, rules: &Rules) {
        let (own, size) = (self.state.stage(stage), rules.policy.batch_size());
        if own.looks_up || rules.estimated {
            self.begin_items(stage, rules, usize::MAX);
        } else if own.ready.len() < size {
            let wanted = size.max(TOGETHER) - own.ready.len();
            self.begin_items(stage, rules, wanted);
        }
    }

    #[inline(never)]
    fn begin_items(&mut self, stage: u32, rules: &Rules, wanted: usize) {
        let level = work_of(self.plan(stage)).level;
        let flow = self.topology.flows.levels[level as usize].flow as usize;
        let State { stages, trees, under_way, .. } = self.state;
        let own = &mut stages[stage as usize];
        // While slots are idle, items that wait for their key make way for those of other keys.
        let passed = if own.running < rules.concurrency { own.behind_their_keys } else { 0 };
        let passed = passed.saturating_mul(rules.policy.batch_size()).min(PAST_BUSY_KEYS);
        let window = self.topology.flows.flows[flow].window.saturating_add(passed + own.widened);
        let mut wanted = wanted.min(window.saturating_sub(under_way[flow]));
        if own.looks_up && !rules.estimated {
            // The store is asked a page at a time, unless that would leave the stage without work.
            let (page, enough) = (own.page(), own.page().max(rules.policy.batch_size()));
            let in_hand = own.ready.len() + own.to_look_up.len() + own.looking_up.len();
            if in_hand >= enough.saturating_mul(3) || (in_hand >= enough && wanted < page) {
                return;
            }
            wanted = wanted.min(enough);
        }
        // The items of whole lists have their inputs from the start.
        let line = if own.looks_up { &mut own.to_look_up } else { &mut own.ready };
        let mut begun = 0;
        while begun < wanted && own.cursor.next < own.counts.total {
            line.push_back(trees.add_active(level, own.cursor.next));
            own.cursor.next = own.cursor.passed_over.next_outside(own.cursor.next + 1);
            begun += 1;
        }
        own.unfinished += begun;
        own.active += begun;
        under_way[flow] += begun;
    }
}
