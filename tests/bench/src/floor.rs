//! What no engine with opweave's interface can avoid, to show how much of its time is its own.

use std::any::Any;
use std::fmt::Write;
use std::hint::black_box;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::shape::{Shape, sum, work};

type Value = Arc<dyn Any + Send + Sync>;

/// Runs the nodes in the order given, on this thread, and schedules and checks nothing. Each has a
/// name, a boxed future, its inputs and its output in an `Arc`, a clock read and one lock. An output
/// is dropped after its last reader.
pub async fn run(shape: &Shape) -> u64 {
    let (mut names, mut readers) = (String::new(), vec![0u32; shape.nodes.len()]);
    for (at, (deps, _)) in shape.nodes.iter().enumerate() {
        write!(names, "{at}").expect("a string takes any text");
        deps.iter().for_each(|&dep| readers[dep] += 1);
    }
    black_box(names);

    let mut outputs: Vec<Option<Value>> = Vec::with_capacity(shape.nodes.len());
    let (began, ends) = (Instant::now(), Mutex::new(Vec::with_capacity(shape.nodes.len())));
    for &(ref deps, wait) in &shape.nodes {
        let input = |&dep: &usize| -> Arc<u64> {
            outputs[dep].clone().and_then(|value| value.downcast().ok()).expect("a number")
        };
        let total = sum(deps.iter().map(input).map(|input| *input));
        let future: Pin<Box<dyn Future<Output = Value>>> =
            Box::pin(async move { Arc::new(work(wait, total).await) as Value });
        outputs.push(Some(black_box(future).await));
        ends.lock().expect("nothing panics").push(began.elapsed());
        for &dep in deps {
            readers[dep] -= 1;
            outputs[dep].take_if(|_| readers[dep] == 0);
        }
    }
    black_box(ends);
    *outputs.pop().flatten().and_then(|last| last.downcast().ok()).expect("a number")
}
