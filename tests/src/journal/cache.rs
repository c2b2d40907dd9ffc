//! Reuse across runs, and pruning.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use opweave::journal::Journal;
use opweave::{Context, Origin, Workflow, op};
use serde::{Deserialize, Serialize};

use super::{Calls, Desk, reason};

#[derive(Default, Serialize, Deserialize)]
struct Text(String);

#[op]
async fn letters(#[params] text: &Text) -> Vec<char> {
    text.0.chars().collect()
}

#[op(deps = [letters], each = letters, cache, uses = [])]
async fn suffixed(letters: char, #[params] suffix: &Text, #[resource] calls: &Calls) -> String {
    calls.note(letters);
    format!("{letters}{}", suffix.0)
}

#[op(deps = [suffixed], cache, uses = [])]
async fn after_suffixed(#[resource] calls: &Calls) {
    calls.note("after");
}

#[op(deps = [letters], each = letters, cache, uses = [])]
async fn numbered(letters: char, #[context] cx: &Context, #[resource] calls: &Calls) -> String {
    calls.note(letters);
    format!("{letters}{}", cx.item().unwrap())
}

fn of<T: opweave::Targets>(text: &str) -> Workflow {
    Workflow::of::<T>().params::<letters>(Text(text.into()))
}

#[tokio::test]
async fn items_are_keyed_by_content() {
    let desk = Desk::new();
    assert_eq!(desk.run(of::<suffixed>("abc")).await.1, "a b c");
    let (report, calls) = desk.run(of::<suffixed>("cxa")).await;
    assert_eq!(
        (calls.as_str(), &*reason(&report, "suffixed")),
        ("x", "its input `letters` changed")
    );
    assert_eq!(report.output::<suffixed>().unwrap(), &["c", "x", "a"]);

    let (report, calls) = desk.run(of::<suffixed>("abc")).await;
    assert_eq!(
        (calls.as_str(), report.node("suffixed").unwrap().origin()),
        ("", Some(Origin::Reused))
    );

    let (report, calls) = desk.run(of::<suffixed>("ab").params::<suffixed>(Text("!".into()))).await;
    assert_eq!((calls.as_str(), &*reason(&report, "suffixed")), ("a b", "its params changed"));
    let why = report.node("suffixed").unwrap().rerun_reason().unwrap();
    assert_eq!(why.kind(), opweave::RerunKind::ParamsChanged);
}

#[tokio::test]
async fn an_item_that_asked_for_its_position_fits_no_other() {
    let desk = Desk::new();
    desk.run(of::<numbered>("abc")).await;
    let (report, calls) = desk.run(of::<numbered>("acb")).await;
    assert_eq!(
        (calls.as_str(), report.output::<numbered>().unwrap().concat()),
        ("b c", "a0c1b2".into())
    );
}

#[tokio::test]
async fn an_order_only_dep_counts_as_unchanged_only_if_it_did_not_run() {
    let desk = Desk::new();
    desk.run(of::<after_suffixed>("ab")).await;
    assert_eq!(desk.run(of::<after_suffixed>("ab")).await.1, "");
    assert_eq!(desk.run(of::<after_suffixed>("ax")).await.1, "after x");
}

#[op]
async fn index() -> HashMap<u32, HashSet<u32>> {
    (0..40).map(|key| (key, (0..key).collect())).collect()
}

#[op(deps = [index], cache, uses = [])]
async fn measured(index: &HashMap<u32, HashSet<u32>>, #[resource] calls: &Calls) -> usize {
    calls.note("measured");
    index.len()
}

#[tokio::test]
async fn the_order_of_a_hash_map_does_not_matter() {
    let desk = Desk::new();
    assert_eq!(desk.run(Workflow::of::<measured>()).await.1, "measured");
    assert_eq!(desk.run(Workflow::of::<measured>()).await.1, "");
}

const USED_TWO_DAYS_AGO: &str =
    "UPDATE results SET used = used - 172800000; UPDATE passes SET used = used - 172800000";

#[tokio::test]
async fn pruning_removes_what_was_not_used_and_shrinks_the_file() {
    const DAY: Duration = Duration::from_secs(86_400);
    let desk = Desk::new();
    let big = |text| of::<suffixed>(text).params::<suffixed>(Text("!".repeat(100_000)));
    desk.run(big("abcd")).await;
    desk.sql().execute_batch("UPDATE runs SET updated = updated - 172800000").unwrap();
    desk.sql().execute_batch(USED_TWO_DAYS_AGO).unwrap();
    let (recent, _) = desk.run(big("a")).await;

    let (journal, size) =
        (Journal::open(desk.path()).unwrap(), || desk.path().metadata().unwrap().len());
    let before = size();
    let pruned = journal.prune(DAY).unwrap();
    assert_eq!((pruned.runs, pruned.cached), (1, 4), "three items, and the old list");
    assert!(size() < before / 2);
    assert_eq!(journal.runs().unwrap()[0].id, recent.run_id());
    assert_eq!(desk.run(big("ab")).await.1, "b");
}

#[tokio::test]
async fn pruning_keeps_the_cached_work_of_an_unfinished_run() {
    let desk = Desk::new();
    desk.fail_at("after_suffixed", of::<after_suffixed>("ab")).await;
    desk.sql().execute_batch("UPDATE runs SET started = started - 259200000").unwrap();
    desk.sql().execute_batch(USED_TWO_DAYS_AGO).unwrap();
    let pruned = Journal::open(desk.path()).unwrap().prune(Duration::from_secs(86_400)).unwrap();
    assert_eq!((pruned.runs, pruned.cached), (0, 0));
    assert_eq!(desk.resume(of::<after_suffixed>("ab")).await.1, "after");
}

#[op(cache)]
async fn by_model(#[context] cx: &Context) -> String {
    cx.get::<&str>("model").map_or("none", |model| *model).to_owned()
}

#[tokio::test]
async fn what_the_caller_put_into_the_map_never_comes_stale() {
    let desk = Desk::new();
    assert_eq!(desk.run(Workflow::of::<by_model>()).await.0.output::<by_model>().unwrap(), "none");
    for model in ["small", "large"] {
        let (report, _) = desk.run(Workflow::of::<by_model>().share("model", model)).await;
        assert_eq!(report.output::<by_model>().unwrap(), model);
    }
}

mod refused {
    use opweave::{Workflow, op};

    struct Socket;

    #[op(cache)]
    async fn cached_socket() -> Socket {
        Socket
    }

    #[op(deps = [cached_socket], cache)]
    async fn cached_reader(_cached_socket: &Socket) {}

    #[test]
    fn a_cache_that_cannot_work_is_refused() {
        let error = Workflow::of::<cached_reader>().check().unwrap_err();
        let text = error.to_string();
        assert_eq!(error.problems().len(), 2, "{text}");
        assert!(
            text.contains(
                "`cached_socket` cannot be cached, because its output type `Socket` lacks"
            )
        );
        assert!(
            text.contains("`cached_reader` cannot be cached, because its input `cached_socket`")
        );
    }
}
