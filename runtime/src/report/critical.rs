//! The chain of nodes that bounds how fast a run could have been.

use std::fmt::{self, Display};
use std::iter;
use std::time::Duration;

use super::{NodeReport, Report};
use crate::model::name::NodeIndex;
use crate::model::text::OneLine;

/// The chain of deps whose nodes took longest in sum.
///
/// A node counts from its first start to its end, so backoffs and the queueing of a fan-out's later
/// items are part of it. One that reads a stream counts only from the end of that stream.
/// What the run took beyond this, nodes spent waiting for their first slot.
///
/// `Display` gives `read -> chunk -> build_kg`, without the middle of a long path. Nodes of the chain
/// that did not run, such as reused ones, are left out.
#[derive(Debug, Clone)]
pub struct CriticalPath<'a> {
    nodes: Vec<&'a NodeReport>,
    elapsed: Duration,
}

impl Report {
    /// The nodes to speed up if the run is to be shorter.
    pub fn critical_path(&self) -> CriticalPath<'_> {
        let (path, elapsed) = self.longest_chain(|node| self.nodes()[node.index()].elapsed());
        CriticalPath {
            nodes: path.iter().map(|node| &self.nodes()[node.index()]).collect(),
            elapsed,
        }
    }

    pub(crate) fn critical_nodes(&self) -> Vec<NodeIndex> {
        self.longest_chain(|node| self.nodes()[node.index()].elapsed()).0
    }

    /// The nodes that ran on the longest chain of deps, and its length, when each takes `duration`.
    pub(crate) fn longest_chain(
        &self,
        duration: impl Fn(NodeIndex) -> Duration,
    ) -> (Vec<NodeIndex>, Duration) {
        let (deps, nodes) = (&self.graph().deps, self.nodes());
        let beyond = |dep: Option<NodeIndex>, node: NodeIndex| {
            let mut edges = self.facts().plan.topology.deps.of(node).iter();
            let stream = edges.find(|edge| edge.streams && Some(edge.node) == dep);
            let ended = |node: NodeIndex| nodes[node.index()].settled_at();
            stream.map_or(Duration::MAX, |edge| ended(node).saturating_sub(ended(edge.node)))
        };
        // Per node, the longest chain that ends in it. Of two equally long, more work done wins.
        let mut longest = vec![(Duration::ZERO, 0_usize); nodes.len()];
        let slowest_dep = |longest: &[(Duration, usize)], node: NodeIndex| {
            deps.of(node).iter().map(|edge| edge.node).max_by_key(|dep| longest[dep.index()])
        };
        for node in deps.sorted().into_iter().rev() {
            let dep = slowest_dep(&longest, node);
            let (before, took) =
                (dep.map(|dep| longest[dep.index()]), duration(node).min(beyond(dep, node)));
            let ((time, count), own) = (before.unwrap_or_default(), &nodes[node.index()]);
            longest[node.index()] =
                (time.saturating_add(took), count + usize::from(own.attempts() > 0));
        }
        let last = self.graph().ids().max_by_key(|node| longest[node.index()]);
        let chain = iter::successors(last, |&node| slowest_dep(&longest, node));
        let mut path: Vec<_> = chain.filter(|node| nodes[node.index()].attempts() > 0).collect();
        path.reverse();
        (path, last.map_or(Duration::ZERO, |last| longest[last.index()].0))
    }
}

impl<'a> CriticalPath<'a> {
    /// Its nodes that ran, from the first to the last. Empty if nothing ran.
    pub fn nodes(&self) -> &[&'a NodeReport] {
        &self.nodes
    }

    /// The sum of their times. Compare it with [`Report::elapsed`].
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }
}

impl Display for CriticalPath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const AT_EACH_END: usize = 5;
        let name = |node: &&NodeReport| OneLine(node.id()).to_string();
        let count = self.nodes.len();
        let names: Vec<String> = if count <= 2 * AT_EACH_END + 2 {
            self.nodes.iter().map(name).collect()
        } else {
            let (first, last) = (&self.nodes[..AT_EACH_END], &self.nodes[count - AT_EACH_END..]);
            let middle = format!("({} more)", count - 2 * AT_EACH_END);
            first.iter().map(name).chain([middle]).chain(last.iter().map(name)).collect()
        };
        f.write_str(&names.join(" -> "))
    }
}
