//! A seeded simulation of the scheduler: random graphs, options, faults, cancels and completion
//! orders, with up to three runs sharing the pools.
//!
//! `scenario` makes up a workload and says how it must end, `referee` checks every command against
//! the rules without looking inside the scheduler, and this file plays the driver. `short_cuts` shows
//! that a terse or relaying scheduler decides as the one that the referee has checked.

mod referee;
mod scenario;
mod short_cuts;

use std::time::Duration;

use self::referee::Referee;
use self::scenario::{Dice, Scenario, Try};
use super::{Command, Opened, Outcome, Pools, Scheduler, Task};
use crate::model::name::NodeIndex;
use crate::model::record::Stop;
use crate::model::time::Time;
use crate::model::topology::Class;

/// What the world does next to one run.
#[derive(Debug, Clone, Copy)]
enum Happening {
    Finish(Task, Outcome),
    Open(NodeIndex),
    Close(NodeIndex),
    Cancel(Stop),
    Resize(usize),
}

struct World<'a> {
    scenario: &'a Scenario,
    dice: Dice,
    now: Time,
    pools: Pools,
    runs: Vec<Scheduler>,
    /// Per run, the deadline that it gave after its last input. A driver knows no newer one.
    alarms: Vec<Time>,
    agenda: Vec<(Time, usize, Happening)>,
    referee: Referee<'a>,
    log: Vec<(Time, usize, Command)>,
}

