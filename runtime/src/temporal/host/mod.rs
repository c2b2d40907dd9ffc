//! The one Temporal workflow. It hosts a [`Driver`], and decides nothing but when to move to
//! a fresh history.
//!
//! This code is replayed. It may await only the SDK's own futures, and polls them in a fixed order.

pub(super) mod calls;

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use temporalio_sdk::{
    CancellableFuture, ContinueAsNewOptions, SyncWorkflowContext, TimerOptions, TimerResult,
    WaitConditionOptions, WorkflowCancellationToken, WorkflowContext, WorkflowContextView,
    WorkflowResult,
};
use temporalio_workflow::{workflow, workflow_methods};

use self::calls::{Caller, bounded};
use super::driver::{Call, Driver, Progress, Return, Snapshot, Summary};
use super::questions::{Answers, Questions};

/// A history moves on at this size, whatever the number of its events.
const MOVE_AT_BYTES: usize = 4 << 20;
/// And after so many replies, so that a replay takes a fraction of a workflow task's timeout.
const MOVE_AT_REPLIES: usize = 16_000;
/// A run whose state cannot move is given up at these. Temporal ends it at 51,200 events or 50 MiB;
/// the margin is for the answers that may be on their way, and for cleanups.
const GIVE_UP_AT_EVENTS: u32 = 42_000;
const GIVE_UP_AT_BYTES: usize = 24 << 20;
/// One workflow task sends a single request, or no more than this. With an answer that arrives
/// meanwhile, that stays within the 4 MiB of one of the server's transactions.
const TASK_BYTES: usize = 1 << 20;
/// How long a move waits for answers that may come at any moment. One that arrives during the move
/// itself makes Temporal reject it, at the cost of a replay.
const WAIT_BEFORE_MOVE: Duration = Duration::from_millis(500);

#[workflow]
pub(super) struct RunWorkflow {
    driver: Driver,
    /// The most workers to use, from a signal.
    resize: Option<usize>,
    /// From the client that keeps the journal.
    answers: Vec<Answers>,
}

#[workflow_methods]
impl RunWorkflow {
    #[init]
    fn new(_view: &WorkflowContextView, snapshot: Snapshot) -> Self {
        let driver = snapshot.unpack().expect("its format says that this program has packed it");
        Self { driver, resize: None, answers: Vec::new() }
    }

    #[run(name = "opweave.run")]
    pub(in crate::temporal) async fn run(
        context: &mut WorkflowContext<Self>,
    ) -> WorkflowResult<Summary> {
        Host::new(context).run().await
    }

    #[signal(name = "resize")]
    pub(in crate::temporal) fn resize(
        &mut self,
        _context: &mut SyncWorkflowContext<Self>,
        workers: usize,
    ) {
        self.resize = Some(workers);
    }

    #[signal(name = "answers")]
    pub(in crate::temporal) fn answers(
        &mut self,
        _context: &mut SyncWorkflowContext<Self>,
        answers: Answers,
    ) {
        self.answers.push(answers);
    }

    #[query(name = "questions")]
    pub(in crate::temporal) fn questions(
        &self,
        _view: &WorkflowContextView,
        from: u64,
    ) -> Questions {
        self.driver.questions(from)
    }

    #[query(name = "progress")]
    pub(in crate::temporal) fn progress(&self, _view: &WorkflowContextView, from: u64) -> Progress {
        self.driver.progress(from)
    }
}

struct Alarm<'a> {
    due: Duration,
    timer: Pin<Box<dyn CancellableFuture<Output = TimerResult> + 'a>>,
}

struct Host<'a> {
    context: &'a WorkflowContext<RunWorkflow>,
    caller: Caller,
    /// Each with whether it may end at any moment.
    pending: Vec<(LocalBoxFuture<'a, Return>, bool)>,
    /// A call that the last workflow task had no room for, and its size.
    postponed: Option<(Call, usize)>,
    alarm: Option<Alarm<'a>>,
    cancelled: bool,
    now: Duration,
    /// Bytes of payloads in this history, and those sent at the moment `now`.
    bytes: usize,
    bytes_now: usize,
    replies: usize,
    /// When the move that is being prepared takes place at the latest.
    move_by: Option<Duration>,
    /// The length of history at which a move is tried again, after the state did not fit.
    stay_until: u32,
}

impl<'a> Host<'a> {
    fn new(context: &'a WorkflowContext<RunWorkflow>) -> Self {
        Self {
            context,
            caller: context.state(|state| Caller::new(state.driver.spec())),
            pending: Vec::new(),
            postponed: None,
            alarm: None,
            cancelled: false,
            now: Duration::ZERO,
            bytes: 0,
            bytes_now: 0,
            replies: 0,
            move_by: None,
            stay_until: 0,
        }
    }

    fn with<T>(&self, action: impl FnOnce(&mut Driver, Duration) -> T) -> T {
        self.context.state_mut(|state| action(&mut state.driver, self.now))
    }

    async fn run(mut self) -> WorkflowResult<Summary> {
        self.read_clock(Duration::ZERO);
        self.with(Driver::resume);
        loop {
            self.with(Driver::advance);
            self.consider_moving();
            let mut wake = self.move_by;
            if self.move_by.is_none() && !self.send_calls() {
                wake = Some(self.now);
            }
            if let Some(summary) = self.with(|driver, now| driver.summary(now)) {
                self.clear_alarm();
                return Ok(summary);
            }
            let is_quiet = self.pending.iter().all(|&(_, is_brief)| !is_brief)
                && !self.context.state(|state| state.driver.awaits_journal());
            if self.move_by.is_some_and(|by| by <= self.now || is_quiet) {
                self.try_move()?;
                continue;
            }
            // While a move is prepared, what falls due waits for the next history.
            let wake = wake.or_else(|| self.with(|driver, now| driver.next_deadline(now)));
            self.set_alarm(wake);
            self.await_news().await;
        }
    }

