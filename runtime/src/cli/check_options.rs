//! The options of a node as `check` shows them, from the table of options.

use std::time::Duration;

use crate::graph::Plan;
use crate::model::name::NodeIndex;
use crate::model::options::with_options;
use crate::model::policy::{Caching, Policy, Storing, Tolerance};

/// One option.
pub(super) struct Row {
    pub(super) key: &'static str,
    pub(super) value: String,
    pub(super) is_set: bool,
    /// Its default has a say in how this node runs.
    pub(super) matters: bool,
}

macro_rules! rows {
    (
        plain { $($(#[$doc:meta])* $plain:ident $parameter:tt: $plain_ty:ty = $plain_default:expr, $plain_to:ident;)* }
        other { $($other:ident: $other_ty:ty = $other_default:expr, $other_to:ident;)* }
    ) => {
        rows!($($plain)* $($other)*);
    };
    ($($key:ident)*) => {
        pub(super) fn rows(plan: &Plan, node: NodeIndex) -> Vec<Row> {
            let (own, default) = (&plan.graph.node(node).options().policy, Policy::DEFAULT);
            let in_effect = in_effect(plan, node);
            vec![$(Row {
                key: stringify!($key),
                value: in_effect.$key.shown(),
                is_set: own.$key != default.$key,
                matters: own.$key != in_effect.$key || stringify!($key) == "min_backoff" && own.retries > 0,
            }),*]
        }
    };
}
with_options!(rows);

/// With the defaults that are worked out for this node.
fn in_effect(plan: &Plan, node: NodeIndex) -> Policy {
    let (def, topology) = (plan.graph.node(node), &plan.topology);
    let own = &def.options().policy;
    let flow = topology.stage(node).and_then(|stage| stage.feeds);
    Policy {
        max_backoff: own.max_backoff.or((own.retries > 0).then(|| own.backoff_cap())),
        concurrency: def.fan().map(|_| topology.rules(node).concurrency),
        window: flow.map(|flow| topology.flows.flows[flow as usize].window),
        batch_wait: own.batch.map(|_| own.batch_wait()),
        ..own.clone()
    }
}

/// As a pipeline file would spell it.
pub(super) trait Shown {
    fn shown(&self) -> String;
}

macro_rules! as_displayed {
    ($($ty:ty),*) => {$(
        impl Shown for $ty {
            fn shown(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
as_displayed!(bool, u32, usize, f64, String, Tolerance);

impl Shown for Duration {
    fn shown(&self) -> String {
        humantime::format_duration(*self).to_string()
    }
}

impl<T: Shown> Shown for Option<T> {
    fn shown(&self) -> String {
        self.as_ref().map_or("none".to_owned(), T::shown)
    }
}

impl Shown for Vec<String> {
    fn shown(&self) -> String {
        format!("[{}]", self.join(", "))
    }
}

impl Shown for Caching {
    fn shown(&self) -> String {
        if let Caching::For(age) = self { age.shown() } else { self.is_on().shown() }
    }
}

impl Shown for Storing {
    fn shown(&self) -> String {
        (*self != Storing::Never).shown()
    }
}
