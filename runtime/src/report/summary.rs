//! Reports as text.

use std::fmt::{self, Display};

use super::node::{ChildReport, Grain, NodeReport};
use super::usage::spending;
use super::whole::Report;
use crate::model::duration::Rounded;
use crate::model::failure::{Failure, Guarded, causes};
use crate::model::name::NodeIndex;
use crate::model::record::{NodeState, Origin, Stop};
use crate::model::text::{Name, OneLine, Printable, counted, quoted_list};

/// The most failures that an error spells out.
const FAILURES_SHOWN: usize = 20;

/// The most children, and rows, that a table has of one node.
const CHILDREN_SHOWN: usize = 5;
const ROWS_SHOWN: usize = 40;

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = Vec::from_iter(self.nodes().iter().flat_map(NodeReport::rows));
        let width = rows.iter().map(|(id, _)| id.chars().count()).max().unwrap_or(0).min(60);
        for (id, node) in rows {
            let elapsed =
                node.started_at().map(|_| Rounded(node.elapsed()).to_string()).unwrap_or_default();
            let line = format!(
                "{id:width$}  {:15} {elapsed:>7}  {}",
                node.state(),
                node.remarks().join(", ")
            );
            writeln!(f, "{}", line.trim_end())?;
        }
        self.facts().usage.lines().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        let verdict = if self.is_ok() { "succeeded" } else { "did not succeed" };
        write!(f, "run {} {verdict} in {}", OneLine(self.run_id()), Rounded(self.elapsed()))?;
        match self.tolerated_items() {
            0 => Ok(()),
            failed => write!(f, ", with {}", counted(failed, "failed item")),
        }
    }
}

impl ChildReport {
    /// `[3] draft`: its parent's item, and its key.
    pub(crate) fn label(&self) -> String {
        self.item.map_or_else(|| self.key.clone(), |item| format!("[{item}] {}", self.key))
    }

    /// Without the inputs, which its parent gave it.
    pub(crate) fn own_nodes(&self) -> impl DoubleEndedIterator<Item = &NodeReport> {
        self.nodes.iter().filter(|node| node.origin() != Some(Origin::Provided))
    }
}

impl NodeReport {
    pub(crate) fn children_by_item(&self) -> Vec<&ChildReport> {
        let mut children = Vec::from_iter(self.children());
        children.sort_by_key(|child| child.item);
        children
    }

    /// Itself and, indented, the nodes of its first children, each with a name that is safe on a terminal.
    pub(crate) fn rows(&self) -> Vec<(String, &NodeReport)> {
        let mut rows = vec![(OneLine(self.id()).to_string(), self)];
        for child in self.children_by_item().into_iter().take(CHILDREN_SHOWN) {
            let own = child.own_nodes().flat_map(NodeReport::rows);
            rows.extend(own.map(|(id, node)| match id.starts_with("  ") {
                true => (format!("  {id}"), node),
                false => (format!("  {}/{id}", OneLine(child.label())), node),
            }));
        }
        rows.truncate(ROWS_SHOWN);
        rows
    }

    /// What is worth saying besides the state and the time.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        let items = self.items().unwrap_or_default();
        if self.items().is_some() {
            // A source that was cut short has not told how many items it has.
            let is_open = self.grain == Grain::Node && self.state() == NodeState::Cancelled;
            let so_far = if is_open { " so far" } else { "" };
            remarks.push(format!(
                "{} of {}{so_far}",
                items.succeeded,
                counted(items.total, "item")
            ));
            remarks.extend((items.reused > 0).then(|| format!("{} reused", items.reused)));
            remarks.extend((items.failed > 0).then(|| format!("{} failed", items.failed)));
        }
        let attempts = self.attempts() as usize;
        let to_try = items.total.saturating_sub(items.reused + items.carried);
        remarks.extend(match self.grain {
            Grain::Batch if attempts == 1 => Some("1 batch started".to_owned()),
            Grain::Batch => (attempts > 0).then(|| format!("{attempts} batches started")),
            Grain::Item => (attempts > to_try).then(|| counted(attempts, "attempt")),
            Grain::Node => (attempts > 1).then(|| counted(attempts, "attempt")),
        });
        remarks.extend(match self.child_count() {
            0 => None,
            1 => Some("1 child".to_owned()),
            count => Some(format!("{count} children")),
        });
        remarks.extend(spending(&self.spent));
        match self.origin() {
            Some(origin @ (Origin::Provided | Origin::Reused)) => remarks.push(origin.to_string()),
            _ => remarks
                .extend(self.rerun_reason().map(|why| format!("ran again: {}", OneLine(why)))),
        }
        remarks
    }
}

