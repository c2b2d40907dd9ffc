//! The files and folders that results depend on.
#![expect(clippy::ptr_arg, reason = "params and resources are found by their own type")]

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use opweave::{RerunKind, Workflow, op};
use serde::{Deserialize, Serialize};

use super::{Calls, Desk};

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[op(cache, uses = [])]
fn listed(#[params] folder: &PathBuf, #[resource] calls: &Calls) -> Vec<PathBuf> {
    calls.note("listed");
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    files.retain(|file| !name(file).starts_with("journal"));
    files.sort();
    files
}

#[op(deps = [listed], each = listed, cache, uses = [])]
fn opened(listed: &Path, #[resource] calls: &Calls) -> String {
    calls.note(name(listed));
    fs::read_to_string(listed).unwrap()
}

#[tokio::test]
async fn just_the_files_that_changed_are_read_again() {
    let desk = Desk::new();
    let workflow = || Workflow::of::<opened>().params::<listed>(desk.folder.path().to_owned());
    desk.write("a", "one");
    desk.write("b", "two");
    assert_eq!(desk.run(workflow()).await.1, "a b listed");
    assert_eq!(desk.run(workflow()).await.1, "", "the journal in the folder does not count");

    desk.write("b", "TWO!");
    desk.write("c", "three");
    let (calls, said) = desk.listen(workflow()).await;
    assert_eq!(calls, "b c listed");
    assert!(said.contains("`opened` redoes 1 stored item, because `"), "{said}");

    desk.write("b", "two");
    let (report, calls) = desk.run(workflow()).await;
    assert_eq!(calls, "listed", "going back costs nothing");
    assert_eq!(report.output::<opened>().unwrap(), &["one", "two", "three"]);

    desk.write("a", "one ");
    assert_eq!(desk.run(workflow().reuse(["opened"])).await.1, "listed");
    assert_eq!(desk.run(workflow()).await.1, "", "it was recorded as current");
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Place {
    File(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct Route {
    from: Vec<Place>,
    to: Option<PathBuf>,
}

#[op]
fn copied(#[params] route: &Route, #[resource] calls: &Calls) {
    calls.note("copied");
    let Place::File(from) = &route.from[0];
    fs::copy(from, route.to.as_ref().unwrap()).unwrap();
}

#[tokio::test]
async fn an_edited_input_or_a_deleted_output_runs_it_again_and_a_touch_does_not() {
    let desk = Desk::new();
    let (from, to) = (desk.write("from", "one"), desk.folder.path().join("to"));
    let route = Route { from: vec![Place::File(from.clone())], to: Some(to.clone()) };
    let workflow = Workflow::of::<copied>().params::<copied>(route);
    let again = workflow.clone().resume(desk.run(workflow).await.0.run_id());

    File::options().write(true).open(&from).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(desk.run(again.clone()).await.1, "");
    fs::remove_file(&to).unwrap();
    let (report, calls) = desk.run(again.clone()).await;
    let why = report.node("copied").unwrap().rerun_reason().unwrap().kind();
    assert_eq!((calls.as_str(), why), ("copied", RerunKind::FilesChanged));
    for text in ["two", "one"] {
        desk.write("from", text);
        desk.run(again.clone()).await;
        assert_eq!(fs::read_to_string(&to).unwrap(), text);
    }
}

/// Cannot be serialized.
#[derive(Deserialize)]
struct Source {
    #[serde(default)]
    file: PathBuf,
}

#[op(cache)]
fn from_text(#[params] source: &Source) -> String {
    fs::read_to_string(&source.file).unwrap()
}

#[tokio::test]
async fn a_path_in_params_without_serialize_is_followed_from_its_text() {
    let desk = Desk::new();
    for (text, attempts) in [("one", 1), ("one", 0), ("two", 1)] {
        let file = desk.write("file", text);
        let workflow =
            Workflow::of::<from_text>().set_param("from_text.file", file.to_str().unwrap());
        let (report, _) = desk.run(workflow).await;
        assert_eq!(report.output::<from_text>().unwrap(), text);
        assert_eq!(report.node("from_text").unwrap().attempts(), attempts);
    }
}

#[derive(Serialize, Deserialize)]
struct Outlets {
    folder: PathBuf,
    log: PathBuf,
    template: PathBuf,
}

#[op]
fn parts() -> Vec<u8> {
    vec![1, 2, 3]
}

#[op(deps = [parts], each = parts, concurrency = 1)]
fn filed(
    parts: u8,
    #[params] to: &Outlets,
    #[resource] broken: &u8,
    #[resource] calls: &Calls,
) -> std::io::Result<()> {
    calls.note(parts);
    write!(File::options().append(true).create(true).open(&to.log)?, "{parts}")?;
    fs::create_dir_all(&to.folder)?;
    fs::copy(&to.template, to.folder.join(parts.to_string()))?;
    if parts == *broken { Err(std::io::ErrorKind::Other.into()) } else { Ok(()) }
}

#[tokio::test]
async fn a_fan_out_does_not_spoil_its_results_by_what_it_writes() {
    let desk = Desk::new();
    let template = desk.write("template", "one");
    let workflow = |broken: u8| {
        let [folder, log] = ["out", "log"].map(|name| desk.folder.path().join(name));
        Workflow::of::<filed>()
            .params::<filed>(Outlets { folder, log, template: template.clone() })
            .resource(broken)
    };
    let id = desk.run(workflow(3)).await.0.run_id().to_owned();
    assert_eq!(desk.run(workflow(0).resume(&id)).await.1, "3");
    assert_eq!(desk.run(workflow(0).resume(&id)).await.1, "");

    desk.write("template", "two");
    let (calls, said) = desk.listen(workflow(0).resume(&id)).await;
    assert_eq!(calls, "1 2 3");
    assert!(
        said.contains("`filed` redoes 3 stored items") && said.contains("template` changed"),
        "{said}"
    );
}

#[op(deps = [parts], each = parts, uses = [folder.join(parts.to_string())])]
fn looked_at(parts: u8, #[params] folder: &PathBuf, #[resource] calls: &Calls) -> bool {
    calls.note(parts);
    folder.join(parts.to_string()).exists()
}

#[op(deps = [looked_at])]
fn afterwards(#[resource] calls: &Calls) {
    calls.note("afterwards");
}

#[tokio::test]
async fn a_path_in_uses_is_followed_for_each_item() {
    let desk = Desk::new();
    let workflow = Workflow::of::<afterwards>().params::<looked_at>(desk.folder.path().to_owned());
    let again = workflow.clone().resume(desk.run(workflow).await.0.run_id());
    assert_eq!(desk.run(again.clone()).await.1, "");
    desk.write("2", "");
    assert_eq!(desk.run(again).await.1, "2 afterwards");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_resume_reads_no_file_that_is_unchanged() {
    const BYTES: usize = 1 << 20;

    #[op(deps = [listed], each = listed)]
    fn sized(listed: &Path) -> u64 {
        listed.metadata().unwrap().len()
    }

    let workflow = |folder: &Path| Workflow::of::<sized>().params::<listed>(folder.to_owned());
    // In a process of its own, whose reads are all this resume's.
    if let Some(path) = std::env::var_os(super::VICTIM).map(PathBuf::from) {
        let id = opweave::journal::Journal::open(&path).unwrap().runs().unwrap().remove(0).id;
        let resumed =
            workflow(path.parent().unwrap()).resource(Calls::default()).journal(&path).resume(id);
        assert_eq!(resumed.run().await.unwrap().report().node("sized").unwrap().attempts(), 0);
        let io = fs::read_to_string("/proc/self/io").unwrap();
        let read: usize = io.split_whitespace().nth(1).unwrap().parse().unwrap();
        return assert!(read < BYTES, "{read} bytes were read");
    }
    let desk = Desk::new();
    (0..3).for_each(|file| _ = desk.write(&file.to_string(), &"x".repeat(BYTES)));
    // A file that was written just now could be written again without its times moving.
    tokio::time::sleep(std::time::Duration::from_millis(30)).await;
    desk.run(workflow(desk.folder.path())).await;
    let victim =
        super::under_limits("true", "a_resume_reads_no_file_that_is_unchanged", &desk.path());
    assert!(victim.status.success(), "{victim:?}");
}
