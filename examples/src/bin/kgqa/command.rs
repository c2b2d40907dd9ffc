//! opweave's command line, with the model's limits and with GraphGen's files under `--pipeline`.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Parser;
use opweave::{Problem, Workflow};
use opweave_examples::{home, read_text};
use serde_json::Value;

use crate::graphgen::{self, Translation};
use crate::model::Limits;

const BAD_USAGE: u8 = 2;

/// Question and answer pairs from documents, by way of a knowledge graph
#[derive(Parser)]
#[command(name = "kgqa")]
struct Cli {
    #[command(flatten)]
    opweave: opweave::cli::Args,
    #[command(flatten)]
    limits: Limits,
}

pub(crate) fn main(mut workflow: Workflow) -> ExitCode {
    let mut args: Vec<OsString> = env::args_os().collect();
    let mut cli = Cli::parse_from(&args);
    let file = PipelineFile::among(&args);

    // A pool from code would win over the file's, which only a flag should.
    if cli.limits.are_given()
        || file.as_ref().is_none_or(|file| file.tree["pools"]["llm"].is_null())
    {
        workflow = workflow.pool("llm", cli.limits.pool());
    }
    if let Some(file) = file.filter(|file| file.tree.get("nodes").is_some()) {
        workflow = match with_graphgen_file(workflow, &file.path, &file.text) {
            Ok(workflow) => workflow,
            Err(error) => {
                say(&format!("error: {}: {error}", file.path.display()));
                return BAD_USAGE.into();
            }
        };
        args.drain(file.flag);
        cli = Cli::parse_from(&args);
    }
    cli.opweave.main(workflow)
}

struct PipelineFile {
    /// The arguments that name it.
    flag: Range<usize>,
    path: PathBuf,
    text: String,
    tree: Value,
}

impl PipelineFile {
    /// `None` also for a file that is no YAML, which opweave reports, and for a pipe, which can be
    /// read only once.
    fn among(args: &[OsString]) -> Option<Self> {
        let (flag, path) = args.iter().enumerate().find_map(|(at, arg)| {
            match arg.to_str()?.strip_prefix("--pipeline")? {
                "" => Some((at..at + 2, args.get(at + 1)?.to_str()?)),
                rest => Some((at..at + 1, rest.strip_prefix('=')?)),
            }
        })?;
        let path = Some(home::expanded(path)).filter(|path| path.is_file())?;
        let text = read_text(&path).ok()?;
        Some(Self { tree: serde_saphyr::from_str(&text).ok()?, flag, path, text })
    }
}

fn with_graphgen_file(workflow: Workflow, path: &Path, text: &str) -> Result<Workflow> {
    let Translation { pipeline, ignored } = graphgen::translate(text)?;
    let workflow = workflow.with_yaml(pipeline).map_err(|error| {
        anyhow!(Vec::from_iter(error.problems().iter().map(with_line)).join("\n  "))
    })?;
    if !ignored.is_empty() {
        let ignored = ignored.join("`, `");
        say(&format!("note: {}: these settings have no effect here: `{ignored}`", path.display()));
    }
    Ok(workflow)
}

/// Of a place in the translation, only the line says something about the user's file.
fn with_line(problem: &Problem) -> String {
    match problem.place().and_then(|place| place.split(':').nth(1)) {
        Some(line) => format!("line {line}: {}", problem.message()),
        None => problem.message().to_owned(),
    }
}

/// A closed pipe is no error, and a file's text cannot steer the terminal.
fn say(text: &str) {
    let text = text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    let _ = writeln!(io::stderr(), "{text}");
}
