//! A program for the tests of the command line. Its params say what its ops do, and it has a flag
//! of its own.

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use opweave::{Context, Workflow, op};
use serde::{Deserialize, Serialize};

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Act {
    #[default]
    Succeed,
    Fail,
    Hang,
    /// Blocks standard error, unless somebody reads it, and hangs.
    Flood,
    /// Writes only to standard output, and hangs.
    Wave,
    /// Succeeds once standard input is closed.
    Listen,
    /// Prints to both outputs, and then makes the file `done`.
    Print,
}

#[derive(Default, Serialize, Deserialize)]
struct Script {
    act: Act,
}

async fn play(name: &str, script: &Script) -> Result<(), String> {
    match script.act {
        Act::Flood => {
            let (locked, is_locked) = std::sync::mpsc::channel();
            std::thread::spawn(move || {
                let mut stderr = std::io::stderr().lock();
                locked.send(()).unwrap();
                stderr.write_all(&vec![b'.'; 1 << 22])
            });
            is_locked.recv().unwrap();
            println!("flooding");
        }
        Act::Wave => println!("waving"),
        _ => eprintln!("{name} began"),
    }
    match script.act {
        Act::Succeed => Ok(()),
        Act::Listen => {
            let read = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()));
            read.await.unwrap().map(drop).map_err(|error| error.to_string())
        }
        Act::Print => {
            println!("{name} goes on");
            std::fs::write("done", "").map_err(|error| error.to_string())
        }
        Act::Fail => Err(format!("{name} broke")),
        Act::Hang | Act::Flood | Act::Wave => std::future::pending().await,
    }
}

#[op]
async fn work(#[params] script: &Script, #[context] cx: &Context) -> Result<(), String> {
    eprintln!("greeting: {}", cx.get::<String>("greeting").unwrap_or_default());
    play("work", script).await
}

#[op(deps = [work])]
fn publish() {}

#[op(deps = [work], always, timeout = "1h")]
async fn cleanup(#[params] script: &Script) -> Result<(), String> {
    play("cleanup", script).await
}

#[op(timeout = "1ms")]
fn stuck() {
    loop {
        std::thread::park();
    }
}

fn chain(first: &str, second: &str) -> Workflow {
    let mut graph = Workflow::builder();
    let first = graph.node(first, (), |()| async { Ok(()) }).handle();
    graph.node(second, first, |_| async { Ok(()) });
    graph.build()
}

#[derive(Parser)]
struct Cli {
    #[arg(long, global = true, default_value = "none")]
    greeting: String,
    /// Also run an op that never returns.
    #[arg(long, global = true)]
    stuck: bool,
    /// Given twice, runs a chain of two nodes with these ids instead.
    #[arg(long, global = true)]
    chain: Vec<String>,
    /// The size of the pool `llm`, set in code.
    #[arg(long, global = true)]
    llm: Option<usize>,
    #[command(flatten)]
    opweave: opweave::cli::Args,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let workflow = match (cli.stuck, &cli.chain[..]) {
        (true, _) => Workflow::of::<stuck>(),
        (_, [first, second]) => chain(first, second),
        _ => Workflow::of::<publish>(),
    };
    let workflow =
        workflow.grace(std::time::Duration::from_millis(1)).share("greeting", cli.greeting);
    let workflow = cli.llm.into_iter().fold(workflow, |workflow, size| workflow.pool("llm", size));
    cli.opweave.run(workflow).await
}
