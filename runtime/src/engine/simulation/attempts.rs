//! What the attempts of a scenario do, step by step.

use std::time::Duration;

use super::host::{Event, Host, Running, estimate, failure};
use super::referee::Holder;
use super::scenario::{Val, ms};
use super::serial;
use crate::engine::{Estimate, Input, ItemOutput, Outcome, Read, Retry, Returned, Task, TaskId};
use crate::model::edges::EdgeKind;
use crate::model::random::mix;
use crate::model::topology::Class;

impl Host<'_> {
    pub(super) fn start(&mut self, Task { id, attempt }: Task) {
        let (node, rules) = (attempt.node, self.scenario.topology.rules(attempt.node));
        let (op, items) = (&self.scenario.ops[node.index()], self.engine.job(id).0);
        let (results, base) = (self.results(node, items), self.base(node));
        assert!(
            results.iter().all(|&result| !self.store.contains(&(node, result))),
            "a committed item runs again"
        );
        let whole = self.inputs(node).into_iter().filter(|input| !input.1.is_per_item());
        let mut lent =
            Vec::from_iter(whole.filter_map(|input| Some((input.0, input.2?.numbers()))));
        lent.extend(
            items
                .iter()
                .flat_map(|&item| self.elements(node, item))
                .map(|(dep, it)| (dep, vec![it])),
        );
        lent.iter().for_each(|(dep, values)| self.referee.uses(node, *dep, values, true));
        let Estimate { key, costs } =
            if rules.estimated { estimate(&results) } else { Estimate::default() };
        self.referee.starts(self.now, node, key, costs.of("tokens"));
        self.referee.takes_slots(id, Holder { node, key });
        if rules.policy.batch.is_some_and(|size| results.len() < size) {
            self.coverage.saw(if attempt.number > rules.policy.retries + 1 {
                "split"
            } else {
                "short batch"
            });
        }

        // A mishap is survived: it comes while retries are left, or uses none.
        let mishaps = self.mishaps.entry((node, mix(base, results.clone()))).or_default();
        let may_fail = attempt.number <= rules.policy.retries && *mishaps < rules.policy.retries;
        let mishap = match self.dice.below(12) {
            0 | 1 if may_fail => Some(Retry::After(Duration::ZERO)),
            2 if !rules.policy.always => Some(Retry::Throttled(Some(ms(15)))),
            _ => None,
        };
        *mishaps += u32::from(matches!(mishap, Some(Retry::After(_))));
        let read_whole =
            self.inputs(node).into_iter().find(|input| input.1 == EdgeKind::Reader).map(|it| it.2);
        let left = match read_whole {
            Some(list) => list.map(|list| list.numbers()),
            None => op.length.map(|length| (0..length as u64).collect()),
        };
        let (seen, is_asked, is_parked, is_interrupted) = Default::default();
        self.running.insert(
            id,
            Running {
                node,
                key,
                base,
                results,
                lent,
                left,
                seen,
                is_asked,
                mishap,
                is_parked,
                is_interrupted,
            },
        );
        match rules.policy.timeout.filter(|_| matches!(mishap, Some(Retry::After(_)))) {
            Some(limit) => {
                self.coverage.saw("timeout");
                if self.scenario.limits.host_times_attempts {
                    self.post(limit, Event::Input(Input::TimedOut(id, limit)));
                }
                let over = if self.dice.one_in(8) { 500 } else { 20 };
                self.post(limit + ms(over), Event::Step(id));
            }
            None if rules.policy.always => self.post(Duration::ZERO, Event::Step(id)),
            None => self.soon(Event::Step(id)),
        }
    }

    pub(super) fn interrupt(&mut self, id: TaskId) {
        let Some(running) = self.running.get_mut(&id) else { return };
        running.is_interrupted = true;
        let rules = self.scenario.topology.rules(running.node);
        self.referee.may_leak |= rules.policy.always;
        if rules.class == Class::Async || running.is_parked {
            self.post(Duration::ZERO, Event::Step(id));
        }
    }

    pub(super) fn resume(&mut self, id: TaskId) {
        let Some(running) = self.running.get_mut(&id) else { return };
        if self.engine.state.running.get(id).is_some_and(|attempt| attempt.holds_slots) {
            self.referee.takes_slots(id, Holder { node: running.node, key: running.key });
        }
        if std::mem::take(&mut running.is_parked) {
            self.post(Duration::ZERO, Event::Step(id));
        }
    }

    fn park(&mut self, id: TaskId) {
        self.coverage.saw("parked");
        self.referee.holders.remove(&id);
        self.running.get_mut(&id).unwrap().is_parked = true;
        self.obey();
    }

    fn finish(&mut self, id: TaskId, outcome: Outcome<Val>) {
        let Running { node, lent, key, .. } = self.running.remove(&id).unwrap();
        lent.iter().for_each(|(dep, values)| self.referee.uses(node, *dep, values, false));
        self.referee.holders.remove(&id);
        if let Outcome::Failed(_, Retry::Throttled(Some(wait))) = outcome
            && !self.engine.is_told_to_stop(id)
        {
            self.coverage.saw("throttled");
            self.referee.throttled(node, key, self.now.after(wait));
        }
        self.engine.finish(self.now, id, outcome);
        self.obey();
    }

    pub(super) fn step(&mut self, id: TaskId) {
        // Timers that are due come first, and may interrupt or abandon it.
        self.handle(Input::Tick);
        let Some(running) = self.running.get(&id) else { return };
        let (node, base) = (running.node, running.base);
        let (op, rules) = (&self.scenario.ops[node.index()], self.scenario.topology.rules(node));
        let is_late = running.is_interrupted;
        let may_return =
            rules.class == Class::Blocking && !rules.lease && !running.results.is_empty();
        if let Some(retry) = running.mishap.or((is_late && !may_return).then_some(Retry::Never)) {
            self.finish(id, Outcome::Failed(failure(), retry));
        } else if running.results.iter().any(|&it| op.fails_on(it))
            || (running.results.is_empty() && op.fails_on(base))
        {
            self.finish(id, Outcome::Failed(failure(), Retry::After(Duration::ZERO)));
        } else if !running.results.is_empty() {
            let stored = self.scenario.limits.stored && !rules.lease && !rules.policy.always;
            (is_late && stored).then(|| self.coverage.saw("kept for a resume"));
            let outputs = running.results.clone().into_iter().map(|result| {
                self.referee.succeeded(node, result);
                ItemOutput {
                    made: self.made(node, result),
                    record: stored.then_some(Val::One(result)),
                }
            });
            let outputs = outputs.collect();
            self.finish(id, Outcome::Succeeded(Returned::Batch(outputs)));
        } else if op.length.is_some() || op.has(EdgeKind::Reader) {
            self.flow(id);
        } else {
            self.give(id, Val::One(base));
        }
    }

    fn give(&mut self, id: TaskId, value: Val) {
        let node = self.running[&id].node;
        self.referee.has_made(node, value.numbers());
        self.outputs.insert(node, value.clone());
        self.finish(id, Outcome::Succeeded(Returned::Whole { truth: value.truth(), value }));
    }

    /// One step of a source, a reader, or an op that is both.
    fn flow(&mut self, id: TaskId) {
        let running = self.running.get_mut(&id).unwrap();
        let (node, base) = (running.node, running.base);
        let (op, policy) =
            (&self.scenario.ops[node.index()], &self.scenario.topology.rules(node).policy);
        if policy.stream && !running.is_asked && !self.engine.pull(self.now, id, None) {
            self.coverage.saw("full window");
            return self.park(id);
        }
        running.is_asked = true;
        let next = match &mut running.left {
            _ if op.takes == Some(running.seen.len()) => None,
            Some(left) => (!left.is_empty()).then(|| left.remove(0)),
            None => {
                running.lent.retain(|(dep, _)| {
                    *dep != op.deps[0].node || op.deps[1..].iter().any(|it| it.node == *dep)
                });
                match self.engine.read(self.now, id) {
                    Read::Item(value) => {
                        self.referee.uses(node, op.deps[0].node, &value.numbers(), true);
                        running.lent.push((op.deps[0].node, value.numbers()));
                        value.numbers().pop()
                    }
                    Read::End => None,
                    Read::Wait => return self.park(id),
                    // It pays no heed, and must not succeed all the same.
                    Read::Failed(_) | Read::Cancelled => {
                        let returned = if policy.stream {
                            Returned::End
                        } else {
                            Returned::Whole { value: Val::One(0), truth: false }
                        };
                        return self.finish(id, Outcome::Succeeded(returned));
                    }
                }
            }
        };
        let Some(input) = next else {
            let list = Val::List(running.seen.iter().map(|&it| Some(mix(base, [it]))).collect());
            let summary = Val::One(serial::summary(base, &running.seen, policy.unordered));
            return match op.length {
                _ if policy.stream => self.finish(id, Outcome::Succeeded(Returned::End)),
                Some(_) => self.give(id, list),
                None => self.give(id, summary),
            };
        };
        running.seen.push(input);
        if policy.stream {
            let element = Some(mix(base, [input])).filter(|&it| !op.fails_on(it));
            self.referee.has_made(node, element);
            if !self.engine.pull(self.now, id, Some(element.map(Val::One).ok_or_else(failure))) {
                running.is_asked = false;
                return self.park(id);
            }
        }
        self.obey();
        self.soon(Event::Step(id));
    }
}
