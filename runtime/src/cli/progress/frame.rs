//! A board as text: one frame of the live display, or reminders for plain lines.

use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};

use super::board::{Activity, Board, line, one_line, timestamp};
use crate::model::duration::Rounded;
use crate::model::usage::Load;

const MAX_ROWS: usize = 12;
const MAX_USAGE_ROWS: usize = 4;
const MAX_NAME_WIDTH: usize = 28;
/// How often plain lines say how far each fan-out has come, and what else is going on.
const FAN_OUT_REMINDER: Duration = Duration::from_secs(10);
const RUN_REMINDER: Duration = Duration::from_secs(60);

/// The room that a frame has, in characters.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

/// Lines that fit `size`: one per active node, fan-outs first, and one for the whole run.
pub(super) fn frame(board: &Board, now: Duration, size: Size) -> Vec<String> {
    let usage = &board.usage[..board.usage.len().min(MAX_USAGE_ROWS)];
    let room = size.rows.saturating_sub(4 + usage.len()).min(MAX_ROWS);
    // The run waits for the board, so only the first few of a huge number are considered.
    let mut shown: Vec<&Activity> = board.active.values().take(1000).collect();
    shown.sort_by_key(|activity| activity.items.is_none());
    shown.truncate(room);
    let names: Vec<String> = shown.iter().map(|activity| one_line(&activity.name)).collect();
    let width = names.iter().map(|name| measure_text_width(name)).max().unwrap_or(0);
    let width = width.min(MAX_NAME_WIDTH);

    let mut lines = Vec::new();
    for (activity, name) in shown.iter().zip(&names) {
        let name = truncate_str(name, width, "..");
        let name = style(pad_str(&name, width, Alignment::Left, None)).bold().for_stderr();
        let status = match activity.load() {
            // Where there is not room for both, the numbers say more than the bar.
            Some(load) if load.may_grow || size.columns < width + 72 => counts(activity, load, now),
            Some(load) => {
                let cells = size.columns.saturating_sub(width + 80).clamp(8, 30);
                format!("{} {}", bar(load, cells), counts(activity, load, now))
            }
            None => status(activity, now),
        };
        // In front, where a narrow terminal does not cut it off.
        let mark = style(if activity.holds_up() { '>' } else { ' ' }).yellow().for_stderr();
        lines.push(format!("{mark} {name}  {status}"));
    }
    if board.active.len() > shown.len() {
        lines.push(format!("  and {} more", board.active.len() - shown.len()));
    }
    lines.extend(usage.iter().map(|line| format!("  {line}")));
    lines.push(summary(board, now));
    lines.drain(..lines.len().saturating_sub(size.rows.saturating_sub(1)));
    // A line that wraps would make the frame taller than the room that was made for it.
    let fit = |line: &String| truncate_str(line, size.columns.saturating_sub(1), "").into_owned();
    lines.iter().map(fit).collect()
}

/// Says where a run stands when there is no live display. CI systems end a job that is silent.
#[derive(Default)]
pub(super) struct Reminders {
    of_fan_outs: Duration,
    of_the_run: Duration,
}

impl Reminders {
    /// The lines that are due at `now`.
    pub(super) fn due(&mut self, board: &Board, now: Duration) -> Vec<String> {
        let is_due = |last: &mut Duration, period| {
            let is_due = now >= *last + period;
            *last = if is_due { now } else { *last };
            is_due
        };
        let mut lines = Vec::new();
        if is_due(&mut self.of_fan_outs, FAN_OUT_REMINDER) {
            lines.extend(board.active.values().filter_map(|activity| {
                Some(line(now, &activity.name, counts(activity, activity.load()?, now)))
            }));
            let news = slowest(board).into_iter().chain(board.usage.iter().cloned());
            lines.extend(news.map(|news| format!("{} {news}", timestamp(now))));
        }
        if is_due(&mut self.of_the_run, RUN_REMINDER) {
            let single = board.active.values().filter(|activity| activity.items.is_none());
            let shown = single.take(MAX_ROWS);
            lines.extend(shown.map(|activity| line(now, &activity.name, status(activity, now))));
            if lines.is_empty() {
                lines.push(format!("{} {}", timestamp(now), node_counts(board)));
            }
        }
        lines
    }
}

fn summary(board: &Board, now: Duration) -> String {
    const SPINNER: [char; 4] = ['|', '/', '-', '\\'];
    let spinner = style(SPINNER[(now.as_millis() / 200 % 4) as usize]).cyan().for_stderr();
    let slowest = slowest(board).map(|slowest| format!(", {slowest}")).unwrap_or_default();
    format!("{spinner} {}, {}{slowest}", node_counts(board), seconds(now))
}

