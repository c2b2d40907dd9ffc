use std::time::Duration;

use opweave::Workflow;
use serde_json::{Value, json};

use super::{AWKWARD, after, recorded, sample};

/// The JSON in a page, as a browser would cut it out.
pub(super) fn data(page: &str) -> Value {
    let rest = page.split_once(r#"type="application/json">"#).unwrap().1;
    serde_json::from_str(rest.split_once("</script").unwrap().0).unwrap()
}

pub(super) fn node<'a>(data: &'a Value, id: &str) -> &'a Value {
    data["nodes"].as_array().unwrap().iter().find(|node| node["id"] == id).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_critical_path_is_the_longest_chain_that_ran() {
    for (items, nodes, millis) in [(4, "flaky", 1_020), (40, "list -> call", 2_010)] {
        let (report, _) = recorded(sample(items)).await;
        let path = report.critical_path();
        assert_eq!((&*path.to_string(), path.elapsed().as_millis()), (nodes, millis));
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_worker_is_no_part_of_the_critical_path() {
    let mut graph = Workflow::builder();
    let mut last = graph.node("n0", (), |()| after(10, ())).handle();
    for node in 1..20 {
        last = graph.node(format_args!("n{node}"), last, |_| after(10, ())).handle();
    }
    graph.node("aside", (), |()| after(50, ()));
    let (report, _) = recorded(graph.build().max_workers(1)).await;
    let path = report.critical_path();
    assert_eq!((path.elapsed().as_millis(), report.elapsed().as_millis()), (200, 250));
    assert!(path.to_string().contains("n4 -> (10 more) -> n15"), "{path}");
}

#[tokio::test(start_paused = true)]
async fn the_page_has_the_figures_of_the_run() {
    let data = data(&recorded(sample(40)).await.1);
    assert_eq!((&data["elapsed"], &data["without_waits"]), (&json!(2_010_000), &json!(110_000)));
    assert_eq!((&data["attempts"], &data["failed_attempts"]), (&json!(44), &json!(2)));
    let call = node(&data, "call");
    assert_eq!((&call["p95"], &call["busy"]), (&json!(100_000), &json!(4_000_000)));
    assert_eq!(node(&data, "broken")["errors"][0]["message"], AWKWARD);
    assert_eq!(node(&data, "blocked")["state"], "upstream_failed");
    let waits = json!({
        "deps": 20_000, "worker": 0, "pool": 1_900_000,
        "concurrency": 0, "rate_limit": 0, "backoff": 1_000_000,
    });
    assert_eq!(data["waits"], waits);
}

#[tokio::test(start_paused = true)]
async fn waits_are_told_apart_by_cause() {
    let mut graph = Workflow::builder();
    let list = graph.node("list", (), |()| after(0, vec![(); 3])).handle();
    graph.each("narrow", list, (), |(), ()| after(100, ())).concurrency(1);
    graph.each("limited", list, (), |(), ()| after(100, ())).pool("rate");
    let workflow = graph.build().rate_limit("rate", 1, Duration::from_secs(1));
    let data = data(&recorded(workflow).await.1);
    let waits =
        |id: &str| ["concurrency", "rate_limit"].map(|key| node(&data, id)["waits"][key].clone());
    assert_eq!(waits("narrow"), [200_000, 0]);
    assert_eq!(waits("limited"), [0, 2_000_000]);
}

#[tokio::test(start_paused = true)]
async fn a_graph_beyond_the_limits_keeps_its_slowest_nodes() {
    let mut graph = Workflow::builder();
    for node in 0..10_050 {
        graph.node(node, (), move |()| after(if node == 10_049 { 9 } else { 1 }, ()));
    }
    let (_, page) = recorded(graph.build()).await;
    assert!(page.contains("too large to draw"));
    let data = data(&page);
    assert_eq!(data["nodes"].as_array().unwrap().len(), 10_000);
    assert_eq!(node(&data, "10049")["critical"], true);
}
