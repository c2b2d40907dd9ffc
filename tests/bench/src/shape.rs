//! Graphs that every engine can be given.

use std::time::Duration;

/// Each node waits, and then gives one more than the sum of its deps. The last node is the result.
pub struct Shape {
    pub nodes: Vec<(Vec<usize>, Duration)>,
    pub expected: u64,
}

/// What every node does, in every engine.
pub async fn work(wait: Duration, sum: u64) -> u64 {
    if !wait.is_zero() {
        // Boxed, so that a trivial node does not carry the room for a timer.
        Box::pin(tokio::time::sleep(wait)).await;
    }
    sum.wrapping_add(1)
}

pub fn sum(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, u64::wrapping_add)
}

impl Shape {
    pub fn new(nodes: Vec<(Vec<usize>, Duration)>) -> Shape {
        let mut shape = Shape { nodes, expected: 0 };
        shape.expected = shape.serial();
        shape
    }

    fn trivial(deps: impl Iterator<Item = Vec<usize>>) -> Shape {
        Shape::new(deps.map(|deps| (deps, Duration::ZERO)).collect())
    }

    /// The result by a plain loop, without the waits.
    pub fn serial(&self) -> u64 {
        let mut values: Vec<u64> = Vec::with_capacity(self.nodes.len());
        for (deps, _) in &self.nodes {
            values.push(sum(deps.iter().map(|&dep| values[dep])).wrapping_add(1));
        }
        values[values.len() - 1]
    }

    pub fn chain(count: usize) -> Shape {
        Shape::trivial((0..count).map(|at| Vec::from_iter(at.checked_sub(1))))
    }

    /// One node, many that read it, and one that reads all of those.
    pub fn fan(count: usize) -> Shape {
        let middle = (2..count).map(|_| vec![0]);
        Shape::trivial([vec![]].into_iter().chain(middle).chain([(1..count - 1).collect()]))
    }

    /// Each node reads the one above it and the one to its left.
    pub fn grid(side: usize) -> Shape {
        let deps = |at: usize| {
            at.checked_sub(side)
                .into_iter()
                .chain((!at.is_multiple_of(side)).then(|| at - 1))
                .collect()
        };
        Shape::trivial((0..side * side).map(deps))
    }

    /// Two chains of 103 ms, one slow at its start and one at its end, and their join. An engine
    /// that works layer by layer takes twice as long.
    pub fn uneven() -> Shape {
        let waits = [100, 1, 1, 1, 1, 1, 1, 100].map(Duration::from_millis);
        let chains = (0..8usize)
            .map(|at| (Vec::from_iter((!at.is_multiple_of(4)).then(|| at - 1)), waits[at]));
        Shape::new(chains.chain([(vec![3, 7], Duration::ZERO)]).collect())
    }
}
