//! The state of a run as its events tell it, and the lines that they are worth.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use console::style;

use crate::model::duration::Rounded;
use crate::model::event::{Attempt, Event, EventKind};
use crate::model::failure::{Failure, FailureKind};
use crate::model::name::{NodeId, NodeIndex};
use crate::model::record::{ItemCounts, NodeState, Origin};
use crate::model::text::{Printable, counted};
use crate::model::usage::Load;
use crate::observe::Standing;

/// A fan-out can fail a million times. After this many lines its failures are only counted.
const ITEM_FAILURES_SHOWN: usize = 5;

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
    /// Nodes that have started and not settled.
    pub(super) active: BTreeMap<NodeIndex, Activity>,
    /// What has been spent, and what each pool has waited for.
    pub(super) usage: Vec<String>,
}

pub(super) struct Activity {
    pub(super) name: NodeId,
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
    /// What a child of it has started last.
    pub(super) in_child: Option<String>,
}

impl Board {
    pub(super) fn new(total: usize, detail: Detail) -> Board {
        let (is_queued, active) = (vec![false; total], BTreeMap::new());
        Board {
            detail,
            total,
            settled: 0,
            failed: 0,
            queued: 0,
            is_queued,
            active,
            usage: Vec::new(),
        }
    }

    pub(super) fn update(&mut self, Standing { usage, loads }: Standing) {
        self.usage = usage.lines();
        for (node, load) in loads {
            self.active.entry(node).and_modify(|activity| activity.load = Some(load));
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
                activity.started_at.get_or_insert(event.at);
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
            EventKind::InChild { parent, .. } => {
                let (path, kind) = in_child(&event.kind);
                // An abandoned attempt may outlive its node.
                let activity = self.active.get_mut(&parent.node.position())?;
                match kind {
                    EventKind::AttemptStarted { attempt, .. } => {
                        activity.in_child = Some(one_line(format_args!("{path}{}", attempt.node)));
                        return None;
                    }
                    EventKind::NodeSettled { node, state, origin }
                        if shows_all && parent.item.is_none() =>
                    {
                        let known = origin.filter(|&origin| origin != Origin::Computed);
                        let news = known.map_or(state.as_str(), Origin::as_str);
                        (&parent.node, one_line(format_args!("{path}{node} {news}")))
                    }
                    _ => return None,
                }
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
            started_at: None,
            running: 0,
            attempt: 0,
            retry_at: None,
            retries: 0,
            items: None,
            load: None,
            failed_attempts: 0,
            in_child: None,
        })
    }
}

impl Activity {
    /// Where its items stand, if it has any.
    pub(super) fn load(&self) -> Option<Load> {
        let (counts, running) = (self.items?, self.running);
        let waiting = counts.total.saturating_sub(counts.finished() + running);
        Some(self.load.unwrap_or(Load { counts, running, waiting, ..Load::default() }))
    }

    pub(super) fn holds_up(&self) -> bool {
        self.load.is_some_and(|load| load.holds_up)
    }

    /// The items of its stream that a reader has yet to take.
    pub(super) fn unread(&self) -> usize {
        self.load.map_or(0, |load| load.waiting)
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

/// The keys and nodes that lead to the innermost child, and what has happened there.
fn in_child(mut kind: &EventKind) -> (String, &EventKind) {
    let mut path = String::new();
    while let EventKind::InChild { parent, key, kind: inner } = kind {
        path = if path.is_empty() {
            format!("{key}/")
        } else {
            format!("{path}{}/{key}/", parent.node)
        };
        kind = inner;
    }
    (path, kind)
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
