//! Benchmarks: `cargo run --release --manifest-path tests/bench/Cargo.toml [TOPIC..]`.
//!
//! Contestants take turns within one process and check their own results. Only the ratios mean
//! anything on another machine.

mod children;
mod compile;
mod cpu;
mod engines;
mod floor;
mod graphs;
mod harness;
mod journal;
mod order;
mod pipeline;
mod profiler;
mod release;
mod scale;
mod shape;
mod source;
mod streams;
mod usage;
mod workflow;

use std::process::ExitCode;

const TOPICS: &[(&str, fn())] = &[
    ("graphs", graphs::run),
    ("scale", scale::run),
    ("streams", streams::run),
    ("children", children::run),
    ("release", release::run),
    ("order", order::run),
    ("profiler", profiler::run),
    ("journal", journal::run),
    ("pipeline", pipeline::run),
    ("compile", compile::run),
];

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match args[..] {
        ["--long-chain", engine] => scale::long_chain(engine).print(),
        ["--stream", items, ref journal @ ..] => streams::alone(items, journal).print(),
        ["--children", items] => children::alone(items).print(),
        ["show", ..] => return opweave::cli::main(opweave::Workflow::builder().build()),
        ["--trivial"] => graphs::trivial(),
        ["--repeat-fan"] => graphs::repeat_fan(),
        _ if args.iter().all(|arg| TOPICS.iter().any(|(name, _)| name == arg)) => {
            TOPICS
                .iter()
                .filter(|(name, _)| args.is_empty() || args.contains(name))
                .for_each(|(_, run)| run());
        }
        _ => {
            let names: Vec<&str> = TOPICS.iter().map(|&(name, _)| name).collect();
            eprintln!("error: unknown topic; choose from {}", names.join(", "));
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
