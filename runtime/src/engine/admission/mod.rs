//! Pools: who may start, by slots, rates, costs and keys. It is a pure machine of its own, since the
//! runs of many workflows may share a pool.
//!
//! A request gets all its pools at once, or waits holding none. It waits in the line of one pool or key
//! that has no room for it, and leaves the others free. Nobody younger takes room that an older request
//! in the same line needs, so a big item is not starved by small ones. A request that has often been
//! woken in vain insists: it waits in the lines of all its pools, and so gets them in the end.

mod account;
mod adaptive;
mod gate;
mod pool;
mod stretch;

pub(crate) use account::{Account, Budget, Fit};
pub(crate) use gate::Ticket;
pub(crate) use pool::{Admission, Answer, Ending, PoolState, Pools, Request};
