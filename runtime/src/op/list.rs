//! Lists that a node can fan out over, and how its items come together again.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use super::ValueType;
use crate::model::failure::Failure;
use crate::model::items::Items;
use crate::model::value::{Value, wired};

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

/// Makes the output from the `Vec` that it starts with, and so many further outcomes: an [`Items`] if
/// asked for, else a `Vec` of the values. `None` if someone else still holds one of those.
type GatherFn = fn(
    Option<Value>,
    &mut dyn Iterator<Item = Result<Value, Failure>>,
    usize,
    bool,
) -> Option<Value>;

/// Adds values to the start of a list that is going to be so long. Nobody else holds them or it.
type AppendFn = fn(&mut Option<Value>, &mut dyn Iterator<Item = Value>, usize);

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
    pub(crate) append: AppendFn,
    /// Clones an element, if it can be. That is needed only while other code holds it.
    pub(crate) copy: Option<fn(&Value) -> Value>,
}

impl GatherType {
    pub(crate) const fn of<T: Send + Sync + 'static>() -> GatherType {
        GatherType { gather: gather::<T>, append: append::<T>, copy: None }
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

fn own<T: Send + Sync + 'static>(value: Value) -> Option<T> {
    Arc::into_inner(value.downcast().ok()?)
}

fn append<T: Send + Sync + 'static>(
    start: &mut Option<Value>,
    values: &mut dyn Iterator<Item = Value>,
    length: usize,
) {
    let start = start.get_or_insert_with(|| Arc::new(Vec::<T>::with_capacity(length)));
    let start: &mut Vec<T> = wired(Arc::get_mut(start).and_then(|start| start.downcast_mut()));
    start.extend(values.map(|value| wired(own::<T>(value))));
}

fn gather<T: Send + Sync + 'static>(
    start: Option<Value>,
    outcomes: &mut dyn Iterator<Item = Result<Value, Failure>>,
    length: usize,
    as_items: bool,
) -> Option<Value> {
    let mut list = start.map_or(Some(Vec::new()), own::<Vec<T>>)?;
    if as_items {
        let outcomes = outcomes.map(|outcome| match outcome {
            Ok(value) => own(value).map(Ok),
            Err(failure) => Some(Err(failure)),
        });
        let all = list.into_iter().map(|value| Some(Ok(value))).chain(outcomes);
        return Some(Arc::new(all.collect::<Option<Items<T>>>()?));
    }
    list.reserve_exact(length);
    for value in outcomes.flatten() {
        list.push(own(value)?);
    }
    Some(Arc::new(list))
}
