//! Whatever the graph, its targets, its failures and the moment of a stop.

use opweave::Workflow;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::sleep;

use super::Rentals;
use crate::support::ms;

const STEPS: usize = 6;

#[derive(Debug, Clone)]
struct Step {
    reads_lease: bool,
    after: Vec<bool>,
    millis: u64,
    fails: bool,
    is_target: bool,
    is_dep_of_cleanup: bool,
}

fn step() -> impl Strategy<Value = Step> {
    let chance = proptest::bool::weighted;
    let after = proptest::collection::vec(chance(0.3), STEPS);
    (chance(0.5), after, 0..20_u64, chance(0.15), chance(0.3), chance(0.3)).prop_map(
        |(reads_lease, after, millis, fails, is_target, is_dep_of_cleanup)| Step {
            reads_lease,
            after,
            millis,
            fails,
            is_target,
            is_dep_of_cleanup,
        },
    )
}

fn workflow(steps: &[Step], rentals: &Rentals) -> Workflow {
    let (mut graph, own) = (Workflow::builder(), rentals.clone());
    let take = move |()| {
        let lease = own.take();
        async move { Ok((sleep(ms(5)).await, lease).1) }
    };
    let (lease, mut nodes) = (graph.node("lease", (), take).handle(), Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let (Step { millis, fails, .. }, rentals) = (step.clone(), rentals.clone());
        let work = move |lease: Option<usize>| {
            let rentals = rentals.clone();
            async move {
                sleep(ms(millis)).await;
                lease.into_iter().for_each(|lease| rentals.use_it(lease));
                if fails { Err("broke".into()) } else { Ok(()) }
            }
        };
        let node = match step.reads_lease {
            true => graph.node(index.to_string(), lease, move |lease| work(Some(*lease))),
            false => graph.node(index.to_string(), (), move |()| work(None)),
        };
        let deps = nodes.iter().zip(&step.after).filter(|(_, is_dep)| **is_dep);
        let node = deps.fold(node, |node, (&dep, _)| node.after(dep)).handle();
        nodes.push(node);
    }
    let own = rentals.clone();
    let release =
        graph.node("release", lease, move |lease| std::future::ready(Ok(own.release(*lease))));
    let deps = nodes.iter().zip(steps).filter(|(_, step)| step.is_dep_of_cleanup);
    deps.fold(release, |release, (&dep, _)| release.after(dep)).always();
    let targets = (0..STEPS).filter(|&index| steps[index].is_target).map(|index| index.to_string());
    graph.build().targets(targets.chain(["lease".to_owned()]))
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_lease_is_released_once_after_its_last_use(
        steps in proptest::collection::vec(step(), STEPS),
        (fail_fast, deadline, dropped_at) in (any::<bool>(), 1..120_u64, 1..120_u64),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let rentals = Rentals::default();
        let workflow = workflow(&steps, &rentals).deadline(ms(deadline));
        let workflow = if fail_fast { workflow.fail_fast() } else { workflow };
        runtime.unwrap().block_on(async {
            _ = tokio::time::timeout(ms(dropped_at), workflow.run()).await;
            opweave::drain().await;
        });
        prop_assert_eq!(rentals.all_back(), 1);
    }
}
