//! Objects that a workflow's ops share, found by their type.

use tokio::sync::OnceCell;

use crate::model::failure::Failure;
use crate::model::value::{BoxFuture, Type, Value};

type Make = Box<dyn Fn() -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync>;

/// A resource, which is made at most once, when a run first needs it.
pub(crate) struct Resource {
    pub(crate) ty: Type,
    value: OnceCell<Value>,
    make: Make,
}

/// A resource could not be made.
#[derive(Debug, thiserror::Error)]
#[error("cannot make the resource `{ty}`")]
pub(crate) struct ResourceError {
    ty: Type,
    source: Failure,
}

impl Resource {
    pub(crate) fn new(ty: Type, make: Make) -> Resource {
        Resource { ty, value: OnceCell::new(), make }
    }

    /// After a failure, or if this future is dropped, the next call tries again.
    pub(crate) async fn get(&self) -> Result<Value, ResourceError> {
        let made = self.value.get_or_try_init(&self.make).await;
        made.cloned().map_err(|source| ResourceError { ty: self.ty, source })
    }
}
