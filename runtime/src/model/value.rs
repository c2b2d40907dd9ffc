//! Values whose type is known only at run time.

use std::any::{Any, TypeId, type_name};
use std::error::Error;
use std::fmt::{self, Display};
use std::pin::Pin;
use std::sync::Arc;

/// Any error that can cross threads. `?` converts into it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// An output, an item's output, params or a resource.
pub(crate) type Value = Arc<dyn Any + Send + Sync>;

/// A future of any type that can cross threads.
pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The type behind a [`Value`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Type {
    pub(crate) id: TypeId,
    /// With module paths. [`Display`] leaves them out.
    pub(crate) name: &'static str,
}

impl Type {
    pub(crate) fn of<T: 'static>() -> Type {
        Type { id: TypeId::of::<T>(), name: type_name::<T>() }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        self.id == other.id
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pieces = self.name.split("::").peekable();
        while let Some(piece) = pieces.next() {
            let in_name = |c: char| c.is_alphanumeric() || "_{}".contains(c);
            f.write_str(if pieces.peek().is_some() {
                piece.trim_end_matches(in_name)
            } else {
                piece
            })?;
        }
        Ok(())
    }
}

/// For a value whose presence and type the validation of a graph has made sure of.
#[track_caller]
pub(crate) fn wired<T>(value: Option<T>) -> T {
    value.unwrap_or_else(|| panic!("opweave wired no `{}` to this node", type_name::<T>()))
}
