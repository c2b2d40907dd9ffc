//! Model selection by cross-validation, with a quality gate.
//!
//! ```text
//! load ── split ── plan ── fit (per fold and setting) ── select ── train ── gate ─┬─ publish
//!                                                                                 └─ reject
//! ```
//!
//! The command line runs it under the controller, and the journal is `crossval.db`: after a crash,
//! `crossval run --resume` fits only what was not finished.

mod data;
mod model;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use opweave::{Workflow, op};
use opweave_examples::{home, read_text, write_file};
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use data::Dataset;
use model::{Model, Score, Setting};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct LoadParams {
    /// A CSV file of numbers and one column of classes. Default: made-up readings of pumps.
    #[serde(deserialize_with = "home::optional_path")]
    input_file: Option<PathBuf>,
    /// The column of classes.
    target: String,
    /// Columns that are no features, such as ids.
    ignore: Vec<String>,
}

impl Default for LoadParams {
    fn default() -> Self {
        Self { input_file: None, target: "label".into(), ignore: Vec::new() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Input {
    data: Dataset,
    /// Where it was read from, so that no output replaces it. `None` if it is built in.
    file: Option<String>,
}

/// Reads the table.
#[op]
fn load(#[params] params: &LoadParams) -> Result<Input> {
    let parse = |text: &str| Dataset::parse(text, &params.target, &params.ignore);
    let data = match &params.input_file {
        Some(path) => parse(&read_text(path)?).context(format!("cannot read {}", path.display())),
        None => parse(include_str!("pumps.csv")),
    }?;
    Ok(Input { data, file: params.input_file.as_ref().map(|path| path.display().to_string()) })
}

#[derive(Debug, Serialize, Deserialize)]
struct Split {
    training: Dataset,
    test: Dataset,
}

/// Sets a fifth of the rows aside, so that the gate judges on rows that selection never saw.
#[op(deps = [load])]
fn split(load: &Input) -> Split {
    let (training, test) = load.data.hold_out(0, 5);
    Split { training, test }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct PlanParams {
    folds: usize,
    /// Weights of the L2 penalty to try.
    penalties: Vec<f64>,
    /// Highest powers of the features to try.
    degrees: Vec<u8>,
    /// Steps of gradient descent in each fit.
    epochs: u32,
}

impl Default for PlanParams {
    fn default() -> Self {
        Self { folds: 5, penalties: vec![0.001, 0.03, 1.0], degrees: vec![1, 2], epochs: 100 }
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Trial {
    setting: Setting,
    fold: usize,
    folds: usize,
}

/// Lists a trial for each fold and each point of the grid.
#[op(deps = [split])]
fn plan(split: &Split, #[params] params: &PlanParams) -> Result<Vec<Trial>> {
    let PlanParams { folds, epochs, .. } = *params;
    let rows = split.training.len();
    ensure!((2..=rows).contains(&folds), "`folds` must be from 2 to {rows}, the training rows");
    let mut trials = Vec::new();
    for &degree in &params.degrees {
        for &penalty in &params.penalties {
            let setting = Setting::new(degree, penalty, epochs)?;
            trials.extend((0..folds).map(|fold| Trial { setting, fold, folds }));
        }
    }
    ensure!(!trials.is_empty(), "the grid is empty; give `degrees` and `penalties` a value each");
    Ok(trials)
}

/// Fits on all folds but one, and scores on that one.
#[op(deps = [split, plan], each = plan)]
fn fit(split: &Split, plan: &Trial) -> Score {
    let (training, validation) = split.training.hold_out(plan.fold, plan.folds);
    Model::fit(&training, plan.setting).score(&validation)
}

/// Picks the setting with the least loss over its folds.
#[op(deps = [plan, fit])]
fn select(plan: &[Trial], fit: &[Score]) -> Result<Setting> {
    // `fit` is in the order of `plan`, where the folds of a setting are neighbours.
    let folds = plan.first().context("there are no trials")?.folds;
    let totals = fit.chunks(folds).map(|scores| scores.iter().map(|score| score.loss).sum::<f64>());
    let ranked = plan.iter().step_by(folds).zip(totals);
    let (best, total) = ranked.min_by(|a, b| a.1.total_cmp(&b.1)).context("there are no scores")?;
    info!("selected {}: mean log loss {:.3}", best.setting, total / folds as f64);
    Ok(best.setting)
}

#[derive(Debug, Serialize, Deserialize)]
struct Candidate {
    model: Model,
    test: Score,
}

/// Fits the selected setting on all training rows, and scores it on the rows set aside.
#[op(deps = [split, select])]
fn train(split: &Split, select: &Setting) -> Candidate {
    let model = Model::fit(&split.training, *select);
    Candidate { test: model.score(&split.test), model }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct GateParams {
    min_accuracy: f64,
}

impl Default for GateParams {
    fn default() -> Self {
        Self { min_accuracy: 0.8 }
    }
}

/// Whether the model is good enough to publish.
#[op(deps = [train])]
fn gate(train: &Candidate, #[params] params: &GateParams) -> bool {
    train.test.accuracy >= params.min_accuracy
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
struct PublishParams {
    #[serde(deserialize_with = "home::path")]
    output: PathBuf,
}

impl Default for PublishParams {
    fn default() -> Self {
        Self { output: "model.json".into() }
    }
}

/// Writes the model and its test score as JSON.
// The journal follows `output`, so a resumed run writes it again only if it was changed or deleted.
#[op(deps = [train, load], when = gate)]
fn publish(train: &Candidate, load: &Input, #[params] params: &PublishParams) -> Result<()> {
    write_file(
        &params.output,
        serde_json::to_string_pretty(train)? + "\n",
        load.file.iter().map(PathBuf::from),
    )?;
    info!("published {}: test accuracy {:.3}", params.output.display(), train.test.accuracy);
    Ok(())
}

/// Says why nothing was published. An earlier model stays in place.
// Its message is all that it does, so a resumed run should say it again.
#[op(deps = [train], unless = gate, store = false)]
fn reject(train: &Candidate) {
    warn!("rejected: test accuracy {:.3} is below gate.min_accuracy", train.test.accuracy);
}

fn main() -> ExitCode {
    opweave::cli::main(Workflow::all().journal("crossval.db"))
}
