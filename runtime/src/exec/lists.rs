//! Taking lists apart and putting them together, which takes their types.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::{Known, ListFacts, Made, Opened, Page};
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

/// The results of a batch, one for each item; or else the single result as it is.
#[inline]
pub(crate) fn results_of(def: NodeDef<'_>, returned: Value) -> Result<Vec<Value>, Value> {
    match def.options().policy.batch.and_then(|_| def.fan()?.unbatch) {
        Some(unbatch) => Ok(unbatch(returned)),
        None => Err(returned),
    }
}

/// The elements that one item's result adds to its node's list.
#[inline]
pub(crate) fn made_of(def: NodeDef<'_>, result: Value) -> Made<Value> {
    match def.options().policy.flatten.then(|| def.fan()?.flatten).flatten() {
        Some(flatten) => Made::Many(flatten(result).into()),
        None => Made::One(result),
    }
}

/// The list of these outcomes, in the order of their positions.
pub(crate) fn assemble(def: NodeDef<'_>, items: Page<Value>) -> Result<Known<Value>, Failure> {
    let ty = def.gather().expect("only a node that has items keeps them");
    let (list, shape) = gather(ty, def.gives_items(), def.options().policy.flatten, items)?;
    Ok(Known { shape, ..Known::new(Some(list), false, Origin::Computed) })
}

/// Also gives [`Known::shape`]. Failures are left out unless the list is an `Items`.
pub(crate) fn gather(
    ty: GatherType,
    as_items: bool,
    flattens: bool,
    mut items: Page<Value>,
) -> Result<(Value, Option<Vec<usize>>), Failure> {
    // After a restart an item may be there twice, and its success counts.
    // They are nearly in order, which the stable sort makes use of.
    items.sort_by_key(|(position, outcome)| (*position, outcome.is_err()));
    items.dedup_by_key(|(position, _)| *position);
    let (mut values, mut failures) = (Vec::with_capacity(items.len()), BTreeMap::new());
    let mut shape = flattens.then(|| vec![0]);
    let own = |value: Value| match ty.copy.filter(|_| Arc::strong_count(&value) > 1) {
        Some(copy) => Some(copy(&value)),
        None => Some(value),
    };
    let list = Failure::catch(|| {
        for (_, outcome) in items {
            match outcome {
                Ok(Made::One(value)) => values.push(own(value)),
                Ok(Made::Many(many)) => values.extend(many.into_iter().map(own)),
                Err(failure) if as_items => {
                    failures.insert(values.len(), failure.0);
                    values.push(None);
                }
                Err(_) => {}
            }
            shape.iter_mut().for_each(|shape| shape.push(values.len()));
        }
        (ty.gather)(values, failures, as_items)
    })?;
    let in_use =
        "its items cannot be put into one list while other code holds one; derive `Clone` for them";
    Ok((list.ok_or_else(|| Failure::new(in_use))?, shape))
}
