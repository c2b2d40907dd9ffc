//! The settings of a workflow.

use std::sync::Arc;
use std::time::Duration;

use super::Workflow;
use crate::exec::fault::FaultPlan;
use crate::graph::{Node, Resource, Settings, Target};
use crate::model::failure::Failure;
use crate::model::value::{BoxError, Type, Value};
use crate::op::Op;

impl Workflow {
    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Workflow {
        change(self.settings_mut());
        self
    }

    /// Runs only the nodes with these ids, what they need, and their cleanups. It replaces any
    /// earlier targets; with none, everything runs.
    pub fn targets(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Workflow {
        self.with(|settings| {
            settings.targets = ids.into_iter().map(|id| Target::Name(id.into())).collect()
        })
    }

    /// Tries the workflow on the first `items` of each source, and of each list that a fan-out reads
    /// and that is not itself made by one. In a journal the run is `partial`, and a resume without the
    /// limit builds on it.
    pub fn limit(self, items: usize) -> Workflow {
        self.with(|settings| settings.limit = Some(items))
    }

    /// How many attempts may run at once in each run. By default async ops have no limit, and plain
    /// functions one of four or the number of cores, whichever is more.
    pub fn max_workers(self, attempts: usize) -> Workflow {
        self.with(|settings| settings.max_workers = Some(attempts))
    }

    /// The object that `#[resource]` parameters of type `&R` get. It replaces an earlier `R`.
    pub fn resource<R: Send + Sync + 'static>(self, resource: R) -> Workflow {
        let value: Value = Arc::new(resource);
        self.add_resource(Resource::new(
            Type::of::<R>(),
            Box::new(move || Box::pin(std::future::ready(Ok(value.clone())))),
        ))
    }

    /// The object that `#[resource]` parameters of type `&dyn Trait` get, so that a test can give
    /// another: `.resource_dyn::<dyn Chat>(Arc::new(Canned))`. It is the resource `Arc<dyn Trait>`, so
    /// [`Workflow::resource_with`] can make one too.
    pub fn resource_dyn<R: ?Sized + Send + Sync + 'static>(self, resource: Arc<R>) -> Workflow {
        self.resource(resource)
    }

    /// Like [`Workflow::resource`], but `make` is called only when a run has a node that needs the
    /// resource: once, before that run's first node.
    pub fn resource_with<R, F>(
        self,
        make: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) -> Workflow
    where
        R: Send + Sync + 'static,
        F: Future<Output = R> + Send + 'static,
    {
        self.try_resource_with(move || async move { Ok::<R, BoxError>(make().await) })
    }

    /// Like [`Workflow::resource_with`], for a resource that may fail to be made. The run then ends
    /// with an error of kind [`Setup`](crate::ErrorKind::Setup), and the next run tries again.
    pub fn try_resource_with<R, E, F>(
        self,
        make: impl FnOnce() -> F + Clone + Send + Sync + 'static,
    ) -> Workflow
    where
        R: Send + Sync + 'static,
        E: Into<BoxError>,
        F: Future<Output = Result<R, E>> + Send + 'static,
    {
        self.add_resource(Resource::new(
            Type::of::<R>(),
            Box::new(move || {
                let make = make.clone();
                let made = async move {
                    make().await.map(|made| Arc::new(made) as Value).map_err(Failure::new)
                };
                Box::pin(async move { Failure::catch_async(made).await.flatten() })
            }),
        ))
    }

    fn add_resource(self, resource: Resource) -> Workflow {
        self.with(|settings| {
            settings.resources.retain(|known| known.ty != resource.ty);
            settings.resources.push(Arc::new(resource));
        })
    }

    /// The params of every node of this op. They replace those of a pipeline file, whole.
    pub fn params<O: Op>(self, params: O::Params) -> Workflow {
        self.with(|settings| settings.params.push((O::link(), Arc::new(params))))
    }

    /// Changes one value in the params of one node, as `--set` does: `.set_param("chunk.size", "200")`.
    /// The value is YAML, and is merged over the params from code or a file: maps merge, lists
    /// replace. Without either, it is merged over `P::default()` if `P` is `Serialize`, and else over
    /// an empty map. It needs the feature `yaml`.
    #[cfg(feature = "yaml")]
    pub fn set_param(self, path: impl AsRef<str>, yaml: impl AsRef<str>) -> Workflow {
        let setting = format!("{}={}", path.as_ref(), yaml.as_ref());
        self.with(|settings| settings.overrides.push(setting))
    }

    /// The output of this op, which then does not run, nor does anything that only it needed.
    pub fn provide<O: Op>(self, output: O::Output) -> Workflow {
        self.with(|settings| settings.provided.push((O::link(), Arc::new(output))))
    }

    /// Keeps this op's output for the caller. Others are dropped once their last reader has
    /// settled, except those of the targets or, without targets, of nodes that nothing depends on.
    pub fn keep<O: Op>(self) -> Workflow {
        self.with(|settings| settings.kept.push(Target::Op(O::link())))
    }

    /// Like [`Workflow::keep`], for a node that a [`Builder`](crate::builder::Builder) made.
    pub fn keep_node<T>(self, node: Node<T>) -> Workflow {
        self.with(|settings| settings.kept.push(Target::Handle { id: node.id, tag: node.tag }))
    }

    /// Puts a value into the map that the ops of a run share; see [`Context::get`](crate::Context::get).
    /// Each run starts with a map of its own, which [`Run::shared`](crate::Run::shared) reads afterwards.
    pub fn share<T: Send + Sync + 'static>(self, key: impl Into<String>, value: T) -> Workflow {
        self.with(|settings| drop(settings.shared.insert(key.into(), Arc::new(value))))
    }

    /// Cancels a run that takes longer than this. Cleanup still runs.
    pub fn deadline(self, limit: Duration) -> Workflow {
        self.with(|settings| settings.deadline = Some(limit))
    }

    /// How long blocking code may take to notice that it has timed out or is cancelled, before it
    /// is abandoned; and how long a cleanup without a `timeout` may take after a cancel or the
    /// deadline. The default is ten seconds.
    pub fn grace(self, period: Duration) -> Workflow {
        self.with(|settings| settings.grace = Some(period))
    }

    /// The first failed node cancels the rest of the run. Cleanup still runs.
    pub fn fail_fast(self) -> Workflow {
        self.with(|settings| settings.fail_fast = true)
    }

    /// When slots are scarce, starts nodes in the order in which they became ready. By default the
    /// node with the longest path still ahead of it goes first.
    pub fn first_come_first_served(self) -> Workflow {
        self.with(|settings| settings.first_come = true)
    }

    /// Makes the jitter of backoffs the same in every run. By default each run has its own seed.
    pub fn seed(self, seed: u64) -> Workflow {
        self.with(|settings| settings.seed = Some(seed))
    }

    /// Injects faults into every run. It replaces an earlier plan.
    pub fn faults(mut self, plan: FaultPlan) -> Workflow {
        self.faults = Some(Arc::new(plan));
        self.plan.take();
        self
    }
}
