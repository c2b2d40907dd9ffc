//! Each lease that was taken is released once, after its last use.

mod any_graph;
mod service;

use std::sync::{Arc, Mutex};

use opweave::{ErrorKind, EventKind, Items, NodeState, Workflow, op};
use tokio::time::sleep;

use crate::support::{Gate, Log, report, secs, state};

/// What is for rent. It notes each use of a lease that is not held, a second release included.
#[derive(Clone, Default)]
struct Rentals(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    is_held: Vec<bool>,
    misuses: Vec<String>,
}

impl Rentals {
    fn take(&self) -> usize {
        let mut books = self.0.lock().unwrap();
        books.is_held.push(true);
        books.is_held.len() - 1
    }

    fn use_it(&self, lease: usize) {
        let mut books = self.0.lock().unwrap();
        if !books.is_held[lease] {
            books.misuses.push(format!("lease {lease} was released before"));
        }
    }

    fn release(&self, lease: usize) {
        self.use_it(lease);
        self.0.lock().unwrap().is_held[lease] = false;
    }

    /// How many were taken, given that all are back.
    #[track_caller]
    fn all_back(&self) -> usize {
        let books = self.0.lock().unwrap();
        assert_eq!(books.misuses, [""; 0]);
        assert_eq!(books.is_held.iter().filter(|&&is_held| is_held).count(), 0, "leases leaked");
        books.is_held.len()
    }
}

#[op]
async fn rent(#[resource] rentals: &Rentals) -> usize {
    // The other side has granted it before its answer is here.
    let lease = rentals.take();
    sleep(secs(1)).await;
    lease
}

#[op(deps = [rent])]
async fn export(rent: &usize, #[resource] rentals: &Rentals) {
    sleep(secs(10)).await;
    rentals.use_it(*rent);
}

#[op(deps = [export])]
async fn publish() {}

#[op(deps = [rent, publish], always)]
async fn give_back(rent: &usize, #[resource] rentals: &Rentals) {
    sleep(secs(1)).await;
    rentals.release(*rent);
}

