//! Runs one test on both drivers.

use opweave::temporal::RemoteRun;
use opweave::{Error, Events, FailureKind, Report, Run, RunHandle, Workflow};

use super::cluster::Cluster;

/// A driver, and a diary for the ops.
pub(super) struct Stage {
    pub(super) cluster: Cluster,
    pub(super) is_local: bool,
}

pub(super) enum Started {
    Local(RunHandle),
    Remote(Box<RemoteRun>),
}

impl Stage {
    pub(super) async fn start(&self, workflow: Workflow, items: usize) -> Started {
        let workflow = self.cluster.equip(workflow, items);
        match self.is_local {
            true => Started::Local(workflow.start()),
            false => Started::Remote(Box::new(self.cluster.start(&workflow).await)),
        }
    }

    pub(super) async fn run(&self, workflow: Workflow, items: usize) -> Result<Run, Error> {
        self.start(workflow, items).await.wait().await
    }

    pub(super) fn diary(&self, prefix: &str) -> Vec<String> {
        self.cluster.diary.lines(prefix)
    }
}

impl Started {
    pub(super) fn events(&self) -> Events {
        match self {
            Started::Local(run) => run.events(),
            Started::Remote(run) => run.events(),
        }
    }

    pub(super) fn cancel(&self) {
        match self {
            Started::Local(run) => run.cancel(),
            Started::Remote(run) => run.cancel(),
        }
    }

    pub(super) async fn wait(self) -> Result<Run, Error> {
        match self {
            Started::Local(run) => run.await,
            Started::Remote(mut run) => run.wait().await,
        }
    }
}

/// `id state attempts` of each of these nodes.
pub(super) fn ends(report: &Report, ids: &str) -> String {
    let end = |id| report.node(id).map(|node| format!("{id} {} {}", node.state(), node.attempts()));
    ids.split(' ').filter_map(end).collect::<Vec<_>>().join(", ")
}

pub(super) fn failure(error: &Error, id: &str) -> (FailureKind, String) {
    let failure = error.report().unwrap().node(id).unwrap().failure().unwrap();
    (failure.kind(), format!("{failure:#}"))
}

macro_rules! on_both_drivers {
    ($(async fn $name:ident($stage:ident) $body:block)*) => {$(
        mod $name {
            use super::*;
            use $crate::temporal::cluster::{Cluster, bounded};
            use $crate::temporal::stage::Stage;

            async fn scenario($stage: Stage) $body

            #[tokio::test]
            async fn local() {
                bounded(scenario(Stage { cluster: Cluster::at("unused"), is_local: true })).await;
            }

            #[tokio::test]
            async fn on_temporal() {
                bounded(scenario(Stage { cluster: Cluster::new(&["a", "b"]), is_local: false })).await;
            }
        }
    )*};
}

pub(super) use on_both_drivers;
