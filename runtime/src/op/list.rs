//! Lists that a node can fan out over, and how its items come together again.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use super::ValueType;
use crate::model::failure::Failure;
use crate::model::items::Items;
use crate::model::value::Value;

/// What `each` can run over: a `Vec` or an [`Items`].
#[diagnostic::on_unimplemented(
    message = "`each` needs a list, but this dep gives `{Self}`",
    label = "not a `Vec` or an `Items`"
)]
pub trait List: sealed::Sealed + Send + Sync + 'static {
    /// What it holds.
    type Element: Send + Sync + 'static;
    /// The same kind of list, holding `U`.
    type Of<U: Send + Sync + 'static>: List<Element = U>;

    #[doc(hidden)]
    const IS_ITEMS: bool;

    #[doc(hidden)]
    fn element(&self, index: usize) -> Option<Result<&Self::Element, &Failure>>;

    #[doc(hidden)]
    fn length(&self) -> usize;
}

mod sealed {
    pub trait Sealed {}
    impl<T> Sealed for Vec<T> {}
    impl<T> Sealed for super::Items<T> {}
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> List for Vec<T> {
    type Element = T;
    type Of<U: Send + Sync + 'static> = Vec<U>;
    const IS_ITEMS: bool = false;

    fn element(&self, index: usize) -> Option<Result<&T, &Failure>> {
        self.get(index).map(Ok)
    }

    fn length(&self) -> usize {
        self.len()
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> List for Items<T> {
    type Element = T;
    type Of<U: Send + Sync + 'static> = Items<U>;
    const IS_ITEMS: bool = true;

    fn element(&self, index: usize) -> Option<Result<&T, &Failure>> {
        self.get(index)
    }

    fn length(&self) -> usize {
        self.len()
    }
}

/// A list that a parameter `Reader<T>` can read.
#[diagnostic::on_unimplemented(
    message = "this parameter reads a list of `{T}`, but its dep gives `{Self}`",
    label = "the dep gives `{Self}`",
    note = "a `Reader<T>` names the very type of the elements of a `Vec<T>`, an `Items<T>` or a stream"
)]
pub trait Reads<T> {}

#[diagnostic::do_not_recommend]
impl<T> Reads<T> for Vec<T> {}

#[diagnostic::do_not_recommend]
impl<T> Reads<T> for Items<T> {}

/// Picks the output type of a fan-out whose items give `T`.
pub struct Gathered<T, const ITEMS: bool>(PhantomData<T>);

/// See [`Gathered`].
pub trait Gather {
    /// The output.
    type List;
}

impl<T> Gather for Gathered<T, false> {
    type List = Vec<T>;
}

impl<T> Gather for Gathered<T, true> {
    type List = Items<T>;
}

type Outcome<'a> = Result<&'a (dyn Any + Send + Sync), &'a Failure>;

/// Makes the output from each item's value or failure: an [`Items`] if asked for, else a `Vec`.
/// `None` if an item is missing, or if someone else still holds its value.
type GatherFn = fn(Vec<Option<Value>>, BTreeMap<usize, Failure>, bool) -> Option<Value>;

/// A list that a node takes elements from, with its type erased.
#[derive(Clone, Copy)]
pub(crate) struct ListType {
    pub(crate) is_items: bool,
    pub(crate) length: fn(&Value) -> usize,
    pub(crate) element: fn(&Value, usize) -> Option<Outcome<'_>>,
    pub(crate) element_type: ValueType,
}

impl ListType {
    pub(crate) fn of<L: List>() -> ListType {
        ListType {
            is_items: L::IS_ITEMS,
            length: |list| list.downcast_ref().map_or(0, L::length),
            element: |list, index| {
                Some(list.downcast_ref::<L>()?.element(index)?.map(|element| element as _))
            },
            element_type: ValueType::of::<L::Element>(None),
        }
    }
}

/// A list that is made of single elements, with its type erased.
#[derive(Clone, Copy)]
pub(crate) struct GatherType {
    pub(crate) gather: GatherFn,
    /// Clones an element, if it can be. That is needed only while other code holds it.
    pub(crate) copy: Option<fn(&Value) -> Value>,
}

impl GatherType {
    pub(crate) const fn of<T: Send + Sync + 'static>() -> GatherType {
        GatherType { gather: gather::<T>, copy: None }
    }
}

/// Takes apart what a function has returned. Nobody else holds that.
pub(crate) type Split = fn(Value) -> Vec<Value>;

/// A `Vec` that can be passed on element by element, with its type erased.
#[derive(Clone, Copy)]
pub struct AsSource {
    /// `None` if the code gives the elements one by one itself.
    pub(crate) split: Option<Split>,
    pub(crate) output: GatherType,
}

impl AsSource {
    pub(crate) const fn of<T: Send + Sync + 'static>() -> AsSource {
        AsSource { split: Some(super::parts::split::<Vec<T>>), output: GatherType::of::<T>() }
    }
}

/// A fan-out's list and items, with their types erased.
#[derive(Clone, Copy)]
pub(crate) struct FanType {
    /// One of its `each` lists is an [`Items`], so the output is one too.
    pub(crate) over_items: bool,
    /// The first list that it takes elements from.
    pub(crate) list: ListType,
    /// What one item gives: the function's result, or one of those of a batch.
    pub(crate) item_type: ValueType,
    /// Under `batch`: from what the function returns to each item's result.
    pub(crate) unbatch: Option<Split>,
    /// Under `flatten`: from an item's result to its elements.
    pub(crate) flatten: Option<Split>,
    pub(crate) output: GatherType,
}

impl FanType {
    pub(crate) fn of<L: List, T: Send + Sync + 'static>() -> FanType {
        FanType {
            over_items: L::IS_ITEMS,
            list: ListType::of::<L>(),
            item_type: ValueType::of::<T>(None),
            unbatch: None,
            flatten: None,
            output: GatherType::of::<T>(),
        }
    }
}

fn gather<T: Send + Sync + 'static>(
    values: Vec<Option<Value>>,
    mut failures: BTreeMap<usize, Failure>,
    as_items: bool,
) -> Option<Value> {
    let own = |value: Value| Arc::into_inner(value.downcast::<T>().ok()?);
    if as_items {
        let outcomes = values.into_iter().enumerate().map(|(index, value)| match value {
            Some(value) => own(value).map(Ok),
            None => failures.remove(&index).map(Err),
        });
        Some(Arc::new(outcomes.collect::<Option<Items<T>>>()?))
    } else {
        Some(Arc::new(values.into_iter().map(|value| own(value?)).collect::<Option<Vec<T>>>()?))
    }
}
