//! A worker's table of jobs: takes them on, runs each once, and hands out their replies.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

use super::runner::{InputCache, JobSetup, Runner};
use crate::model::sync::lock;
use crate::temporal::wire::{
    Answer, Format, Job, MAX_MESSAGE, Ping, Pong, Reply, Request, Stops, Ticket, Work, size_of,
};

/// A job that nobody has asked about for so long has lost its run, and is stopped. It outlasts a
/// run's move to another worker, and a restart of the server.
const LEASE: Duration = Duration::from_secs(60);
/// How long a fan-out's decoded inputs are kept after their last use.
const CACHE_LEASE: Duration = Duration::from_secs(20);
/// How long a finished job waits for others of its request, to share the answer with them.
const LINGER: Duration = Duration::from_millis(20);

struct KnownJob {
    /// Set to interrupt the job. Dropping it abandons the job.
    interrupt: watch::Sender<bool>,
    /// It is kept after it has gone out, for the answer may be lost.
    reply: Option<Reply>,
    handed_out: bool,
    asked_at: Instant,
}

impl KnownJob {
    fn new(reply: Option<Reply>) -> Self {
        let interrupt = watch::Sender::new(false);
        Self { interrupt, reply, handed_out: false, asked_at: Instant::now() }
    }

    fn interrupt(&self) {
        self.interrupt.send_replace(true);
    }

    fn news(&self, job: &Job) -> Option<&Reply> {
        self.reply.as_ref().filter(|reply| !(job.overdue && matches!(reply, Reply::Overdue)))
    }
}

/// An execution of a run, and a ticket of it.
type Key = (u64, Ticket);

