//! What `docs/recipes.md` promises, beyond what its own code asserts.

use std::io::{self, Read};
use std::process::Stdio;
use std::sync::Mutex;

use opweave::{FailureKind, Workflow, op};
use tokio::process::Command;
use tokio::sync::Notify;

struct Watched {
    /// The child gets the only end of this pipe, which so closes when the child is gone.
    output: Mutex<Option<io::PipeWriter>>,
    started: Notify,
}

#[op(timeout = "1h")]
async fn endless_child(#[resource] watched: &&'static Watched) -> io::Result<()> {
    let output = watched.output.lock().unwrap().take().unwrap();
    // It reads an input that stays open for as long as this test's process, or this child, lives.
    let (input, held) = io::pipe()?;
    std::mem::forget(held);
    let mut child = Command::new("cat")
        .stdin(input)
        .stdout(output)
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    watched.started.notify_one();
    child.wait().await.map(drop)
}

fn watched() -> (&'static Watched, impl FnOnce()) {
    let (mut reader, writer) = io::pipe().unwrap();
    let watched = Watched { output: Mutex::new(Some(writer)), started: Notify::new() };
    let (closed, is_closed) = std::sync::mpsc::channel();
    std::thread::spawn(move || closed.send(reader.read_to_end(&mut Vec::new())));
    // The limit only turns a hang into a failure.
    let patience = std::time::Duration::from_secs(60);
    let wait = move || _ = is_closed.recv_timeout(patience).expect("the child lives on").unwrap();
    (Box::leak(Box::new(watched)), wait)
}

#[tokio::test(start_paused = true)]
async fn a_child_process_dies_when_its_attempt_times_out() {
    let (watched, wait_for_its_end) = watched();
    let error = Workflow::of::<endless_child>().resource(watched).run().await.unwrap_err();
    let failure = error.report().unwrap().nodes()[0].failure().unwrap();
    assert_eq!(failure.kind(), FailureKind::Timeout);
    wait_for_its_end();
}

#[tokio::test]
async fn a_child_process_dies_when_its_run_is_cancelled() {
    let (watched, wait_for_its_end) = watched();
    let run = Workflow::of::<endless_child>().resource(watched).start();
    watched.started.notified().await;
    run.cancel();
    assert!(run.await.is_err());
    wait_for_its_end();
}
