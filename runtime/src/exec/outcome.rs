//! What the engine needs to know of the user's code: how an attempt ended, and what the next will cost.

use std::time::Duration;

use crate::engine::{Estimate, Retry};
use crate::graph::NodeDef;
use crate::model::failure::{Failure, FailureKind, drop_quietly};
use crate::model::value::Value;
use crate::op::{Call, Context, Estimating, FailedAttempt, RetryIf};

/// Whether a guard with this output says yes.
#[inline]
pub(crate) fn is_true(value: &Value) -> bool {
    value.downcast_ref() == Some(&true)
}

/// `filter` is a closure's; an op has asked its own already.
pub(crate) fn retry_of(
    filter: Option<&RetryIf>,
    fault: FailedAttempt,
    context: Option<&Context>,
) -> (Failure, Retry) {
    let (failure, retry) = fault.into_parts();
    let is_own = failure.kind() == FailureKind::Error;
    if let Some(wait) = context.and_then(Context::throttling).filter(|_| is_own) {
        return (failure, Retry::Throttled(wait));
    }
    let filter = filter.filter(|_| is_own);
    match Failure::catch(|| retry && filter.is_none_or(|filter| filter(&failure))) {
        Ok(true) => (failure, Retry::After(context.map_or(Duration::ZERO, Context::floor))),
        Ok(false) => (failure, Retry::Never),
        Err(panic) => {
            drop_quietly(failure);
            (panic, Retry::Never)
        }
    }
}

/// Works out `key` and `cost`.
pub(crate) fn estimate(def: NodeDef<'_>, call: Call) -> Result<Estimate, Failure> {
    estimate_with(call, |call, into| def.estimate(call, into))
}

/// The same, for a host that has no graph.
pub(crate) fn estimate_with(
    call: Call,
    evaluate: impl FnOnce(&Call, &mut Estimating),
) -> Result<Estimate, Failure> {
    let mut estimating = Estimating::default();
    let done = Failure::catch(|| evaluate(&call, &mut estimating));
    drop_quietly(call);
    done.map_err(|panic| {
        Failure::with_kind(FailureKind::Panic, format!("its `cost` or `key` {panic}"))
    })?;
    let (key, costs) = estimating.finish()?;
    Ok(Estimate { key, costs })
}
