//! Lays out the flows of a graph.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::layout::{FlowPlan, Flows, Follower, Level, NodeFacts, Reach, Spot, StagePlan, Tie};
use super::streaming::Waits;
use crate::model::edges::{Edge, EdgeKind, Edges};
use crate::model::name::NodeIndex;

/// How many items of a fan-out over whole lists may wait for a retry or for the store, beyond those
/// that can run. In an outage no more than these are started in vain, unless the window was widened.
const WAITING_ITEMS: usize = 1_000;

/// The bounds of a default window, unless its stages can hold more at once.
const WINDOW: (usize, usize) = (1_024, 2_048);

#[derive(Default)]
struct Planner {
    flows: Flows,
    stage_of: BTreeMap<NodeIndex, u32>,
    /// Where the elements of each stream are.
    elements: BTreeMap<NodeIndex, Spot>,
    waits: Waits,
}

impl Flows {
    /// Also marks the edges along which items stream. `dependants` is from before that.
    pub(crate) fn plan<'a>(
        deps: &mut Arc<Edges>,
        dependants: &Edges,
        has_sources: bool,
        facts: impl Fn(NodeIndex) -> NodeFacts<'a>,
    ) -> Flows {
        let mut planner = Planner::default();
        if has_sources {
            for node in dependants.sorted() {
                planner.choose_streaming(node, Arc::make_mut(deps).of_mut(node), facts(node));
                planner.add(node, deps.of(node), facts(node));
            }
        } else if deps.all().iter().any(|edge| edge.kind == EdgeKind::Each) {
            NodeIndex::all(deps.len())
                .for_each(|node| planner.add(node, deps.of(node), facts(node)));
        }
        let Planner { mut flows, stage_of, .. } = planner;
        if has_sources {
            let read_whole = deps.all().iter().filter(|edge| edge.reads_whole());
            // Whole lists are related by how many elements `flatten` made of each item between them.
            let ties = flows.stages.iter().flat_map(|plan| &plan.ties);
            let between = ties.flat_map(|tie| match &tie.reach {
                Reach::Whole(between) => between.as_slice(),
                _ => &[],
            });
            let whole = Vec::from_iter(read_whole.map(|edge| edge.node).chain(between.copied()));
            for &stage in whole.iter().filter_map(|node| stage_of.get(node)) {
                let plan = &mut flows.stages[stage as usize];
                plan.is_collected |= plan.streams;
            }
            flows.drop_unused_levels();
        }
        flows.has_streams = has_sources;
        flows.note_collected();
        flows.choose_windows(facts);
        flows
    }

    fn drop_unused_levels(&mut self) {
        for plan in &mut self.stages {
            plan.below = plan.below.filter(|&level| {
                let is_gathered = |it: &Follower| matches!(it, Follower::Above { .. });
                !self.levels[level as usize].stages.is_empty()
                    || plan.followers.iter().any(is_gathered)
            });
        }
    }

    fn note_collected(&mut self) {
        for (stage, plan) in (0..).zip(&self.stages).filter(|(_, plan)| plan.is_collected) {
            let top = |flow: u32| Spot { level: self.flows[flow as usize].top, column: 0 };
            if let Some(spot) = plan.feeds.map(top).or(plan.work) {
                self.levels[spot.level as usize].collected.push((spot.column, stage));
            }
        }
    }

    fn choose_windows<'a>(&mut self, facts: impl Fn(NodeIndex) -> NodeFacts<'a>) {
        let facts = |stage: &u32| facts(self.stages[*stage as usize].node);
        for flow in &mut self.flows {
            let at_once = flow.stages.iter().map(facts).fold(0usize, |sum, stage| {
                sum.saturating_add(stage.concurrency.saturating_mul(stage.policy.batch_size()))
            });
            // Items also wait: between stages, and for those before them if a reader takes them in order.
            let roomy = at_once.saturating_mul(8).clamp(WINDOW.0, WINDOW.1).max(at_once);
            flow.window = match &flow.source {
                Some(source) => facts(source).policy.window.unwrap_or(roomy),
                None => at_once.saturating_add(WAITING_ITEMS),
            };
        }
    }
}

fn takes_elements(edge: &Edge) -> bool {
    edge.kind.is_per_item() || edge.kind == EdgeKind::Reader
}

impl Planner {
    fn work_of(&self, node: NodeIndex) -> Option<Spot> {
        self.flows.stages[*self.stage_of.get(&node)? as usize].work
    }

    /// The level on which a node works, if all its lists are streams of one flow.
    fn level_for(&self, deps: &[Edge]) -> Option<u32> {
        let mut finest = None;
        for edge in deps.iter().filter(|edge| takes_elements(edge)) {
            let level = self.elements.get(&edge.node)?.level;
            let is_finer = finest.is_none_or(|known| self.flows.way_down(known, level).is_some());
            if edge.kind != EdgeKind::Gather && is_finer {
                finest = Some(level);
            }
        }
        let mut lists = deps.iter().filter(|edge| takes_elements(edge));
        finest
            .filter(|&own| lists.all(|edge| self.are_related(own, self.elements[&edge.node].level)))
    }

    fn are_related(&self, level: u32, other: u32) -> bool {
        self.flows.way_down(level, other).or_else(|| self.flows.way_down(other, level)).is_some()
    }

