//! The state of a run as its events tell it, and the lines that they are worth.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use console::style;

use super::children::{ChildNodes, innermost};
use super::pace::Pace;
use crate::model::duration::Rounded;
use crate::model::event::{Attempt, Event, EventKind};
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::{NodeId, NodeIndex};
use crate::model::record::{ItemCounts, NodeState, Origin};
use crate::model::text::{Printable, counted};
use crate::model::usage::Load;
use crate::observe::Standing;
use crate::observe::hold_ups::HoldUps;

/// A fan-out can fail a million times. After this many lines its failures are only counted.
const ITEM_FAILURES_SHOWN: usize = 5;

/// The run waits for the board, so only the first few of a huge number of active nodes are looked at.
pub(super) const MAX_CONSIDERED: usize = 1000;

/// Which events get a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Detail {
    /// Failures and retries. The live display shows the rest.
    Failures,
    Everything,
}

pub(super) struct Board {
    detail: Detail,
    pub(super) total: usize,
    pub(super) settled: usize,
    pub(super) failed: usize,
    /// Nodes that are ready, and have not had a slot yet.
    pub(super) queued: usize,
    is_queued: Vec<bool>,
    /// Per node, the length of its longest chain of deps.
    depths: Vec<usize>,
    /// Nodes that have started and not settled.
    pub(super) active: BTreeMap<NodeIndex, Activity>,
    /// What has been spent, and what each pool has waited for.
    pub(super) usage: Vec<String>,
    pub(super) hold_ups: HoldUps,
}

pub(super) struct Activity {
    pub(super) name: NodeId,
    pub(super) depth: usize,
    pub(super) started_at: Option<Duration>,
    pub(super) running: usize,
    /// The number of the latest attempt.
    pub(super) attempt: u32,
    /// When the backoff ends, for a node that does not fan out.
    pub(super) retry_at: Option<Duration>,
    pub(super) retries: usize,
    pub(super) items: Option<ItemCounts>,
    /// What the run itself has last said, which is more than events can.
    load: Option<Load>,
    failed_attempts: usize,
    /// It is a source, a stage or a reader.
    pub(super) streams: bool,
    pub(super) pace: Pace,
    pub(super) children: ChildNodes,
}

impl Board {
    pub(super) fn new(depths: Vec<usize>, detail: Detail) -> Board {
        let total = depths.len();
        let (is_queued, active) = (vec![false; total], BTreeMap::new());
        Board {
            detail,
            total,
            settled: 0,
            failed: 0,
            queued: 0,
            is_queued,
            depths,
            active,
            usage: Vec::new(),
            hold_ups: HoldUps::default(),
        }
    }

    pub(super) fn update(&mut self, now: Duration, Standing { usage, loads }: Standing) {
        self.usage = usage.lines();
        self.hold_ups.add(now, &loads);
        for (node, load) in loads {
            let Some(activity) = self.active.get_mut(&node) else { continue };
            activity.streams |= load.may_grow || activity.items.is_none();
            activity.load = Some(load);
        }
        for activity in self.active.values_mut().take(MAX_CONSIDERED) {
            if let Some(load) = activity.load().filter(|_| activity.started_at.is_some()) {
                activity.pace.mark(now, load.counts.worked());
            }
        }
    }

    /// Takes in an event, and gives its line if it has one.
    pub(super) fn apply(&mut self, event: &Event) -> Option<String> {
        let shows_all = self.detail == Detail::Everything;
        let (node, news) = match &event.kind {
            EventKind::NodeReady { node } => {
                self.set_queued(node, true);
                return None;
            }
            EventKind::FannedOut { node, items } => {
                self.activity(node).items = Some(*items);
                let reused = (items.reused > 0).then(|| format!(", {} reused", items.reused));
                let news =
                    format!("has {}{}", counted(items.total, "item"), reused.unwrap_or_default());
                // A stream begins without items.
                (node, (shows_all && items.total > 0).then_some(news)?)
            }
            EventKind::ItemsCounted { node, items } => {
                self.activity(node).items = Some(*items);
                return None;
            }
            EventKind::AttemptStarted { attempt, .. } => {
                let activity = self.activity(&attempt.node);
                let is_first = activity.started_at.is_none();
                if is_first {
                    activity.started_at = Some(event.at);
                    activity.pace.mark(event.at, 0);
                }
                activity.running += 1;
                activity.attempt = attempt.number;
                activity.retry_at = None;
                (&attempt.node, (shows_all && is_first).then(|| "started".to_owned())?)
            }
            EventKind::AttemptEnded { attempt, failure, retry_in, .. } => {
                let activity = self.activity(&attempt.node);
                (&attempt.node, activity.ended(attempt, failure.as_ref(), *retry_in, event.at)?)
            }
            EventKind::NodeSettled { node, state, origin } => {
                self.set_queued(node, false);
                self.settled += 1;
                self.failed += usize::from(*state == NodeState::Failed);
                let activity = self.active.remove(&node.position());
                let (started_at, items) =
                    activity.map_or((None, None), |it| (it.started_at, it.items));
                let reused = items.filter(|items| items.reused > 0);
                let reused =
                    reused.map(|items| format!(", {} reused", counted(items.reused, "item")));
                let reused = reused.unwrap_or_default();
                let news = || match (origin, started_at) {
                    (Some(origin @ (Origin::Reused | Origin::Provided)), _) => origin.to_string(),
                    (_, Some(at)) => {
                        format!("{state} after {}{reused}", Rounded(event.at.saturating_sub(at)))
                    }
                    (_, None) => format!("{state}{reused}"),
                };
                (node, shows_all.then(news)?)
            }
            EventKind::InChild { parent, key, kind } => {
                // An abandoned attempt may outlive its node.
                self.active.get_mut(&parent.node.position())?.children.apply(key, kind);
                let (path, kind) =
                    (shows_all && parent.item.is_none()).then(|| innermost(key, kind))?;
                let EventKind::NodeSettled { node, state, origin } = kind else { return None };
                let news = match origin {
                    Some(Origin::Provided) => return None,
                    Some(Origin::Reused) => "reused",
                    _ => state.as_str(),
                };
                (&parent.node, format!("{path}{} {news}", one_line(node)))
            }
            EventKind::RunEnded { .. } | EventKind::Missed { .. } => return None,
        };
        Some(line(event.at, node, news))
    }

