//! Finds dependency cycles at compile time.
//!
//! Every op evaluates [`closes_cycle`] in a constant. Const evaluation is slow, and a search from
//! every op would be quadratic, so ops have a total order and each cycle is found from its lowest
//! op. An op searches only on behalf of a dep below it that itself has a dep above it; in a module
//! written top-down or bottom-up there is none. Of all the ops in a tangle of cycles exactly one
//! reports, so one wrong dep gives one error.

use super::Link;

/// The most ops that one search visits. The run-time validator catches a cycle beyond that.
const MAX_VISITED: usize = 32_768;

/// Whether this op is the one to report a cycle.
pub const fn closes_cycle(op: &'static Link) -> bool {
    cycle_start(op).is_some()
}

/// The message for an op of which [`closes_cycle`] is true.
pub const fn describe_cycle(op: &'static Link) -> Message {
    let mut message = Message::of(&["dependency cycle: "]);
    let Some(lowest) = cycle_start(op) else { return message };
    if lowest.order == op.order {
        message.push(op.name);
        message.push(" -> ");
    } else {
        let mut search = Search::<MAX_VISITED>::from(lowest);
        if let Found::Via(last) = search.way_to(lowest, lowest.order) {
            search.spell_path(last, &mut message);
        }
    }
    message.push(lowest.name);
    message
}

/// The lowest op of the cycle that `op` has to report.
const fn cycle_start(op: &'static Link) -> Option<&'static Link> {
    let mut deps = op.deps;
    while let [dep, rest @ ..] = deps {
        if dep.order == op.order || (dep.order < op.order && leads_up(dep) && reports(op, dep)) {
            return Some(dep);
        }
        deps = rest;
    }
    None
}

const fn leads_up(op: &Link) -> bool {
    let mut deps = op.deps;
    while let [dep, rest @ ..] = deps {
        if dep.order > op.order {
            return true;
        }
        deps = rest;
    }
    false
}

/// Whether the shortest way from `lowest` back to itself ends with `op`, and no op in their tangle
/// is lower. Setting up a search costs its size, so a small one is tried first.
const fn reports(op: &Link, lowest: &'static Link) -> bool {
    let last = match Search::<1024>::last_of_cycle(lowest) {
        Err(()) => Search::<MAX_VISITED>::last_of_cycle(lowest),
        small => small,
    };
    matches!(last, Ok(Some(last)) if last.order == op.order) && !has_lower_in_tangle(lowest)
}

/// Whether some lower op both is reached from `op` and reaches it.
const fn has_lower_in_tangle(op: &'static Link) -> bool {
    let mut reached = Search::<MAX_VISITED>::from(op);
    reached.visit_all();
    let mut back = Search::<MAX_VISITED>::EMPTY;
    let mut at = 0;
    while at < reached.len {
        if let Some(link) = reached.visited[at]
            && link.order < op.order
        {
            back.add(link, 0);
        }
        at += 1;
    }
    matches!(back.way_to(op, 0), Found::Via(_))
}

enum Found {
    /// The position of the op that has the goal as a dep.
    Via(usize),
    Nothing,
    Full,
}

/// A breadth-first search over at most `N` ops, without an allocator. `N` is a power of two.
struct Search<const N: usize> {
    /// The ops in the order in which they were reached, which is also the queue.
    visited: [Option<&'static Link>; N],
    /// Per visited op, the position of the one that it was reached from.
    parents: [u32; N],
    /// A hash table with chaining. Entries are positions plus one; zero ends a chain.
    buckets: [u32; N],
    chains: [u32; N],
    /// Per bucket, the order of its first entry, which answers most look-ups without a call.
    firsts: [u128; N],
    len: usize,
}

impl<const N: usize> Search<N> {
    const EMPTY: Self = Search {
        visited: [None; N],
        parents: [0; N],
        buckets: [0; N],
        chains: [0; N],
        firsts: [0; N],
        len: 0,
    };

    const fn from(start: &'static Link) -> Self {
        let mut search = Self::EMPTY;
        search.add(start, 0);
        search
    }

    /// The op that closes the shortest cycle whose lowest op is `lowest`; `Err` if `N` is too small.
    const fn last_of_cycle(lowest: &'static Link) -> Result<Option<&'static Link>, ()> {
        let mut search = Self::from(lowest);
        match search.way_to(lowest, lowest.order) {
            Found::Via(last) => Ok(search.visited[last]),
            Found::Nothing => Ok(None),
            Found::Full => Err(()),
        }
    }

    /// Visits `link` unless it has been. False if there is no room.
    const fn add(&mut self, link: &'static Link, parent: usize) -> bool {
        let bucket = link.order as usize & (N - 1);
        let mut entry = self.buckets[bucket] as usize;
        while entry != 0 {
            if matches!(self.visited[entry - 1], Some(known) if known.order == link.order) {
                return true;
            }
            entry = self.chains[entry - 1] as usize;
        }
        let at = self.len;
        if at == N {
            return false;
        }
        self.visited[at] = Some(link);
        self.parents[at] = parent as u32;
        self.chains[at] = self.buckets[bucket];
        self.len = at + 1;
        self.buckets[bucket] = self.len as u32;
        self.firsts[bucket] = link.order;
        true
    }

    /// Goes on through ops above `floor` until one has `goal` as a dep.
    const fn way_to(&mut self, goal: &Link, floor: u128) -> Found {
        self.run(goal.order, floor)
    }

    const fn visit_all(&mut self) {
        self.run(u128::MAX, 0);
    }

    const fn run(&mut self, goal: u128, floor: u128) -> Found {
        let mut at = 0;
        while at < self.len
            && let Some(link) = self.visited[at]
        {
            let mut deps = link.deps;
            while let [dep, rest @ ..] = deps {
                let order = dep.order;
                if order == goal {
                    return Found::Via(at);
                }
                if order > floor
                    && self.firsts[order as usize & (N - 1)] != order
                    && !self.add(dep, at)
                {
                    return Found::Full;
                }
                deps = rest;
            }
            at += 1;
        }
        Found::Nothing
    }

    /// Writes the names from the start of the search to `last`, each followed by an arrow.
    const fn spell_path(&mut self, last: usize, message: &mut Message) {
        // The chains have served, and now point the other way along the path.
        let mut at = last;
        while at != 0 {
            let parent = self.parents[at] as usize;
            self.chains[parent] = at as u32;
            at = parent;
        }
        while let Some(link) = self.visited[at] {
            let room = message.len + link.name.len() < Message::CAPACITY / 2;
            message.push(if room { link.name } else { "..." });
            message.push(" -> ");
            if at == last || !room {
                break;
            }
            at = self.chains[at] as usize;
        }
    }
}

/// Text put together at compile time.
pub struct Message {
    bytes: [u8; Message::CAPACITY],
    len: usize,
}

impl Message {
    const CAPACITY: usize = 1 << 17;

    pub(super) const fn of(mut pieces: &[&str]) -> Message {
        let mut message = Message { bytes: [0; Message::CAPACITY], len: 0 };
        while let [piece, rest @ ..] = pieces {
            message.push(piece);
            pieces = rest;
        }
        message
    }

    const fn push(&mut self, text: &str) {
        let (_, free) = self.bytes.split_at_mut(self.len);
        if let Some((target, _)) = free.split_at_mut_checked(text.len()) {
            target.copy_from_slice(text.as_bytes());
            self.len += text.len();
        }
    }

    /// The text.
    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => "dependency cycle",
        }
    }
}
