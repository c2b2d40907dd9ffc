//! What starting the longest path first gains when workers are scarce.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::harness::{Target, heading, medians, ratio, runtime, timed};
use crate::shape::Shape;

/// Sixty nodes of 2 to 8 ms. Half have no deps, and the others one or two among those before them.
fn random_shape(seed: u64) -> Shape {
    let below = |bound: usize, purpose: (usize, u8)| {
        let mut hasher = DefaultHasher::new();
        (seed, purpose).hash(&mut hasher);
        hasher.finish() as usize % bound
    };
    let node = |at: usize| {
        let count = if at == 0 { 0 } else { below(4, (at, 0)).saturating_sub(1) };
        let deps = (0..count).map(|dep| at - 1 - below(at.min(6), (at, 2 + dep as u8))).collect();
        (deps, Duration::from_millis(2 + below(7, (at, 1)) as u64))
    };
    Shape::new((0..60).map(node).collect())
}

pub fn run() {
    let runtime = runtime();
    heading("Order");
    for workers in [4, 8] {
        let mut totals = [0.0; 2];
        for shape in (0..10).map(random_shape) {
            let (workflow, last) = crate::workflow::of(&shape);
            let ranked = workflow.max_workers(workers);
            let first_come = ranked.clone().first_come_first_served();
            let time = |workflow: &opweave::Workflow| {
                timed(|| {
                    assert_eq!(
                        runtime
                            .block_on(workflow.run())
                            .expect("the run succeeds")
                            .node_output(last)
                            .ok(),
                        Some(&shape.expected)
                    )
                })
            };
            let times = medians(1, [&mut || time(&first_come), &mut || time(&ranked)]);
            totals = [totals[0] + times[0], totals[1] + times[1]];
        }
        let measure =
            format!("10 random graphs on {workers} workers: first come / longest path first");
        ratio(&measure, totals[0] * 100.0, totals[1] * 100.0, "ms per graph", Target::AtLeast(1.0));
    }
}
