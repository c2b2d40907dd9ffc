//! A model of a provider, with request and token buckets and latencies that vary, and an op that calls it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use opweave::{Context, Pool, Workflow, op};
use tokio::time::{Instant, sleep};

use crate::support::secs;

/// Refills evenly, as providers' limiters do.
pub(super) struct Bucket {
    pub(super) per_second: f64,
    capacity: f64,
    level: f64,
}

impl Bucket {
    /// It holds what it gains in `burst`.
    pub(super) fn new(per_second: f64, burst: Duration) -> Bucket {
        let capacity = per_second * burst.as_secs_f64();
        Bucket { per_second, capacity, level: capacity }
    }

    pub(super) fn ample() -> Bucket {
        Bucket::new(1e9, secs(1))
    }
}

pub(super) struct Request {
    pub(super) at: Duration,
    pub(super) tokens: u32,
    pub(super) is_served: bool,
}

pub(super) struct Model {
    pub(super) requests: Bucket,
    pub(super) tokens: Bucket,
    /// The mean. Each answer takes from a quarter of it to seven quarters.
    pub(super) latency: Duration,
    pub(super) closed_until: Duration,
    pub(super) log: Vec<Request>,
    /// When the first 429 reached its caller.
    pub(super) first_refusal: Option<Duration>,
    began: Instant,
}

#[derive(Clone)]
pub(super) struct Provider(Arc<Mutex<Model>>);

/// From 0 to 1, and the same for the same `seed`.
pub(super) fn chance(seed: usize) -> f64 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1_u64 << 53) as f64
}

impl Provider {
    pub(super) fn new(requests: Bucket, tokens: Bucket, latency: Duration) -> Provider {
        let (closed_until, log, first_refusal) = Default::default();
        let began = Instant::now();
        let model = Model { requests, tokens, latency, closed_until, log, first_refusal, began };
        Provider(Arc::new(Mutex::new(model)))
    }

    pub(super) fn model(&self) -> MutexGuard<'_, Model> {
        self.0.lock().unwrap()
    }

    /// The error is a 429 with its `Retry-After`, in whole seconds.
    async fn call(&self, tokens: u32) -> Result<(), Duration> {
        let (answer, took) = self.model().receive(tokens);
        sleep(took).await;
        let mut model = self.model();
        model.first_refusal = model.first_refusal.or(answer.err().map(|_| model.began.elapsed()));
        answer
    }

    /// `count` prompts of 200 to 1,000 tokens, under `pool`.
    pub(super) fn workflow(&self, count: usize, pool: Pool) -> Workflow {
        let workflow = Workflow::of::<completion>().params::<prompt>(count);
        workflow.resource(self.clone()).pool("provider", pool)
    }
}

impl Model {
    fn receive(&mut self, tokens: u32) -> (Result<(), Duration>, Duration) {
        let now = self.began.elapsed();
        let passed = now - self.log.last().map_or(Duration::ZERO, |last| last.at);
        let mut wait = self.closed_until.saturating_sub(now).as_secs_f64();
        for (bucket, need) in [(&mut self.requests, 1), (&mut self.tokens, tokens)] {
            let gained = bucket.per_second * passed.as_secs_f64();
            bucket.level = bucket.capacity.min(bucket.level + gained);
            wait = wait.max((f64::from(need) - bucket.level) / bucket.per_second);
        }
        self.log.push(Request { at: now, tokens, is_served: wait <= 0.0 });
        if wait > 0.0 {
            return (Err(secs(wait.ceil() as u64)), self.latency / 20);
        }
        self.requests.level -= 1.0;
        self.tokens.level -= f64::from(tokens);
        (Ok(()), self.latency.mul_f64(0.25 + 1.5 * chance(self.log.len())))
    }

    pub(super) fn served(&self, from: u64, to: u64) -> impl Iterator<Item = &Request> {
        self.log.iter().filter(move |it| it.is_served && (secs(from)..secs(to)).contains(&it.at))
    }

    pub(super) fn refused(&self) -> usize {
        self.log.iter().filter(|request| !request.is_served).count()
    }
}

#[op]
async fn prompt(#[params] count: &usize) -> Vec<u32> {
    (0..*count).map(|at| 200 + (800.0 * chance(at + 1_000_000)) as u32).collect()
}

/// Its estimate is twice too high, and it has no retries.
#[op(deps = [prompt], each = prompt, pool = "provider", cost(tokens = 2 * *prompt))]
async fn completion(
    prompt: &u32,
    #[resource] provider: &Provider,
    #[context] cx: &Context,
) -> Result<(), &'static str> {
    let answer = provider.call(*prompt).await;
    cx.spent("tokens", if answer.is_ok() { *prompt } else { 0 });
    answer.map_err(|wait| {
        cx.throttled(Some(wait));
        "429"
    })
}
