//! What start and stop messages do to a stage, and where its files go.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use opweave::profiler::{Profiler, ProfilerStart, ProfilerStop};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Trace, two_steps};

fn stage() -> (Profiler, PathBuf, TempDir) {
    let around = TempDir::new().unwrap();
    let folder = around.path().join("profiles");
    (Profiler::new("ingest", &folder), folder, around)
}

fn trace_path(folder: &Path, stem: &str) -> PathBuf {
    folder.join(format!("{stem}_pid{}_rank0.trace.json.gz", std::process::id()))
}

fn events_path(folder: &Path) -> PathBuf {
    folder.join(format!("events_ingest_{}.jsonl", std::process::id()))
}

fn events(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[tokio::test]
async fn the_event_log_has_the_agreed_keys_and_is_appended_to() {
    let (profiler, folder, _around) = stage();
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let (before, mut runs) = (now(), Vec::new());
    for id in ["p1", "p2"] {
        profiler.start(&ProfilerStart::new(id).event_dir("log").enable_trace(false)).unwrap();
        runs.push(two_steps().profiler(&profiler).run().await.unwrap());
        assert_eq!(
            profiler.stop(&ProfilerStop::new(id)).unwrap(),
            [events_path(&folder.join("log"))]
        );
    }
    let mut lines = events(&events_path(&folder.join("log")));
    let node = ["node_ready", "attempt_started", "attempt_ended", "node_settled"];
    let run = [&node[..], &node, &["run_ended"]].concat();
    assert_eq!(lines.iter().map(|line| &line["event_name"]).collect::<Vec<_>>(), run.repeat(2));
    assert!((before..=now()).contains(&lines[12]["timestamp_ns"].take().as_u64().unwrap()));
    let expected = json!({
        "request_id": runs[1].id(), "stage": "ingest", "event_name": "node_settled", "timestamp_ns": null,
        "run_id": "p2", "pid": std::process::id(), "metadata": { "node": "first", "outcome": "succeeded" },
    });
    assert_eq!(lines[12], expected);
}

#[tokio::test]
async fn only_a_new_id_or_a_matching_stop_changes_anything() {
    let (profiler, folder, _around) = stage();
    let workflow = two_steps().profiler(&profiler);
    workflow.run().await.unwrap();
    assert!(profiler.stop(&ProfilerStop::any()).unwrap().is_empty() && !folder.exists());

    profiler.start(&ProfilerStart::new("a")).unwrap();
    workflow.run().await.unwrap();
    profiler.start(&ProfilerStart::new("a").trace_path_template("ignored")).unwrap();
    assert!(profiler.stop(&ProfilerStop::new("other")).unwrap().is_empty());
    workflow.run().await.unwrap();
    assert!(
        !trace_path(&folder, "a/ingest").exists(),
        "a trace has its name only once it is whole"
    );

    profiler.start(&ProfilerStart::new("b").trace_path_template("{stage}-{run_id}-{x}")).unwrap();
    assert_eq!(Trace::read(&trace_path(&folder, "a/ingest")).slices("attempt").len(), 4);
    assert_eq!(profiler.recording().as_deref(), Some("b"));
    workflow.run().await.unwrap();
    drop((workflow, profiler));
    assert_eq!(Trace::read(&trace_path(&folder, "ingest-b-{x}")).slices("attempt").len(), 2);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[tokio::test]
async fn the_config_chooses_nodes() {
    let (profiler, _, _around) = stage();
    profiler.start(&ProfilerStart::new("a").ops(["second"]).event_dir("")).unwrap();
    two_steps().profiler(&profiler).run().await.unwrap();
    let files = profiler.stop(&ProfilerStop::any()).unwrap();
    assert_eq!(Trace::read(&files[0]).summary("attempt"), ["second succeeded"]);
    assert_eq!(events(&files[1]).len(), 5);
}

#[test]
fn a_trace_that_cannot_be_finished_is_an_error_and_leaves_nothing_behind() {
    let (profiler, folder, _around) = stage();
    fs::create_dir_all(trace_path(&folder, "t")).unwrap();
    profiler.start(&ProfilerStart::new("a").trace_path_template("t")).unwrap();
    let error = profiler.stop(&ProfilerStop::any()).unwrap_err();
    assert!(error.to_string().starts_with("cannot write"), "{error}");
    assert_eq!((fs::read_dir(&folder).unwrap().count(), profiler.recording()), (1, None));
}

#[cfg(unix)]
#[test]
fn files_stay_below_the_profile_folder() {
    let (profiler, folder, around) = stage();
    let outside = around.path().join("outside").display().to_string();
    let cases = [
        ("../outside".to_owned(), "outside"),
        ("a/../../outside".to_owned(), "a/outside"),
        (outside.clone(), &outside[1..]),
        (format!("{}/inside", folder.display()), "inside"),
        (format!("{}/../outside", folder.display()), "outside"),
    ];
    for (wanted, lands_in) in cases {
        let start =
            ProfilerStart::new(&wanted).trace_path_template("{run_id}/t").event_dir(&wanted);
        profiler.start(&start).unwrap();
        let lands_in = folder.join(lands_in);
        assert_eq!(
            profiler.stop(&ProfilerStop::any()).unwrap(),
            [trace_path(&lands_in, "t"), events_path(&lands_in)]
        );
    }
    assert_eq!(fs::read_dir(&around).unwrap().count(), 1);

    let error = profiler.start(&ProfilerStart::new("x".repeat(1025))).unwrap_err();
    assert_eq!(error.to_string(), "`run_id` is longer than 1024 bytes; shorten it");
    assert!(profiler.start(&ProfilerStart::new("nul\0")).is_err());
}

#[cfg(unix)]
#[test]
fn links_out_of_the_profile_folder_are_not_followed() {
    use std::os::unix::fs::symlink;

    let (profiler, folder, around) = stage();
    let precious = around.path().join("precious");
    fs::write(&precious, "kept").unwrap();
    fs::create_dir(&folder).unwrap();
    symlink(&around, folder.join("link")).unwrap();
    for path in [
        events_path(&folder),
        trace_path(&folder, "t"),
        trace_path(&folder, "t").with_added_extension("part"),
    ] {
        symlink(&precious, path).unwrap();
    }
    for start in [ProfilerStart::new("link"), ProfilerStart::new("a").event_dir(".")] {
        assert!(profiler.start(&start).unwrap_err().to_string().contains("is a link"));
    }
    profiler.start(&ProfilerStart::new("a").trace_path_template("t")).unwrap();
    Trace::read(&profiler.stop(&ProfilerStop::any()).unwrap()[0]);
    assert_eq!(fs::read_to_string(&precious).unwrap(), "kept");
    assert_eq!(fs::read_dir(&around).unwrap().count(), 2);
}