impl World<'_> {
    /// Plays a scenario to its end. `order` decides between things that happen at the same time.
    fn play(scenario: &Scenario, order: u64) -> World<'_> {
        let mut pools = Pools::new(scenario.pools.iter().copied());
        let now = Time::default();
        let new_run = |_| {
            Scheduler::new(scenario.topology.clone(), scenario.limits.clone(), pools.join(), now)
        };
        let runs = (0..scenario.runs).map(new_run).collect();
        let cancels =
            scenario.cancels.iter().map(|&(at, run, reason)| (at, run, Happening::Cancel(reason)));
        let resizes =
            scenario.resize.iter().map(|&(at, workers)| (at, 0, Happening::Resize(workers)));
        let agenda = cancels.chain(resizes).collect();
        let referee = Referee::new(scenario);
        let mut world = World {
            scenario,
            dice: Dice::new(order),
            now,
            pools,
            runs,
            alarms: vec![now; scenario.runs],
            agenda,
            referee,
            log: Vec::new(),
        };
        for _ in 0..100_000 {
            world.start_all();
            if world.runs.iter().all(Scheduler::is_done) {
                world.referee.check_end(&world.runs);
                return world;
            }
            world.next();
        }
        panic!("the runs do not end");
    }

    /// Does only what a driver is told to: it ticks the runs that are due or woken.
    fn start_all(&mut self) {
        loop {
            let woken = self.pools.take_woken();
            let woken = self.runs.iter().position(|run| Some(run.key) == woken);
            if let Some(run) = woken.or(self.alarms.iter().position(|&alarm| alarm <= self.now)) {
                self.runs[run].tick(self.now, &mut self.pools);
                self.drain(run);
                continue;
            }
            let all = (0..self.runs.len()).flat_map(|run| Class::BOTH.map(|class| (run, class)));
            let able: Vec<_> =
                all.filter(|&(run, class)| self.runs[run].may_start(class)).collect();
            if able.is_empty() {
                return;
            }
            let (run, class) = able[self.dice.below(able.len())];
            self.runs[run].poll_start(self.now, class, &mut self.pools);
            self.drain(run);
        }
    }

    fn drain(&mut self, run: usize) {
        // A runner that is on its way may still ask for work afterwards.
        if self.runs[run].is_done() {
            self.pools.leave(self.runs[run].key);
        }
        self.alarms[run] = self.runs[run].next_deadline(&self.pools);
        while let Some(command) = self.runs[run].poll_command() {
            self.log.push((self.now, run, command));
            self.referee.check(self.now, run, command);
            let lag = Duration::from_millis(
                self.dice.below(2) as u64 * u64::from(self.scenario.limits.stored),
            );
            match command {
                Command::Open(node) => {
                    self.agenda.push((self.now.after(lag), run, Happening::Open(node)))
                }
                Command::Close(node) => {
                    self.agenda.push((self.now.after(lag), run, Happening::Close(node)))
                }
                Command::Started { task, .. } => {
                    let Try { takes, outcome } =
                        self.scenario.attempt(task.node, task.item, task.number);
                    self.agenda.push((
                        self.now.after(takes),
                        run,
                        Happening::Finish(task, outcome),
                    ));
                }
                Command::Interrupt(id) => {
                    for (at, owner, happening) in &mut self.agenda {
                        if let Happening::Finish(task, _) = happening
                            && (*owner, task.id) == (run, id)
                            && self.scenario.topology.lane(task.node).class == Class::Async
                        {
                            *at = self.now;
                        }
                    }
                }
                _ => {}
            }
        }
        self.runs[run].take_released().for_each(|node| self.referee.check_release(run, node));
    }

    fn next(&mut self) {
        let timer = *self.alarms.iter().min().unwrap();
        let soonest = self.agenda.iter().map(|&(at, ..)| at).min().unwrap_or(Time::NEVER);
        assert!(timer.min(soonest) < Time::NEVER, "the runs hang");
        if timer.min(soonest) > self.now {
            self.referee.check_idle(self.now);
        }
        self.now = timer.min(soonest);
        if soonest > timer {
            return;
        }
        let due: Vec<usize> =
            (0..self.agenda.len()).filter(|&at| self.agenda[at].0 == soonest).collect();
        let (_, run, happening) = self.agenda.remove(due[self.dice.below(due.len())]);
        let (scheduler, now, pools) = (&mut self.runs[run], self.now, &mut self.pools);
        match happening {
            Happening::Finish(task, outcome) => {
                self.referee.came_back(run, task);
                scheduler.finished(now, task.id, outcome, pools);
            }
            Happening::Open(node) => {
                let answer = self.scenario.opened(node);
                if answer == Opened::Run && scheduler.is_opening(node) {
                    self.referee.opened(now, run, node);
                }
                scheduler.opened(now, node, answer, pools);
            }
            Happening::Close(node) => scheduler.closed(now, node, true, pools),
            Happening::Cancel(reason) => {
                self.referee.stopped(now, run, reason);
                scheduler.cancel(now, reason, pools);
            }
            Happening::Resize(workers) => {
                self.referee.resized(run, workers);
                scheduler.set_max_workers(now, workers, pools);
            }
        }
        self.drain(run);
    }
}

/// Names the seed of a failure, so that it can be played alone.
struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the simulation failed with seed {}", self.0);
        }
    }
}

#[test]
fn ten_thousand_random_runs_keep_the_rules() {
    let mut seen = std::collections::BTreeMap::<&str, usize>::new();
    for seed in (0..10_000).map(Seed) {
        let scenario = Scenario::new(seed.0);
        let world = World::play(&scenario, seed.0);
        for (_, _, command) in &world.log {
            *seen.entry(referee::label(*command)).or_default() += 1;
        }
        assert!(world.pools.is_whole());
    }
    // A generator that stopped producing some case would make the checks of it pass for nothing.
    for label in referee::LABELS {
        assert!(
            seen.get(label).is_some_and(|&count| count >= 100),
            "too few cases of `{label}`: {seen:?}"
        );
    }
}

#[test]
fn the_same_inputs_give_the_same_commands() {
    for seed in (0..200).map(Seed) {
        let scenario = Scenario::new(seed.0);
        assert_eq!(World::play(&scenario, 1).log, World::play(&scenario, 1).log);
    }
}