#[derive(Default)]
struct Table {
    entries: HashMap<Key, KnownJob>,
    caches: HashMap<(u64, u32), (Arc<InputCache>, Instant)>,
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
        let unfit =
            (0..).zip(&ping.ops).filter_map(|(at, op)| Some((at, self.runner.find(op).err()?)));
        Pong { format: Format, draining: *self.draining.borrow(), unfit: unfit.collect() }
    }

    /// Starts the request's new jobs, and gives the replies of those that it turns down.
    pub(super) fn admit(self: &Arc<Self>, request: &mut Request) -> Vec<(Ticket, Reply)> {
        let mut table = lock(&self.table);
        let (execution, now) = (request.run.execution, Instant::now());
        let op = self.runner.find(&request.op);
        let kept = table.caches.get(&(execution, request.node)).map(|(kept, _)| Arc::clone(kept));
        let cache = kept.or_else(|| {
            request.arguments.take().map(|arguments| Arc::new(InputCache::new(arguments)))
        });

        let mut refused = Vec::new();
        for job in &mut request.jobs {
            let key = (execution, job.ticket);
            let work = job.work.take().filter(|work| cache.is_some() || !work.reads_inputs());
            match (table.entries.get(&key), work, &op) {
                (Some(entry), ..) if job.interrupted => entry.interrupt(),
                (Some(_), ..) => {}
                _ if job.interrupted => refused.push((job.ticket, Reply::Interrupted)),
                _ if *self.draining.borrow() => refused.push((job.ticket, Reply::Draining)),
                (None, _, Err(why)) => refused.push((job.ticket, Reply::Unfit(why.clone()))),
                (None, None, _) => refused.push((job.ticket, Reply::Unknown)),
                (None, Some(work), Ok(op)) => {
                    if let Some(cache) = cache.clone().filter(|_| work.is_of_fan_out()) {
                        table.caches.insert((execution, request.node), (cache, now));
                    }
                    let setup = JobSetup {
                        run: request.run.clone(),
                        op: op.clone(),
                        cache: cache.clone(),
                        threshold: request.threshold,
                        grace: request.grace,
                    };
                    let entry = KnownJob::new(None);
                    tokio::spawn(Arc::clone(self).serve(
                        key,
                        setup,
                        work,
                        entry.interrupt.subscribe(),
                    ));
                    table.entries.insert(key, entry);
                }
            }
        }
        refused
    }

    async fn serve(
        self: Arc<Self>,
        key: Key,
        setup: JobSetup,
        work: Work,
        orders: watch::Receiver<bool>,
    ) {
        let working = async {
            let Work::Attempt(order) = work else {
                return self.runner.chore(setup, work).await;
            };
            let slot = tokio::select! {
                biased;
                () = raised(orders.clone()) => return Reply::Interrupted,
                () = raised(self.draining.subscribe()) => return Reply::Draining,
                slot = self.slots.acquire() => slot,
            };
            let interrupt = raised(orders.clone());
            let overdue = || self.post(key, Reply::Overdue);
            self.runner.attempt(setup, order, slot, interrupt, overdue).await
        };
        tokio::select! {
            biased;
            () = closed(orders.clone()) => {}
            reply = working => self.post(key, reply),
        }
    }

    fn post(&self, key: Key, reply: Reply) {
        if let Some(entry) = lock(&self.table).entries.get_mut(&key) {
            (entry.reply, entry.handed_out) = (Some(reply), false);
        }
        self.changed.send_replace(());
    }

    /// Waits until there is something to say about these jobs.
    pub(super) async fn await_news(&self, execution: u64, jobs: &[Job]) {
        let mut changed = self.changed.subscribe();
        let with_news = || {
            let table = lock(&self.table);
            let entry = |job: &Job| table.entries.get(&(execution, job.ticket));
            jobs.iter()
                .filter(|job| entry(job).is_none_or(|entry| entry.news(job).is_some()))
                .count()
        };
        while with_news() == 0 && changed.changed().await.is_ok() {}
        let all = async { while with_news() < jobs.len() && changed.changed().await.is_ok() {} };
        let _ = timeout(LINGER, all).await;
    }

    /// Renews the lease of these jobs.
    pub(super) fn touch(&self, execution: u64, jobs: &[Job]) {
        let (mut table, now) = (lock(&self.table), Instant::now());
        for job in jobs {
            if let Some(entry) = table.entries.get_mut(&(execution, job.ticket)) {
                entry.asked_at = now;
            }
        }
    }

    /// As many replies as fit one message. The rest seem to be running still.
    pub(super) fn answer(
        &self,
        execution: u64,
        jobs: &[Job],
        refused: Vec<(Ticket, Reply)>,
    ) -> Answer {
        let mut table = lock(&self.table);
        let (mut replies, mut size) = (refused, 0);
        let turned_down = replies.len();
        for job in jobs {
            let Some(entry) = table.entries.get_mut(&(execution, job.ticket)) else {
                if replies[..turned_down].iter().all(|&(ticket, _)| ticket != job.ticket) {
                    replies.push((job.ticket, Reply::Unknown));
                }
                continue;
            };
            entry.asked_at = Instant::now();
            let Some(reply) = entry.news(job) else { continue };
            let is_first = size == 0;
            size += size_of(reply);
            if is_first || size < MAX_MESSAGE - 100_000 {
                replies.push((job.ticket, reply.clone()));
                entry.handed_out = true;
            }
        }
        self.changed.send_replace(());
        Answer { format: Format, replies }
    }

    pub(super) fn stop(&self, stops: &Stops) {
        let mut table = lock(&self.table);
        for &ticket in &stops.interrupt {
            // The stop may overtake its job, which must then find itself answered.
            let entry = table.entries.entry((stops.execution, ticket));
            entry.or_insert_with(|| KnownJob::new(Some(Reply::Interrupted))).interrupt();
        }
        for &ticket in &stops.forget {
            table.entries.remove(&(stops.execution, ticket));
        }
        drop(table);
        self.changed.send_replace(());
    }

    /// Drops what no run has asked about lately, for ever.
    pub(super) async fn expire(&self) -> ! {
        loop {
            sleep(Duration::from_secs(1)).await;
            let mut table = lock(&self.table);
            table.entries.retain(|_, entry| entry.asked_at.elapsed() < LEASE);
            table.caches.retain(|_, (cache, used_at)| {
                Arc::strong_count(cache) > 1 || used_at.elapsed() < CACHE_LEASE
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
            None | Some(Reply::Overdue) => false,
            Some(Reply::Interrupted) => true,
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
