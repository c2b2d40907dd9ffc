//! A plain run inside an op, which keeps its slots meanwhile. It is refused where it could never get one.

use std::cell::Cell;
use std::sync::Arc;

use super::launch::Launch;
use super::pools::SharedPool;
use super::pools::Within;
use super::registry::UnderWay;
use super::shared::Shared;
use crate::model::sync::lock;
use crate::model::text::Name;
use crate::report::Error;

thread_local! {
    static CURRENT: Cell<Option<Within>> = const { Cell::new(None) };
}

impl Within {
    /// Marks this thread as running the attempt, until the guard is dropped.
    #[inline]
    pub(super) fn enter(self) -> Entered {
        Entered(CURRENT.replace(Some(self)))
    }
}

/// Has the attempt that the thread ran before.
pub(super) struct Entered(Option<Within>);

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// The slots that are held by attempts which wait for a run that needs one of the same pool.
#[derive(Default)]
pub(super) struct Nested(Vec<(Arc<SharedPool>, Within)>);

impl Launch {
    pub(super) fn enter_nested(&mut self) -> Result<Nested, Error> {
        self.within = self.within.or(CURRENT.get());
        let (mut nested, mut next) = (Nested::default(), self.within);
        while let Some(within) = next
            && let Some(outer) =
                UnderWay::find(within.run).and_then(|run| run.downcast::<Shared>().ok())
        {
            next = outer.within;
            let node = within.node;
            let holds_slots = lock(&outer.core).engine.holds_slots(within.task);
            for &position in outer.plan.topology.rules(node).pools.iter().filter(|_| holds_slots) {
                for pool in outer.pools.0[position].with_outer().filter(|pool| self.needs(pool)) {
                    nested.0.push((Arc::clone(pool), within));
                    if !pool.add_waiting_holder(within) {
                        let (name, node) = (
                            Name(&outer.plan.pools[position].0),
                            Name(outer.plan.graph.name(node)),
                        );
                        return Err(Error::bad_setting(format_args!(
                            "this run needs the pool `{name}`, whose slots are all held by ops that wait for such a run, \
                             as `{node}` does; run it with `cx.run(\"key\", &workflow)`, which frees the slot meanwhile"
                        )));
                    }
                }
            }
        }
        Ok(nested)
    }

    fn needs(&self, pool: &Arc<SharedPool>) -> bool {
        let positions = self.topology.rules.iter().flat_map(|rules| &rules.pools);
        positions
            .flat_map(|&position| self.pools.0[position].with_outer())
            .any(|own| Arc::ptr_eq(own, pool))
    }
}

impl Drop for Nested {
    fn drop(&mut self) {
        self.0.iter().for_each(|(pool, holder)| pool.remove_waiting_holder(*holder));
    }
}
