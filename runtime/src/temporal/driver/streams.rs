//! Sources and readers. The engine deals with their items one by one, and the workers in pages.

use std::mem;

use super::channel::{Channel, Question};
use super::spec::time_at;
use super::state::Driver;
use crate::engine::{Read, Task};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::portable::Portable;

use crate::temporal::blob::Blob;
use crate::temporal::wire::{Flowed, StreamOrder, Supply, Ticket};

/// The weight at which a reader's page is full.
const PAGE: usize = 128_000;
/// Without a store, a reader's pages stay in the run's state up to this weight.
const MAX_READ: usize = 256_000;
/// How much of a packed state the items of all streams may take.
const MAX_UNDER_WAY: usize = 600_000;
/// Where items may grow on their way, a window starts at this, and widens as they come out.
const FIRST_WINDOW: usize = 128;

/// About what a cell adds to a packed state. A value that is in it is also in the job that reads it.
fn packed_weight(values: &[Blob]) -> usize {
    let weight = |blob: &Blob| match blob {
        Blob::Inline(bytes) => 2 * bytes.len(),
        Blob::Stored(..) => 64,
        Blob::Packed(_) => 12,
    };
    10 + values.iter().map(weight).sum::<usize>()
}

impl Driver {
    /// `None` unless the node gives or reads a stream.
    pub(super) fn stream_order(&self, node: NodeIndex) -> Option<StreamOrder> {
        let plan = self.engine.stage(node).filter(|plan| !plan.fans_out())?;
        let (topology, gives) = (self.engine.topology(), plan.feeds.is_some());
        let read =
            plan.work.map(|work| &topology.flows.flows[topology.flows.flow_of(work) as usize]);
        let before = read.into_iter().flat_map(|flow| flow.source.iter().chain(&flow.stages));
        let mut before = before.map(|&stage| &topology.flows.stages[stage as usize]);
        Some(StreamOrder {
            gives,
            reads: plan.is_reader,
            times_each_item: gives || self.engine.time_limit(node).is_none(),
            has_leases: (gives && topology.rules(node).lease)
                || before.any(|plan| plan.streams && topology.rules(plan.node).lease),
        })
    }

    pub(super) fn open_channel(&mut self, ticket: Ticket, task: Task, order: StreamOrder) {
        self.channels.insert(ticket, Channel::new(task, order));
        self.fit_windows();
    }

    /// Narrows the windows of streams whose items would not fit into the state that moves to a fresh history.
    pub(super) fn fit_windows(&mut self) {
        let (now, has_store) = (time_at(self.now), self.spec.run.store.is_some());
        let sources = Vec::from_iter(self.channels.values_mut().filter(|it| it.order.gives));
        let share = MAX_UNDER_WAY / sources.len().max(1);
        for channel in sources {
            let (node, topology) = (channel.task.attempt.node, self.engine.topology());
            let (under_way, _) = self.engine.window(node);
            let mut total = 0;
            for weight in self.engine.weigh_items(node, packed_weight) {
                (total, channel.heaviest) = (total + weight, channel.heaviest.max(weight));
            }
            // Without a store an item is light until a stage has made something of it.
            let weight = if has_store { total / under_way.max(1) } else { channel.heaviest };
            let mut window = share / weight.max(1);
            if !has_store || topology.flows.stages.iter().any(|plan| plan.below.is_some()) {
                let through = (channel.supply.taken as usize).saturating_sub(under_way);
                window = window.min(FIRST_WINDOW.saturating_add(through));
            }
            self.engine.narrow(now, node, window);
        }
    }

    /// Asks the engine what the sources and readers are waiting to know.
    pub(super) fn serve_channels(&mut self) {
        let mut channels = mem::take(&mut self.channels);
        for (&ticket, channel) in &mut channels {
            // The two roles share their slots, and one that is parked gives those up. So the one that
            // can go on asks first, or each would wake the other for ever.
            if self.engine.window(channel.task.attempt.node).1 > 0 {
                self.pull(channel);
            }
            let has_news = self.read(channel);
            self.pull(channel);
            let Supply { credit, taken, .. } = channel.supply;
            if has_news || (credit <= taken && self.room(channel) > 0) {
                self.dispatcher.ask_again(ticket);
            }
        }
        self.channels = channels;
    }