fn with_rentals(workflow: Workflow) -> (Workflow, Rentals) {
    let rentals = Rentals::default();
    (workflow.resource(rentals.clone()), rentals)
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_waits_for_the_last_use_when_the_targets_leave_out_its_dep() {
    let (workflow, rentals) = with_rentals(Workflow::of::<export>());
    assert_eq!(workflow.run().await.unwrap().report().elapsed(), secs(12));
    assert_eq!(rentals.all_back(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_being_taken_at_a_stop_is_let_come_and_is_released() {
    let (workflow, rentals) = with_rentals(Workflow::of::<publish>());
    let error = workflow.deadline(secs(1) / 2).run().await.unwrap_err();
    assert_eq!((error.kind(), error.report().unwrap().elapsed()), (ErrorKind::Deadline, secs(2)));
    assert_eq!(error.report().unwrap().node("export").unwrap().attempts(), 0);
    assert_eq!(rentals.all_back(), 1);
}

#[tokio::test]
async fn so_is_one_that_blocking_code_takes() {
    #[op]
    fn take(#[resource] rentals: &Rentals, #[resource] gate: &Gate) -> usize {
        gate.wait();
        rentals.take()
    }
    #[op(deps = [take], always)]
    fn free(take: &usize, #[resource] rentals: &Rentals) {
        rentals.release(*take);
    }

    let gate = Gate::default();
    let (workflow, rentals) = with_rentals(Workflow::of::<free>().resource(gate.clone()));
    let run = workflow.grace(secs(3600)).start();
    let mut events = run.events();
    while !matches!(events.next().await.unwrap().kind, EventKind::AttemptStarted { .. }) {}
    run.cancel();
    gate.open();
    _ = run.await;
    assert_eq!(rentals.all_back(), 1);
}

#[op]
async fn hosts() -> Vec<u32> {
    vec![0, 1, 2, 3]
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_that_fails_gives_back_what_it_has_taken() {
    #[op(deps = [hosts], each = hosts, concurrency = 1)]
    async fn machines(hosts: u32, #[resource] rentals: &Rentals) -> Result<usize, &'static str> {
        if hosts == 3 { Err("none left") } else { Ok(rentals.take()) }
    }
    #[op(deps = [machines])]
    async fn train(_machines: &[usize]) {}
    #[op(deps = [machines, train], always)]
    async fn stop_all(machines: &[usize], #[resource] rentals: &Rentals) {
        machines.iter().for_each(|&machine| rentals.release(machine));
    }

    let (workflow, rentals) = with_rentals(Workflow::of::<train>());
    assert_eq!(state(report(&workflow.run().await), "train"), NodeState::UpstreamFailed);
    assert_eq!(rentals.all_back(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_fan_out_that_is_cancelled_gives_back_what_it_has_taken_and_takes_no_more() {
    #[op(deps = [hosts], each = hosts, concurrency = 1, max_failed_items = "100%")]
    async fn seats(_hosts: u32, #[resource] rentals: &Rentals) -> usize {
        let lease = rentals.take();
        sleep(secs(2)).await;
        lease
    }
    #[op(deps = [seats])]
    async fn teach(_seats: &Items<usize>) {}
    #[op(deps = [seats, teach], always)]
    async fn clear(seats: &Items<usize>, #[resource] rentals: &Rentals) {
        seats.ok().for_each(|&seat| rentals.release(seat));
    }

    let (workflow, rentals) = with_rentals(Workflow::of::<teach>());
    assert_eq!(workflow.deadline(secs(3)).run().await.unwrap_err().kind(), ErrorKind::Deadline);
    assert_eq!(rentals.all_back(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_run_inside_an_op_cleans_up_at_the_deadline_of_the_outer_one() {
    #[op]
    async fn outer(#[resource] rentals: &Rentals) -> Result<(), opweave::Error> {
        Workflow::of::<publish>().resource(rentals.clone()).run().await.map(drop)
    }

    let (workflow, rentals) = with_rentals(Workflow::of::<outer>());
    workflow.deadline(secs(5)).run().await.unwrap_err();
    opweave::drain().await;
    assert_eq!(rentals.all_back(), 1);
}

#[tokio::test(start_paused = true)]
async fn dropping_a_handle_cleans_up() {
    let (workflow, rentals) = with_rentals(Workflow::of::<publish>());
    let run = workflow.start();
    sleep(secs(5)).await;
    drop(run);
    opweave::drain().await;
    assert_eq!(rentals.all_back(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_whose_payload_panics_when_it_is_dropped_skips_no_cleanup() {
    struct Spiteful;
    impl Drop for Spiteful {
        fn drop(&mut self) {
            panic!("and again");
        }
    }
    #[op]
    async fn borrow(#[resource] rentals: &Rentals) -> usize {
        rentals.take()
    }
    #[op(deps = [borrow])]
    async fn explodes(_borrow: &usize) {
        std::panic::panic_any(Spiteful)
    }
    #[op(deps = [borrow])]
    fn explodes_on_a_thread(_borrow: &usize) {
        std::panic::panic_any(Spiteful)
    }
    #[op(deps = [borrow], always)]
    async fn hand_back(borrow: &usize, #[resource] rentals: &Rentals) {
        rentals.release(*borrow);
    }

    let (workflow, rentals) = with_rentals(Workflow::of::<(explodes, explodes_on_a_thread)>());
    assert_eq!(workflow.run().await.unwrap_err().kind(), ErrorKind::Failed);
    assert_eq!(rentals.all_back(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_value_may_cancel_its_own_run_when_it_is_dropped() {
    struct Cancels(Arc<Mutex<Option<opweave::Canceller>>>, Log);
    impl Drop for Cancels {
        fn drop(&mut self) {
            // This takes the run's lock.
            self.0.lock().unwrap().as_ref().unwrap().cancel();
            self.1.note("dropped");
        }
    }

    let (slot, log, mut graph) = (Arc::<Mutex<_>>::default(), Log::new(), Workflow::builder());
    let own = (Arc::clone(&slot), log.clone());
    let make = move |()| std::future::ready(Ok(Cancels(Arc::clone(&own.0), own.1.clone())));
    let made = graph.node("made", (), make).handle();
    let read = graph.node("read", made, |_| async { Ok(()) }).handle();
    graph.node("rest", (), |()| async { Ok(sleep(secs(3600)).await) }).after(read);
    let run = graph.build().start();
    *slot.lock().unwrap() = Some(run.canceller());
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(log.entries(), ["dropped"]);
}
