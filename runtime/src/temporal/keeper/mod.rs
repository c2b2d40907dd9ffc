//! The client's part in a run that has a journal: it fetches the run's questions, and sends the answers.

mod answering;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use temporalio_client::errors::WorkflowInteractionError;
use temporalio_client::{WorkflowQueryOptions, WorkflowSignalOptions};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, timeout_at};

pub(super) use self::answering::Keeper;
use super::handle::{Handle, PAUSE, await_change};
use super::host::RunWorkflow;
use super::questions::{Answer, Answers};
use super::wire::{MAX_REPLY, size_of};
use crate::model::portable::Portable;

/// While it works on a question, the client lets the run know this often that it is there.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long an answer waits for others to share its signal.
const GATHERING: Duration = Duration::from_millis(4);
/// A signal takes no further answer beyond this size.
const SIGNAL: usize = 500_000;

/// What has become of the question of a number.
enum News {
    /// With whether an answer will follow.
    Taken(u64, bool),
    Answered(u64, Vec<Answer>),
}

impl Keeper {
    pub(super) async fn serve(self: &Arc<Self>, handle: &Handle) -> Infallible {
        // The run's windows bound its open questions.
        let (send, news) = unbounded_channel();
        tokio::select! {
            never = self.fetch(handle, send) => never,
            never = self.answer(handle, news) => never,
        }
    }

    async fn fetch(self: &Arc<Self>, handle: &Handle, send: UnboundedSender<News>) -> Infallible {
        let (mut next, mut history) = (0, None);
        loop {
            let page = handle.query(RunWorkflow::questions, next, WorkflowQueryOptions::default());
            let Some(page) = page.await.ok().filter(|page| page.execution == self.execution) else {
                sleep(PAUSE).await;
                continue;
            };
            if page.questions.is_empty() {
                await_change(handle, &mut history).await;
            }
            for (number, question) in page.questions {
                let (work, send) = (self.take(number, question), send.clone());
                next = number + 1;
                _ = send.send(News::Taken(number, work.is_some()));
                if let Some(work) = work {
                    tokio::spawn(async move { _ = send.send(News::Answered(number, work.await)) });
                }
            }
        }
    }

    async fn answer(&self, handle: &Handle, mut news: UnboundedReceiver<News>) -> Infallible {
        let (mut taken, mut open, mut told_at) = (0, 0_usize, Instant::now());
        loop {
            let first = match open {
                0 => news.recv().await,
                _ => timeout_at(told_at + HEARTBEAT, news.recv()).await.ok().flatten(),
            };
            sleep(GATHERING).await;
            let mut answers = Vec::new();
            for news in first.into_iter().chain(std::iter::from_fn(|| news.try_recv().ok())) {
                match news {
                    News::Taken(number, is_open) => {
                        (taken, open) = (number + 1, open + usize::from(is_open))
                    }
                    News::Answered(number, parts) => {
                        open -= 1;
                        answers.extend(parts.into_iter().map(|part| (number, part)));
                    }
                }
            }
            if answers.is_empty() && open > 0 && told_at.elapsed() < HEARTBEAT {
                continue;
            }
            for signal in
                signals(Answers { execution: self.execution, taken, ..Answers::default() }, answers)
            {
                while tell(handle, signal.clone()).await.is_err() {
                    sleep(PAUSE).await;
                }
            }
            told_at = Instant::now();
        }
    }
}

pub(super) async fn tell(
    handle: &Handle,
    answers: Answers,
) -> Result<(), WorkflowInteractionError> {
    handle.signal(RunWorkflow::answers, answers, WorkflowSignalOptions::default()).await
}

/// At least one.
fn signals(empty: Answers, answers: Vec<(u64, Answer)>) -> Vec<Answers> {
    let (mut signals, mut last) = (Vec::new(), empty.clone());
    for (number, mut answer) in answers {
        let mut size = size_of(&answer) + 24;
        if size > MAX_REPLY {
            let failure = Portable::error(format!(
                "what its journal has stored takes {size} bytes, over the {MAX_REPLY} that may pass \
                 through Temporal; set a `store` (a shared folder or S3)"
            ));
            (answer, size) = (Answer::Failed { failure, is_final: false }, 0);
        }
        if last.size > 0 && last.size + size > SIGNAL {
            signals.push(std::mem::replace(&mut last, empty.clone()));
        }
        last.size += size;
        last.answers.push((number, answer));
    }
    signals.push(last);
    signals
}
