//! Loading pipeline files: how the time grows with the stages, and how soon an alias bomb is refused.

use std::fmt::Write;

use opweave::{Workflow, op};
use serde::Deserialize;

use crate::harness::{Target, heading, medians, ratio, timed};

#[derive(Deserialize)]
struct Step {
    add: u64,
}

#[op]
async fn loaded_source() -> u32 {
    1
}

#[op(deps = [loaded_source])]
async fn loaded_step(loaded_source: u32, #[params] step: &Step) -> u64 {
    u64::from(loaded_source) + step.add
}

/// A chain with params and merged options, in which each stage reads the source as an ancestor.
fn file(stages: usize) -> String {
    let mut text = "x-patient: &patient {retries: 2, timeout: 30s}\npipeline:\n".to_owned();
    text += "  - {name: s0, op: loaded_source}\n";
    for at in 1..stages {
        let before = at - 1;
        write!(
            text,
            "  - name: s{at}\n    <<: *patient\n    op: loaded_step\n    deps: [s{before}]\n    \
             params:\n      add: {at}\n"
        )
        .expect("a string takes any text");
    }
    text
}

pub fn run() {
    heading("Pipeline files");
    let load = |text: &str| {
        timed(|| Workflow::from_yaml(text).and_then(|loaded| loaded.check()).expect("it is valid"))
    };
    let (small, large) = (file(1_000), file(10_000));
    let level = |at: usize| format!("x-{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9));
    let bomb = format!("x-0: &a0 lol\n{}", (1..12).map(level).collect::<String>());
    let mut refuse = || {
        timed(|| {
            let error = Workflow::from_yaml(&bomb).expect_err("it is refused");
            assert!(error.to_string().contains("alias"), "{error}");
        })
    };
    let [large, small, bomb] =
        medians(11, [&mut || load(&large), &mut || load(&small), &mut refuse]);
    ratio(
        "load and check 10,000 / 1,000 stages",
        large * 1e3,
        small * 1e3,
        "ms",
        Target::AtMost(12.0),
    );
    ratio("refuse an alias bomb / load 1,000 stages", bomb * 1e6, small * 1e6, "µs", Target::None);
}
