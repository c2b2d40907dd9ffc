//! The report in a real browser.

use super::chromium::Tab;
use super::{AWKWARD, recorded, sample};

async fn opened(workflow: opweave::Workflow) -> Tab {
    let (_, page) = recorded(workflow).await;
    tokio::time::resume();
    Tab::open(&page).await
}

#[tokio::test(start_paused = true)]
async fn a_click_on_a_node_shows_its_details_and_its_error_as_text() {
    let mut tab = opened(sample(40)).await;
    assert_eq!(tab.text("#path").await, "list -> call");

    tab.click("[data-node='1']").await;
    let details = tab.text("#details").await;
    assert!(details.starts_with("call") && details.contains("40 succeeded"), "{details}");
    assert!(details.contains("100ms, 100ms, 100ms") && details.contains("1.9s"), "{details}");

    tab.click("[data-node='2']").await;
    assert_eq!(tab.text("#details pre").await, AWKWARD);
    assert_eq!(tab.eval("document.images.length").await, 0);

    // A node that never started comes last in the table.
    tab.click("#nodes tbody tr:last-child").await;
    assert!(tab.text("#details pre").await.starts_with("`broken` failed"));
    tab.close().await;
}

#[tokio::test(start_paused = true)]
async fn the_timeline_of_many_items_zooms_down_to_one() {
    let mut tab = opened(sample(25_000).pool("api", 64)).await;
    assert!(tab.text("#figures").await.contains("25,004"));
    assert_eq!(tab.text("#omitted").await, "");
    for _ in 0..10 {
        tab.click("#zoom-in").await;
    }
    // 391 rounds of 100 ms after the first 10 ms, halved ten times.
    assert_eq!(tab.eval("view.length").await, 39_110_000.0 / 1024.0);
    // The middle of the run is in round 195, whose items start at 195 · 64.
    tab.click("#timeline").await;
    let tip = tab.eval("document.getElementById('tip').textContent").await;
    let item = tip.as_str().unwrap().strip_prefix("call, item ").unwrap().lines().next().unwrap();
    assert_eq!(item.parse::<usize>().unwrap() / 64, 195, "{tip}");
    assert!(tab.text("#details").await.starts_with("call"));
    tab.close().await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_shows_its_rates_what_held_it_up_and_what_it_spent() {
    let mut tab = opened(super::streams::stream()).await;
    assert!(tab.text("#held-up").await.contains("shown_row"));
    assert!(tab.text("#rates").await.contains("shown_cell"));
    assert!(tab.text("#usage").await.contains("1 of 5 usd"));
    tab.close().await;
}
