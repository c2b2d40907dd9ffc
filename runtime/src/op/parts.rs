//! Return values that hold several results: those of a source, of a batch, and of `flatten`.

use std::sync::Arc;

use crate::model::value::Value;

/// What a return type holds. `HOLDS` comes from a probe. A type that holds nothing counts as its own
/// part, so that the mistake is reported once, by one of the traits below, and not by each dependant.
pub trait Parts<const HOLDS: bool> {
    /// What it holds.
    type Part;
}

impl<T> Parts<false> for T {
    type Part = T;
}

impl<T> Parts<true> for Vec<T> {
    type Part = T;
}

impl<T> Parts<true> for Option<T> {
    type Part = T;
}

/// What a source returns, unless that is an iterator or a stream.
#[diagnostic::on_unimplemented(
    message = "a source returns a list of items, but this one returns `{Self}`",
    label = "not a list",
    note = "with `stream`, return a `Vec<T>`, an `impl Iterator<Item = T>` or an `impl Stream<Item = T>`, \
            or a `Result` of one"
)]
pub trait SourceList<T> {
    /// Its items.
    fn items(self) -> Vec<T>;
}

#[diagnostic::do_not_recommend]
impl<T> SourceList<T> for Vec<T> {
    fn items(self) -> Vec<T> {
        self
    }
}

/// What a function with `batch` returns.
#[diagnostic::on_unimplemented(
    message = "with `batch` an op returns one result for each element, but this one returns `{Self}`",
    label = "not a `Vec`",
    note = "return a `Vec` that is as long as the batch, or a `Result` of one"
)]
pub trait Batch: IntoIterator<Item: Send + Sync> + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Batch for Vec<T> {}

/// What an item gives under `flatten`.
#[diagnostic::on_unimplemented(
    message = "with `flatten` an item gives a `Vec` or an `Option`, but this one gives `{Self}`",
    label = "nothing to flatten",
    note = "return `Vec<{Self}>` for any number of elements, or `Option<{Self}>` to filter; \
            for exactly one, leave `flatten` out"
)]
pub trait Flatten: IntoIterator<Item: Send + Sync> + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Flatten for Vec<T> {}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> Flatten for Option<T> {}

/// Takes apart an `L` that a function has just returned.
pub(crate) fn split<L>(list: Value) -> Vec<Value>
where
    L: IntoIterator<Item: Send + Sync> + Send + Sync + 'static,
{
    let list = list.downcast::<L>().ok().and_then(Arc::into_inner);
    let list = list.expect("nobody else holds what a function has just returned");
    list.into_iter().map(|part| Arc::new(part) as Value).collect()
}
