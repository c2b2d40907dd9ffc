//! [`Pool`], and which runs share one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::host::local::SharedPool;
use crate::model::pool::{Amount, PoolLimits, Rate, UnitRate};

/// The limits of a provider, which the attempts of all ops that name the pool keep to together.
///
/// ```
/// use std::time::Duration;
///
/// use opweave::{Pool, Workflow};
///
/// const MINUTE: Duration = Duration::from_secs(60);
///
/// let llm = Pool::new()
///     .size(64)
///     .adaptive()
///     .rate(500, MINUTE)
///     .paced()
///     .rate_of("tokens", 200_000, MINUTE)
///     .budget("usd", 20.0);
/// let workflow = Workflow::all().pool("llm", llm.clone());
/// ```
///
/// Clones are one pool, also in different workflows and under different names. Each method but
/// [`budget`](Pool::budget) makes another pool, so set the limits first and clone afterwards.
///
/// No method fails: [`Workflow::check`](crate::Workflow::check), or the run, lists the limits that
/// cannot work.
#[derive(Clone, Default)]
#[must_use = "a pool limits nothing until a workflow is given it"]
pub struct Pool {
    pub(super) limits: PoolLimits,
    pub(super) state: LazyPool,
}

/// Made by the first run, when the limits are known to be valid.
pub(super) type LazyPool = Arc<OnceLock<Arc<SharedPool>>>;

impl Pool {
    /// A pool without limits. It still pauses when an op is [throttled](crate::Context::throttled).
    pub fn new() -> Pool {
        Pool::default()
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut PoolLimits)) -> Pool {
        change(&mut self.limits);
        Pool { limits: self.limits, state: LazyPool::default() }
    }

    /// How many attempts may run at once.
    pub fn size(self, attempts: usize) -> Pool {
        self.with(|limits| limits.size = Some(attempts))
    }

    /// Finds the size that the provider bears, up to [`size`](Pool::size). The pool starts small,
    /// doubles until an op is [throttled](crate::Context::throttled), then backs off by a quarter and
    /// grows slowly.
    pub fn adaptive(self) -> Pool {
        self.with(|limits| limits.adaptive = true)
    }

    /// At most `starts` attempts start within any stretch of length `per`. Retries count, and a batch
    /// is one start. Rates with different periods all hold.
    pub fn rate(self, starts: usize, per: Duration) -> Pool {
        self.with(|limits| limits.add_rate(Rate { starts, per }))
    }

    /// Spreads the starts of the [`rate`](Pool::rate) evenly over its period. Of several rates, it is
    /// the one with the shortest period.
    pub fn paced(self) -> Pool {
        self.with(|limits| limits.paced = true)
    }

    /// The attempts that start within any stretch of length `per` cost at most `limit` of `unit`, as
    /// the ops' `cost(..)` estimates it and [`Context::spent`](crate::Context::spent) corrects it.
    /// Rates with different units or periods all hold.
    pub fn rate_of(self, unit: impl Into<String>, limit: impl Amount, per: Duration) -> Pool {
        let rate = UnitRate { unit: unit.into().into(), limit: limit.amount(), per };
        self.with(|limits| limits.add_unit_rate(rate))
    }

    /// One run and its resumes spend at most `limit` of `unit` in this pool. Then the run ends with
    /// [`ErrorKind::BudgetSpent`](crate::ErrorKind::BudgetSpent).
    ///
    /// Each run has the whole budget, so clones with different budgets are still one pool.
    pub fn budget(mut self, unit: impl Into<String>, limit: impl Amount) -> Pool {
        self.limits.budget.set(&unit.into().into(), limit.amount());
        self
    }

    /// The size and the rates that each value of the ops' `key` has for itself, within those of this
    /// pool. A busy key holds up no other.
    pub fn per_key(self, limits: Pool) -> Pool {
        self.with(|own| own.per_key = Some(Box::new(limits.limits)))
    }

    /// After so long of throttling without a success, throttled attempts count as ordinary failures.
    /// The default is ten minutes.
    pub fn give_up_after(self, patience: Duration) -> Pool {
        self.with(|limits| limits.give_up_after = Some(patience))
    }
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Pool").field(&self.limits).finish()
    }
}

/// What [`Workflow::pool`](crate::Workflow::pool) takes: a [`Pool`], or a size.
#[diagnostic::on_unimplemented(
    message = "a pool is a `Pool` or a size, and `{Self}` is neither",
    label = "neither a `Pool` nor a `usize`"
)]
pub trait IntoPool {
    /// The pool that takes the place of `earlier`.
    #[doc(hidden)]
    fn replace(self, earlier: Pool) -> Pool;
}

impl IntoPool for Pool {
    fn replace(self, _: Pool) -> Pool {
        self
    }
}

impl IntoPool for usize {
    fn replace(self, earlier: Pool) -> Pool {
        earlier.size(self)
    }
}

/// What the runs of a workflow and of its clones share under one name.
#[derive(Clone, Default)]
pub(super) struct NamedPool {
    pub(super) from_code: LazyPool,
    /// For the limits that a pipeline file adds. Others may have the pool from code without them.
    pub(super) with_file: LazyPool,
}

impl NamedPool {
    /// Another pipeline file has a say in it.
    #[cfg(feature = "yaml")]
    pub(super) fn forget_file(&mut self) {
        self.with_file = LazyPool::default();
    }
}
