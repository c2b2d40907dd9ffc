//! A streaming job with a command line, for the tests that kill it and look into its journal.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use opweave::{Failure, Pool, Reader, Workflow, op};
use serde::{Deserialize, Serialize};

#[op]
fn count() -> u32;

#[op(deps = [count], stream, window = 32)]
fn question(count: u32) -> impl Iterator<Item = u32> {
    0..count
}

#[op(deps = [question], each = question, flatten)]
async fn part(question: u32) -> Vec<String> {
    (0..question % 3).map(|part| format!("{question}.{part}")).collect()
}

#[derive(Default, Serialize, Deserialize)]
struct Asking {
    prompt: String,
    /// Fails this part.
    refuse: String,
}

/// Each call is a line on standard output. It never answers the part that `QUIZ_HANG` names.
#[op(deps = [part], each = part, pool = "llm", cost(tokens = 10), max_failed_items = 1)]
async fn answer(part: &str, #[params] asking: &Asking) -> Result<String, &'static str> {
    println!("asked {part}");
    if std::env::var("QUIZ_HANG").is_ok_and(|hangs| hangs == part) {
        std::future::pending::<()>().await;
    }
    if part == asking.refuse {
        Err("no \u{1b}[31mcomment")
    } else {
        Ok(format!("{}{part}", asking.prompt))
    }
}

#[op(deps = [answer as answers], each = answers, batch = 4, batch_wait = "1ms")]
fn judge(answers: &[&str]) -> Vec<usize> {
    answers.iter().map(|answer| answer.len()).collect()
}

#[op(deps = [question, judge as marks], each = question, gather = marks)]
async fn mark(question: u32, marks: &[&usize]) -> String {
    format!("{question}: {marks:?}")
}

#[derive(Serialize, Deserialize)]
struct Output {
    path: PathBuf,
}

#[op(deps = [mark as marks])]
fn write(marks: Reader<String>, #[params] output: &Output) -> anyhow::Result<()> {
    let mut file = std::fs::File::create(&output.path)?;
    marks.into_iter().try_for_each(|mark: Result<_, Failure>| Ok(writeln!(file, "{}", mark?)?))
}

#[derive(Serialize, Deserialize)]
enum Shape {
    Point,
    Circle { radius: f32 },
}

type Oddities = (f64, Vec<u8>, BTreeMap<(u8, bool), u128>, i128, Option<()>, Vec<Shape>, String);

/// What JSON lacks.
#[op]
fn oddities() -> Oddities {
    let shapes = vec![Shape::Point, Shape::Circle { radius: 0.1 }];
    (
        f64::NAN,
        vec![1, 2],
        [((1, true), u128::MAX)].into(),
        -5,
        None,
        shapes,
        "\u{1b}\u{9b}\n".to_owned(),
    )
}

#[op(deps = [oddities], cache)]
fn afterwards() {}

#[op(deps = [answer])]
fn longest(answer: &opweave::Items<String>) -> Option<usize> {
    answer.ok().map(String::len).max()
}

fn main() -> ExitCode {
    let budget = std::env::var("QUIZ_BUDGET").map_or(1e9, |budget| budget.parse().unwrap());
    opweave::cli::main(
        Workflow::all()
            .targets(["write"])
            .pool("llm", Pool::new().size(8).budget("tokens", budget)),
    )
}