/// `held up by answer`
fn slowest(board: &Board) -> Option<String> {
    let slowest = board.active.values().take(1000).filter(|activity| activity.holds_up());
    let names = Vec::from_iter(slowest.map(|activity| one_line(&activity.name)));
    (!names.is_empty()).then(|| format!("held up by {}", names.join(" and ")))
}

fn node_counts(board: &Board) -> String {
    let mut text = format!("{}/{} nodes done", board.settled, board.total);
    if board.failed > 0 {
        text += &format!(", {}", style(format!("{} failed", board.failed)).red().for_stderr());
    }
    if board.queued > 0 {
        text += &format!(", {} waiting for a slot", board.queued);
    }
    text
}

fn status(activity: &Activity, now: Duration) -> String {
    let elapsed = seconds(now.saturating_sub(activity.started_at.unwrap_or(now)));
    match activity.retry_at {
        Some(at) => {
            let (next, wait) = (activity.attempt.saturating_add(1), at.saturating_sub(now));
            let text = format!("attempt {next} in {}", seconds_left(wait));
            style(text).yellow().for_stderr().to_string()
        }
        None if let Some(child) = &activity.in_child => format!("running {elapsed}, in {child}"),
        None if activity.attempt > 1 => format!("running {elapsed}, attempt {}", activity.attempt),
        None if activity.unread() > 0 => {
            format!("running {elapsed}, {} waiting", activity.unread())
        }
        None => format!("running {elapsed}"),
    }
}

fn bar(Load { counts: items, .. }: Load, cells: usize) -> String {
    let full = items.finished().saturating_mul(cells).checked_div(items.total).unwrap_or(cells);
    let (full, empty) = ("█".repeat(full), "░".repeat(cells - full));
    format!("{}{}", style(full).cyan().for_stderr(), style(empty).dim().for_stderr())
}

/// `120/400, 8 running, 272 waiting, 2 failed, 12.5/s, 23s left, 7 retries`
fn counts(activity: &Activity, load: Load, now: Duration) -> String {
    let Load { counts: items, running, waiting, may_grow, .. } = load;
    let mut parts = vec![match may_grow {
        true => format!("{} done", items.finished()),
        false => format!("{}/{}", items.finished(), items.total),
    }];
    parts.extend((running > 0).then(|| format!("{running} running")));
    parts.extend((waiting > 0).then(|| format!("{waiting} waiting")));
    if items.failed > 0 {
        parts.push(style(format!("{} failed", items.failed)).red().for_stderr().to_string());
    }
    // Reused items took no time, and would make the rest look quick.
    let worked = items.finished().saturating_sub(items.reused + items.carried);
    let elapsed = now.saturating_sub(activity.started_at.unwrap_or(now)).as_secs_f64();
    if worked > 0 && elapsed > 0.0 {
        let rate = worked as f64 / elapsed;
        parts.push(match rate {
            100.0.. => format!("{rate:.0}/s"),
            1.0.. => format!("{rate:.1}/s"),
            _ => format!("{:.1}/min", rate * 60.0),
        });
        let left = Duration::try_from_secs_f64((items.total - items.finished()) as f64 / rate);
        parts.extend(
            left.ok().filter(|_| !may_grow).map(|left| format!("{} left", seconds_left(left))),
        );
    }
    parts.extend(activity.in_child.iter().map(|child| format!("in {child}")));
    if activity.retries > 0 {
        let noun = if activity.retries == 1 { "retry" } else { "retries" };
        parts.push(style(format!("{} {noun}", activity.retries)).yellow().for_stderr().to_string());
    }
    parts.join(", ")
}

/// Whole seconds, so that the display does not flicker.
fn seconds(duration: Duration) -> String {
    match duration.as_secs() {
        whole @ ..60 => format!("{whole}s"),
        _ => Rounded(duration).to_string(),
    }
}

