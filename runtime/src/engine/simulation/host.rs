//! Plays a scenario: a host whose attempts and store are events in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::referee::{Coverage, Referee};
use super::scenario::{Dice, Scenario, Val, ms, parts};
use super::serial;
use crate::engine::{
    Account, Budget, Closing, Command, Engine, Estimate, Found, Input, ItemId, ItemRecord, Known,
    Limits, ListFacts, Made, Opened, Pick, PoolState, Retry, Saved, TaskId,
};
use crate::model::edges::EdgeKind;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, Key};
use crate::model::random::mix;
use crate::model::record::{NodeState, Origin, Stop};
use crate::model::time::Time;
use crate::model::topology::Class;

pub(super) enum Event {
    Input(Input<Val>),
    /// An attempt has done its next bit of work.
    Step(TaskId),
    Commit(NodeIndex, Vec<Val>),
}

/// An attempt as its code sees it.
pub(super) struct Running {
    pub(super) node: NodeIndex,
    pub(super) key: Key,
    pub(super) base: u64,
    pub(super) results: Vec<u64>,
    /// What it has of each dep.
    pub(super) lent: Vec<(NodeIndex, Vec<u64>)>,
    /// For a source or a reader: the inputs that it has left, if it has them whole; and those that it has had.
    pub(super) left: Option<Vec<u64>>,
    pub(super) seen: Vec<u64>,
    /// A source has been asked for an item, and has not given it yet.
    pub(super) is_asked: bool,
    pub(super) mishap: Option<Retry>,
    pub(super) is_parked: bool,
    pub(super) is_interrupted: bool,
}

pub(super) struct Host<'a> {
    pub(super) scenario: &'a Scenario,
    pub(super) engine: Engine<Val, Vec<PoolState>>,
    pub(super) referee: Referee<'a>,
    pub(super) coverage: &'a mut Coverage,
    pub(super) dice: Dice,
    pub(super) now: Time,
    pub(super) events: BTreeMap<(Time, usize), Event>,
    pub(super) posted: usize,
    pub(super) running: BTreeMap<TaskId, Running>,
    /// Per job, how often it has failed by chance.
    pub(super) mishaps: BTreeMap<(NodeIndex, u64), u32>,
    pub(super) outputs: BTreeMap<NodeIndex, Val>,
    /// The committed items.
    pub(super) store: &'a mut BTreeSet<(NodeIndex, u64)>,
    pub(super) writes: usize,
}

pub(super) fn failure() -> Failure {
    Failure::new("simulated")
}

