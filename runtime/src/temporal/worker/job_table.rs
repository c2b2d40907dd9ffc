//! A worker's table of jobs: takes them on, runs each once, and hands out their replies.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::channel::{Channel, News, Rest};
use super::pump::Pump;
use super::runner::Runner;
use super::setup::{InputCache, JobSetup};
use crate::engine::Retry;
use crate::model::portable::Portable;
use crate::model::sync::lock;
use crate::temporal::wire::{
    Answer, Done, Format, Job, MAX_REPLY, Ping, Pong, Reply, Request, Stops, Ticket, Work, size_of,
};

/// A job that nobody has asked about for so long, while the server was up, has lost its run and is
/// stopped. It outlasts a run's move to another worker.
const KEEP_JOBS: Duration = Duration::from_secs(60);
/// How long a fan-out's decoded inputs are kept after their last use.
const KEEP_INPUTS: Duration = Duration::from_secs(20);
/// How long a finished job waits for others of its request, to share the answer with them.
const WAIT_FOR_OTHERS: Duration = Duration::from_millis(20);

struct KnownJob {
    /// Set to interrupt the job. Dropping it abandons the job.
    interrupt: watch::Sender<bool>,
    /// With its size. It is kept until the run says that it has it, for an answer may be lost.
    reply: Option<(Reply, usize)>,
    /// For a source or a reader.
    channel: Option<Arc<Channel>>,
    handed_out: bool,
    asked_at: Instant,
}

impl KnownJob {
    fn new(reply: Option<Reply>, channel: Option<Arc<Channel>>) -> Self {
        let (interrupt, reply) = (watch::Sender::new(false), reply.map(measured));
        Self { interrupt, reply, channel, handed_out: false, asked_at: Instant::now() }
    }

    fn interrupt(&self) {
        self.interrupt.send_replace(true);
        self.channel.iter().for_each(|channel| channel.stop());
    }

    fn reply(&self, job: &Job) -> Option<&(Reply, usize)> {
        self.reply.as_ref().filter(|(reply, _)| !(job.overdue && matches!(reply, Reply::Overdue)))
    }

    fn news(&self, job: &Job, turn: u64) -> News {
        match (&self.channel, self.reply(job)) {
            (Some(channel), reply) => channel.news(turn, reply.is_some()),
            (None, Some(_)) => News::Complete,
            (None, None) => News::Nothing,
        }
    }
}

/// Blocking code that waits on its stream would never learn that it has been abandoned.
impl Drop for KnownJob {
    fn drop(&mut self) {
        self.channel.iter().for_each(|channel| channel.stop());
    }
}

/// A reply with its size, or a failure in its place if no message could carry it.
fn measured(reply: Reply) -> (Reply, usize) {
    match size_of(&reply) + 24 {
        size if size <= MAX_REPLY => (reply, size),
        size => {
            let failure = Portable::error(format!(
                "what it has made takes {size} bytes, over the {MAX_REPLY} that may pass through \
                 Temporal; set a `store` (a shared folder or S3), or make fewer elements at a time"
            ));
            measured(Reply::Done(match reply {
                Reply::Done(Done::Attempted { .. }) => Done::failed_attempt(failure, Retry::Never),
                _ => Done::Failed(failure),
            }))
        }
    }
}

fn turn_of(request: &Request) -> u64 {
    request.supply.as_ref().map_or(0, |supply| supply.turn)
}

/// An execution of a run, and a ticket of it.
type Key = (u64, Ticket);

#[derive(Default)]
struct Table {
    entries: HashMap<Key, KnownJob>,
    /// For each execution that has jobs here, the latest history that has asked.
    histories: HashMap<u64, u64>,
    caches: HashMap<(u64, u32), (Arc<InputCache>, Instant)>,
}

impl Table {
    fn is_outdated(&self, request: &Request) -> bool {
        self.histories.get(&request.run.execution).is_some_and(|&latest| latest > request.history)
    }
}

