//! A web service with a workflow and a lease per request, whose clients hang up.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use opweave::{Workflow, op};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::{JoinSet, yield_now};

use super::Rentals;

const REQUESTS: usize = 1000;

/// The points of a request at which its client can hang up.
const POINTS: u64 = 4;

/// Lets one request's client hang up at a given point, where the request then dawdles.
#[derive(Default)]
struct Script {
    hangs_up_at: Option<u64>,
    yields: u64,
    is_there: Notify,
}

impl Script {
    async fn pass(&self, point: u64) {
        if self.hangs_up_at == Some(point) {
            self.is_there.notify_one();
            for _ in 0..self.yields {
                yield_now().await;
            }
        }
    }
}

#[op]
async fn connection(#[resource] rentals: &Rentals, #[resource] script: &Arc<Script>) -> usize {
    script.pass(0).await;
    let lease = rentals.take();
    script.pass(1).await;
    lease
}

#[op(deps = [connection])]
async fn query(
    connection: &usize,
    #[resource] rentals: &Rentals,
    #[resource] script: &Arc<Script>,
) {
    script.pass(2).await;
    // Only a cancel ends it for these.
    if script.hangs_up_at.is_some_and(|point| point < 3) {
        std::future::pending::<()>().await;
    }
    rentals.use_it(*connection);
}

#[op(deps = [connection, query], always)]
async fn disconnect(
    connection: &usize,
    #[resource] rentals: &Rentals,
    #[resource] script: &Arc<Script>,
) {
    script.pass(3).await;
    rentals.release(*connection);
}

async fn handler(
    State((rentals, scripts)): State<(Rentals, Arc<[Arc<Script>]>)>,
    Path(request): Path<usize>,
) -> &'static str {
    let workflow =
        Workflow::of::<query>().resource(rentals).resource(Arc::clone(&scripts[request]));
    if workflow.run().await.is_ok() { "answered" } else { "failed" }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_lease_is_released_once_when_half_the_clients_hang_up() {
    let script = |request: u64| {
        let chance = request.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let hangs_up_at = request.is_multiple_of(2).then_some(chance % POINTS);
        Arc::new(Script { hangs_up_at, yields: chance / POINTS % 200, ..Script::default() })
    };
    let (rentals, scripts) = (Rentals::default(), Arc::from_iter((0..REQUESTS as u64).map(script)));
    let app = Router::new().route("/{request}", get(handler));
    let app = app.with_state((rentals.clone(), Arc::clone(&scripts)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, (shut_down, signal)) = (listener.local_addr().unwrap(), oneshot::channel::<()>());
    let service = tokio::spawn(async move {
        axum::serve(listener, app)
            .with_graceful_shutdown(async { _ = signal.await })
            .await
            .unwrap();
        opweave::drain().await;
    });

    let (at_once, answered) = (Arc::new(Semaphore::new(50)), Arc::new(AtomicUsize::new(0)));
    let mut clients = JoinSet::new();
    for (request, script) in scripts.iter().cloned().enumerate() {
        let (turn, answered) = (Arc::clone(&at_once).acquire_owned().await, Arc::clone(&answered));
        clients.spawn(async move {
            let (_turn, mut socket) = (turn, TcpStream::connect(address).await.unwrap());
            let head =
                format!("GET /{request} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n");
            socket.write_all(head.as_bytes()).await.unwrap();
            if script.hangs_up_at.is_some() {
                return script.is_there.notified().await;
            }
            let mut response = String::new();
            socket.read_to_string(&mut response).await.unwrap();
            answered.fetch_add(usize::from(response.ends_with("answered")), SeqCst);
        });
    }
    clients.join_all().await;
    drop(shut_down);
    service.await.unwrap();
    assert_eq!((rentals.all_back(), answered.load(SeqCst)), (REQUESTS, REQUESTS / 2));
}
