//! Runs the ops of another crate, without naming any. `.ci/package` builds this outside the checkout.

use steps as _;

fn main() -> Result<(), opweave::BoxError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let run = runtime.block_on(opweave::Workflow::all().run())?;
    println!("total = {} from {} nodes", run.output_of::<u32>("total")?, run.report().nodes().len());
    Ok(())
}