pub(in crate::temporal) struct JobTable {
    runner: Runner,
    slots: Semaphore,
    table: Mutex<Table>,
    /// Fires whenever a job has news.
    changed: watch::Sender<()>,
    draining: watch::Sender<bool>,
}

impl JobTable {
    pub(super) fn new(runner: Runner, slots: u32) -> Self {
        Self {
            runner,
            slots: Semaphore::new(slots as usize),
            table: Mutex::default(),
            changed: watch::Sender::new(()),
            draining: watch::Sender::new(false),
        }
    }

    pub(super) fn pong(&self, ping: &Ping) -> Pong {
        let unfit = (0..)
            .zip(&ping.ops)
            .filter_map(|(at, op)| Some((at, self.runner.find(op, ping.key.as_deref()).err()?)));
        Pong { format: Format, draining: *self.draining.borrow(), unfit: unfit.collect() }
    }

    /// Starts the request's new jobs, and gives the replies of those that it turns down.
    pub(super) fn admit(self: &Arc<Self>, request: &mut Request) -> Vec<(Ticket, Reply)> {
        let mut table = lock(&self.table);
        let (execution, now) = (request.run.execution, Instant::now());
        let latest = table.histories.entry(execution).or_default();
        if request.history > *latest {
            *latest = request.history;
            self.changed.send_replace(());
        }
        for &ticket in &request.received {
            table.entries.remove(&(execution, ticket));
        }
        let kept = table.caches.get(&(execution, request.node)).map(|(kept, _)| Arc::clone(kept));
        let cache = kept.or_else(|| {
            request.arguments.take().map(|arguments| Arc::new(InputCache::new(arguments)))
        });

        let setup = self.setup(request, cache.clone());

        let mut refused = Vec::new();
        for job in &mut request.jobs {
            let key = (execution, job.ticket);
            let work = job.work.take().filter(|work| cache.is_some() || !work.reads_inputs());
            match (table.entries.get(&key), work, &setup) {
                (Some(entry), ..) => {
                    if let Some((channel, supply)) =
                        entry.channel.as_ref().zip(request.supply.clone())
                    {
                        channel.update(supply);
                    }
                    if job.interrupted {
                        entry.interrupt();
                    }
                }
                _ if job.interrupted => refused.push((job.ticket, Reply::Interrupted)),
                _ if *self.draining.borrow() => refused.push((job.ticket, Reply::Draining)),
                (None, _, Err(reply)) => refused.push((job.ticket, Reply::clone(reply))),
                (None, None, _) => refused.push((job.ticket, Reply::Unknown)),
                (None, Some(work), Ok(setup)) => {
                    if let Some(cache) = cache.clone().filter(|_| work.is_of_fan_out()) {
                        table.caches.insert((execution, request.node), (cache, now));
                    }
                    let channel =
                        work.stream().zip(request.supply.clone()).map(|(order, supply)| {
                            let (key, news) =
                                (setup.values.store.digest_key(), self.changed.clone());
                            Arc::new(Channel::new(&setup.op, order, supply, key, news))
                        });
                    let entry = KnownJob::new(None, channel.clone());
                    let (setup, orders) = (Arc::clone(setup), entry.interrupt.subscribe());
                    tokio::spawn(Arc::clone(self).serve(key, setup, work, channel, orders));
                    table.entries.insert(key, entry);
                }
            }
        }
        refused
    }

    /// What the request's new jobs share, or else their reply.
    fn setup(
        &self,
        request: &Request,
        cache: Option<Arc<InputCache>>,
    ) -> Result<Arc<JobSetup>, Box<Reply>> {
        let op = self.runner.find(&request.op, request.run.key.as_deref()).map_err(Reply::Unfit)?;
        let values = self.runner.values(&request.run);
        let values = values.map_err(|error| Reply::Done(Done::Failed(Portable::error(error))))?;
        let works = request.jobs.iter().filter_map(|job| job.work.as_ref());
        let elements = works.flat_map(Work::elements).flatten();
        Ok(Arc::new(JobSetup {
            run: request.run.clone(),
            op,
            values,
            cache,
            threshold: request.threshold,
            grace: request.grace,
            retries: request.retries,
            parts: elements.filter_map(|(_, element)| element.blob()?.part()).collect(),
            fetched: OnceCell::new(),
        }))
    }

