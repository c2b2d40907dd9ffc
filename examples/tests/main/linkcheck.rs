use crate::support::Example;

#[test]
fn retries_see_through_flakiness_and_leave_the_two_bad_links() {
    let linkcheck = Example::new(env!("CARGO_BIN_EXE_linkcheck"));
    let finished = linkcheck.run("--set summary.strict=true", 1);
    assert_eq!(finished.says("2 of 72 links are bad").node("probe")["state"], "succeeded");
    // `busy` fails twice, `down` four times, and `limited`, `slow` and `dropped` once each.
    assert!(finished.node("probe")["attempts"].as_u64().unwrap() >= 72 + 8);

    let table = linkcheck.take("links.csv").unwrap();
    let bad: Vec<&str> = table.lines().skip(1).filter(|row| !row.contains(",ok,")).collect();
    assert_eq!(bad.len(), 2, "{table}");
    assert!(bad[0].contains("/guide/removed,broken,404 Not Found,"));
    assert!(bad[1].contains("/status/down,unreachable,the server answered 500"));
}
