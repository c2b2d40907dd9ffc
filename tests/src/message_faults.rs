//! Message faults around a sender of the user's own, in virtual time.

use std::sync::Mutex;
use std::time::Duration;

use opweave::message::{FaultySender, MessageSender, SendError};
use opweave::{FaultPlan, Workflow};
use tokio::time::{Instant, sleep};

#[opweave::messages]
enum Rpc {
    RemoteCall { id: u32 },
    RemoteFetch,
}

/// Notes when each message arrived where. The destination `down` refuses them.
struct Wire(Instant, Mutex<Vec<(u64, String, Rpc)>>);

impl MessageSender<Rpc> for Wire {
    type Error = &'static str;

    async fn send(&self, to: &str, message: Rpc) -> Result<(), &'static str> {
        if to == "down" {
            return Err("refused");
        }
        self.1.lock().unwrap().push((self.0.elapsed().as_secs(), to.to_owned(), message));
        Ok(())
    }
}

fn sender(plan: FaultPlan) -> FaultySender<Wire> {
    FaultySender::new(Wire(Instant::now(), Mutex::default()), &plan).unwrap()
}

fn arrivals(sender: &FaultySender<Wire>) -> Vec<(u64, String, Rpc)> {
    sender.inner().1.lock().unwrap().clone()
}

fn call(id: u32) -> Rpc {
    RemoteCall { id }.into()
}

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn the_first_sends_of_each_message_to_each_destination_fail() {
    let sender = sender(FaultPlan::new().fail_messages([RpcKind::RemoteCall], 2));
    for (to, id) in [("a", 1), ("a", 2), ("b", 1)] {
        for expected in [1, 2] {
            let error = sender.send(to, call(id)).await.unwrap_err();
            assert!(
                matches!(error, SendError::Injected { kind: "remote_call", send, .. } if send == expected)
            );
        }
        sender.send(to, call(id)).await.unwrap();
    }
    sender.send("a", call(1)).await.unwrap();
    sender.send("a", Rpc::from(RemoteFetch)).await.unwrap();
    let expected =
        [("a", call(1)), ("a", call(2)), ("b", call(1)), ("a", call(1)), ("a", RemoteFetch.into())];
    assert_eq!(arrivals(&sender), expected.map(|(to, message)| (0, to.to_owned(), message)));
}

#[tokio::test(start_paused = true)]
async fn a_count_of_zero_never_fails_and_real_errors_pass_through() {
    let sender = sender(FaultPlan::new().fail_messages(["remote_call"], 0));
    assert_eq!(sender.send("a", call(1)).await, Ok(()));
    assert_eq!(sender.send("down", call(1)).await, Err(SendError::Transport("refused")));
}

#[tokio::test(start_paused = true)]
async fn a_delay_comes_before_the_write_and_blocks_no_other_send() {
    let sender = sender(FaultPlan::new().delay_messages(RpcKind::RemoteCall, 3 * SECOND));
    let fetch = Rpc::from(RemoteFetch);
    tokio::try_join!(sender.send("a", call(1)), sender.send("b", call(2)), sender.send("c", fetch))
        .unwrap();
    assert_eq!(arrivals(&sender).iter().map(|arrival| arrival.0).collect::<Vec<_>>(), [0, 3, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_delay_counts_against_the_timeout_and_the_message_still_arrives() {
    let sender = sender(FaultPlan::new().delay_messages("remote_call", 3 * SECOND)).timeout(SECOND);
    assert_eq!(sender.send("a", call(1)).await, Err(SendError::Timeout(SECOND)));
    assert_eq!((sender.inner().0.elapsed(), arrivals(&sender)), (SECOND, vec![]));
    sleep(9 * SECOND).await;
    assert_eq!(arrivals(&sender), [(3, "a".to_owned(), call(1))]);
    assert_eq!(sender.send_within("a", call(2), Duration::MAX).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn an_injected_failure_is_not_delayed() {
    let sender = sender(
        FaultPlan::new().fail_messages(["remote_call"], 1).delay_messages("remote_call", SECOND),
    );
    assert!(matches!(sender.send("a", call(1)).await, Err(SendError::Injected { .. })));
    assert_eq!(sender.inner().0.elapsed(), Duration::ZERO);
    sleep(9 * SECOND).await;
    assert_eq!(arrivals(&sender), []);
}

#[test]
fn an_unknown_kind_is_refused_by_whatever_takes_the_plan() {
    let plan = FaultPlan::new().delay_messages("remote_cal", SECOND);
    let expected =
        "in the fault plan: unknown message kind `remote_cal`; did you mean `remote_call`?";
    assert_eq!(FaultySender::new((), &plan).unwrap_err().to_string(), expected);
    let error = Workflow::builder().build().faults(plan).check().unwrap_err();
    assert!(error.to_string().contains(expected), "{error}");
}
