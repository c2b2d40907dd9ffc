//! A board as text: one frame of the live display, or reminders for plain lines.

use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str, style, truncate_str};

use super::board::{Activity, Board, MAX_CONSIDERED, line, one_line, timestamp};
use super::rows::{Counts, HEADS, seconds, status};

const MAX_ROWS: usize = 16;
const MAX_REMINDERS: usize = 12;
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

/// One line of a frame: an active node, or a node of its children.
struct Row<'a> {
    activity: &'a Activity,
    name: String,
    is_child: bool,
    counts: Option<Counts>,
}

/// The row of a node, and those of its children.
fn rows_of(activity: &Activity, now: Duration) -> impl Iterator<Item = Row<'_>> {
    let counts = activity.load().map(|load| Counts::of(activity, load, now));
    let own = Row { activity, name: one_line(&activity.name), is_child: false, counts };
    let children = activity.children.shown().map(move |node| Row {
        activity,
        name: format!("  {}", one_line(&node.name)),
        is_child: true,
        counts: Some(Counts::of_child(activity, node)),
    });
    [own].into_iter().chain(children)
}

/// Lines that fit `size`: a table of the streams' stages, the fan-outs, the other active nodes, what
/// was spent, and a line on the whole run.
pub(super) fn frame(board: &Board, now: Duration, size: Size) -> Vec<String> {
    let usage = &board.usage[..board.usage.len().min(MAX_USAGE_ROWS)];
    let mut active: Vec<&Activity> = board.active.values().take(MAX_CONSIDERED).collect();
    active.sort_by_key(|it| (!it.streams, !it.streams && it.items.is_none(), it.depth));
    let has_table = active.first().is_some_and(|first| first.streams);
    let room = size.rows.saturating_sub(4 + usage.len() + usize::from(has_table)).min(MAX_ROWS);
    // Children get the rows that the nodes leave.
    let mut spare = room.saturating_sub(active.len());
    let rows = active.iter().take(room).flat_map(|activity| rows_of(activity, now));
    let rows = Vec::from_iter(rows.filter(|row| {
        let fits = !row.is_child || spare > 0;
        spare = spare.saturating_sub(usize::from(row.is_child));
        fits
    }));
    let width = rows.iter().map(|row| measure_text_width(&row.name)).max().unwrap_or(0);
    let width = width.min(MAX_NAME_WIDTH);
    let stages = rows.iter().filter(|row| row.activity.streams);
    let widths = column_widths(stages.filter_map(|row| row.counts.as_ref()));

    let mut lines = Vec::new();
    if has_table && !rows.is_empty() {
        let heads = format!("  {:width$}  {}", "", columns(HEADS, widths));
        lines.push(style(heads).dim().for_stderr().to_string());
    }
    for Row { activity, name, is_child, counts } in &rows {
        let name = truncate_str(name, width, "..");
        let name = style(pad_str(&name, width, Alignment::Left, None)).for_stderr();
        let name = if *is_child { name } else { name.bold() };
        let status = match counts {
            Some(counts) if activity.streams => {
                let remarks = Vec::from_iter(counts.remarks()).join(", ");
                format!("{}  {remarks}", columns(counts.cells(), widths))
            }
            // Where there is not room for both, the numbers say more than the bar.
            Some(counts) if *is_child || size.columns < width + 72 => counts.words(),
            Some(counts) => {
                let cells = size.columns.saturating_sub(width + 80).clamp(8, 30);
                format!("{} {}", counts.bar(cells), counts.words())
            }
            None => status(activity, now),
        };
        // In front, where a narrow terminal does not cut it off.
        let mark = if activity.holds_up() && !is_child { '>' } else { ' ' };
        let line = format!("{} {name}  {status}", style(mark).yellow().for_stderr());
        lines.push(line.trim_end().to_owned());
    }
    if board.active.len() > room {
        lines.push(format!("  and {} more", board.active.len() - room));
    }
    lines.extend(usage.iter().map(|line| format!("  {line}")));
    lines.push(summary(board, now));
    lines.drain(..lines.len().saturating_sub(size.rows.saturating_sub(1)));
    // A line that wraps would make the frame taller than the room that was made for it.
    let fit = |line: &String| truncate_str(line, size.columns.saturating_sub(1), "").into_owned();
    lines.iter().map(fit).collect()
}