    async fn serve(
        self: Arc<Self>,
        key: Key,
        setup: Arc<JobSetup>,
        work: Work,
        channel: Option<Arc<Channel>>,
        orders: watch::Receiver<bool>,
    ) {
        let overdue = || self.post(key, Reply::Overdue);
        let working = async {
            let Work::Attempt(order) = work else {
                return Box::pin(self.runner.chore(&setup, work)).await;
            };
            // A source or a reader takes no slot, which the stages of its stream might need.
            if let Some(channel) = &channel {
                let interrupt = async {
                    tokio::select! {
                        () = raised(orders.clone()) => {}
                        () = channel.until(|state| state.fault.as_ref().map(drop)) => {}
                    }
                };
                let attempt =
                    self.runner.attempt(&setup, order, Some(channel), (), interrupt, overdue);
                let job = format!("{:016x}-{}", key.0, key.1);
                let pump = Pump { channel, store: &setup.values.store, job };
                return Box::pin(pump.around(attempt)).await;
            }
            let slot = tokio::select! {
                biased;
                () = raised(orders.clone()) => return Reply::Interrupted,
                () = raised(self.draining.subscribe()) => return Reply::Draining,
                slot = self.slots.acquire() => slot,
            };
            let interrupt = raised(orders.clone());
            Box::pin(self.runner.attempt(&setup, order, None, slot, interrupt, overdue)).await
        };
        tokio::select! {
            biased;
            () = closed(orders.clone()) => {}
            reply = working => self.post(key, reply),
        }
    }

    fn post(&self, key: Key, reply: Reply) {
        let reply = measured(reply);
        if let Some(entry) = lock(&self.table).entries.get_mut(&key) {
            (entry.reply, entry.handed_out) = (Some(reply), false);
        }
        self.changed.send_replace(());
    }

    /// Waits until there is something to say about the request's jobs.
    pub(super) async fn await_news(&self, request: &Request) {
        let mut changed = self.changed.subscribe();
        let news = |table: &Table, job: &Job| {
            let entry = table.entries.get(&(request.run.execution, job.ticket));
            entry
                .filter(|_| !table.is_outdated(request))
                .map_or(News::Complete, |entry| entry.news(job, turn_of(request)))
        };
        let has_any = || {
            let table = lock(&self.table);
            request.jobs.iter().any(|job| news(&table, job) > News::Nothing)
        };
        while !request.is_urgent && !has_any() && changed.changed().await.is_ok() {}
        let mut open = request.jobs.iter().peekable();
        let mut has_all = || {
            let table = lock(&self.table);
            while open.next_if(|job| news(&table, job) == News::Complete).is_some() {}
            open.peek().is_none()
        };
        let all = async { while !has_all() && changed.changed().await.is_ok() {} };
        let _ = timeout(WAIT_FOR_OTHERS, all).await;
    }

    /// Keeps the request's jobs from expiring, for ever.
    pub(super) async fn keep(&self, request: &Request) {
        loop {
            for job in &request.jobs {
                let mut table = lock(&self.table);
                if let Some(entry) = table.entries.get_mut(&(request.run.execution, job.ticket)) {
                    entry.asked_at = Instant::now();
                }
            }
            sleep(KEEP_JOBS / 10).await;
        }
    }

