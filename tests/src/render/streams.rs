//! What pictures, reports and the page show of streams and pools.

use opweave::{Pool, Reader, Workflow, op};

use super::html::{data, node};
use super::{after, recorded};

#[op(stream, window = 8)]
async fn shown_line() -> Vec<u32> {
    (0..40).collect()
}

#[op(deps = [shown_line as lines], each = lines, batch = 4, pool = "api", cost(usd = 0.1))]
async fn shown_row(lines: &[&u32]) -> Vec<u32> {
    after(100, lines.iter().map(|&&line| line).collect()).await.unwrap()
}

#[op(deps = [shown_row as row], each = row)]
async fn shown_cell(row: &u32) -> u32 {
    after(1, *row).await.unwrap()
}

#[op(deps = [shown_cell as cells])]
async fn shown_sum(mut cells: Reader<u32>) -> Result<u32, opweave::Failure> {
    let mut sum = 0;
    while let Some(cell) = cells.next().await? {
        sum += *cell;
    }
    Ok(sum)
}

pub(crate) fn stream() -> Workflow {
    Workflow::of::<shown_sum>().pool("api", Pool::new().size(1).budget("usd", 5))
}

#[test]
fn the_edges_of_a_stream_look_different() {
    let diagram = stream().diagram().unwrap();
    assert_eq!(diagram.mermaid().matches("==>|stream each|").count(), 2);
    assert_eq!(diagram.mermaid().matches("linkStyle").count(), 3);
    assert_eq!(diagram.dot().matches(r#"style="bold,dashed""#).count(), 3);
    assert_eq!(diagram.svg().unwrap().matches(r#"stroke-dasharray="9 3""#).count(), 3);
    assert!(!super::sample(1).diagram().unwrap().mermaid().contains("stream"));
}

#[tokio::test(start_paused = true)]
async fn stages_that_overlap_are_counted_once_and_spending_is_shown() {
    let (report, page) = recorded(stream()).await;
    assert_eq!(report.critical_path().elapsed(), report.elapsed());
    let (table, data) = (report.to_string(), data(&page));
    assert!(table.contains("40 of 40 items, 10 batches started, 1 usd"), "{table}");
    assert!(!table.contains("attempt"), "{table}");
    assert_eq!(data["usage"][0], "spent: 1 usd");
    let pool = data["usage"][1].as_str().unwrap();
    assert!(
        pool.starts_with("pool api: 1 of 5 usd, waited") && pool.ends_with("for a slot"),
        "{pool}"
    );
    assert_eq!(node(&data, "shown_cell")["waits"]["concurrency"], 0);
}

#[op(stream, window = 8)]
async fn shown_many() -> Vec<u32> {
    (0..200).collect()
}

#[op(deps = [shown_many as numbers])]
async fn shown_slowly(mut numbers: Reader<u32>) -> Result<(), opweave::Failure> {
    while numbers.next().await?.is_some() {
        after(10, ()).await.unwrap();
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_reader_has_a_rate_too() {
    let (_, page) = recorded(Workflow::of::<shown_slowly>()).await;
    let chart = &data(&page)["rates"][1];
    assert_eq!(chart["id"], "shown_slowly");
    assert!((180.0..=200.0).contains(&chart["done"].as_f64().unwrap()), "{chart}");
}

#[tokio::test(start_paused = true)]
async fn a_name_forges_no_line_in_a_report_or_an_error() {
    let mut graph = Workflow::builder();
    graph.node("a\nforged", (), |()| async { Err::<(), _>("broken".into()) });
    let error = graph.build().run().await.unwrap_err();
    let report = error.report().unwrap();
    let all = format!("{error}\n{report}\n{}", report.critical_path());
    assert!(all.lines().all(|line| !line.starts_with("forged")), "{all}");
}