/// Wide enough for most figures from the start, so that the columns seldom move.
fn column_widths<'a>(rows: impl Iterator<Item = &'a Counts>) -> [usize; 5] {
    rows.map(Counts::cells).fold([6, 7, 7, 6, 8], |widths, cells| {
        std::array::from_fn(|at| widths[at].max(measure_text_width(&cells[at])))
    })
}

fn columns(cells: [impl AsRef<str>; 5], widths: [usize; 5]) -> String {
    let cells = cells.iter().zip(widths);
    let cells = cells.map(|(cell, width)| pad_str(cell.as_ref(), width, Alignment::Right, None));
    Vec::from_iter(cells).join("  ")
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
            let mut busy = Vec::from_iter(board.active.values().filter(|it| it.load().is_some()));
            busy.sort_by_key(|activity| activity.depth);
            for row in busy.into_iter().flat_map(|activity| rows_of(activity, now)) {
                lines.extend(row.counts.map(|counts| line(now, &row.name, counts.words())));
            }
            let news = slowest(board).into_iter().chain(board.usage.iter().cloned());
            lines.extend(news.map(|news| format!("{} {news}", timestamp(now))));
        }
        if is_due(&mut self.of_the_run, RUN_REMINDER) {
            let single = board.active.values().filter(|activity| activity.load().is_none());
            let shown = single.take(MAX_REMINDERS);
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
    let slowest = board.active.values().take(MAX_CONSIDERED).filter(|activity| activity.holds_up());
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::board::Detail;
    use super::*;
    use crate::model::event::{Attempt, Event, EventKind, Wait};
    use crate::model::failure::Failure;
    use crate::model::name::{Names, NodeId, NodeIndex};
    use crate::model::record::ItemCounts;
    use crate::model::usage::Load;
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
        let mut board = Board::new(vec![0; 3], Detail::Failures);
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
        standing.usage.spent.add(&"tokens".into(), 0.0);
        board.update(Duration::from_secs(10), standing);
        assert_eq!(
            plain(frame(&board, Duration::from_secs(10), Size { rows: 24, columns: 80 })),
            [
                "           done  running  waiting  failed      rate",
                "> ask        50        8      842       2     5.0/s",
                "  fetch  attempt 2 in 4s",
                "  spent: 0.3 usd",
                "- 0/3 nodes done, 1 waiting for a slot, 10s, held up by ask",
            ]
        );
    }

    #[test]
    fn children_are_under_their_parent_where_there_is_room() {
        let mut board = board().0;
        let [fetch, ask] = [0, 1].map(|at| board.active[&NodeIndex(at)].name.clone());
        let attempt = |node: &NodeId| Attempt { node: node.clone(), item: None, number: 1 };
        let (zero, waited_for) = (Duration::ZERO, Wait::Worker);
        let started = EventKind::AttemptStarted {
            attempt: attempt(&ask),
            queued: zero,
            waited_for,
            items: 0,
        };
        let (failure, retry_in) = (None, None);
        let ended =
            EventKind::AttemptEnded { attempt: attempt(&ask), elapsed: zero, failure, retry_in };
        for (key, kind) in [("round 1", &started), ("round 1", &ended), ("round\n2", &started)] {
            let (parent, key, kind) = (attempt(&fetch), key.into(), Box::new(kind.clone()));
            board.apply(&Event { at: zero, kind: EventKind::InChild { parent, key, kind } });
        }
        let lines = |rows| plain(frame(&board, zero, Size { rows, columns: 80 }));
        assert_eq!(lines(24)[2], "    ask  1 done, 1 running, in round 2");
        assert_eq!(lines(6)[1..2], lines(24)[1..2]);
        assert_eq!(lines(6).len(), 3);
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
