//! A run's side of the pools: asking for them, waiting, and giving them back.

use super::step::Step;
use crate::engine::admission::{Answer, Ending, Pools, Request, Ticket};
use crate::engine::protocol::Command;
use crate::engine::state::{Due, Lane, LaneId, Sequel, State, Timer, Turn};
use crate::model::duration::Rounded;
use crate::model::event::Wait;
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::pool::{Costs, Key, UnitRate};
use crate::model::portable::Portable;
use crate::model::time::Time;
use crate::model::topology::Rules;
use crate::model::usage::{Hold, Limit};

/// How often a lane may be woken in vain before all its pools keep room for it.
const MISSES: u32 = 8;

/// A turn that has its pools.
pub(super) struct Admitted {
    pub(super) node: NodeIndex,
    pub(super) key: Key,
    pub(super) waited_for: Wait,
    /// When its costs began to count.
    pub(super) at: Time,
}

impl<V: Clone, P: Pools> Step<'_, V, P> {
    /// False if the turn's lane does not wait for its pools.
    #[inline(never)]
    pub(super) fn join_waiting_lane(&mut self, turn: Turn, rules: &Rules) -> bool {
        let lane = self.state.queues.lanes.get_mut(&(rules.lane, turn.key));
        lane.filter(|lane| lane.ticket.is_some()).map(|lane| lane.turns.push(turn)).is_some()
    }

    #[inline(never)]
    pub(super) fn enter_lane(&mut self, turn: Turn, rules: &Rules) -> Option<Admitted> {
        let id = (rules.lane, turn.key);
        match self.state.queues.lanes.get_mut(&id).filter(|lane| !lane.is_at_rest(turn.key)) {
            Some(lane) => {
                lane.turns.push(turn);
                if lane.ticket.is_some() { None } else { self.ask_for_pools(id) }
            }
            None => (self.can_use(turn.node, rules, turn.key) && self.reserve(turn))
                .then(|| self.request(turn, rules))?,
        }
    }

    /// Asks for the best turn of a lane. A worker is free.
    #[inline(never)]
    pub(super) fn ask_for_pools(&mut self, id: LaneId) -> Option<Admitted> {
        self.state.queues.lanes.get_mut(&id)?.is_woken = false;
        while let Some(turn) = self.state.queues.lanes.get_mut(&id)?.turns.pop() {
            let rules = self.rules(turn.node);
            if self.can_use(turn.node, rules, turn.key) && self.reserve(turn) {
                return self.request(turn, rules);
            }
        }
        self.withdraw(id);
        self.leave_lane(id);
        None
    }

    /// Admits a usable turn if its pools have room, or leaves it waiting in its lane.
    fn request(&mut self, turn: Turn, rules: &Rules) -> Option<Admitted> {
        let (id, now) = ((rules.lane, turn.key), self.state.now);
        let State { queues, limits, pools, .. } = self.state;
        queues.serial += 1;
        let mut ticket =
            Ticket { since: now, run: limits.run, serial: queues.serial, lane: id.0, key: id.1 };
        let mut insists = false;
        if let Some(Lane { ticket: Some(own), misses, .. }) = queues.lanes.get_mut(&id) {
            *misses += 1;
            (ticket, insists) = (*own, *misses >= MISSES);
        }
        let costs = queues.costs_of(turn);
        let request = Request {
            ticket,
            costs: costs.unwrap_or(Costs::NONE),
            is_start: costs.is_some(),
            insists,
        };
        let mut woken = Vec::new();
        let admitted =
            match pools.with(&rules.pools, |pools| pools.request(now, request, &mut woken)) {
                Answer::Granted(at) => Some(Admitted {
                    node: turn.node,
                    key: turn.key,
                    waited_for: self.end_wait(turn, id),
                    at,
                }),
                Answer::Wait { pool, limit, until } => {
                    let lane = queues.lane(id, turn.node);
                    let cause = if limit == Limit::Size { Wait::Pool } else { Wait::RateLimit };
                    // A slot that is missing at the very moment when a rate lets go was not the longer wait.
                    if cause != Wait::Pool || lane.timer != now {
                        lane.cause = cause;
                    }
                    lane.ticket = Some(ticket);
                    lane.turns.push(turn);
                    self.unreserve(turn, usize::MAX);
                    self.set_lane_timer(id, until);
                    self.set_hold(id, Some(Hold::Pool(pool, limit)));
                    self.offer_held_back(turn.node, rules);
                    None
                }
                Answer::TooBig(rate) => {
                    self.unreserve(turn, usize::MAX);
                    self.withdraw(id);
                    self.leave_lane(id);
                    self.refuse(turn, &rate);
                    None
                }
            };
        self.wake(woken);
        admitted
    }

    /// A turn has got its pools. Gives what it has waited for.
    fn end_wait(&mut self, turn: Turn, id: LaneId) -> Wait {
        let queued_at = self.state.queued_at(turn.node);
        let Some(lane) = self.state.queues.lanes.get_mut(&id) else { return Wait::Worker };
        if lane.ticket.is_some() {
            lane.held_up_until = self.state.now;
        }
        let waited_for = if queued_at < lane.held_up_until { lane.cause } else { Wait::Worker };
        if !lane.is_at_rest(turn.key) {
            self.leave_lane(id);
        }
        waited_for
    }

    fn refuse(&mut self, turn: Turn, UnitRate { unit, limit, per }: &UnitRate) {
        let rules = self.rules(turn.node);
        if let Due::Job(mut job) = self.take_work(turn, rules) {
            let failure = Failure::new(format!(
                "its estimate of {} `{unit}` is more than the {limit} that its pool allows in {}; \
                 make the item smaller, or raise the rate",
                job.costs().of(unit),
                Rounded(*per),
            ));
            self.state.ledger.released.failure(job.last_failure.replace(Portable(failure)));
            // The halves of a batch may fit.
            if job.items.len() > 1 { self.split(job) } else { self.follow(job, Sequel::Fail) }
        }
        self.turn_used(turn.node, rules, turn.key);
    }

    fn set_lane_timer(&mut self, id: LaneId, due: Time) {
        let Some(lane) = self.state.queues.lanes.get_mut(&id) else { return };
        if let Some(earlier) = std::mem::replace(&mut lane.timer, due).known() {
            self.state.timers.remove(&(earlier, Timer::Lane(id)));
        }
        self.state.timers.extend(due.known().map(|due| (due, Timer::Lane(id))));
    }

    fn set_hold(&mut self, id: LaneId, hold: Option<Hold>) {
        let State { queues, ledger, now, .. } = self.state;
        let Some(lane) = queues.lanes.get_mut(&id) else { return };
        lane.hold.iter().for_each(|earlier| ledger.waits.end(*now, earlier));
        hold.iter().for_each(|hold| ledger.waits.begin(*now, hold));
        lane.hold = hold;
    }

    /// Ends a lane's wait, and sends its best turn to wait for a worker.
    fn leave_lane(&mut self, id: LaneId) {
        self.set_lane_timer(id, Time::NEVER);
        self.set_hold(id, None);
        let Some(lane) = self.state.queues.lanes.get_mut(&id) else { return };
        (lane.ticket, lane.misses) = (None, 0);
        match lane.turns.pop() {
            Some(turn) => {
                let class = self.rules(turn.node).class;
                self.state.queues.by_class[class as usize].push(turn);
            }
            // There may be a million keys.
            None if id.1 != Key::NONE => drop(self.state.queues.lanes.remove(&id)),
            None => {}
        }
    }

    /// Takes a lane out of the lines of its pools. It keeps its ticket.
    fn withdraw(&mut self, id: LaneId) {
        let Some(lane) = self.state.queues.lanes.get(&id) else { return };
        let Some(ticket) = lane.ticket else { return };
        let (now, pools, mut woken) = (self.state.now, &self.rules(lane.node).pools, Vec::new());
        self.state.pools.with(pools, |pools| pools.withdraw(now, ticket, &mut woken));
        self.wake(woken);
    }

    #[inline]
    fn wake(&mut self, tickets: Vec<Ticket>) {
        for ticket in tickets {
            if ticket.run == self.state.limits.run {
                self.wake_lane((ticket.lane, ticket.key));
            } else {
                self.command(Command::Wake(ticket));
            }
        }
    }

    pub(super) fn wake_lane(&mut self, id: LaneId) {
        let Some(lane) = self.state.queues.lanes.get_mut(&id) else { return };
        if lane.ticket.is_some() && !std::mem::replace(&mut lane.is_woken, true) {
            let class = self.topology.rules(lane.node).class;
            self.state.queues.woken[class as usize].push_back(id);
            self.state.queues.newly_woken.push(id);
        }
    }

    /// No pool keeps room for a lane that has no worker, unless that has happened too often.
    pub(super) fn pass_on_room(&mut self) {
        let mut at = 0;
        while let Some(&id) = self.state.queues.newly_woken.get(at) {
            let woken = self.state.queues.lanes.get(&id).filter(|lane| lane.is_woken);
            if woken.is_some_and(|lane| self.state.free_workers(self.rules(lane.node).class) > 0) {
                at += 1;
                continue;
            }
            self.state.queues.newly_woken.swap_remove(at);
            if let Some(lane) = self.state.queues.lanes.get_mut(&id).filter(|lane| lane.is_woken) {
                lane.misses += 1;
                if lane.misses < MISSES {
                    self.withdraw(id);
                }
            }
        }
    }

    /// Takes the turns of halted nodes out of the lanes, and the lanes that have no others out of the pools.
    pub(super) fn sweep_lanes(&mut self) {
        let waiting = self.state.queues.lanes.iter().filter(|(_, lane)| lane.ticket.is_some());
        for id in Vec::from_iter(waiting.map(|(&id, _)| id)) {
            let State { queues, nodes, .. } = self.state;
            let Some(lane) = queues.lanes.get_mut(&id) else { continue };
            let before = lane.turns.len();
            lane.turns.retain(|turn| nodes[turn.node.index()].is_working());
            if lane.turns.is_empty() {
                self.withdraw(id);
                self.leave_lane(id);
            } else if lane.turns.len() < before {
                self.wake_lane(id);
            }
        }
    }

    /// Frees the slots under `slots`, and tells the pools of an `ending`. Gives whether they have been
    /// throttled for too long.
    pub(super) fn give_back(
        &mut self,
        node: NodeIndex,
        slots: Option<Key>,
        ending: Option<Ending<'_>>,
    ) -> bool {
        let (now, pools, mut woken) = (self.state.now, &self.rules(node).pools, Vec::new());
        if ending.as_ref().is_some_and(|ending| ending.throttled.is_some()) {
            let throttled = &mut self.state.ledger.waits.throttled;
            pools.iter().for_each(|&pool| *throttled.entry(pool).or_default() += 1);
        }
        let gives_up =
            self.state.pools.with(pools, |pools| pools.release(now, slots, ending, &mut woken));
        self.wake(woken);
        gives_up
    }

    /// Gives back all that a run which cannot go on has of its pools.
    pub(crate) fn leave_pools(&mut self) {
        for id in Vec::from_iter(self.state.queues.lanes.keys().copied()) {
            self.withdraw(id);
            self.leave_lane(id);
        }
        for id in Vec::from_iter(self.state.running.iter().map(|attempt| attempt.task.id)) {
            self.free_slots(id);
        }
    }
}
