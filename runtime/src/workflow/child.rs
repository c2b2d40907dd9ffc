//! Children: workflows that an op runs as a part of its own run.

use std::sync::{Arc, OnceLock};

use super::Workflow;
use super::pool::Pool;
use crate::graph::Settings;
use crate::host::local::{Inheritance, Parent};
use crate::op::{Context, Use};
use crate::report::{Error, Run};

impl Context {
    /// Runs `workflow` as a child of this attempt, which holds no slot meanwhile. `key` tells it from
    /// the attempt's other children, and has to be the same after a resume.
    ///
    /// The child has the parent's pools, budgets, resources and journal where it sets none, and stops
    /// when the parent does. Children nest at most 64 deep.
    ///
    /// ```
    /// use opweave::{Context, Workflow, op};
    ///
    /// #[op]
    /// fn length() -> usize;
    ///
    /// #[op(deps = [length])]
    /// async fn draft(length: usize) -> String {
    ///     "word ".repeat(length)
    /// }
    ///
    /// #[op]
    /// async fn essay(#[context] cx: &Context) -> Result<String, opweave::Error> {
    ///     let mut text = String::new();
    ///     for round in 1.. {
    ///         let child = Workflow::of::<draft>().provide::<length>(round);
    ///         text.clone_from(cx.run(format!("round {round}"), &child).await?.output::<draft>()?);
    ///         if text.len() > 12 {
    ///             break;
    ///         }
    ///     }
    ///     Ok(text)
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), opweave::Error> {
    /// let run = Workflow::of::<essay>().run().await?;
    /// assert_eq!(run.report().node("essay").unwrap().child_count(), 3);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Workflow::run`], and if this attempt has used `key` already.
    pub async fn run(&self, key: impl AsRef<str>, workflow: &Workflow) -> Result<Run, Error> {
        if let Some(OnWorker(program)) = self.host() {
            self.note(Use::UnrecordedChild);
            return workflow.clone().on_worker(program)?.run().await;
        }
        let Some(parent) = self.host::<Parent>() else { return workflow.run().await };
        let mut workflow = workflow.clone().inheriting(parent.inheritance()?);
        if parent.has_store() {
            workflow.forget_journal();
        }
        let (launch, key) = (workflow.launch()?, key.as_ref().to_owned());
        parent
            .run(self, &key, launch, move |launch, remote| {
                workflow.run_as(Ok(launch), Some(remote))
            })
            .await
    }
}

/// The host of an attempt on a Temporal worker, with the workflow that the worker was given.
pub(crate) struct OnWorker(pub(crate) Workflow);

impl Workflow {
    /// A child there is a local run. It can have the worker's resources, but not the pools of the
    /// parent's run, which are elsewhere.
    fn on_worker(mut self, program: &Workflow) -> Result<Workflow, Error> {
        self.inherit_resources(program.settings());
        self.forget_journal();
        let (graph, own) = (self.graph(), &self.settings().pools);
        let mut named = graph.ids().flat_map(|node| &graph.node(node).options().policy.pool);
        let lacks_pools = named.any(|pool| !own.contains_key(pool));
        drop(named);
        match self.plan() {
            Err(error) if lacks_pools => Err(Error::bad_setting(format!(
                "a child on Temporal does not share its parent's pools and budgets, so it needs its \
                 own: {error}"
            ))),
            _ => Ok(self),
        }
    }

    fn inherit_resources(&mut self, parent: &Settings) {
        for resource in &parent.resources {
            if self.settings.resources.iter().all(|own| own.ty != resource.ty) {
                self.settings_mut().resources.push(Arc::clone(resource));
            }
        }
    }

    fn inheriting(mut self, Inheritance { settings, pools }: Inheritance) -> Workflow {
        for ((name, limits), pool) in settings.pools.iter().zip(pools) {
            if !self.settings().pools.contains_key(name) {
                self = self.pool(
                    name,
                    Pool { limits: limits.clone(), state: Arc::new(OnceLock::from(pool)) },
                );
                self.settings_mut().inherited_pools.insert(name.clone());
            }
        }
        self.inherit_resources(&settings);
        if settings.grace.is_some() && self.settings().grace.is_none() {
            self.settings_mut().grace = settings.grace;
        }
        self
    }

    pub(crate) fn forget_journal(&mut self) {
        self.journal.take();
    }
}
