//! The second driver of the scheduler: the whole state of a run on Temporal.
//!
//! It is as pure as the scheduler and the dispatcher that it joins. A client makes it, the workflow
//! in `host` feeds it, and it passes from one history to the next as that workflow's input.

mod commands;
mod ledger;
mod log;
mod saved;
mod spec;

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use self::commands::Purpose;
use self::ledger::Ledger;
pub(super) use self::ledger::Reason;
use self::log::Log;
pub(super) use self::log::{Entry, Logged, Progress, Try};
pub(super) use self::saved::Saved;
pub(super) use self::spec::{NodeSpec, Output, RunSpec, Summary};
use super::dispatcher::{Arrival, Batch, Dispatcher, Note};
use super::names::{Card, WorkerId};
use super::wire::{
    Answer, Arguments, Format, MAX_MESSAGE, Ping, Pong, Request, Stops, Ticket, size_of,
};
use crate::config::client::ShowRoute;
use crate::engine::{Pools, Scheduler};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Stop};
use crate::model::time::Time;
use crate::model::topology::Class;

/// An activity to start.
pub(super) enum Call {
    Work { worker: WorkerId, label: String, request: Box<Request> },
    Stop { worker: WorkerId, stops: Stops },
    Ping { worker: WorkerId, ping: Ping, sent: Duration },
    List,
}