    fn pull(&mut self, channel: &mut Channel) {
        if channel.pull == Question::Due {
            self.give(channel, None);
        }
    }

    fn give(&mut self, channel: &mut Channel, item: Option<Result<Blob, Failure>>) {
        let may_go_on = self.engine.pull(time_at(self.now), channel.task.id, item);
        channel.pull = if may_go_on { Question::Answered } else { Question::Parked };
        channel.supply.is_enough |= self.engine.has_given_enough(channel.task.id);
    }

    /// How many items a source may give before it asks again.
    fn room(&self, channel: &Channel) -> u64 {
        let node = channel.task.attempt.node;
        let rules = self.engine.topology().rules(node);
        match channel.pull {
            Question::Answered if !channel.order.gives => 0,
            // It makes an item only while it has its pools, and takes no lease ahead of time.
            Question::Answered if rules.lease || !rules.pools.is_empty() => 1,
            Question::Answered => {
                let left = self.engine.limit().unwrap_or(usize::MAX) as u64;
                left.saturating_sub(channel.supply.taken)
                    .min(self.engine.window(node).1 as u64)
                    .max(1)
            }
            Question::Due | Question::Parked => 0,
        }
    }

    /// Fills the page that a reader has asked for. Says whether there is something to send.
    fn read(&mut self, channel: &mut Channel) -> bool {
        if channel.read != Question::Due {
            return false;
        }
        let (now, id, supply) = (time_at(self.now), channel.task.id, &mut channel.supply);
        let (mut page, mut weight) = (Vec::new(), 0);
        loop {
            match self.engine.read(now, id) {
                Read::Item(blob) => {
                    weight += blob.weight();
                    page.push(blob);
                    // Asking for the next item releases this one.
                    if !channel.order.has_leases
                        && weight < PAGE
                        && self.engine.has_item_for(now, id)
                    {
                        continue;
                    }
                }
                Read::End => supply.end = Some(Ok(())),
                Read::Failed(dep) => {
                    let name = |node: NodeIndex| self.spec.nodes[node.index()].name.as_str();
                    let failure = self.engine.failure(dep, &name).blocking(name(dep));
                    supply.end = Some(Err(Portable(failure)));
                }
                Read::Cancelled => supply.end = Some(Err(Portable(Failure::cancelled()))),
                Read::Wait => {}
            }
            break;
        }
        let has_news = !page.is_empty() || supply.end.is_some();
        if !page.is_empty() {
            (supply.pages, supply.page) = (supply.pages + 1, Some(page));
        }
        channel.read = if has_news { Question::Answered } else { Question::Parked };
        has_news
    }

    /// What the next request about this job says, if it is a source or a reader.
    pub(super) fn supply(&mut self, ticket: Ticket, is_new_there: bool) -> Option<Supply> {
        let room = self.room(self.channels.get(&ticket)?);
        let supply = &mut self.channels.get_mut(&ticket)?.supply;
        (supply.turn, supply.credit) = (supply.turn + 1, supply.taken + room);
        let earlier = if is_new_there { Vec::new() } else { mem::take(&mut supply.earlier) };
        let sent = supply.clone();
        supply.earlier.extend(earlier);
        Some(sent)
    }

    pub(super) fn flowed(&mut self, ticket: Ticket, Flowed { items, digest, asked }: Flowed) {
        let Some(mut channel) = self.channels.remove(&ticket) else { return };
        if !items.is_empty() {
            (channel.supply.taken, channel.supply.digest) =
                (channel.supply.taken + items.len() as u64, digest);
        }
        for item in items {
            self.give(&mut channel, Some(item.map_err(|failure| failure.0)));
        }
        let supply = &mut channel.supply;
        if asked > supply.asked {
            supply.asked = asked;
            if let Some(page) = supply.page.take().filter(|_| self.spec.run.store.is_none()) {
                channel.weight_read += page.iter().map(Blob::weight).sum::<usize>();
                supply.earlier.push(page);
                if channel.weight_read > MAX_READ {
                    supply.earlier = Vec::new();
                }
            }
            if supply.end.is_none() {
                channel.read = Question::Due;
            }
        }
        self.channels.insert(ticket, channel);
        self.obey();
    }
}
