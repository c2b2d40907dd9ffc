//! Plays each scenario three ways: with every command, terse, and terse with [`Scheduler::relay`].

use super::Seed;
use super::scenario::{Scenario, Try};
use crate::engine::{Command, Outcome, Pools, Scheduler, Task, Verdict};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Record, Stop};
use crate::model::time::Time;
use crate::model::topology::Class;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Verbose,
    Terse,
    Relay,
}

/// All that a driver and a report can see, but for what terseness leaves out.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    starts: Vec<(Time, Task)>,
    commands: Vec<(Time, Command)>,
    released: Vec<(Time, NodeIndex)>,
    records: Vec<Record>,
}

struct Player<'a> {
    scenario: &'a Scenario,
    scheduler: Scheduler,
    pools: Pools,
    now: Time,
    running: Vec<(Time, Task, Outcome)>,
    seen: Seen,
    relayed: usize,
}

impl Player<'_> {
    fn play(scenario: &Scenario, way: Way) -> Player<'_> {
        let (mut pools, now) = (Pools::new(scenario.pools.iter().copied()), Time::default());
        let (topology, limits) = (scenario.topology.clone(), scenario.limits.clone());
        let mut scheduler = Scheduler::new(topology, limits, pools.join(), now);
        scheduler.set_terse(way != Way::Verbose);
        let (running, seen) = Default::default();
        let mut player = Player { scenario, scheduler, pools, now, running, seen, relayed: 0 };
        let mut cancel = scenario.cancels.first().map_or(Time::NEVER, |&(at, ..)| at);
        loop {
            player.obey();
            // Few at a time, as runners would, so that there is a queue to relay from.
            while player.running.len() < 2
                && let Some(class) =
                    Class::BOTH.into_iter().find(|&class| player.scheduler.may_start(class))
            {
                player.start(class);
            }
            if player.scheduler.is_done() {
                player.seen.records = player.scheduler.take_records();
                return player;
            }
            player.running.sort_by_key(|&(at, ..)| at);
            let back = player.running.first().map_or(Time::NEVER, |&(at, ..)| at);
            let alarm = player.scheduler.next_deadline(&player.pools);
            player.now =
                back.min(alarm).min(cancel).known().expect("the run hangs").max(player.now);
            if back <= player.now {
                player.finish(way);
            } else if cancel <= player.now {
                cancel = Time::NEVER;
                player.scheduler.cancel(player.now, Stop::Cancel, &mut player.pools);
            } else {
                player.scheduler.tick(player.now, &mut player.pools);
            }
        }
    }

    fn finish(&mut self, way: Way) {
        let (_, mut task, outcome) = self.running.remove(0);
        match outcome {
            Outcome::Succeeded { truth }
                if way == Way::Relay && self.scheduler.may_relay(self.now, &task, &self.pools) =>
            {
                if self.scheduler.relay(self.now, &mut task, truth) {
                    self.relayed += 1;
                    return self.began(task);
                }
            }
            _ => _ = self.scheduler.finished(self.now, task.id, outcome, &mut self.pools),
        }
        self.obey();
        self.start(Class::Async);
    }

    fn start(&mut self, class: Class) {
        if let Some(task) = self.scheduler.poll_start(self.now, class, &mut self.pools) {
            self.began(task);
        }
        self.obey();
    }

    fn began(&mut self, task: Task) {
        let Try { takes, outcome } = self.scenario.attempt(task.node, task.item, task.number);
        self.running.push((self.now.after(takes), task, outcome));
        self.seen.starts.push((self.now, task));
    }

    fn obey(&mut self) {
        let Player { scheduler, pools, now, .. } = self;
        while let Some(command) = scheduler.poll_command() {
            match command {
                Command::Ready(_)
                | Command::Started { .. }
                | Command::Ended { verdict: Verdict::Succeeded, .. }
                | Command::Settled(_, NodeState::Succeeded) => continue,
                Command::Open(node) => {
                    scheduler.opened(*now, node, self.scenario.opened(node), pools)
                }
                Command::Close(node) => scheduler.closed(*now, node, true, pools),
                _ => {}
            }
            self.seen.commands.push((*now, command));
        }
        self.seen.released.extend(scheduler.take_released().map(|node| (*now, node)));
    }
}

#[test]
fn short_cuts_change_no_decision() {
    let mut relayed = 0;
    for seed in (0..10_000).map(Seed) {
        let mut scenario = Scenario::new(seed.0);
        if seed.0 % 2 == 0 {
            scenario.simplify();
        }
        let verbose = Player::play(&scenario, Way::Verbose).seen;
        assert_eq!(Player::play(&scenario, Way::Terse).seen, verbose);
        let relaying = Player::play(&scenario, Way::Relay);
        assert_eq!(relaying.seen, verbose);
        relayed += relaying.relayed;
    }
    assert!(relayed >= 1000, "only {relayed} attempts were relayed");
}
