//! What cannot be seen of a session from outside.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use opweave_macros::op;
use tempfile::TempDir;

use super::sql::items;
use super::sql::wait::Wait;
use super::{Opening, Resume, Session};
use crate::graph::{Draft, Plan, Settings};
use crate::model::failure::Failure;
use crate::model::record::NodeState;
use crate::model::value::Value;
use crate::op::{Context, Link, Op};
use crate::store::Commit;

#[op]
fn lines() -> Vec<String> {
    Vec::new()
}

#[op(deps = [lines], each = lines)]
fn echoed(lines: &str, #[context] _cx: &Context) -> String {
    lines.to_owned()
}

#[op(deps = [lines], always)]
fn closed(_lines: &[String]) {}

fn opening(ops: &[&'static Link], path: &Path, resume: Option<Resume>) -> Opening {
    let (graph, settings) = (Arc::new(Draft::of_ops(ops)), Arc::<Settings>::default());
    Opening {
        rerun: Vec::new(),
        flags: None,
        is_dry_run: false,
        is_remote: false,
        parent: None,
        path: path.to_owned(),
        resume,
        reuse: Vec::new(),
        run_id: "run".to_owned(),
        plan: Arc::new(Plan::new(&graph, &settings).unwrap()),
        settings,
        map: Arc::default(),
        wants_ranks: false,
    }
}

async fn open(path: &Path) -> Arc<Session> {
    Session::open(opening(&[echoed::link()], path, None)).await.unwrap()
}

fn item(number: u32) -> items::NewItem {
    let value = number.to_le_bytes().into();
    items::NewItem { number, input: 0, value, seen: None, pinned: None, place: None }
}

#[tokio::test]
async fn items_are_found_by_number_whether_made_or_reused() {
    let folder = TempDir::new().unwrap();
    let (session, wait) = (open(&folder.path().join("runs.db")).await, Wait::default());
    let fill = |sql: &rusqlite::Connection| {
        items::add(sql, 7, &Vec::from_iter((0..1000).map(item)))?;
        items::add(sql, 8, &[item(0), item(600)])?;
        items::link(
            sql,
            8,
            &Vec::from_iter((1..1000).filter(|&n| n != 600).map(|n| (n, items::id_of(7, n)))),
        )
    };
    session.writer.transact(&wait, fill).unwrap();
    for from in [0, 1, 255, 300, 600, 990] {
        let page = session.writer.read(&wait, |sql| items::page(sql, 8, from)).unwrap();
        let expected = (from..1000).take(256).map(|number| (number, item(number).value));
        assert!(page.into_iter().map(|(number, row)| (number, row.value)).eq(expected), "{from}");
    }
}

#[tokio::test]
async fn rows_get_their_own_ids_in_whatever_order_they_are_saved() {
    let folder = TempDir::new().unwrap();
    let (session, wait) = (open(&folder.path().join("runs.db")).await, Wait::default());
    let all = |numbers: Range<u32>| Vec::from_iter(numbers);
    let saves = [
        (7, all(0..200)),
        (7, [all(200..250), all(251..500)].concat()),
        (7, [vec![250], all(500..700)].concat()),
        (7, all(636..800)),
        (8, all(0..200)),
        (7, all(800..1000)),
    ];
    for (pass, numbers) in saves {
        let rows = Vec::from_iter(numbers.into_iter().map(item));
        session.writer.transact(&wait, |sql| items::add(sql, pass, &rows)).unwrap();
    }
    for (pass, count) in [(7, 1000), (8, 200)] {
        for number in 0..=count {
            let row =
                session.writer.read(&wait, |sql| items::by_id(sql, items::id_of(pass, number)));
            assert_eq!(
                row.unwrap().map(|row| row.value),
                (number < count).then(|| item(number).value)
            );
        }
    }
}

#[tokio::test]
async fn a_lease_that_is_taken_again_has_another_identity() {
    let folder = TempDir::new().unwrap();
    let (ops, mut identities) = ([echoed::link(), closed::link()], Vec::new());
    for resume in [None, Some(Resume::LatestUnfinished), Some(Resume::LatestUnfinished)] {
        let session =
            Session::open(opening(&ops, &folder.path().join("runs.db"), resume)).await.unwrap();
        let [lease, cleanup] =
            ["lines", "closed"].map(|name| session.plan.graph.names.find(name).unwrap());
        let output: Value = Arc::new(Vec::<String>::new());
        session.recall(lease, Vec::new()).await.unwrap();
        identities.push(session.identity(lease));
        session
            .commit(
                lease,
                Commit {
                    output: Some(output.clone()),
                    shape: None,
                    item_count: 0,
                    took: Duration::ZERO,
                },
            )
            .await
            .unwrap();
        session.settled(lease, NodeState::Succeeded);
        session.recall(cleanup, vec![Ok(output)]).await.unwrap();
        session.close().await;
    }
    assert!(matches!(identities[..], [None, Some(second), Some(third)] if second != third));
}

#[test]
fn dropping_the_future_ends_its_wait_for_a_locked_file() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("runs.db");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let session = runtime.block_on(open(&path));
    let node = session.plan.graph.names.find("echoed").unwrap();
    let other = rusqlite::Connection::open(&path).unwrap();
    other.busy_timeout(Duration::from_secs(60)).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    runtime.block_on(async {
        assert!(
            tokio::time::timeout(
                Duration::from_millis(10),
                session.recall(node, vec![Err(Failure::skipped())])
            )
            .await
            .is_err()
        );
    });
    // This waits for the blocking call. Had that run out of patience, the journal would have failed.
    drop(runtime);
    assert!(session.writer.check().is_ok());
}
