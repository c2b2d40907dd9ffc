//! The part of an op that the compiler can walk.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{OpDef, Place};

/// An op's static node in the graph of all ops. Statics may refer to each other in a circle, which
/// constants may not, so a cycle compiles far enough to be reported in our own words.
///
/// Two links are equal if they are the same static.
pub struct Link {
    /// The default id of its node.
    pub name: &'static str,
    /// Its module.
    pub module: &'static str,
    /// Its file.
    pub file: &'static str,
    /// Its line.
    pub line: u32,
    /// Its place in a total order of all ops. See [`Link::order`].
    pub order: u128,
    /// Its deps as declared, then its guards.
    pub deps: &'static [&'static Link],
    /// The positions in `deps` of the lists that it fans out over.
    pub each: &'static [usize],
    /// Those of the lists that it gathers.
    pub gather: &'static [usize],
    /// Each item gives any number of elements.
    pub flatten: bool,
    /// Its own options or return type make its output an `Items`.
    pub items: bool,
    /// It is a cleanup.
    pub always: bool,
    /// Everything else about it.
    pub describe: fn() -> OpDef,
}

/// The link of an op whose attribute has an error, so that its dependants have none. No program
/// that names it compiles.
pub static BROKEN: Link = Link {
    name: "",
    module: "",
    file: "",
    line: 0,
    order: 0,
    deps: &[],
    each: &[],
    gather: &[],
    flatten: false,
    items: false,
    always: false,
    describe: || unreachable!("an op with a compile error cannot run"),
};

impl Link {
    /// Orders ops by module, then by `position`, which the macro makes from the place in the source
    /// and the name, and which fits in 96 bits. The low 32 bits serve as a hash.
    pub const fn order(module: &str, position: u128) -> u128 {
        let bytes = module.as_bytes();
        let (mut hash, mut at) = (0x811c_9dc5_u32, 0);
        while at < bytes.len() {
            hash = (hash ^ bytes[at] as u32).wrapping_mul(0x0100_0193);
            at += 1;
        }
        ((hash as u128) << 96 | position) ^ hash as u128
    }

    pub(crate) fn place(&self) -> Place<'static> {
        Place::Code { file: self.file, line: self.line }
    }
}

impl PartialEq for Link {
    fn eq(&self, other: &Link) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Link {}

impl Hash for Link {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.module, self.name)
    }
}
