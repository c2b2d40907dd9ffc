//! The profiler's threads.

use std::io;
use std::thread::{Builder, JoinHandle};

use tracing::dispatcher;
use tracing::subscriber::NoSubscriber;

/// Starts a thread that logs where the caller does.
pub(super) fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let log = dispatcher::get_default(|log| (!log.is::<NoSubscriber>()).then(|| log.clone()));
    Builder::new().name(name.to_owned()).spawn(move || {
        let _log = log.as_ref().map(dispatcher::set_default);
        body()
    })
}