impl Report {
    /// How many items have failed in a run that succeeded all the same.
    pub(crate) fn tolerated_items(&self) -> usize {
        let failed = self.facts().items.values().map(|items| items.failed);
        if self.is_ok() { failed.sum() } else { 0 }
    }

    /// Every failure with its causes and what it blocked, and what was cancelled.
    pub(super) fn write_failure(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let graph = self.graph();
        let in_state = |state| graph.ids().filter(move |&node| self.state(node) == state);
        let failed = in_state(NodeState::Failed).count();
        write!(f, "run {} ", OneLine(self.run_id()))?;
        match self.facts().stopped_by.and_then(Stop::said) {
            Some(said) => f.write_str(said)?,
            None => write!(f, "failed in {failed} of {}", counted(graph.len(), "node"))?,
        }
        self.facts().usage.write_spent_budget(f)?;
        for node in in_state(NodeState::Failed).take(FAILURES_SHOWN) {
            write!(f, "\n  `{}` failed", Name(graph.name(node)))?;
            let attempts = self.facts().records[node.index()].attempts;
            if attempts > 1 && graph.node(node).fan().is_none() {
                write!(f, " after {attempts} attempts")?;
            }
            if let Some(failure) = self.facts().failures.get(&node) {
                write_causes(f, failure)?;
            }
            self.write_tolerance(f, node)?;
            let blocked = self.blocked_by(node);
            if !blocked.is_empty() {
                write!(
                    f,
                    "\n    blocked: {}",
                    Printable(quoted_list(blocked.iter().map(|&node| graph.name(node))))
                )?;
            }
        }
        if failed > FAILURES_SHOWN {
            write!(f, "\n  and {} more, which the report lists", failed - FAILURES_SHOWN)?;
        }
        if in_state(NodeState::Cancelled).next().is_some() {
            let names = in_state(NodeState::Cancelled).map(|node| graph.name(node));
            write!(f, "\n  cancelled: {}", Printable(quoted_list(names)))?;
        }
        Ok(())
    }

    /// For a fan-out that failed by its items: how many were allowed to, and what is left undone.
    fn write_tolerance(&self, f: &mut fmt::Formatter<'_>, node: NodeIndex) -> fmt::Result {
        let Some(items) = self.facts().items.get(&node).filter(|items| items.failed > 0) else {
            return Ok(());
        };
        let tolerance = self.graph().node(node).options().policy.max_failed_items;
        if let Some(allowed) = tolerance.map(|it| it.of(items.total)).filter(|&n| n < items.failed)
        {
            write!(f, "\n    `max_failed_items` allows {allowed}")?;
        }
        match items.total.saturating_sub(items.succeeded + items.failed + items.carried) {
            0 => Ok(()),
            undone => write!(f, "\n    left undone: {}", counted(undone, "item")),
        }
    }

    /// The nodes that could not run because `failed` failed, nearest first.
    fn blocked_by(&self, failed: NodeIndex) -> Vec<NodeIndex> {
        let dependants = &self.facts().plan.topology.dependants;
        let mut seen = vec![false; dependants.len()];
        let mut blocked = vec![failed];
        let mut next = 0;
        while let Some(&node) = blocked.get(next) {
            next += 1;
            let followers = dependants.of(node).iter().map(|edge| edge.node);
            blocked.extend(followers.filter(|&follower| {
                self.state(follower) == NodeState::UpstreamFailed
                    && !std::mem::replace(&mut seen[follower.index()], true)
            }));
        }
        blocked.split_off(1)
    }
}

fn write_causes(f: &mut fmt::Formatter<'_>, failure: &Failure) -> fmt::Result {
    for (depth, cause) in causes(failure).enumerate() {
        let text = Printable(Guarded(cause)).to_string().replace('\n', "\n    ");
        write!(f, "{}{text}", if depth == 0 { ": " } else { "\n    caused by: " })?;
    }
    Ok(())
}
