//! What a resume repeats when the program or its settings have changed. Each module stands for
//! one build of the program.

use std::collections::BTreeMap;

use opweave::{Workflow, op};
use serde::{Deserialize, Serialize};

use super::{Calls, Desk, reason};

macro_rules! build {
    ($module:ident, $version:literal, { $($fields:tt)* }, { $($body:tt)* }) => {
        mod $module {
            use super::*;

            #[derive(Default, Serialize, Deserialize)]
            #[serde(default)]
            pub(super) struct Row { $($fields)* }

            #[op(version = $version)]
            pub(super) async fn row(#[resource] calls: &Calls) -> Row {
                calls.note("row");
                $($body)*
            }

            #[op(deps = [row])]
            pub(super) async fn kept(row: &Row, #[resource] calls: &Calls) -> u64 {
                calls.note("kept");
                row.id.into()
            }

            #[op(deps = [row, kept])]
            pub(super) async fn last(_row: &Row) {}
        }
    };
}

build!(original, "1", { id: u16 }, { Row::default() });
build!(commented, "1", { id: u16 }, {
    // Nothing new here.
    Row /* at all */ ::default()
});
build!(recoded, "1", { id: u16 }, { Row { id: 0 } });
build!(versioned, "2", { id: u16 }, { Row::default() });
build!(widened, "1", { id: u32 }, { Row::default() });
build!(extended, "1", { id: u16, name: String }, { Row::default() });

#[tokio::test]
async fn a_change_repeats_its_node_and_what_gets_another_input() {
    let altered = "its stored value is unusable: it comes back as another value, so its type has probably changed";
    for (workflow, ran, why) in [
        (Workflow::of::<commented::last>(), "", "none"),
        (Workflow::of::<recoded::last>(), "row", "its code changed"),
        (Workflow::of::<versioned::last>(), "row", "its `version` changed"),
        (Workflow::of::<widened::last>(), "kept row", altered),
        (Workflow::of::<extended::last>(), "kept row", altered),
    ] {
        let desk = Desk::new();
        desk.fail_at("last", Workflow::of::<original::last>()).await;
        let (report, calls) = desk.resume(workflow).await;
        assert_eq!((calls.as_str(), &*reason(&report, "row")), (ran, why));
    }
}

/// Cannot be serialized, like most params.
#[derive(Default, Deserialize)]
struct Words {
    text: String,
}

#[op]
async fn spoken(#[params] words: &Words) -> Vec<String> {
    words.text.split(' ').map(str::to_owned).collect()
}

#[op(deps = [spoken], each = spoken)]
async fn shouted(spoken: &str, #[resource] calls: &Calls) -> String {
    calls.note(spoken);
    spoken.to_uppercase()
}

#[tokio::test]
async fn items_follow_their_elements_through_a_changed_list() {
    let desk = Desk::new();
    let saying = |text: &str| Workflow::of::<shouted>().set_param("spoken.text", text);
    let id = desk.run(saying("a b c b")).await.0.run_id().to_owned();
    let (report, calls) = desk.run(saying("x b a").resume(&id)).await;
    assert_eq!((calls.as_str(), &*reason(&report, "spoken")), ("x", "its params changed"));
    assert_eq!(report.output::<shouted>().unwrap(), &["X", "B", "A"]);

    let (report, calls) = desk.run(saying("x b a").resume(&id)).await;
    assert_eq!((calls.as_str(), &*reason(&report, "spoken")), ("", "none"));
    assert_eq!(report.output::<shouted>().unwrap(), &["X", "B", "A"]);
}

#[tokio::test]
async fn a_resume_with_the_wrong_list_loses_no_item() {
    let desk = Desk::new();
    let saying = |text: &str| Workflow::of::<shouted>().set_param("spoken.text", text);
    let id = desk.run(saying("a b c b d")).await.0.run_id().to_owned();
    let resumes = [("x c", "x"), ("x c", ""), ("a b c b d", ""), ("b b b x", "b"), ("d a", "")];
    for (text, expected) in resumes {
        let (report, calls) = desk.run(saying(text).resume(&id)).await;
        assert_eq!(calls, expected, "{text}");
        assert_eq!(report.output::<shouted>().unwrap().join(" "), text.to_uppercase());
    }
}

#[op(deps = [spoken], each = spoken)]
async fn numbered(
    spoken: &str,
    #[context] cx: &opweave::Context,
    #[resource] calls: &Calls,
) -> String {
    calls.note(spoken);
    format!("{spoken}{}", cx.item().unwrap())
}