    fn read_clock(&mut self, at_least: Duration) {
        let time = self.context.workflow_time();
        let now = self.with(|driver, _| driver.clock(time)).max(at_least);
        if now > self.now {
            (self.now, self.bytes_now) = (now, 0);
        }
    }

    /// Says whether all have gone out.
    fn send_calls(&mut self) -> bool {
        loop {
            let (next, open) = (self.postponed.take(), self.pending.len());
            let next = next.or_else(|| self.with(|driver, now| driver.poll_call(now, open)));
            let Some((call, size)) = next else { return true };
            if self.bytes_now > 0 && self.bytes_now + size > TASK_BYTES {
                self.postponed = Some((call, size));
                return false;
            }
            self.bytes += size;
            self.bytes_now += size;
            let is_brief = !matches!(call, Call::Work { is_brief: false, .. });
            self.pending.push((self.caller.send(self.context, call), is_brief));
        }
    }

    fn consider_moving(&mut self) {
        let events = self.context.history_length();
        let limit = self.context.state(|state| state.driver.spec().max_history_events);
        let is_long =
            events >= limit || self.bytes >= MOVE_AT_BYTES || self.replies >= MOVE_AT_REPLIES;
        let is_urgent = self.bytes >= GIVE_UP_AT_BYTES && self.stay_until != u32::MAX;
        if is_long && (events >= self.stay_until || is_urgent) && self.bytes_now == 0 {
            self.move_by.get_or_insert(self.now + WAIT_BEFORE_MOVE);
        }
    }

    /// Continues as new, unless the state is too large for a message.
    fn try_move(&mut self) -> WorkflowResult<()> {
        self.move_by = None;
        self.clear_alarm();
        let size = match self.with(|driver, _| Snapshot::of(driver)) {
            Ok(next) => {
                match self.context.continue_as_new(next, ContinueAsNewOptions::default())? {}
            }
            Err(size) => size,
        };
        let events = self.context.history_length();
        self.stay_until = events + 1_000;
        if events >= GIVE_UP_AT_EVENTS || self.bytes >= GIVE_UP_AT_BYTES {
            self.stay_until = u32::MAX;
            self.with(|driver, now| driver.outgrown(size, now));
        }
        Ok(())
    }

    /// An alarm that rings while a history is being ended makes Temporal reject that end.
    fn clear_alarm(&mut self) {
        if let Some(alarm) = self.alarm.take() {
            alarm.timer.cancel();
        }
    }

    /// Each timer costs events, so one that rings too early is left to ring.
    fn set_alarm(&mut self, due: Option<Duration>) {
        let Some(due) = due else { return };
        if self.alarm.as_ref().is_some_and(|alarm| alarm.due <= due) {
            return;
        }
        let wait = bounded(due.saturating_sub(self.now));
        let options =
            TimerOptions::builder(wait).cancellation_token(WorkflowCancellationToken::new());
        let timer = Box::pin(self.context.timer(options.build()));
        if let Some(old) = self.alarm.replace(Alarm { due: self.now + wait, timer }) {
            old.timer.cancel();
        }
    }

    /// Waits until anything happens, and tells the driver all that has.
    async fn await_news(&mut self) {
        let context = self.context;
        let never =
            WaitConditionOptions::builder().cancellation_token(WorkflowCancellationToken::new());
        let is_signalled =
            |state: &RunWorkflow| state.resize.is_some() || !state.answers.is_empty();
        let mut signal = pin!(context.wait_condition_with_options(is_signalled, never.build()));
        let mut cancel = pin!(context.cancelled());
        let (mut returns, mut rung, mut cancels) = (Vec::new(), None, false);
        poll_fn(|waker| {
            self.pending.retain_mut(|(call, _)| {
                call.poll_unpin(waker).map(|end| returns.push(end)).is_pending()
            });
            rung = self.alarm.take_if(|alarm| alarm.timer.as_mut().poll(waker).is_ready());
            cancels = !self.cancelled && cancel.as_mut().poll(waker).is_ready();
            let signalled = signal.as_mut().poll(waker).is_ready();
            let has_news = !returns.is_empty() || rung.is_some() || cancels || signalled;
            if has_news { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;

        self.read_clock(rung.map_or(Duration::ZERO, |alarm| alarm.due));
        for end in returns {
            if let Return::Work { answer: Ok(answer), .. } = &end {
                self.bytes += answer.size;
                self.replies += answer.replies.len();
                self.replies += answer.flowed.as_ref().map_or(0, |flowed| flowed.items.len());
            }
            self.with(|driver, now| driver.returned(end, now));
        }
        for answers in context.state_mut(|state| mem::take(&mut state.answers)) {
            self.bytes += answers.size;
            self.with(|driver, now| driver.hear(answers, now));
        }
        if cancels {
            self.cancelled = true;
            self.with(Driver::cancel);
        }
        if let Some(workers) = context.state_mut(|state| mem::take(&mut state.resize)) {
            self.with(|driver, _| driver.resize(workers));
        }
    }
}