fn seconds_left(duration: Duration) -> String {
    seconds(duration.saturating_add(Duration::from_millis(999)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::board::Detail;
    use super::*;
    use crate::model::event::{Attempt, Event, EventKind, Wait};
    use crate::model::failure::Failure;
    use crate::model::name::{Names, NodeId, NodeIndex};
    use crate::model::record::ItemCounts;
    use crate::observe::Standing;

    /// At 10 s: `ask` has 20 reused items and 20 of its own behind it, and `fetch` backs off.
    fn board() -> (Board, Vec<String>) {
        let mut names = Names::default();
        for name in ["fetch", "ask", "save"] {
            names.push(name);
        }
        let names = Arc::new(names);
        let [fetch, ask, save] = [0, 1, 2].map(|at| NodeId::new(&names, NodeIndex(at)));
        let items = ItemCounts { total: 100, succeeded: 20, reused: 20, ..ItemCounts::default() };
        let mut events = vec![
            EventKind::NodeReady { node: save },
            EventKind::FannedOut { node: ask.clone(), items },
        ];
        let mut attempt = |node: &NodeId, item, fails: bool, retry_in| {
            let attempt = Attempt { node: node.clone(), item, number: 1 };
            let (zero, failure) = (Duration::ZERO, fails.then(|| Failure::new("busy\nvery")));
            let waited_for = Wait::Worker;
            events.push(EventKind::AttemptStarted {
                attempt: attempt.clone(),
                queued: zero,
                waited_for,
                items: item.iter().len(),
            });
            events.push(EventKind::AttemptEnded { attempt, elapsed: zero, failure, retry_in });
        };
        attempt(&fetch, None, true, Some(Duration::from_secs(14)));
        (20..40).for_each(|item| attempt(&ask, Some(item), item >= 32, None));
        let mut board = Board::new(3, Detail::Failures);
        let lines = events.into_iter().map(|kind| Event { at: Duration::ZERO, kind });
        let lines = plain(lines.filter_map(|event| board.apply(&event)).collect());
        (board, lines)
    }

    fn plain(lines: Vec<String>) -> Vec<String> {
        lines.iter().map(|line| console::strip_ansi_codes(line).into_owned()).collect()
    }

    #[test]
    fn a_frame_shows_rate_time_left_and_retries() {
        let lines = frame(&board().0, Duration::from_secs(10), Size { rows: 24, columns: 95 });
        assert_eq!(
            plain(lines),
            [
                "  ask    ████░░░░░░ 40/100, 60 waiting, 8 failed, 2.0/s, 30s left",
                "  fetch  attempt 2 in 4s",
                "- 0/3 nodes done, 1 waiting for a slot, 10s",
            ]
        );
    }

    #[test]
    fn a_frame_shows_the_stage_that_holds_its_stream_up_and_what_was_spent() {
        let mut board = board().0;
        let counts = ItemCounts { total: 900, succeeded: 48, failed: 2, ..ItemCounts::default() };
        let load = Load { counts, running: 8, waiting: 842, may_grow: true, holds_up: true };
        let mut standing = Standing { loads: [(NodeIndex(1), load)].into(), ..Standing::default() };
        standing.usage.spent.add(&"usd".into(), 0.1 + 0.2);
        board.update(standing);
        assert_eq!(
            plain(frame(&board, Duration::from_secs(10), Size { rows: 24, columns: 80 })),
            [
                "> ask    50 done, 8 running, 842 waiting, 2 failed, 5.0/s",
                "  fetch  attempt 2 in 4s",
                "  spent: 0.3 usd",
                "- 0/3 nodes done, 1 waiting for a slot, 10s, held up by ask",
            ]
        );
    }

    #[test]
    fn plain_lines_are_never_silent_for_more_than_a_minute() {
        let said = |board: &Board| {
            let mut reminders = Reminders::default();
            plain(
                (0..=125).flat_map(|now| reminders.due(board, Duration::from_secs(now))).collect(),
            )
        };
        let mut board = board().0;
        assert_eq!(said(&board).iter().filter(|line| line.contains("ask 40/100")).count(), 12);
        board.active.retain(|_, activity| activity.items.is_none());
        board.active.values_mut().for_each(|fetch| fetch.retry_at = None);
        assert_eq!(
            said(&board),
            ["[ 60.000s] fetch running 1m 00s", "[120.000s] fetch running 2m 00s"]
        );
        board.active.clear();
        assert_eq!(said(&board)[0], "[ 60.000s] 0/3 nodes done, 1 waiting for a slot");
    }

    #[test]
    fn a_frame_fits_any_terminal() {
        let board = board().0;
        for (rows, columns) in (1..8).flat_map(|rows| (1..80).map(move |columns| (rows, columns))) {
            let lines = frame(&board, Duration::from_secs(10), Size { rows, columns });
            assert!(lines.len() < rows, "{rows} rows: {lines:?}");
            assert!(lines.iter().all(|line| measure_text_width(line) < columns), "{lines:?}");
        }
    }

    #[test]
    fn failing_items_do_not_flood_the_log() {
        let lines = board().1;
        assert_eq!(lines[0], "[  0.000s] fetch attempt 1 failed, retry in 14s: busy");
        assert_eq!(lines[1], "[  0.000s] ask item 32, attempt 1 failed: busy");
        assert_eq!(
            lines[6..],
            ["[  0.000s] ask has more failing attempts, which are only counted"]
        );
    }
}
