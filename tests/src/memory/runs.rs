//! What a run costs besides its values.

use opweave::{Workflow, op};
use tokio::runtime::Builder;

#[op]
async fn answer() -> u32 {
    42
}

#[test]
fn starting_a_run_costs_about_what_spawning_it_does() {
    let (runtime, workflow) =
        (Builder::new_current_thread().build().unwrap(), Workflow::of::<answer>());
    let bytes = |starts: bool| {
        let run = async {
            if starts {
                workflow.start().await
            } else {
                tokio::spawn(workflow.run()).await.unwrap()
            }
        };
        allocation_counter::measure(|| drop(runtime.block_on(run).unwrap())).bytes_total
    };
    // The first run makes the plan.
    let [_, spawned, started] = [false, false, true].map(bytes);
    assert!(started < 2 * spawned, "{started} bytes against {spawned}");
}
