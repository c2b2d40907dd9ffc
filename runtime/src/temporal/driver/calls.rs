//! The activities that a run starts, and what their ends mean.

use std::time::Duration;

use super::state::Driver;
use crate::model::name::NodeIndex;

use crate::temporal::dispatcher::{Arrival, Batch, Dispatcher};
use crate::temporal::names::{Card, WorkerId};
use crate::temporal::wire::{
    Answer, Arguments, Format, MAX_MESSAGE, Ping, Pong, Request, Stops, Ticket, size_of,
};

/// An activity to start.
pub(in crate::temporal) enum Call {
    /// `is_brief`: its answer may come at any moment.
    Work {
        worker: WorkerId,
        label: String,
        request: Box<Request>,
        is_brief: bool,
    },
    Stop {
        worker: WorkerId,
        stops: Stops,
    },
    Ping {
        worker: WorkerId,
        ping: Ping,
        sent: Duration,
    },
    List,
}

/// How a [`Call`] ended.
pub(in crate::temporal) enum Return {
    /// `turn` is that of the request's supply.
    Work {
        worker: WorkerId,
        asked: Vec<Ticket>,
        turn: Option<u64>,
        answer: Result<Answer, String>,
    },
    Stopped,
    Pong {
        worker: WorkerId,
        sent: Duration,
        pong: Option<Pong>,
    },
    List(Result<Vec<Card>, String>),
}

impl Driver {
    pub(in crate::temporal) fn returned(&mut self, end: Return, now: Duration) {
        self.now = now;
        let dispatcher = &mut self.dispatcher;
        let is_overtaken = |asked: &[Ticket], turn: u64| {
            self.channels.get(&asked[0]).is_none_or(|channel| channel.supply.turn != turn)
        };
        match end {
            Return::Work { asked, turn: Some(turn), .. } if is_overtaken(&asked, turn) => {}
            Return::Work { worker, asked, answer: Ok(mut answer), .. } => {
                let flowed = answer.flowed.take();
                dispatcher.answered(&worker, &asked, answer, now);
                flowed.into_iter().for_each(|flowed| self.flowed(asked[0], flowed));
            }
            Return::Work { worker, asked, answer: Err(why), .. } => {
                dispatcher.timed_out(&worker, &asked, &why, now);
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
            Return::List(cards) => dispatcher.listed(cards, now),
        }
    }

    /// The next activity to start while `open` are under way, with the size of its input.
    pub(in crate::temporal) fn poll_call(
        &mut self,
        now: Duration,
        open: usize,
    ) -> Option<(Call, usize)> {
        loop {
            if let Some((worker, stops)) = self.dispatcher.poll_stops() {
                let stops = Stops { execution: self.spec.run.execution, ..stops };
                return Some((Call::Stop { worker, stops }, 0));
            }
            let Some(batch) = self.dispatcher.poll_batch(open) else { break };
            let (worker, label) = (batch.worker.clone(), self.label(&batch));
            let is_slow = batch.is_slow;
            let request = Box::new(self.request(batch));
            let size = size_of(&request);
            if size <= MAX_MESSAGE {
                let is_brief = request.supply.as_ref().map_or(!is_slow, |supply| {
                    supply.credit > supply.taken || supply.page.is_some()
                });
                return Some((Call::Work { worker, label, request, is_brief }, size));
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
                let ping =
                    Ping { format: Format, ops: Vec::new(), key: None, delay: faults.ping.delay };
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

    fn request(&mut self, batch: Batch) -> Request {
        let supply = self.supply(batch.jobs[0].ticket, batch.jobs[0].work.is_some());
        let node = NodeIndex(batch.sender.node);
        let node_spec = &self.spec.nodes[node.index()];
        let arguments = batch.needs_arguments.then(|| Arguments {
            name: node_spec.name.clone(),
            params: node_spec.params.clone(),
            inputs: self.inputs(node),
            shown: node_spec.shown,
        });
        Request {
            format: Format,
            run: self.spec.run.clone(),
            history: self.history,
            node: node.0,
            op: self.spec.ops[node_spec.op as usize].clone(),
            arguments,
            jobs: batch.jobs,
            supply,
            received: batch.received,
            allowance: batch.allowance,
            is_urgent: batch.is_urgent,
            retries: self.engine.topology().rules(node).policy.retries,
            grace: self.spec.grace,
            threshold: self.spec.store_threshold,
            dispatch_delay: self.dispatcher.faults.dispatch.delay,
            result_delay: self.dispatcher.faults.result.delay,
        }
    }
}