    /// As many replies as the request allows. The rest seem to be running still. `None` if nobody
    /// waits for them.
    pub(super) fn answer(
        &self,
        request: &Request,
        refused: Vec<(Ticket, Reply)>,
    ) -> Option<Answer> {
        let mut table = lock(&self.table);
        if table.is_outdated(request) {
            return None;
        }
        let (mut replies, mut flowed, mut room) = (refused, None, request.allowance);
        let turned_down = replies.len();
        for job in &request.jobs {
            let Some(entry) = table.entries.get_mut(&(request.run.execution, job.ticket)) else {
                if replies[..turned_down].iter().all(|&(ticket, _)| ticket != job.ticket) {
                    replies.push((job.ticket, Reply::Unknown));
                }
                continue;
            };
            entry.asked_at = Instant::now();
            if let Some(channel) = &entry.channel {
                let (items, rest) = channel.report(turn_of(request), &mut room);
                flowed = Some(items);
                match rest {
                    Rest::Nothing => {}
                    Rest::Items => continue,
                    Rest::Bulky => {
                        replies.push((job.ticket, Reply::Bulky));
                        continue;
                    }
                }
            }
            match entry.reply(job) {
                Some((_, size)) if *size > request.allowance => {
                    replies.push((job.ticket, Reply::Bulky))
                }
                Some((reply, size)) if *size <= room => {
                    room -= size;
                    replies.push((job.ticket, reply.clone()));
                    entry.handed_out = true;
                }
                _ => {}
            }
        }
        self.changed.send_replace(());
        Some(Answer { format: Format, replies, flowed, size: request.allowance - room })
    }

    pub(super) fn stop(&self, stops: &Stops) {
        let mut table = lock(&self.table);
        for &ticket in &stops.interrupt {
            // The stop may overtake its job, which must then find itself answered.
            let entry = table.entries.entry((stops.execution, ticket));
            entry.or_insert_with(|| KnownJob::new(Some(Reply::Interrupted), None)).interrupt();
        }
        for &ticket in &stops.forget {
            table.entries.remove(&(stops.execution, ticket));
        }
        drop(table);
        self.changed.send_replace(());
    }

    /// Drops what no run has asked about lately, for ever.
    pub(super) async fn expire(&self, is_server_up: impl AsyncFn() -> bool) -> ! {
        let mut last_outage = Instant::now();
        loop {
            sleep(KEEP_JOBS / 30).await;
            let is_neglected = |entry: &KnownJob| entry.asked_at.elapsed() > KEEP_JOBS / 6;
            let any_neglected = lock(&self.table).entries.values().any(is_neglected);
            if any_neglected && !is_server_up().await {
                last_outage = Instant::now();
            }
            let mut table = lock(&self.table);
            table.entries.retain(|_, entry| entry.asked_at.max(last_outage).elapsed() < KEEP_JOBS);
            let executions = HashSet::<u64>::from_iter(table.entries.keys().map(|key| key.0));
            table.histories.retain(|execution, _| executions.contains(execution));
            table.caches.retain(|_, (cache, used_at)| {
                Arc::strong_count(cache) > 1 || used_at.elapsed() < KEEP_INPUTS
            });
            drop(table);
            self.changed.send_replace(());
        }
    }

    /// Turns new jobs away, and returns once the running ones have ended and been answered for.
    pub(super) async fn drain(&self) {
        let mut changed = self.changed.subscribe();
        self.draining.send_replace(true);
        tracing::info!("draining: the running attempts finish, and no other starts");
        let is_over = |entry: &KnownJob| match entry.reply {
            None | Some((Reply::Overdue, _)) => false,
            Some((Reply::Interrupted, _)) => true,
            Some(_) => entry.handed_out,
        };
        loop {
            if lock(&self.table).entries.values().all(is_over) {
                return;
            }
            let _ = changed.changed().await;
        }
    }
}

async fn raised(mut flag: watch::Receiver<bool>) {
    let _ = flag.wait_for(|&raised| raised).await;
}

async fn closed(mut flag: watch::Receiver<bool>) {
    while flag.changed().await.is_ok() {}
}
