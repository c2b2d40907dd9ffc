//! Taking lists apart and putting them together, which takes their types.

use std::sync::Arc;

use crate::engine::{Known, ListFacts, Made, Opened, Results, sort};
use crate::graph::{NodeDef, Plan};
use crate::model::failure::Failure;
use crate::model::flow::Reach;
use crate::model::name::NodeIndex;
use crate::model::record::Origin;
use crate::model::value::Value;
use crate::op::{GatherType, Input, ListType};

/// What the engine needs to know of the whole lists that a node fans out over, if any.
pub(crate) fn open(
    plan: &Plan,
    node: NodeIndex,
    inputs: &[Input],
    looks_up: bool,
) -> Opened<Value> {
    let stage = plan.topology.stage(node);
    let whole = stage
        .iter()
        .flat_map(|stage| &stage.ties)
        .filter(|tie| matches!(tie.reach, Reach::Whole(_)));
    let lists = whole.zip(plan.graph.node(node).lists());
    let lists = lists.filter_map(|(tie, ty)| Some(facts_of(ty, inputs[tie.slot].as_ref().ok()?)));
    Opened::Run { looks_up, lists: lists.collect(), page: None }
}

pub(crate) fn facts_of(ty: ListType, list: &Value) -> ListFacts {
    let length = (ty.length)(list);
    let failed = |at| Some((at..at + 1, Some((ty.element)(list, at)?.err()?.clone())));
    ListFacts {
        length,
        failed: if ty.is_items { (0..length).filter_map(failed).collect() } else { Vec::new() },
    }
}

/// The results of a batch, one for each item.
pub(crate) fn results_of(def: NodeDef<'_>, returned: Value) -> Vec<Value> {
    def.fan().and_then(|fan| fan.unbatch).expect("only a function that takes batches has `batch`")(
        returned,
    )
}

/// The elements that one item's result adds to its node's list.
#[inline]
pub(crate) fn made_of(def: NodeDef<'_>, result: Value) -> Made<Value> {
    match def.options().policy.flatten.then(|| def.fan()?.flatten).flatten() {
        Some(flatten) => Made::Many(flatten(result).into()),
        None => Made::One(result),
    }
}

/// Moves the results at the start of a list into its `Vec`, so that each no longer takes an allocation.
/// This runs none of the user's code.
pub(crate) fn pack(def: NodeDef<'_>, results: &mut Results<Value>, length: usize) {
    let Some(ty) = def.gather() else { return };
    let mut start = results.pages.pop();
    if start.as_mut().is_none_or(|start| Arc::get_mut(start).is_some()) {
        let mut next = results.take_next(|it| Arc::strong_count(it) == 1).peekable();
        // Under `flatten` nothing ever moves, and `length` says nothing of the list.
        if next.peek().is_some() {
            (ty.append)(&mut start, &mut next, length);
        }
    }
    results.pages.extend(start);
}

/// The list of these results, in the order of their positions.
pub(crate) fn assemble(def: NodeDef<'_>, results: Results<Value>) -> Result<Known<Value>, Failure> {
    let ty = def.gather().expect("only a node that has items keeps them");
    let (list, shape) = gather(ty, def.gives_items(), def.options().policy.flatten, results)?;
    Ok(Known { shape, ..Known::new(Some(list), false, Origin::Computed) })
}

/// Also gives [`Known::shape`]. Failures are left out unless the list is an `Items`.
pub(crate) fn gather(
    ty: GatherType,
    as_items: bool,
    flattens: bool,
    Results { mut pages, paged, tail: mut items }: Results<Value>,
) -> Result<(Value, Option<Vec<usize>>), Failure> {
    sort(&mut items);
    // After a restart an item may be there twice, and its success counts.
    items.dedup_by_key(|(position, _)| *position);
    items.retain(|(position, _)| !paged.contains(*position));
    let shape = flattens.then(|| {
        let ends = items.iter().scan(0, |end, (_, outcome)| {
            *end += outcome.as_ref().map_or(as_items.into(), |made| made.values().len());
            Some(*end)
        });
        Vec::from_iter([0].into_iter().chain(ends))
    });
    let length = shape.as_ref().map_or(items.len(), |shape| shape[items.len()]);
    let own = |value: Value| match ty.copy.filter(|_| Arc::strong_count(&value) > 1) {
        Some(copy) => copy(&value),
        None => value,
    };
    let (mut items, mut many) = (items.into_iter(), Vec::new().into_iter());
    let mut outcomes = std::iter::from_fn(move || {
        loop {
            if let Some(value) = many.next() {
                return Some(Ok(own(value)));
            }
            match items.next()?.1 {
                Ok(Made::One(value)) => return Some(Ok(own(value))),
                Ok(Made::Many(values)) => many = values.into_iter(),
                Err(failure) => return Some(Err(failure.0)),
            }
        }
    });
    let list = Failure::catch(move || (ty.gather)(pages.pop(), &mut outcomes, length, as_items))?;
    let in_use =
        "its items cannot be put into one list while other code holds one; derive `Clone` for them";
    Ok((list.ok_or_else(|| Failure::new(in_use))?, shape))
}
