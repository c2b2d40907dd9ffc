//! A shape built and run by opweave.

use opweave::Workflow;
use opweave::builder::Node;

use crate::shape::{Shape, sum, work};

pub fn of(shape: &Shape) -> (Workflow, Node<u64>) {
    let mut graph = Workflow::builder();
    let mut nodes: Vec<Node<u64>> = Vec::with_capacity(shape.nodes.len());
    for (at, &(ref deps, wait)) in shape.nodes.iter().enumerate() {
        let node = match deps[..] {
            [] => graph.node(at, (), move |()| async move { Ok(work(wait, 0).await) }),
            [a] => graph.node(at, nodes[a], move |a| async move { Ok(work(wait, *a).await) }),
            [a, b] => graph.node(at, (nodes[a], nodes[b]), move |(a, b)| async move {
                Ok(work(wait, sum([*a, *b])).await)
            }),
            _ => {
                let inputs: Vec<Node<u64>> = deps.iter().map(|&dep| nodes[dep]).collect();
                graph.node(at, inputs, move |all| async move {
                    Ok(work(wait, sum(all.iter().map(|n| **n))).await)
                })
            }
        };
        nodes.push(node.handle());
    }
    (graph.build(), nodes[nodes.len() - 1])
}

pub async fn run(shape: &Shape) -> u64 {
    let (workflow, last) = of(shape);
    *workflow
        .run()
        .await
        .expect("the run succeeds")
        .node_output(last)
        .expect("the last node is kept")
}
