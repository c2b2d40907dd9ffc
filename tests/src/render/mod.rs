//! Pictures, the critical path and the HTML report.

#[cfg(feature = "external")]
mod browser;
#[cfg(feature = "external")]
mod chromium;
mod html;
mod pictures;
mod streams;

use std::sync::Arc;
use std::time::Duration;

use opweave::render::HtmlReport;
use opweave::{BoxError, FaultPlan, Report, Workflow};

/// Text that would be syntax in each of the formats, if it were not escaped.
const AWKWARD: &str = r#"</script><!-- <img src=x onerror="document.title='broken'"> & \ {{}} %%"#;

async fn after<T>(millis: u64, value: T) -> Result<T, BoxError> {
    tokio::time::sleep(Duration::from_millis(millis)).await;
    Ok(value)
}

/// `list` (10 ms) feeds `call`, whose items take 100 ms each on a pool of two, and `broken`, which
/// fails after 5 ms and blocks `blocked`. `flaky` backs off for a second.
fn sample(items: usize) -> Workflow {
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), move |()| after(10, vec![(); items])).handle();
    graph.each("call", list, (), |(), ()| after(100, ())).pool("api");
    let fail = |_: Arc<Vec<()>>| async { after(5, Err::<(), BoxError>(AWKWARD.into())).await? };
    let broken = graph.node("broken", list, fail).handle();
    graph.node("blocked", broken, |_| after(0, ()));
    graph.node("flaky", (), |()| after(20, ())).retries(1);
    graph.build().pool("api", 2).faults(FaultPlan::new().fail("flaky", 1))
}

async fn recorded(workflow: Workflow) -> (Report, String) {
    let html = HtmlReport::new();
    assert_eq!(html.page(), None);
    let report = match workflow.html_report(&html).run().await {
        Ok(run) => run.report().clone(),
        Err(error) => error.report().unwrap().clone(),
    };
    (report, html.page().unwrap())
}