#[tokio::test]
async fn an_item_that_knows_its_position_is_kept_only_there() {
    let desk = Desk::new();
    let saying = |text: &str| Workflow::of::<numbered>().set_param("spoken.text", text);
    let id = desk.run(saying("a b c")).await.0.run_id().to_owned();
    for (text, expected, output) in [("c", "c", "c0"), ("a b c", "", "a0 b1 c2")] {
        let (report, calls) = desk.run(saying(text).resume(&id)).await;
        assert_eq!(calls, expected, "{text}");
        assert_eq!(report.output::<numbered>().unwrap().join(" "), output);
    }
}

#[op(store = false)]
async fn on_disk(#[resource] path: &std::path::PathBuf) -> Vec<String> {
    std::fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect()
}

#[op(deps = [on_disk], each = on_disk)]
async fn parsed(on_disk: &str, #[resource] calls: &Calls) -> Result<u32, std::num::ParseIntError> {
    calls.note(on_disk);
    on_disk.parse()
}

#[tokio::test]
async fn a_reader_that_is_not_stored_picks_up_a_corrected_file() {
    let desk = Desk::new();
    let path = desk.folder.path().join("input");
    let workflow = Workflow::of::<parsed>().resource(path.clone());
    std::fs::write(&path, "1\n2\nthree").unwrap();
    assert!(!desk.run(workflow.clone()).await.0.is_ok());
    std::fs::write(&path, "1\n2\n3").unwrap();
    let (report, calls) = desk.resume(workflow).await;
    assert_eq!((calls.as_str(), &report.output::<parsed>().unwrap()[..]), ("3", &[1, 2, 3][..]));
}

#[tokio::test]
async fn params_that_cannot_be_compared_count_as_changed() {
    let desk = Desk::new();
    let saying =
        |text: &str| Workflow::of::<shouted>().params::<spoken>(Words { text: text.into() });
    let (first, _) = desk.run(saying("a")).await;
    let (report, _) = desk.run(saying("b").resume(first.run_id())).await;
    assert_eq!(report.output::<shouted>().unwrap(), &["B"]);
}

#[tokio::test]
async fn a_damaged_item_alone_is_computed_again() {
    let desk = Desk::new();
    let workflow = Workflow::of::<shouted>().set_param("spoken.text", "a b c");
    let (first, _) = desk.run(workflow.clone()).await;
    desk.sql().execute("UPDATE items SET value = 'text' WHERE id & 0xffff = 1", []).unwrap();
    let (report, calls) = desk.run(workflow.resume(first.run_id())).await;
    assert_eq!(calls, "b");
    assert_eq!(
        reason(&report, "shouted"),
        "its stored value is unusable: the encoded value is damaged"
    );
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
enum Cell {
    Text(String),
    Number(f64),
    Table(BTreeMap<(u8, bool), Option<Option<u8>>>),
}

#[op]
async fn awkward() -> Vec<Cell> {
    let table = [((1, true), Some(None)), ((1, false), None)].into();
    vec![Cell::Number(f64::NAN), Cell::Number(-0.0), Cell::Text("1".into()), Cell::Table(table)]
}

#[tokio::test]
async fn values_come_back_exactly() {
    let desk = Desk::new();
    let (first, _) = desk.run(Workflow::of::<awkward>()).await;
    let (second, _) = desk.run(Workflow::of::<awkward>().resume(first.run_id())).await;
    assert_eq!(second.node("awkward").unwrap().origin(), Some(opweave::Origin::Reused));
    let shown = |report: &opweave::Report| format!("{:?}", report.output::<awkward>().unwrap());
    assert_eq!(shown(&first), shown(&second));
}

#[derive(Deserialize)]
struct Touchy;

impl Serialize for Touchy {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("not like this")
    }
}

#[op]
async fn touchy() -> Touchy {
    Touchy
}

#[tokio::test]
async fn an_output_that_cannot_be_encoded_fails_nothing() {
    let desk = Desk::new();
    let (first, _) = desk.run(Workflow::of::<touchy>()).await;
    let (second, _) = desk.run(Workflow::of::<touchy>().resume(first.run_id())).await;
    assert!(first.is_ok() && second.is_ok());
    assert_eq!(
        reason(&second, "touchy"),
        "its output could not be stored: its serde code panicked: not like this"
    );
}

#[tokio::test]
async fn a_files_version_does_not_hide_the_attributes() {
    let staged = |workflow: Workflow| {
        workflow
            .with_yaml("pipeline: [{name: row, version: a}, {name: kept}, {name: last}]")
            .unwrap()
    };
    let desk = Desk::new();
    desk.fail_at("last", staged(Workflow::of::<original::last>())).await;
    let (report, _) = desk.resume(staged(Workflow::of::<versioned::last>())).await;
    assert_eq!(reason(&report, "row"), "its `version` changed");
}
