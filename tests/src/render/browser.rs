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
async fn the_timeline_of_a_hundred_thousand_items_zooms_down_to_one() {
    let mut tab = opened(sample(100_000).pool("api", 64)).await;
    assert!(tab.text("#figures").await.contains("100,004"));
    assert_eq!(tab.text("#omitted").await, "");
    for _ in 0..10 {
        tab.click("#zoom-in").await;
    }
    // 1,563 rounds of 100 ms after the first 10 ms, halved ten times.
    assert_eq!(tab.eval("view.length").await, 156_310_000.0 / 1024.0);
    // The middle of the run is in round 781, whose items start at 781 · 64.
    tab.click("#timeline").await;
    let tip = tab.eval("document.getElementById('tip').textContent").await;
    let item = tip.as_str().unwrap().strip_prefix("call, item ").unwrap().lines().next().unwrap();
    assert_eq!(item.parse::<usize>().unwrap() / 64, 781, "{tip}");
    assert!(tab.text("#details").await.starts_with("call"));
    tab.close().await;
}
