//! Finds out, from a client, which workers are alive and which ops each can run.
//!
//! Only a workflow can send a worker an activity, so the pings go through a short one.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use temporalio_client::errors::{WorkflowGetResultError, WorkflowStartError};
use temporalio_client::{Client, WorkflowGetResultOptions, WorkflowStartOptions};
use temporalio_sdk::workflows::join_all;
use temporalio_sdk::{WorkflowContext, WorkflowResult};
use temporalio_workflow::{workflow, workflow_methods};
use tokio::time::{Instant, sleep, timeout};

use super::cipher::name_of;
use super::connect::{describe, is_transient, list_workers};
use super::error::{Refusal, TemporalError, root_cause};
use super::host::calls::{bounded, ping_options, since};
use super::message_faults::WireFaults;
use super::names::{Card, WorkerId, own_queue, shared_queue};
use super::route::{Router, Rules};
use super::wire::{Format, OpRef, Ping, Pong};
use super::worker::activities::Own;
use crate::config::client::ClientConfig;
use crate::model::random;

/// How long a survey may wait for a worker to host it, beyond its pings.
const HOSTING: Duration = Duration::from_secs(10);
/// The pause between two looks at an empty list.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Questions {
    format: Format,
    prefix: String,
    workers: Vec<WorkerId>,
    ping: Ping,
    timeout: Duration,
}

/// The workers that answered, with their round trips.
type Pongs = BTreeMap<WorkerId, (Duration, Pong)>;

#[workflow]
#[derive(Default)]
pub(super) struct SurveyWorkflow;

#[workflow_methods]
impl SurveyWorkflow {
    #[run(name = "opweave.survey")]
    pub(in crate::temporal) async fn run(
        context: &mut WorkflowContext<Self>,
        questions: Questions,
    ) -> WorkflowResult<Pongs> {
        let (context, questions) = (&*context, &questions);
        let sent = context.workflow_time();
        let pings = questions.workers.iter().map(|worker| async move {
            let options =
                ping_options(own_queue(&questions.prefix, worker), worker, questions.timeout);
            let pong = context.execute_activity(Own::ping, questions.ping.clone(), options).await;
            Some((worker.clone(), (since(sent, context.workflow_time()), pong.ok()?)))
        });
        Ok(join_all(pings).await.into_iter().flatten().collect())
    }
}

/// Takes surveys for one workflow.
pub(super) struct Surveyor<'a> {
    pub(super) client: &'a Client,
    pub(super) config: &'a ClientConfig,
    pub(super) ops: &'a [OpRef],
    pub(super) faults: &'a mut WireFaults,
}

impl Surveyor<'_> {
    /// Waits until each op has a worker, for `startup_timeout` from `began` at most.
    pub(super) async fn await_workers(&mut self, began: Instant) -> Result<Router, TemporalError> {
        let patience = self.config.startup_timeout;
        let (mut router, mut cause) = (Router::new(Rules::of(self.config)), None);
        loop {
            let left = patience.saturating_sub(began.elapsed());
            if let Ok(surveyed) = timeout(left, self.survey(&mut router)).await {
                cause = surveyed?;
            }
            let Some(op) = (0..self.ops.len() as u32).find(|&op| router.capacity(Some(op)) == 0)
            else {
                return Ok(router);
            };
            if began.elapsed() + PAUSE >= patience {
                let obstacles = router.obstacles(op).into_iter();
                return Err(TemporalError::NoWorker {
                    queue: shared_queue(&self.config.queue_prefix),
                    waited: patience,
                    workers: obstacles
                        .map(|(id, cause)| Refusal { name: id.to_string(), cause })
                        .collect(),
                    cause,
                });
            }
            sleep(PAUSE).await;
        }
    }

    /// Pings every eligible worker that the server lists, and tells `router`. A server that is out
    /// of reach changes nothing. Gives the cause of a failure that may pass.
    pub(super) async fn survey(
        &mut self,
        router: &mut Router,
    ) -> Result<Option<String>, TemporalError> {
        let config = self.config;
        let queue = shared_queue(&config.queue_prefix);
        let cards = match list_workers(self.client, &queue).await {
            Ok(cards) => cards,
            Err(status) if is_transient(&status) => return Ok(Some(describe(&status))),
            Err(status) => {
                let action = format!("list the workers in the namespace `{}`", config.namespace);
                return Err(TemporalError::failed(action, describe(&status)));
            }
        };
        let eligible = |card: &&Card| router.rules().excludes(card).is_none();
        let ids: Vec<_> = cards.iter().filter(eligible).map(Card::id).collect();
        router.listed(cards);
        ids.iter().for_each(|id| router.ping_sent(id));

        let asked = ids.iter().filter(|id| !self.faults.ping_fails(id)).cloned().collect();
        let (mut pongs, cause) = match self.ping(&queue, asked).await {
            Ok(pongs) => (pongs, None),
            Err(cause) => (Pongs::new(), Some(cause)),
        };
        for id in &ids {
            let pong = pongs.remove(id);
            router.pinged(id, pong.as_ref().map(|&(took, _)| took), Duration::ZERO);
            let Some((_, pong)) = pong else { continue };
            if pong.draining {
                router.draining(id);
            }
            pong.unfit.into_iter().for_each(|(op, why)| router.unfit(id, op, why));
        }
        Ok(cause)
    }

    async fn ping(&self, queue: &str, workers: Vec<WorkerId>) -> Result<Pongs, String> {
        if workers.is_empty() {
            return Ok(Pongs::new());
        }
        let (ops, key) = (self.ops.to_vec(), self.config.encryption_key.as_ref().map(name_of));
        let ping = Ping { format: Format, ops, key, delay: self.faults.ping.delay };
        let (prefix, timeout) = (self.config.queue_prefix.clone(), self.config.ping_timeout);
        let questions = Questions { format: Format, prefix, workers, ping, timeout };
        let id = format!("opweave-survey-{:016x}", random::fresh());
        let options = WorkflowStartOptions::new(queue, id)
            .execution_timeout(bounded(timeout.saturating_add(HOSTING)))
            .build();
        let survey = match self.client.start_workflow(SurveyWorkflow::run, questions, options).await
        {
            Ok(survey) => survey,
            Err(WorkflowStartError::Rpc(status)) => return Err(describe(&status)),
            Err(error) => return Err(root_cause(&error)),
        };
        survey.get_result(WorkflowGetResultOptions::default()).await.map_err(|error| match error {
            WorkflowGetResultError::Rpc(status) => describe(&status),
            WorkflowGetResultError::TimedOut => "no worker took the request to ping them".into(),
            error => root_cause(&error),
        })
    }
}
