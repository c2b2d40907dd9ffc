//! What a session offers beyond what today's driver asks of it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use opweave_macros::op;
use tempfile::TempDir;

use super::item::{ItemEnd, ItemKey, Page, Read, Supply};
use super::sql::wait::Wait;
use super::sql::{items, row};
use super::{Opening, Resume, Session};
use crate::graph::{Draft, Plan, Settings};
use crate::model::failure::Failure;
use crate::model::name::NodeIndex;
use crate::model::record::NodeState;
use crate::model::value::Value;
use crate::op::{Context, Element, Link, Op, Storing};
use crate::store::Lookup;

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

/// A sitting in which `echoed` is a stage.
struct Stage(Arc<Session>, NodeIndex);

impl Stage {
    async fn open(path: &Path, resume: Option<Resume>) -> Stage {
        let session = Session::open(opening(&[echoed::link()], path, resume)).await.unwrap();
        let node = session.plan.graph.names.find("echoed").unwrap();
        session.recall(node, vec![Err(Failure::skipped())], Supply::Stream).await.unwrap();
        Stage(session, node)
    }

    fn read(&self, text: &str) -> Read {
        let ty = self.0.plan.graph.node(self.1).fan().unwrap().list.element_type;
        Read { ty, store: Storing::IfFaithful, value: Arc::new(text.to_owned()) }
    }

    async fn look_up(&self, lineages: &[u128]) -> Vec<(ItemKey, Option<String>)> {
        let item = |&lineage: &u128| Lookup {
            position: None,
            lineage,
            elements: vec![(0, Element::Own(self.read("same").value))],
        };
        let page = Page {
            inputs: vec![Err(Failure::skipped())],
            items: lineages.iter().map(item).collect(),
        };
        let found = self.0.look_up(self.1, page).await.unwrap().items.into_iter();
        found
            .map(|(key, value)| (key, value.and_then(|value| value.downcast_ref().cloned())))
            .collect()
    }

    async fn save(&self, key: &ItemKey, answer: &str) {
        let encoded = self.0.encoded_item(self.1, &(Arc::new(answer.to_owned()) as Value));
        self.0.save(self.1, vec![(key.clone(), ItemEnd::Succeeded(encoded))]).await.unwrap();
    }
}

#[tokio::test]
async fn equal_elements_of_a_stream_keep_their_result_and_key_by_lineage() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("runs.db");
    let stage = Stage::open(&path, None).await;
    let first = stage.look_up(&[10, 11, 12]).await;
    stage.save(&first[0].0, "ten").await;
    stage.save(&first[2].0, "twelve").await;
    stage.0.close().await;

    let stage = Stage::open(&path, Some(Resume::LatestUnfinished)).await;
    let second = stage.look_up(&[12, 11, 77, 78]).await;
    let answers = Vec::from_iter(second.iter().map(|(_, answer)| answer.as_deref()));
    assert_eq!(answers, [Some("twelve"), None, Some("ten"), None]);
    let was = |(key, _): &(ItemKey, _)| {
        first.iter().position(|(old, _)| old.identity() == key.identity())
    };
    assert_eq!(Vec::from_iter(second.iter().map(was)), [Some(2), Some(1), Some(0), None]);
}

#[tokio::test]
async fn a_failed_item_is_recorded_with_its_element() {
    let folder = TempDir::new().unwrap();
    let stage = Stage::open(&folder.path().join("runs.db"), None).await;
    let (key, _) = stage.look_up(&[1]).await.remove(0);
    let end = ItemEnd::Failed {
        attempts: 3,
        failure: Failure::new("no"),
        element: Some(stage.read("a")),
    };
    stage.0.save(stage.1, vec![(key, end)]).await.unwrap();
    let text = "SELECT attempts, error, element FROM failures";
    let rows = stage.0.writer.read(&Wait::default(), |sql| {
        row::all::<(u32, String, Vec<u8>)>(sql, text, [], |row| row.try_into())
    });
    assert_eq!(rows.unwrap(), [(3, "no".to_owned(), vec![1, 17, 1, b'a'])]);
}

#[tokio::test]
async fn items_are_found_by_number_whether_made_or_reused() {
    let folder = TempDir::new().unwrap();
    let (stage, wait) = (Stage::open(&folder.path().join("runs.db"), None).await, Wait::default());
    let item = |number: u32| items::NewItem {
        number,
        input: 0,
        value: number.to_le_bytes().into(),
        seen: None,
        pinned: None,
    };
    let fill = |sql: &rusqlite::Connection| {
        items::add(sql, 7, &Vec::from_iter((0..1000).map(item)))?;
        items::add(sql, 8, &[item(0), item(600)])?;
        items::link(
            sql,
            8,
            &Vec::from_iter((1..1000).filter(|&n| n != 600).map(|n| (n, items::id_of(7, n)))),
        )
    };
    stage.0.writer.transact(&wait, fill).unwrap();
    for from in [0, 1, 255, 300, 600, 990] {
        let page = stage.0.writer.read(&wait, |sql| items::page(sql, 8, from)).unwrap();
        let expected = (from..1000).take(256).map(|number| (number, item(number).value));
        assert!(page.into_iter().map(|(number, row)| (number, row.value)).eq(expected), "{from}");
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
        session.recall(lease, Vec::new(), Supply::Whole).await.unwrap();
        identities.push(session.identity(lease));
        session.commit(lease, Some(output.clone()), Duration::ZERO).await.unwrap();
        session.settled(lease, NodeState::Succeeded);
        session.recall(cleanup, vec![Ok(output)], Supply::Whole).await.unwrap();
        session.close().await;
    }
    assert!(matches!(identities[..], [None, Some(second), Some(third)] if second != third));
}

#[test]
fn dropping_the_future_ends_its_wait_for_a_locked_file() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("runs.db");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let stage = runtime.block_on(Stage::open(&path, None));
    let other = rusqlite::Connection::open(&path).unwrap();
    other.busy_timeout(Duration::from_secs(60)).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    runtime.block_on(async {
        assert!(
            tokio::time::timeout(Duration::from_millis(10), stage.look_up(&[1])).await.is_err()
        );
    });
    // This waits for the blocking call. Had that run out of patience, the journal would have failed.
    drop(runtime);
    assert!(stage.0.writer.check().is_ok());
}
