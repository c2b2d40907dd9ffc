//! What a run would do.

use std::fmt::{self, Display};

use super::usage::{amounts, spending};
use super::whole::Report;
use crate::model::edges::EdgeKind;
use crate::model::name::{NodeId, NodeIndex};
use crate::model::pool::Costs;
use crate::model::record::{NodeState, Origin};
use crate::model::rerun::RerunReason;
use crate::model::text::{Name, counted, table};

/// What a run would do with each node, from [`Workflow::dry_run`](crate::Workflow::dry_run). `Display`
/// gives a table.
#[derive(Debug, Clone)]
pub struct DryRun {
    nodes: Vec<DryRunNode>,
}

/// What a run would do with one node.
#[derive(Debug, Clone)]
pub struct DryRunNode {
    id: NodeId,
    verdict: Verdict,
    why: String,
    /// To run, and reused.
    items: Option<(usize, usize)>,
    /// What it had when it last ran, if its list is not known yet.
    last_items: Option<usize>,
    pub(crate) cost: Costs,
}

/// Whether a node would run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Its output is stored, or provided.
    Reused,
    /// A guard says no.
    Skipped,
    /// It would run, or some of its items would, unless the run fails before.
    #[default]
    Runs,
    /// That depends on what a node before it gives.
    MayRun,
}

/// What a journal can tell of a node before its inputs are known.
#[derive(Default, Clone)]
pub(crate) struct Outlook {
    pub(crate) verdict: Verdict,
    pub(crate) reason: Option<RerunReason>,
    /// How many items it had last, and what it or one of those cost.
    pub(crate) items: usize,
    pub(crate) cost: Costs,
}

impl Verdict {
    /// The name in snake case, as `--json` prints it.
    pub fn as_str(self) -> &'static str {
        match self {
            Verdict::Reused => "reused",
            Verdict::Skipped => "skipped",
            Verdict::Runs => "would_run",
            Verdict::MayRun => "may_run",
        }
    }
}

impl DryRun {
    /// `report` is of a run in which each attempt has failed at once. Without a journal there are no `outlooks`.
    pub(crate) fn new(report: &Report, outlooks: &[Outlook]) -> DryRun {
        let (graph, topology) = (report.graph(), &report.facts().plan.topology);
        let (mut nodes, mut may_skip) = (vec![None; graph.len()], vec![false; graph.len()]);
        for id in topology.dependants.sorted() {
            let mut unknown =
                topology.deps.of(id).iter().filter(|edge| !report.state(edge.node).is_ok());
            let guard = unknown.clone().find(|edge| {
                matches!(edge.kind, EdgeKind::When | EdgeKind::Unless)
                    || may_skip[edge.node.index()]
            });
            may_skip[id.index()] = guard.is_some();
            let outlook = outlooks.get(id.index()).cloned().unwrap_or_default();
            nodes[id.index()] = Some(match (report.state(id), guard.or(unknown.next())) {
                (NodeState::Succeeded | NodeState::Skipped, _) | (NodeState::Failed, None) => {
                    DryRunNode::reached(report, id, &outlook)
                }
                (_, dep) => DryRunNode::beyond(
                    report,
                    id,
                    outlook,
                    dep.map(|edge| edge.node),
                    guard.is_some(),
                ),
            });
        }
        DryRun { nodes: nodes.into_iter().flatten().collect() }
    }

    /// Every node that would be part of the run.
    pub fn nodes(&self) -> &[DryRunNode] {
        &self.nodes
    }

    /// The node with this id.
    pub fn node(&self, id: &str) -> Option<&DryRunNode> {
        self.nodes.iter().find(|node| node.id() == id)
    }
}

fn because(reason: Option<&RerunReason>) -> String {
    reason.map_or("nothing is stored for it".to_owned(), ToString::to_string)
}

impl DryRunNode {
    /// All its inputs were known, so the run has decided about it as a real one would.
    fn reached(report: &Report, id: NodeIndex, outlook: &Outlook) -> DryRunNode {
        let node = &report.nodes()[id.index()];
        let items = node.items().filter(|_| report.graph().node(id).fan().is_some());
        let items = items.map(|items| (items.failed, items.reused));
        let (verdict, why) = match node.state() {
            NodeState::Skipped => (Verdict::Skipped, String::new()),
            NodeState::Succeeded if node.origin() == Some(Origin::Provided) => {
                (Verdict::Reused, "it is provided".to_owned())
            }
            NodeState::Succeeded => (Verdict::Reused, String::new()),
            _ if items.is_some_and(|(_, reused)| reused > 0) && node.rerun_reason().is_none() => {
                (Verdict::Runs, "some items are not stored".to_owned())
            }
            _ if node.items().is_some() && items.is_none() => {
                (Verdict::Runs, "a source runs whenever its items are needed".to_owned())
            }
            _ => (Verdict::Runs, because(node.rerun_reason().or(outlook.reason.as_ref()))),
        };
        // Without an estimate, what it cost last time is the best guess.
        let runs = if verdict == Verdict::Runs { items.map_or(1, |(to_run, _)| to_run) } else { 0 };
        let cost = if node.spent.is_empty() && runs > 0 {
            outlook.cost.times(runs as f64)
        } else {
            node.spent.clone()
        };
        DryRunNode { id: report.graph().public_id(id), verdict, why, items, last_items: None, cost }
    }

