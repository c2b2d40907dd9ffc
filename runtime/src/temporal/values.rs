//! Turns values into blobs and back. Serde runs the user's code, so it gets a thread and may panic.

use std::any::Any;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinError;

use super::blob::Blob;
use super::store::{RunStore, StoreError};
use crate::engine::Retry;
use crate::model::failure::Failure;
use crate::model::portable::Portable;
use crate::model::value::Value;
use crate::op::ValueType;

/// Why a value did not get from one process to another.
#[derive(Debug, Clone)]
pub(super) struct ValueError {
    pub(super) failure: Portable,
    pub(super) retry: Retry,
}

impl From<Portable> for ValueError {
    fn from(failure: Portable) -> Self {
        Self { failure, retry: Retry::Never }
    }
}

impl ValueError {
    pub(super) fn sending(what: &str) -> impl Fn(StoreError) -> Self {
        move |error| Self::of_store(format!("cannot send {what}: {error}"), &error)
    }

    pub(super) fn reading(what: &str) -> impl Fn(StoreError) -> Self {
        move |error| Self::of_store(format!("cannot read {what}: {error}"), &error)
    }

    fn of_store(message: String, error: &StoreError) -> Self {
        let may_pass = matches!(error, StoreError::Failed { .. });
        let retry = if may_pass { Retry::After(Duration::ZERO) } else { Retry::Never };
        Self { failure: Portable::error(message), retry }
    }
}

#[derive(Clone)]
pub(super) struct Values {
    pub(super) store: RunStore,
    pub(super) runtime: Handle,
}

impl Values {
    /// `what` names the value in an error.
    pub(super) async fn write(
        &self,
        value: Value,
        ty: ValueType,
        threshold: usize,
        what: &str,
    ) -> Result<Blob, ValueError> {
        let named = what.to_owned();
        let bytes = self.guarded(move || encode(&*value, ty, &named)).await?;
        self.store.put(bytes, threshold).await.map_err(ValueError::sending(what))
    }

    pub(super) async fn read(
        &self,
        blob: &Blob,
        ty: ValueType,
        what: &str,
    ) -> Result<Value, ValueError> {
        let bytes = self.store.get(blob).await.map_err(ValueError::reading(what))?;
        let what = what.to_owned();
        Ok(self.guarded(move || decode(&bytes, ty, &what)).await?)
    }

    /// Runs `code` off the async threads, and turns its panic into a failure.
    pub(super) async fn guarded<T: Send + 'static>(
        &self,
        code: impl FnOnce() -> Result<T, Portable> + Send + 'static,
    ) -> Result<T, Portable> {
        match self.runtime.spawn_blocking(code).await.map_err(JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(payload)) => Err(Portable::of(&Failure::panic(&*payload))),
            // The runtime is shutting down, so the job must look lost and not failed.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

pub(super) fn lacks_serde(ty: ValueType) -> String {
    format!("`{}` needs `Serialize` and `Deserialize`", ty.ty)
}

pub(super) fn encode(value: &dyn Any, ty: ValueType, what: &str) -> Result<Vec<u8>, Portable> {
    let failed = |cause| Portable::error(format!("cannot send {what}: {cause}"));
    let codec = ty.codec.ok_or_else(|| failed(lacks_serde(ty)))?;
    (codec.encode)(value, None).map_err(|error| failed(error.to_string()))
}

pub(super) fn decode(bytes: &[u8], ty: ValueType, what: &str) -> Result<Value, Portable> {
    let failed = |cause| Portable::error(format!("cannot read {what} as `{}`: {cause}", ty.ty));
    let codec = ty.codec.ok_or_else(|| failed(lacks_serde(ty)))?;
    (codec.decode)(bytes).map_err(|error| failed(error.to_string()))
}
