//! Independent functions of 10 µs each, which every engine should spread over the cores.

use std::hint::black_box;
use std::sync::Arc;

use dagrs::{Action, DefaultNode, EnvVar, InChannels, NodeTable, OutChannels};
use opweave::Workflow;
use tokio::runtime::Runtime;

use crate::harness::{SERIAL, Target, against_others, medians, timed};

const FUNCTIONS: u64 = 10_000;

/// Work that the compiler cannot take away, and that takes no less when a thread is put aside.
fn churn(rounds: u64, seed: u64) -> u64 {
    (0..rounds).fold(seed, |state, round| black_box(state.rotate_left(5) ^ round).wrapping_mul(31))
}

async fn opweave(rounds: u64) -> u64 {
    let mut graph = Workflow::builder();
    let nodes: Vec<_> = (0..FUNCTIONS)
        .map(|seed| graph.node_blocking(seed, (), move |()| Ok(churn(rounds, seed))).handle())
        .collect();
    let run = graph.build().run().await.expect("the run succeeds");
    nodes.into_iter().fold(0, |all, node| all ^ run.node_output(node).expect("it is kept"))
}

async fn tokio(rounds: u64) -> u64 {
    let spawn = |seed| tokio::task::spawn_blocking(move || churn(rounds, seed));
    let mut all = 0;
    for task in Vec::from_iter((0..FUNCTIONS).map(spawn)) {
        all ^= task.await.expect("no task panics");
    }
    all
}

/// The peers have no threads for blocking code, so their tasks compute on tokio's workers.
macro_rules! dagx_task {
    ($library:ident) => {
        use $library::{DagRunner, TaskHandle, task};

        struct Churn(u64, u64);
        #[task]
        impl Churn {
            async fn run(&self) -> u64 {
                super::churn(self.0, self.1)
            }
        }
    };
}

mod with_dagx {
    use dagx::Task;

    dagx_task!(dagx);

    pub async fn run(rounds: u64) -> u64 {
        let dag = DagRunner::new();
        let tasks: Vec<TaskHandle<u64>> =
            (0..super::FUNCTIONS).map(|seed| dag.add_task(Churn(rounds, seed)).into()).collect();
        dag.run(|task| drop(tokio::spawn(task))).await.expect("the run succeeds");
        tasks.into_iter().fold(0, |all, task| all ^ dag.get(task).expect("it has a value"))
    }
}

mod with_operese {
    dagx_task!(operese_dagx);

    pub async fn run(rounds: u64) -> u64 {
        let mut dag = DagRunner::new();
        let tasks: Vec<TaskHandle<u64>> =
            (0..super::FUNCTIONS).map(|seed| dag.add_task(Churn(rounds, seed))).collect();
        let spawn = |task| async move { tokio::spawn(task).await.expect("no task panics") };
        let mut outputs = dag.run(spawn).await.expect("the run succeeds");
        tasks.into_iter().fold(0, |all, task| all ^ outputs.get(task))
    }
}

struct Churn(u64, u64);

#[async_trait::async_trait]
impl Action for Churn {
    async fn run(&self, _: &mut InChannels, _: &mut OutChannels, _: Arc<EnvVar>) -> dagrs::Output {
        dagrs::Output::Out(Some(dagrs::Content::new(churn(self.0, self.1))))
    }
}

async fn dagrs(rounds: u64) -> u64 {
    let (mut table, mut graph) = (NodeTable::default(), dagrs::Graph::new());
    for seed in 0..FUNCTIONS {
        let node = DefaultNode::with_action(seed.to_string(), Churn(rounds, seed), &mut table);
        graph.add_node(node).expect("a new node");
    }
    graph.async_start().await.expect("the run succeeds");
    graph.get_results::<u64>().into_values().fold(0, |all, value| all ^ *value.expect("a value"))
}

pub fn run(runtime: &Runtime) {
    let pace = (0..5).map(|_| timed(|| _ = black_box(churn(1_000_000, 1))));
    let rounds = (10e-6 * 1e6 / pace.min().unwrap_or_default().as_secs_f64()) as u64;
    let serial = || (0..FUNCTIONS).fold(0, |all, seed| all ^ churn(rounds, seed));
    let expected = serial();
    // The untimed run tidies the heap after the engine before.
    let checked = |engine: &dyn Fn() -> u64| {
        engine();
        timed(|| assert_eq!(engine(), expected))
    };
    let [own, others @ ..] = medians(
        11,
        [
            &mut || checked(&|| runtime.block_on(opweave(rounds))),
            &mut || checked(&|| runtime.block_on(tokio(rounds))),
            &mut || checked(&|| runtime.block_on(with_operese::run(rounds))),
            &mut || checked(&|| runtime.block_on(with_dagx::run(rounds))),
            &mut || checked(&|| runtime.block_on(dagrs(rounds))),
            &mut || checked(&serial),
        ],
    )
    .map(|seconds| seconds * 1e3);
    against_others("10,000 plain functions of 10 µs", own, others, "ms", |other| match other {
        SERIAL => Target::AtLeast(1.7),
        _ => Target::None,
    });
}