    /// It comes after `dep`, which would run.
    fn beyond(
        report: &Report,
        id: NodeIndex,
        outlook: Outlook,
        dep: Option<NodeIndex>,
        may_skip: bool,
    ) -> DryRunNode {
        let graph = report.graph();
        let verdict = if may_skip && outlook.verdict == Verdict::Runs {
            Verdict::MayRun
        } else {
            outlook.verdict
        };
        let depends = dep.map_or("it depends on what reads it".to_owned(), |dep| {
            format!("it depends on what `{}` gives", Name(graph.name(dep)))
        });
        let why = match (verdict, &outlook.reason) {
            (Verdict::Runs, reason) => because(reason.as_ref()),
            (Verdict::MayRun, Some(reason)) => format!("{reason}, and {depends}"),
            (Verdict::MayRun, None) => depends,
            _ => String::new(),
        };
        let (fans_out, is_open) = (graph.node(id).fan().is_some(), verdict != Verdict::Reused);
        let last_items = Some(outlook.items).filter(|&items| fans_out && is_open && items > 0);
        let times = if fans_out { last_items } else { is_open.then_some(1) };
        let cost = times.map(|times| outlook.cost.times(times as f64)).unwrap_or_default();
        DryRunNode { id: graph.public_id(id), verdict, why, items: None, last_items, cost }
    }

    /// The cells for what is to run, and for its cost.
    fn work(&self) -> (String, String) {
        let whole = amounts(&self.cost);
        match (self.items, self.last_items) {
            (Some((to_run, reused)), _) => {
                (format!("{to_run} of {}", counted(to_run + reused, "item")), whole)
            }
            // Stored items are likely to be reused, so the price of one says more than that of all.
            (None, Some(items)) if self.verdict == Verdict::MayRun => {
                let each =
                    spending(&self.cost.times(1.0 / items as f64)).map(|cost| cost + " each");
                (
                    format!("what is new; {} last time", counted(items, "item")),
                    each.unwrap_or_default(),
                )
            }
            (None, Some(items)) => (format!("{} last time", counted(items, "item")), whole),
            (None, None) => (String::new(), whole),
        }
    }

    /// The id of the node.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether it would run.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Why, in words. It is empty if there is nothing to add.
    pub fn why(&self) -> &str {
        &self.why
    }

    /// How many of its items would run, if its list is known. That of a stream is not.
    pub fn items_to_run(&self) -> Option<usize> {
        self.items.map(|(to_run, _)| to_run)
    }

    /// How many items it had when it last ran, if its list is not known.
    pub fn last_items(&self) -> Option<usize> {
        self.last_items
    }

    /// What one try at it would cost in `unit`: by its `cost(..)` if its inputs are known, and else by
    /// what it cost when it last ran. It is zero if nothing is known.
    pub fn cost(&self, unit: &str) -> f64 {
        self.cost.of(unit)
    }
}

impl Display for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut certain, mut possible) = (Costs::default(), Costs::default());
        let rows = self.nodes.iter().map(|node| {
            let total = if node.verdict == Verdict::MayRun { &mut possible } else { &mut certain };
            node.cost.iter().for_each(|(unit, amount)| total.add(unit, amount));
            let (items, cost) = node.work();
            [
                node.id().to_owned(),
                node.verdict.as_str().replace('_', " "),
                items,
                cost,
                node.why.clone(),
            ]
        });
        f.write_str(&table(["NODE", "VERDICT", "TO RUN", "COST", "WHY"], rows))?;
        if !certain.is_empty() {
            write!(f, "\nestimated cost of what would run: {}", amounts(&certain))?;
        }
        if !possible.is_empty() {
            write!(
                f,
                "\nwhat may run would cost {} if none of it were reused",
                amounts(&possible)
            )?;
        }
        Ok(())
    }
}