/// How a [`Call`] ended.
pub(super) enum Return {
    Work { worker: WorkerId, asked: Vec<Ticket>, answer: Result<Answer, String> },
    Stopped,
    Pong { worker: WorkerId, sent: Duration, pong: Option<Pong> },
    List(Option<Vec<Card>>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Driver {
    format: Format,
    spec: RunSpec,
    scheduler: Scheduler,
    pools: Pools,
    dispatcher: Dispatcher,
    purposes: BTreeMap<Ticket, Purpose>,
    ledger: Ledger,
    log: Log,
    /// The server's time when the run began.
    epoch: Option<SystemTime>,
    now: Duration,
    fatal: Option<String>,
}

impl Driver {
    /// The scheduler opens and closes every node, and starts at the time zero.
    pub(super) fn new(
        spec: RunSpec,
        scheduler: Scheduler,
        pools: Pools,
        dispatcher: Dispatcher,
        saved: Saved,
    ) -> Self {
        Self {
            format: Format,
            spec,
            scheduler,
            pools,
            dispatcher,
            purposes: BTreeMap::new(),
            ledger: Ledger { saved, ..Ledger::default() },
            log: Log::default(),
            epoch: None,
            now: Duration::ZERO,
            fatal: None,
        }
    }

    pub(super) fn spec(&self) -> &RunSpec {
        &self.spec
    }

    /// The time since the run began.
    pub(super) fn clock(&mut self, time: Option<SystemTime>) -> Duration {
        self.epoch = self.epoch.or(time);
        let elapsed =
            time.zip(self.epoch).and_then(|(time, epoch)| time.duration_since(epoch).ok());
        self.now.max(elapsed.unwrap_or_default())
    }

    /// A history begins.
    pub(super) fn resume(&mut self, now: Duration) {
        self.dispatcher.abandon_requests(now);
    }

    pub(super) fn cancel(&mut self, now: Duration) {
        // What has arrived so far was finished before the cancel.
        self.take_arrivals(now);
        self.scheduler.cancel(Time::from_epoch(now), Stop::Cancel, &mut self.pools);
    }

    pub(super) fn resize(&mut self, workers: usize) {
        self.dispatcher.router.set_limit(Some(workers));
    }

    /// The history is nearly full, and the state is too large to move to another.
    pub(super) fn outgrown(&mut self, size: usize, now: Duration) {
        self.fatal = Some(format!(
            "its history is full, and its state of {size} bytes is over the {MAX_MESSAGE} that \
             may move to a new one; set a `store` (a shared folder or S3)"
        ));
        self.cancel(now);
    }

    pub(super) fn returned(&mut self, end: Return, now: Duration) {
        let dispatcher = &mut self.dispatcher;
        match end {
            Return::Work { worker, asked, answer: Ok(answer) } => {
                dispatcher.answered(&worker, &asked, answer, now);
            }
            Return::Work { worker, asked, answer: Err(why) } => {
                dispatcher.unanswered(&worker, &asked, &why, now);
            }
            Return::Stopped => {}
            Return::Pong { worker, sent, pong } => {
                dispatcher.router.pinged(
                    &worker,
                    pong.as_ref().map(|_| now.saturating_sub(sent)),
                    now,
                );
                if pong.is_some_and(|pong| pong.draining) {
                    dispatcher.router.draining(&worker);
                }
            }
            Return::List(cards) => dispatcher.router.refreshed(cards, now),
        }
    }

    fn take_arrivals(&mut self, now: Duration) -> bool {
        self.now = now;
        let mut any = false;
        while let Some((ticket, arrival)) = self.dispatcher.poll_arrival() {
            self.arrived(ticket, arrival);
            any = true;
        }
        any
    }

    /// Does all that can be done without a worker.
    pub(super) fn advance(&mut self, now: Duration) {
        self.take_arrivals(now);
        self.scheduler.tick(Time::from_epoch(now), &mut self.pools);
        self.obey(None);
        loop {
            self.dispatcher.route(now);
            while self.start_attempt(Class::Async) | self.start_attempt(Class::Blocking) {}
            if !self.take_arrivals(now) {
                break;
            }
        }
        for note in self.dispatcher.take_notes() {
            let is_shown = match (&note, self.spec.show_route) {
                (Note::Routed { losses, .. }, ShowRoute::OnReroute) => *losses > 0,
                (Note::Routed { .. }, ShowRoute::Never) => false,
                _ => true,
            };
            if is_shown {
                self.log.push(now, Logged::Note(note));
            }
        }
    }

    /// The next activity to start, with the size of its input.
    pub(super) fn poll_call(&mut self, now: Duration) -> Option<(Call, usize)> {
        loop {
            if let Some((worker, stops)) = self.dispatcher.poll_stops() {
                let stops = Stops { execution: self.spec.run.execution, ..stops };
                return Some((Call::Stop { worker, stops }, 0));
            }
            let Some(batch) = self.dispatcher.poll_batch() else { break };
            let (worker, label) = (batch.worker.clone(), self.label(&batch));
            let request = Box::new(self.request(batch));
            let size = size_of(&request);
            if size <= MAX_MESSAGE {
                return Some((Call::Work { worker, label, request }, size));
            }
            let why = format!(
                "its inputs and params together take {size} bytes, over the {MAX_MESSAGE} that may \
                 pass through Temporal; set a `store` (a shared folder or S3), with a low `store_threshold`"
            );
            for job in request.jobs {
                self.dispatcher.finish(job.ticket, Arrival::Undeliverable(why.clone()));
            }
            self.advance(now);
        }
        let Dispatcher { router, faults, .. } = &mut self.dispatcher;
        while let Some(worker) = router.poll_ping(now) {
            if !faults.ping_fails(&worker) {
                let ping = Ping { format: Format, ops: Vec::new(), delay: faults.ping.delay };
                return Some((Call::Ping { worker, ping, sent: now }, 0));
            }
            router.pinged(&worker, None, now);
        }
        router.poll_refresh(now).then_some((Call::List, 0))
    }

    /// What Temporal's UI shows of a request: `node`, `node[3]`, `node[0..63]`.
    fn label(&self, batch: &Batch) -> String {
        let name = &self.spec.nodes[batch.sender.node as usize].name;
        let name = &name[..name.floor_char_boundary(120)];
        match (batch.items.iter().min(), batch.items.iter().max()) {
            (Some(first), Some(last)) if first < last => format!("{name}[{first}..{last}]"),
            (Some(item), _) => format!("{name}[{item}]"),
            _ => name.to_owned(),
        }
    }

    fn request(&self, batch: Batch) -> Request {
        let node = NodeIndex(batch.sender.node);
        let node_spec = &self.spec.nodes[node.index()];
        let arguments = batch.needs_arguments.then(|| {
            let read =
                self.scheduler.topology().deps.of(node).iter().filter(|edge| edge.kind.reads());
            let inputs = read.map(|edge| self.ledger.input(edge.node, &self.spec)).collect();
            Arguments { name: node_spec.name.clone(), params: node_spec.params.clone(), inputs }
        });
        Request {
            format: Format,
            run: self.spec.run.clone(),
            node: node.0,
            op: self.spec.ops[node_spec.op as usize].clone(),
            arguments,
            jobs: batch.jobs,
            grace: self.spec.grace,
            threshold: self.spec.store_threshold,
            dispatch_delay: self.dispatcher.faults.dispatch.delay,
            result_delay: self.dispatcher.faults.result.delay,
        }
    }

    pub(super) fn next_deadline(&self, now: Duration) -> Option<Duration> {
        let scheduled = self.scheduler.next_deadline(&self.pools).known();
        let scheduled = scheduled.map(|time| time.since(Time::default()));
        scheduled.into_iter().chain(self.dispatcher.next_deadline(now)).min()
    }

    pub(super) fn progress(&self, from: u64) -> Progress {
        self.log.since(from)
    }

    /// A copy that fits into a message, or else its size. The log and the saved work make way.
    pub(super) fn snapshot(&mut self) -> Result<Self, usize> {
        let mut log = mem::take(&mut self.log);
        if size_of(self) > MAX_MESSAGE {
            self.ledger.saved = Saved::default();
        }
        let size = size_of(self);
        if size <= MAX_MESSAGE {
            log.shrink(MAX_MESSAGE - size);
        }
        self.log = log;
        let bytes = serde_json::to_vec(self).ok().filter(|_| size <= MAX_MESSAGE);
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or(size)
    }

    /// The result, once the run is over.
    pub(super) fn summary(&mut self, now: Duration) -> Option<Summary> {
        if !self.scheduler.is_done() {
            return None;
        }
        let Ledger { outputs, reasons, origins, mut saved, .. } = mem::take(&mut self.ledger);
        let records = self.scheduler.records().to_vec();
        if records.iter().any(|record| record.state == NodeState::Failed) {
            saved.outputs.extend(outputs.clone());
            saved.keep_final(self.scheduler.topology(), &records);
        } else {
            saved = Saved::default();
        }
        let mut log = self.log.clone();
        log.shrink(MAX_MESSAGE);
        let mut summary = Summary {
            format: Format,
            elapsed: now,
            stopped_by: self.scheduler.stopped_by(),
            fatal: self.fatal.take(),
            records,
            items: self.scheduler.item_counts().collect(),
            origins,
            outputs: outputs.into_iter().map(|(node, output)| (node, output.0)).collect(),
            reasons,
            workers: self.dispatcher.tallies(),
            saved,
            entries: log.into_entries(),
        };
        summary.fit();
        Some(summary)
    }
}
