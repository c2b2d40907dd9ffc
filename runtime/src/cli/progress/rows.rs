//! What is said of one active node and its children: in words, or in the columns of a stream.

use std::time::Duration;

use console::style;

use super::board::{Activity, one_line};
use super::children::ChildNode;
use crate::model::duration::Rounded;
use crate::model::usage::Load;

pub(super) const HEADS: [&str; 5] = ["done", "running", "waiting", "failed", "rate"];

/// The figures of a row.
#[derive(Default)]
pub(super) struct Counts {
    done: usize,
    /// Once it is final.
    total: Option<usize>,
    running: usize,
    waiting: usize,
    failed: usize,
    rate: Option<f64>,
    retries: usize,
    /// The key of a child.
    place: Option<String>,
}

impl Counts {
    pub(super) fn of(activity: &Activity, load: Load, now: Duration) -> Counts {
        let Load { counts, running, waiting, may_grow, .. } = load;
        Counts {
            done: counts.finished(),
            total: (!may_grow && activity.items.is_some()).then_some(counts.total),
            running,
            waiting,
            failed: counts.failed,
            rate: activity.pace.rate(now, counts.worked()),
            retries: activity.retries,
            place: None,
        }
    }

    pub(super) fn of_child(parent: &Activity, node: &ChildNode) -> Counts {
        let &ChildNode { running, done, failed, retries, .. } = node;
        // Under a fan-out the keys go by too fast to be read.
        let place = (parent.items.is_none() && running > 0).then(|| one_line(&node.key));
        Counts { done: done + failed, running, failed, retries, place, ..Counts::default() }
    }

    /// `120/400, 8 running, 272 waiting, 2 failed, 12.5/s, 23s left, 7 retries`
    pub(super) fn words(&self) -> String {
        let some = |count: usize, word: &str| (count > 0).then(|| format!("{count} {word}"));
        let parts = [
            Some(match self.total {
                Some(total) => format!("{}/{total}", self.done),
                None => format!("{} done", self.done),
            }),
            some(self.running, "running"),
            some(self.waiting, "waiting"),
            some(self.failed, "failed").map(red),
            self.rate.map(rate),
        ];
        Vec::from_iter(parts.into_iter().flatten().chain(self.remarks())).join(", ")
    }

    /// What goes under [`HEADS`]. A zero is left out, so that the eye finds the rest.
    pub(super) fn cells(&self) -> [String; 5] {
        let some = |count: usize| (count > 0).then(|| count.to_string());
        let cells = [
            Some(self.done.to_string()),
            some(self.running),
            some(self.waiting),
            some(self.failed).map(red),
            self.rate.map(rate),
        ];
        cells.map(Option::unwrap_or_default)
    }

    /// What has no column.
    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        let left = self.total.zip(self.rate).and_then(|(total, rate)| {
            Duration::try_from_secs_f64(total.saturating_sub(self.done) as f64 / rate).ok()
        });
        let noun = if self.retries == 1 { "retry" } else { "retries" };
        let remarks = [
            left.map(|left| format!("{} left", seconds_left(left))),
            self.place.as_ref().map(|key| format!("in {key}")),
            (self.retries > 0).then(|| yellow(format!("{} {noun}", self.retries))),
        ];
        remarks.into_iter().flatten()
    }

    pub(super) fn bar(&self, cells: usize) -> String {
        let full = self.done.saturating_mul(cells).checked_div(self.total.unwrap_or(0));
        let full = full.unwrap_or(cells);
        let (full, empty) = ("█".repeat(full), "░".repeat(cells - full));
        format!("{}{}", style(full).cyan().for_stderr(), style(empty).dim().for_stderr())
    }
}

/// Of a node without items.
pub(super) fn status(activity: &Activity, now: Duration) -> String {
    let elapsed = seconds(now.saturating_sub(activity.started_at.unwrap_or(now)));
    match activity.retry_at {
        Some(at) => {
            let (next, wait) = (activity.attempt.saturating_add(1), at.saturating_sub(now));
            yellow(format!("attempt {next} in {}", seconds_left(wait)))
        }
        None if activity.attempt > 1 => format!("running {elapsed}, attempt {}", activity.attempt),
        None => format!("running {elapsed}"),
    }
}

fn rate(per_second: f64) -> String {
    match per_second {
        100.0.. => format!("{per_second:.0}/s"),
        1.0.. => format!("{per_second:.1}/s"),
        _ => format!("{:.1}/min", per_second * 60.0),
    }
}

fn red(text: String) -> String {
    style(text).red().for_stderr().to_string()
}

fn yellow(text: String) -> String {
    style(text).yellow().for_stderr().to_string()
}

/// Whole seconds, so that the display does not flicker.
pub(super) fn seconds(duration: Duration) -> String {
    match duration.as_secs() {
        whole @ ..60 => format!("{whole}s"),
        _ => Rounded(duration).to_string(),
    }
}

fn seconds_left(duration: Duration) -> String {
    seconds(duration.saturating_add(Duration::from_millis(999)))
}
