//! The ops of the whole program. This is the only reader of `inventory`.

use crate::op::Link;

/// What `#[op]` submits.
pub struct Registered(pub &'static Link);

inventory::collect!(Registered);

/// What `#[messages]` submits: the names of an enum's kinds.
pub struct MessageKinds(pub &'static [&'static str]);

inventory::collect!(MessageKinds);

/// The names of all kinds of messages, in no order.
pub(crate) fn message_kinds() -> impl Iterator<Item = &'static str> {
    inventory::iter::<MessageKinds>().flat_map(|kinds| kinds.0).copied()
}

/// Every op, in an order that depends only on the source.
pub(crate) fn ops() -> Vec<&'static Link> {
    sorted(|_| true)
}

/// Every op that says `always`, in the same order.
pub(crate) fn cleanups() -> Vec<&'static Link> {
    sorted(|link| link.always)
}

/// Whether another op has the same name.
#[cfg(feature = "journal")]
pub(crate) fn has_namesake(link: &Link) -> bool {
    inventory::iter::<Registered>().any(|other| other.0.name == link.name && other.0 != link)
}

fn sorted(wanted: impl Fn(&Link) -> bool) -> Vec<&'static Link> {
    let all = inventory::iter::<Registered>().map(|registered| registered.0);
    let mut links: Vec<&'static Link> = all.filter(|link| wanted(link)).collect();
    links.sort_by_key(|link| (link.module, link.order));
    links
}