impl Host<'_> {
    pub(super) fn play(scenario: &Scenario, coverage: &mut Coverage) {
        let (mut store, mut saved, mut crash) =
            (BTreeSet::new(), Saved::default(), scenario.crash_after);
        let (mut may_fail, mut stopped) = Default::default();
        for sitting in 0..3 {
            let pools = scenario.pools.iter().cloned().map(PoolState::new).collect();
            let (topology, limits) = (scenario.topology.clone(), scenario.limits.clone());
            let afresh = |Budget { pool, unit, limit, .. }| Account::new(pool, unit, limit);
            let limits = Limits {
                budgets: limits.budgets.iter().map(Account::budget).map(afresh).collect(),
                ..limits
            };
            let kept = saved.nodes.len();
            let mut host = Host {
                engine: Engine::new(
                    topology,
                    limits,
                    pools,
                    std::mem::take(&mut saved),
                    Time::default(),
                ),
                referee: Referee::new(scenario),
                dice: Dice(mix(scenario.seed, [sitting])),
                now: Time::default(),
                events: BTreeMap::new(),
                posted: 0,
                running: BTreeMap::new(),
                mishaps: BTreeMap::new(),
                outputs: BTreeMap::new(),
                store: &mut store,
                writes: 0,
                scenario,
                coverage,
            };
            // A restart takes over what an abandoned attempt or an early reader has made of a node.
            (host.referee.may_fail, host.referee.stopped) =
                (may_fail, std::mem::take(&mut stopped));
            host.coverage_of_shape(kept);
            if !host.run(crash.take()) {
                coverage.saw("crash");
                continue;
            }
            let state = &mut host.engine.state;
            assert!(state.pools.iter_mut().all(|pool| pool.rest().0), "a slot has leaked");
            assert!(state.under_way.iter().all(|&items| items == 0), "an item is still under way");
            saved = host.engine.take_saved();
            let ended = host.engine.end();
            host.referee.ended(&ended, &host.outputs, host.coverage);
            (may_fail, stopped) = (host.referee.may_fail, host.referee.stopped);
            if !scenario.limits.may_restart
                || ended.records.iter().all(|it| it.state != NodeState::Failed)
            {
                return;
            }
        }
    }

    fn coverage_of_shape(&mut self, kept: usize) {
        let (ops, flows) = (&self.scenario.ops, &self.scenario.topology.flows);
        let joins =
            ops.iter().any(|op| op.deps.iter().filter(|it| it.kind == EdgeKind::Each).count() > 1);
        let gathers = ops.iter().any(|op| op.has(EdgeKind::Gather));
        let shapes = [
            ("join", joins),
            ("gather", gathers),
            ("buffered", !flows.buffered.is_empty()),
            ("restart", kept > 0),
        ];
        shapes.into_iter().filter(|shape| shape.1).for_each(|shape| self.coverage.saw(shape.0));
    }

    pub(super) fn post(&mut self, wait: Duration, event: Event) {
        self.posted += 1;
        self.events.insert((self.now.after(wait), self.posted), event);
    }

    pub(super) fn soon(&mut self, event: Event) {
        let wait = if self.dice.one_in(2) { 0 } else { self.dice.below(10) };
        self.post(ms(wait as u64), event);
    }

    /// False if it has crashed.
    fn run(&mut self, crash_after: Option<usize>) -> bool {
        if let Some(at) = self.scenario.cancel_at {
            self.post(at, Event::Input(Input::Stop(Stop::Cancel)));
        }
        self.engine.set_watched(self.dice.one_in(2));
        self.handle(Input::Tick);
        for step in 0..100_000 {
            while let Some(class) =
                Class::BOTH.into_iter().find(|&class| self.engine.may_start(class))
            {
                let task = self.engine.poll_start(self.now, class).map(|id| *self.engine.task(id));
                self.obey();
                task.into_iter().for_each(|task| self.start(task));
            }
            if self.engine.is_done() || crash_after == Some(step) {
                return self.engine.is_done();
            } else if self.scenario.limits.host_times_attempts && self.dice.one_in(50) {
                // As from one Temporal history to the next.
                self.engine =
                    serde_json::from_str(&serde_json::to_string(&self.engine).unwrap()).unwrap();
            }
            let (timer, next) = (
                self.engine.next_deadline(),
                self.events.keys().next().map_or(Time::NEVER, |it| it.0),
            );
            self.now = self.now.max(timer.min(next).known().expect("the run hangs"));
            match if timer < next { None } else { self.events.pop_first().map(|it| it.1) } {
                None => self.handle(Input::Tick),
                Some(Event::Input(input)) => self.answer(input),
                Some(Event::Step(id)) => self.step(id),
                Some(Event::Commit(node, records)) => {
                    let written = self.write(node);
                    let records = records.iter().filter(|_| written.is_ok()).flat_map(Val::numbers);
                    self.store.extend(records.map(|result| (node, result)));
                    self.answer(Input::Saved(node, written));
                }
            }
        }
        panic!("the run never ends")
    }

    fn write(&mut self, node: NodeIndex) -> Result<(), Failure> {
        self.writes += 1;
        let is_full = self.scenario.writes.is_some_and(|writes| self.writes > writes);
        if is_full && !self.scenario.topology.rules(node).policy.always {
            Err(failure())
        } else {
            Ok(())
        }
    }

    fn answer(&mut self, input: Input<Val>) {
        let has_failed = input.is_failure();
        self.handle(input);
        if has_failed {
            self.handle(Input::Stop(Stop::Store));
        }
    }

    pub(super) fn handle(&mut self, input: Input<Val>) {
        self.engine.handle(self.now, input);
        self.obey();
    }

    pub(super) fn obey(&mut self) {
        self.referee.is_stopped = self.engine.state.stop.is_some();
        for (flow, plan) in self.scenario.topology.flows.flows.iter().enumerate() {
            let widening = if plan.source.is_none() { self.scenario.limits.widening } else { 0 };
            assert!(
                self.engine.state.under_way[flow] <= plan.window.saturating_add(widening),
                "over its window"
            );
        }
        self.engine.events().clear();
        while let Some(command) = self.engine.poll_command() {
            match command {
                Command::Open(node) if self.engine.is_opening(node) => self.open(node),
                Command::LookUp(node) => self.look_up(node),
                Command::Pack(node) => self.pack(node),
                Command::Estimate => {
                    let jobs = Vec::from_iter(
                        self.engine.estimating().map(|(node, items)| self.results(node, items)),
                    );
                    let estimates = jobs.iter().map(|results| Ok(estimate(results))).collect();
                    self.soon(Event::Input(Input::Estimated(estimates)));
                }
                Command::Interrupt(id) => self.interrupt(id),
                Command::Resume(id) => self.resume(id),
                Command::Abandon(task) => {
                    self.coverage.saw("abandoned");
                    self.referee.may_fail = true;
                    self.referee.holders.remove(&task.id);
                    self.running.remove(&task.id);
                }
                Command::Save(node) => {
                    let results = self.engine.take_unsaved(node).into_iter().filter_map(|record| {
                        if let ItemRecord::Succeeded(result) = record { Some(result) } else { None }
                    });
                    self.soon(Event::Commit(node, results.collect()));
                }
                Command::Close(node, closing) => self.close(node, closing),
                Command::Open(_)
                | Command::Hurry(_)
                | Command::HurryStore
                | Command::Settled(..) => {}
                Command::Wake(_) | Command::WakeRun(_) => panic!("there is no other run"),
            }
        }
        *self.engine.released() = Default::default();
    }

    /// The inputs of a node that are not streams, with their edges.
    pub(super) fn inputs(&self, node: NodeIndex) -> Vec<(NodeIndex, EdgeKind, Option<Val>)> {
        let edges = self.scenario.topology.deps.of(node).iter().filter(|edge| edge.kind.reads());
        let inputs = edges.zip(self.engine.inputs(node));
        inputs.map(|(edge, input)| (edge.node, edge.kind, input.ok().flatten().cloned())).collect()
    }

    pub(super) fn base(&self, node: NodeIndex) -> u64 {
        let whole = self
            .inputs(node)
            .into_iter()
            .filter(|it| !it.1.is_per_item() && it.1 != EdgeKind::Reader);
        serial::base(node, whole.map(|it| it.2))
    }

    /// The elements that an item reads, each with its list.
    pub(super) fn elements(&self, node: NodeIndex, item: ItemId) -> Vec<(NodeIndex, u64)> {
        let (inputs, mut elements) = (self.inputs(node), Vec::new());
        self.engine.picks(self.engine.stage(node).unwrap(), item, |slot, pick| {
            let element = match (pick, &inputs[slot].2) {
                (Pick::Own(Val::One(element)), _) => Some(*element),
                (Pick::At(at), Some(Val::List(list))) => list[at],
                _ => panic!("an element is not there"),
            };
            assert!(element.is_some() || inputs[slot].1 == EdgeKind::Gather);
            elements.extend(element.map(|element| (inputs[slot].0, element)));
        });
        elements
    }

    pub(super) fn results(&self, node: NodeIndex, items: &[ItemId]) -> Vec<u64> {
        let result = |&item: &ItemId| {
            let position = self
                .scenario
                .topology
                .rules(node)
                .positional
                .then(|| self.engine.position(item).unwrap() as u64);
            mix(
                self.base(node),
                position.into_iter().chain(self.elements(node, item).into_iter().map(|it| it.1)),
            )
        };
        items.iter().map(result).collect()
    }

    pub(super) fn made(&mut self, node: NodeIndex, result: u64) -> Made<Val> {
        let made = match self.scenario.topology.rules(node).policy.flatten {
            true => Made::Many(parts(result).map(Val::One).collect()),
            false => Made::One(Val::One(result)),
        };
        self.referee.has_made(node, made.values().iter().flat_map(Val::numbers));
        made
    }

    fn open(&mut self, node: NodeIndex) {
        let lists = self.inputs(node).into_iter().filter(|input| input.1.is_per_item()).filter_map(
            |input| {
                let Val::List(list) = input.2? else { panic!("`each` over no list") };
                let failed = (0..list.len()).filter(|&at| list[at].is_none());
                Some(ListFacts {
                    length: list.len(),
                    failed: failed.map(|at| (at..at + 1, Some(failure()))).collect(),
                })
            },
        );
        let rules = self.scenario.topology.rules(node);
        let looks_up = self.scenario.limits.stored && !rules.lease && !rules.policy.always;
        self.soon(Event::Input(Input::Opened(
            node,
            Ok(Opened::Run { looks_up, lists: lists.collect(), page: None }),
        )));
    }

    fn look_up(&mut self, node: NodeIndex) {
        let items = self.engine.looking_up(node).to_vec();
        let found = self.results(node, &items).into_iter().zip(items).map(|(result, item)| {
            let is_stored = self.store.contains(&(node, result));
            is_stored.then(|| self.coverage.saw("reused item"));
            Found {
                awaits_position: self.engine.position(item).is_none(),
                key: Some(Val::One(result)),
                result: is_stored.then(|| self.made(node, result)),
            }
        });
        let found = found.collect();
        self.soon(Event::Input(Input::LookedUp(node, Ok(found))));
    }

    /// A page for each result, where the local host has one for all. Some are in use, and may not move.
    fn pack(&mut self, node: NodeIndex) {
        let Some(results) = self.engine.results(node) else { return };
        let next = Vec::from_iter(results.take_next(|value| value.numbers()[0] % 8 > 0));
        if !next.is_empty() {
            self.coverage.saw("packed");
        }
        results.pages.extend(next);
    }

    fn close(&mut self, node: NodeIndex, closing: Closing) {
        let is_cleanup = self.scenario.topology.rules(node).policy.always;
        let known = self.engine.results(node).map(|results| {
            let results = std::mem::take(results);
            let packed = results.pages.into_iter().map(|value| Ok(Made::One(value))).enumerate();
            let mut items = Vec::from_iter(packed.chain(results.tail));
            items.sort_by_key(|item| item.0);
            let may_have_gaps = closing == Closing::Leases || is_cleanup;
            assert!(
                may_have_gaps || items.iter().map(|item| item.0).eq(0..items.len()),
                "node {} has gaps",
                node.0
            );
            let (mut list, mut shape) = (Vec::new(), vec![0]);
            for (_, outcome) in items {
                list.extend(outcome.map_or(vec![None], |made| {
                    made.values().iter().flat_map(Val::numbers).map(Some).collect()
                }));
                shape.push(list.len());
            }
            Known {
                shape: Some(shape),
                ..Known::new(Some(Val::List(list)), false, Origin::Computed)
            }
        });
        self.outputs.extend(known.as_ref().and_then(|known| Some((node, known.value.clone()?))));
        let written = match closing {
            Closing::Output if self.scenario.limits.stored => self.write(node),
            Closing::Output => Ok(()),
            Closing::Leases => {
                self.coverage.saw("partial leases");
                Ok(())
            }
        };
        self.soon(Event::Input(Input::Closed(node, known, written)));
    }
}

pub(super) fn estimate(results: &[u64]) -> Estimate {
    let mut costs = Costs::default();
    costs.add(&"tokens".into(), results.iter().map(|result| (result % 10) as f64).sum());
    Estimate { key: Key(results.first().map_or(0, |result| result % 3)), costs }
}
