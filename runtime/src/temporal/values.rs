//! Turns values into blobs and back. Serde runs the user's code, so it gets a thread and may panic.

use tokio::runtime::Handle;
use tokio::task::JoinError;

use super::store::RunStore;
use super::wire::Blob;
use crate::model::failure::Failure;
use crate::model::portable::Portable;
use crate::model::value::Value;
use crate::op::ValueType;

pub(super) struct Values {
    run_store: RunStore,
    runtime: Handle,
}

impl Values {
    pub(super) fn new(run_store: RunStore, runtime: Handle) -> Self {
        Self { run_store, runtime }
    }

    pub(super) fn run_store(&self) -> &RunStore {
        &self.run_store
    }

    /// `what` names the value in an error.
    pub(super) async fn write(
        &self,
        value: Value,
        ty: ValueType,
        threshold: usize,
        what: &str,
    ) -> Result<Blob, Portable> {
        let failed = {
            let what = what.to_owned();
            move |cause: &dyn ToString| {
                Portable::error(format!("cannot send {what}: {}", cause.to_string()))
            }
        };
        let codec = ty.codec.ok_or_else(|| failed(&lacks_serde(ty)))?;
        let bytes = guarded(&self.runtime, move || Ok((codec.encode)(&*value))).await?;
        self.run_store
            .put(bytes.map_err(|error| failed(&error))?, threshold)
            .await
            .map_err(|error| failed(&error))
    }

    pub(super) async fn read(
        &self,
        blob: &Blob,
        ty: ValueType,
        what: &str,
    ) -> Result<Value, Portable> {
        let bytes = self.run_store.get(blob).await;
        let bytes =
            bytes.map_err(|error| Portable::error(format!("cannot read {what}: {error}")))?;
        let what = what.to_owned();
        guarded(&self.runtime, move || decode(&bytes, ty, &what)).await
    }
}

pub(super) fn lacks_serde(ty: ValueType) -> String {
    format!("`{}` needs `Serialize` and `Deserialize`", ty.ty)
}

pub(super) fn decode(bytes: &[u8], ty: ValueType, what: &str) -> Result<Value, Portable> {
    let failed = |cause| Portable::error(format!("cannot read {what} as `{}`: {cause}", ty.ty));
    let codec = ty.codec.ok_or_else(|| failed(lacks_serde(ty)))?;
    (codec.decode)(bytes).map_err(|error| failed(error.to_string()))
}

/// Runs `code` off the async threads, and turns its panic into a failure.
pub(super) async fn guarded<T: Send + 'static>(
    runtime: &Handle,
    code: impl FnOnce() -> Result<T, Portable> + Send + 'static,
) -> Result<T, Portable> {
    match runtime.spawn_blocking(code).await.map_err(JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(payload)) => Err(Portable::of(&Failure::panic(&*payload))),
        // The runtime is shutting down, so the job must look lost and not failed.
        Err(Err(_)) => std::future::pending().await,
    }
}