    fn choose_streaming(&mut self, node: NodeIndex, deps: &mut [Edge], facts: NodeFacts<'_>) {
        if let Some(level) = self.level_for(deps) {
            let releases_items =
                facts.policy.always && deps.iter().any(|edge| edge.kind.is_per_item());
            for edge in &mut *deps {
                // Such a cleanup waits for each item, not for the whole of a stage.
                let is_awaited = releases_items
                    && edge.kind == EdgeKind::Order
                    && self
                        .work_of(edge.node)
                        .is_some_and(|work| self.are_related(level, work.level));
                edge.streams = takes_elements(edge) || is_awaited;
            }
            if let Some(dep) = self.waits.obstacle(deps) {
                self.flows.buffered.insert(node, dep);
                deps.iter_mut().for_each(|edge| edge.streams = false);
            }
        }
        self.waits.add(node, deps, facts.policy.stream);
    }

    fn add_level(&mut self, flow: u32, made_by: Option<u32>) -> u32 {
        self.flows.levels.push(Level { flow, made_by, stages: Vec::new(), collected: Vec::new() });
        self.flows.levels.len() as u32 - 1
    }

    /// Gives the flow, and its top level.
    fn add_flow(&mut self, source: Option<u32>) -> (u32, u32) {
        let flow = self.flows.flows.len() as u32;
        let top = self.add_level(flow, None);
        self.flows.flows.push(FlowPlan { source, top, window: 0, stages: Vec::new() });
        (flow, top)
    }

    fn add(&mut self, node: NodeIndex, deps: &[Edge], facts: NodeFacts<'_>) {
        let is_on_stream = deps.iter().any(|edge| edge.streams);
        let fans_out = deps.iter().any(|edge| edge.kind == EdgeKind::Each);
        if !(is_on_stream || fans_out || facts.policy.stream) {
            return;
        }
        let stage = self.flows.stages.len() as u32;
        let level = match self.level_for(deps).filter(|_| is_on_stream) {
            None if fans_out => Some(self.add_flow(None).1),
            level => level,
        };
        let work = level.map(|level| {
            let Level { flow, stages, .. } = &mut self.flows.levels[level as usize];
            stages.push(stage);
            self.flows.flows[*flow as usize].stages.push(stage);
            // An item of whole lists has no element of its own.
            Spot { level, column: if is_on_stream { stages.len() as u32 } else { 0 } }
        });
        let streams = facts.policy.stream || (is_on_stream && fans_out);
        let before = deps.iter().filter(|edge| edge.streams);
        let depths =
            before.map(|edge| self.flows.stages[self.stage_of[&edge.node] as usize].depth + 1);
        let depth = depths.max().unwrap_or(0);
        let ties = work.map_or_else(Vec::new, |work| self.ties(stage, work, deps, facts));
        let mut plan = StagePlan {
            node,
            work,
            feeds: None,
            is_reader: is_on_stream && !fans_out,
            streams,
            is_collected: if streams { facts.kept } else { fans_out },
            below: None,
            depth,
            ties_down: ties.iter().filter(|tie| matches!(tie.reach, Reach::Down { .. })).count()
                as u32,
            ties,
            followers: Vec::new(),
        };
        let elements = match work {
            _ if facts.policy.stream => {
                let (flow, level) = self.add_flow(Some(stage));
                plan.feeds = Some(flow);
                Some(Spot { level, column: 0 }).filter(|_| !facts.passes_whole)
            }
            Some(work) if streams && facts.policy.flatten => {
                let level = self.add_level(self.flows.flow_of(work), Some(stage));
                plan.below = Some(level);
                Some(Spot { level, column: 0 })
            }
            work => work.filter(|_| streams),
        };
        self.elements.extend(elements.map(|spot| (node, spot)));
        self.stage_of.insert(node, stage);
        self.flows.stages.push(plan);
    }

    fn ties(&mut self, stage: u32, work: Spot, deps: &[Edge], facts: NodeFacts<'_>) -> Vec<Tie> {
        let (mut ties, mut slot) = (Vec::new(), 0);
        for &Edge { node: dep, kind, streams } in deps {
            let reach = match kind {
                EdgeKind::Order if streams => {
                    self.work_of(dep).map(|target| self.tie(stage, work, target, false))
                }
                _ if streams => {
                    Some(self.tie(stage, work, self.elements[&dep], kind == EdgeKind::Gather))
                }
                _ if kind.is_per_item() => {
                    Some(Reach::Whole(facts.between.get(ties.len()).cloned().unwrap_or_default()))
                }
                _ => None,
            };
            ties.extend(reach.map(|reach| Tie { dep, kind, slot, reach }));
            slot += usize::from(kind.reads());
        }
        ties
    }

    /// The way from `work` to `target`. Those that `stage` has to wait for get it as a follower.
    fn tie(&mut self, stage: u32, work: Spot, target: Spot, gathers: bool) -> Reach {
        let columns = |way: &[Spot]| way.iter().map(|spot| spot.column).collect();
        if let Some(way) = self.flows.way_down(target.level, work.level).filter(|_| !gathers) {
            self.follow(target, Follower::Below { stage, through: columns(&way) });
            return Reach::Up { levels: way.len() as u32, column: target.column };
        }
        let way = self.flows.way_down(work.level, target.level).unwrap_or_default();
        // An element is there as soon as its row is, so column 0 is never waited for.
        let awaited =
            Vec::from_iter(way.iter().copied().chain((target.column > 0).then_some(target)));
        debug_assert!(!awaited.is_empty(), "the validator lets only related lists through");
        for (levels, &spot) in (0..).zip(&awaited) {
            let further = levels as usize + 1 < awaited.len();
            self.follow(spot, Follower::Above { stage, levels, further });
        }
        Reach::Down { through: columns(&way), column: target.column }
    }

    fn follow(&mut self, spot: Spot, follower: Follower) {
        if let Some(column) = spot.column.checked_sub(1) {
            let stage = self.flows.levels[spot.level as usize].stages[column as usize];
            self.flows.stages[stage as usize].followers.push(follower);
        }
    }
}
