//! A shape built and run by the other engines, as their documentation advises.

use futures::FutureExt;
use futures::future::Shared;

use crate::shape::{Shape, work};

/// A task per node, which awaits the shared handles of its deps.
pub async fn tokio(shape: &Shape) -> u64 {
    let mut nodes: Vec<Shared<_>> = Vec::with_capacity(shape.nodes.len());
    for &(ref deps, wait) in &shape.nodes {
        let deps: Vec<Shared<_>> = deps.iter().map(|&dep| nodes[dep].clone()).collect();
        nodes.push(spawn_node(deps, wait).shared());
    }
    nodes.pop().expect("a shape has nodes").await
}

type Handle = futures::future::Map<
    tokio::task::JoinHandle<u64>,
    fn(Result<u64, tokio::task::JoinError>) -> u64,
>;

fn spawn_node(deps: Vec<Shared<Handle>>, wait: std::time::Duration) -> Handle {
    let task = tokio::spawn(async move {
        let mut total = 0u64;
        for dep in deps {
            total = total.wrapping_add(dep.await);
        }
        work(wait, total).await
    });
    task.map(|joined| joined.expect("no node panics"))
}

/// The two dagx crates differ only in small things. A task takes at most eight inputs there, so a
/// wider join is a tree of sums.
macro_rules! dagx_engine {
    ($name:ident, $library:ident, $dag:ident => $finish:expr, $last:ident) => {
        pub mod $name {
            use std::time::Duration;

            #[allow(unused_imports)]
            use $library::{DagRunner, Task, TaskHandle, task};

            use crate::shape::{Shape, sum, work};

            struct Source(Duration);
            #[task]
            impl Source {
                async fn run(&self) -> u64 {
                    work(self.0, 0).await
                }
            }

            struct One(Duration);
            #[task]
            impl One {
                async fn run(&self, a: &u64) -> u64 {
                    work(self.0, *a).await
                }
            }

            struct Two(Duration);
            #[task]
            impl Two {
                async fn run(&self, a: &u64, b: &u64) -> u64 {
                    work(self.0, sum([*a, *b])).await
                }
            }

            struct Pair;
            #[task]
            impl Pair {
                async fn run(a: &u64, b: &u64) -> u64 {
                    sum([*a, *b])
                }
            }

            struct Eight;
            #[task]
            impl Eight {
                #[allow(clippy::too_many_arguments)]
                async fn run(
                    a: &u64,
                    b: &u64,
                    c: &u64,
                    d: &u64,
                    e: &u64,
                    f: &u64,
                    g: &u64,
                    h: &u64,
                ) -> u64 {
                    sum([*a, *b, *c, *d, *e, *f, *g, *h])
                }
            }

            pub async fn run(shape: &Shape) -> u64 {
                #[allow(unused_mut)]
                let mut $dag = DagRunner::new();
                let mut nodes: Vec<TaskHandle<u64>> = Vec::with_capacity(shape.nodes.len());
                for &(ref deps, wait) in &shape.nodes {
                    nodes.push(match deps[..] {
                        #[allow(clippy::useless_conversion)]
                        [] => $dag.add_task(Source(wait)).into(),
                        [a] => $dag.add_task(One(wait)).depends_on(&nodes[a]),
                        [a, b] => $dag.add_task(Two(wait)).depends_on((&nodes[a], &nodes[b])),
                        _ => {
                            let mut sums: Vec<TaskHandle<u64>> = Vec::new();
                            let (mut next, mut left) = (0, deps.len());
                            while left > 1 {
                                let of = |at: usize| match deps.get(next + at) {
                                    Some(&dep) => &nodes[dep],
                                    None => &sums[next + at - deps.len()],
                                };
                                let (joined, taken) = if left >= 8 {
                                    let inputs =
                                        (of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7));
                                    ($dag.add_task(Eight).depends_on(inputs), 8)
                                } else {
                                    ($dag.add_task(Pair).depends_on((of(0), of(1))), 2)
                                };
                                sums.push(joined);
                                (next, left) = (next + taken, left - taken + 1);
                            }
                            $dag.add_task(One(wait)).depends_on(&sums[sums.len() - 1])
                        }
                    });
                }
                let $last = nodes.pop().expect("a shape has nodes");
                $finish
            }
        }
    };
}

dagx_engine!(with_dagx, dagx, dag => {
    dag.run(|task| drop(tokio::spawn(task))).await.expect("the run succeeds");
    dag.get(last).expect("the last node has a value")
}, last);

dagx_engine!(with_operese, operese_dagx, dag => {
    let spawn = |task| async move { tokio::spawn(task).await.expect("no task panics") };
    dag.run(spawn).await.expect("the run succeeds").get(last)
}, last);

pub mod with_dagrs {
    use std::sync::Arc;
    use std::time::Duration;

    use dagrs::{
        Action, Content, DefaultNode, EnvVar, Graph, InChannels, Node, NodeTable, OutChannels,
        Output,
    };

    use crate::shape::{Shape, sum, work};

    struct Step(Duration);

    #[async_trait::async_trait]
    impl Action for Step {
        async fn run(
            &self,
            inputs: &mut InChannels,
            outputs: &mut OutChannels,
            _: Arc<EnvVar>,
        ) -> Output {
            let read = inputs
                .map(|content| *content.expect("a value").into_inner::<u64>().expect("a number"))
                .await;
            let value = work(self.0, sum(read)).await;
            outputs.broadcast(Content::new(value)).await;
            Output::Out(Some(Content::new(value)))
        }
    }

    pub async fn run(shape: &Shape) -> u64 {
        let (mut table, mut graph, mut ids) = (NodeTable::default(), Graph::new(), Vec::new());
        for (at, (deps, wait)) in shape.nodes.iter().enumerate() {
            let node = DefaultNode::with_action(at.to_string(), Step(*wait), &mut table);
            ids.push(node.id());
            graph.add_node(node).expect("a new node");
            for &dep in deps {
                graph.add_edge(ids[dep], vec![ids[at]]).expect("known nodes");
            }
        }
        graph.async_start().await.expect("the run succeeds");
        *graph.get_results::<u64>()[&ids[ids.len() - 1]].clone().expect("the last node has a value")
    }
}
