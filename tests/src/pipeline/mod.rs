//! Pipeline files and fault files. The names of these ops begin with `pf_`, because a file finds
//! its ops among all those of the test binary.

mod cleanups;
mod errors;
mod faults;
mod formats;
#[cfg(feature = "external")]
mod graphgen;
mod set;
mod settings;
mod variables;
mod wiring;

use std::time::Duration;

use opweave::{Workflow, op};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Source {
    text: String,
    repeat: usize,
    pause: Duration,
}

impl Default for Source {
    fn default() -> Source {
        Source { text: "warp weft".into(), repeat: 1, pause: Duration::ZERO }
    }
}

#[op]
async fn pf_read(#[params] source: &Source) -> String {
    tokio::time::sleep(source.pause).await;
    source.text.repeat(source.repeat)
}

#[derive(Deserialize)]
struct Split {
    at: char,
}

impl Default for Split {
    fn default() -> Split {
        Split { at: ' ' }
    }
}

#[op(deps = [pf_read as text])]
async fn pf_split(text: &str, #[params] split: &Split) -> Vec<String> {
    text.split(split.at).map(String::from).collect()
}

#[op(deps = [pf_split as words], retries = 1, min_backoff = "1ms")]
async fn pf_count(words: &[String]) -> usize {
    words.len()
}

#[op(deps = [pf_read as text])]
async fn pf_shout(text: &str) -> String {
    text.to_uppercase()
}

#[op(deps = [pf_read as left, pf_shout as right])]
async fn pf_join(left: &str, right: &str) -> String {
    format!("{left}|{right}")
}

#[op]
async fn pf_no() -> bool {
    false
}

#[op(deps = [pf_read as text], when = pf_no)]
async fn pf_guarded(text: &str) -> usize {
    text.len()
}

/// The problems of a file, each without the `<pipeline>:` that it starts with.
#[track_caller]
fn problems(yaml: &str) -> Vec<String> {
    let error = Workflow::from_yaml(yaml).unwrap_err();
    error.problems().iter().map(|problem| problem.to_string().replace("<pipeline>:", "")).collect()
}

async fn output<T: Clone + 'static>(yaml: &str, node: &str) -> T {
    let run = Workflow::from_yaml(yaml).unwrap().run().await.unwrap();
    run.output_of::<T>(node).unwrap().clone()
}
