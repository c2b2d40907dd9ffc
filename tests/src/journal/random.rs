//! Random graphs under random failures and edits: whatever is reused, a run that succeeds gives
//! what an undisturbed one does.

use std::time::Duration;

use opweave::{Controller, Failure, FaultPlan, NodeState, Report, Workflow, op};
use serde::Deserialize;

use super::{Desk, Dice};

#[derive(Default, Deserialize)]
struct Salt {
    salt: u64,
}

struct Sealed(u64);

#[op]
async fn rnd_left(#[params] params: &Salt) -> u64 {
    params.salt
}

#[op]
async fn rnd_right() -> u64 {
    0
}

/// Has few outputs, so that a changed input often changes nothing further on.
#[op(deps = [rnd_left as a, rnd_right as b])]
async fn rnd_mix(a: u64, b: u64, #[params] params: &Salt) -> u64 {
    (a * 2 + b + params.salt) % 5
}

#[op(deps = [rnd_left as a, rnd_right as b])]
async fn rnd_join(a: Option<&u64>, b: Result<&u64, &Failure>) -> u64 {
    a.unwrap_or(&7) * 2 + b.unwrap_or(&11)
}

#[op(deps = [rnd_left as a])]
async fn rnd_gate(a: u64) -> bool {
    !a.is_multiple_of(3)
}

#[op(deps = [rnd_left as a])]
async fn rnd_seal(a: u64) -> Sealed {
    Sealed(a)
}

#[op(deps = [rnd_seal as a])]
async fn rnd_unseal(a: &Sealed) -> u64 {
    a.0 + 1
}

#[op(deps = [rnd_left as a])]
async fn rnd_spread(a: u64) -> Vec<u64> {
    (0..a % 5).rev().collect()
}

#[op(deps = [rnd_spread as a, rnd_right as b], each = a)]
async fn rnd_each(a: u64, b: u64) -> u64 {
    a * 3 + b
}

#[op(deps = [rnd_each as a])]
async fn rnd_fold(a: &[u64]) -> u64 {
    a.iter().fold(0, |folded, item| (folded * 31 + item) % 1009)
}

const NODES: usize = 16;

/// A pipeline file with the nodes `n0`, `n1` and so on, and those among them that take a salt.
fn pipeline(dice: &mut Dice) -> (String, Vec<usize>) {
    const NUMBER: usize = 0;
    const GATE: usize = 1;
    const SEALED: usize = 2;
    const LIST: usize = 3;
    let ops: [(&str, &[usize], usize); 9] = [
        ("left", &[], NUMBER),
        ("mix", &[NUMBER, NUMBER], NUMBER),
        ("join", &[NUMBER, NUMBER], NUMBER),
        ("gate", &[NUMBER], GATE),
        ("seal", &[NUMBER], SEALED),
        ("unseal", &[SEALED], NUMBER),
        ("spread", &[NUMBER], LIST),
        ("each", &[LIST, NUMBER], LIST),
        ("fold", &[LIST], NUMBER),
    ];
    let (mut yaml, mut salted) = ("pipeline:\n".to_owned(), Vec::new());
    let mut givers: [Vec<usize>; 4] = Default::default();
    for node in 0..NODES {
        let (op, mut deps, gives) = loop {
            let (op, needs, gives) = ops[dice.below(ops.len())];
            let deps: Option<Vec<usize>> = needs.iter().map(|&ty| dice.pick(&givers[ty])).collect();
            if let Some(deps) = deps {
                break (op, deps, gives);
            }
        };
        let inputs: Vec<_> =
            ["a", "b"].iter().zip(&deps).map(|(name, dep)| format!("{name}: n{dep}")).collect();
        let mut options = format!("inputs: {{{}}}", inputs.join(", "));
        match dice.below(8) {
            0 => options += ", store: false",
            1 | 2 if !op.contains("seal") => options += ", cache: true",
            3 if node > 0 => deps.push(dice.below(node)),
            4 | 5 => {
                options.extend(dice.pick(&givers[GATE]).map(|gate| format!(", when: n{gate}")));
            }
            6 => options += ", always: true",
            _ => {}
        }
        deps.sort_unstable();
        deps.dedup();
        let deps: Vec<_> = deps.iter().map(|dep| format!("n{dep}")).collect();
        yaml +=
            &format!("- {{name: n{node}, op: rnd_{op}, deps: [{}], {options}}}\n", deps.join(", "));
        givers[gives].push(node);
        salted.extend(matches!(op, "left" | "mix").then_some(node));
    }
    (yaml, salted)
}

/// A node's state, and its output if that is kept.
type Ending<'a> = (NodeState, Option<&'a u64>, Option<&'a Vec<u64>>);

fn outcome(report: &Report) -> Vec<Ending<'_>> {
    let nodes = report.nodes().iter();
    nodes
        .map(|node| {
            (node.state(), report.output_of(node.id()).ok(), report.output_of(node.id()).ok())
        })
        .collect()
}

fn with_faults(workflow: &Workflow, dice: &mut Dice) -> Workflow {
    let nodes = [(); 2].map(|()| format!("n{}", dice.below(NODES)));
    let faults = nodes.into_iter().fold(FaultPlan::new(), |plan, node| plan.fail(node, 1));
    let workflow = workflow.clone().faults(faults);
    if dice.below(3) == 0 { workflow.fail_fast() } else { workflow }
}

#[tokio::test(start_paused = true)]
async fn resumes_restarts_and_the_cache_give_what_an_undisturbed_run_does() {
    for seed in 0..25 {
        let (mut dice, desk) = (Dice(seed), Desk::new());
        let (yaml, salted) = pipeline(&mut dice);
        let mut workflow =
            Workflow::from_yaml(&yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}"));
        let id = desk.run(with_faults(&workflow, &mut dice)).await.0.run_id().to_owned();
        for round in 0..5 {
            if let Some(node) = dice.pick(&salted).filter(|_| dice.below(2) == 0) {
                workflow = workflow.set_param(format!("n{node}.salt"), dice.below(4).to_string());
            }
            let troubled = with_faults(&workflow, &mut dice);
            let disturbed = match dice.below(5) {
                0 => troubled,
                1 => desk.set_up(troubled),
                2 => desk.set_up(troubled).resume(&id),
                3 => desk.set_up(workflow.clone()).resume(&id),
                _ => {
                    desk.run(troubled.resume(&id)).await;
                    continue;
                }
            };
            let controller = Controller::new(disturbed).max_failures(20);
            let run = controller.backoff(Duration::ZERO, Duration::ZERO).run().await;
            let run =
                run.unwrap_or_else(|error| panic!("seed {seed}, round {round}: {error}\n{yaml}"));
            let undisturbed = workflow.run().await.unwrap();
            assert_eq!(
                outcome(run.report()),
                outcome(undisturbed.report()),
                "seed {seed}, round {round}\n{yaml}"
            );
        }
    }
}