    fn set_queued(&mut self, node: &NodeId, is_queued: bool) {
        let was_queued = std::mem::replace(&mut self.is_queued[node.position().index()], is_queued);
        self.queued = self.queued + usize::from(is_queued) - usize::from(was_queued);
    }

    fn activity(&mut self, node: &NodeId) -> &mut Activity {
        self.set_queued(node, false);
        self.active.entry(node.position()).or_insert_with(|| Activity {
            name: node.clone(),
            depth: self.depths[node.position().index()],
            started_at: None,
            running: 0,
            attempt: 0,
            retry_at: None,
            retries: 0,
            items: None,
            load: None,
            failed_attempts: 0,
            streams: false,
            pace: Pace::default(),
            children: ChildNodes::default(),
        })
    }
}

impl Activity {
    /// Where its items stand, if it has any.
    pub(super) fn load(&self) -> Option<Load> {
        self.load.or_else(|| {
            let (counts, running) = (self.items?, self.running);
            let waiting = counts.total.saturating_sub(counts.finished() + running);
            Some(Load { counts, running, waiting, ..Load::default() })
        })
    }

    pub(super) fn holds_up(&self) -> bool {
        self.load.is_some_and(|load| load.holds_up)
    }

    fn ended(
        &mut self,
        attempt: &Attempt,
        failure: Option<&Failure>,
        retry_in: Option<Duration>,
        now: Duration,
    ) -> Option<String> {
        self.running = self.running.saturating_sub(1);
        self.retries += usize::from(retry_in.is_some());
        self.retry_at = retry_in.map(|wait| now.saturating_add(wait));
        if failure.is_some_and(|failure| failure.kind() == FailureKind::Cancelled) {
            return None;
        }
        if let Some(items) = self.items.as_mut().filter(|_| attempt.item.is_some()) {
            items.succeeded += usize::from(failure.is_none());
            items.failed += usize::from(failure.is_some() && retry_in.is_none());
        }
        let failure = failure?;
        self.failed_attempts += 1;
        let item = match attempt.item {
            None => String::new(),
            Some(item) if self.failed_attempts <= ITEM_FAILURES_SHOWN => format!("item {item}, "),
            Some(_) => {
                let is_next = self.failed_attempts == ITEM_FAILURES_SHOWN + 1;
                return is_next.then(|| "has more failing attempts, which are only counted".into());
            }
        };
        let verdict = match retry_in {
            Some(wait) => style(format!("failed, retry in {}", Rounded(wait))).yellow(),
            None => style("failed".to_owned()).red(),
        };
        Some(format!(
            "{item}attempt {} {}: {}",
            attempt.number,
            verdict.for_stderr(),
            brief(failure)
        ))
    }
}

/// The beginning of a failure's first line.
pub(super) fn brief(failure: impl Display) -> String {
    let cause = Printable(failure).to_string();
    console::truncate_str(cause.lines().next().unwrap_or_default(), 200, "..").into_owned()
}

/// `[  1.204s] chunk started`
pub(super) fn line(at: Duration, node: &str, news: impl Display) -> String {
    format!("{} {} {news}", timestamp(at), one_line(node))
}

pub(super) fn timestamp(at: Duration) -> impl Display {
    style(format!("[{:7.3}s]", at.as_secs_f64())).dim().for_stderr()
}

/// Users' text, such as a node's id, as a part of one line: it can neither end that nor forge another.
pub(super) fn one_line(text: impl Display) -> String {
    Printable(text).to_string().replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}
