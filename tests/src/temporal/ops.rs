//! The ops of the Temporal tests. They may run in other processes, so they report through files.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use opweave::{Context, Failure, Items, op};
use serde::{Deserialize, Serialize};

pub(crate) const POLL: Duration = Duration::from_millis(10);

/// A file of lines that a test and its workers share.
#[derive(Clone)]
pub(crate) struct Diary {
    pub(crate) folder: PathBuf,
    /// Who writes: a worker's name, or nothing.
    pub(crate) name: String,
}

impl Diary {
    pub(crate) fn write(&self, line: impl std::fmt::Display) {
        let file = OpenOptions::new().create(true).append(true).open(self.folder.join("diary"));
        file.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The lines that begin with `prefix`.
    pub(crate) fn lines(&self, prefix: &str) -> Vec<String> {
        let text = fs::read_to_string(self.folder.join("diary")).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        whole.filter(|line| line.starts_with(prefix)).map(str::to_owned).collect()
    }

    /// Waits until `count` lines begin with `prefix`.
    pub(crate) async fn until(&self, prefix: &str, count: usize) -> Vec<String> {
        loop {
            match self.lines(prefix) {
                lines if lines.len() >= count => return lines,
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }
}

/// Writes its line when the op that holds it ends or is dropped.
pub(super) struct OnDrop<'a>(pub(super) &'a Diary, pub(super) &'static str);

impl Drop for OnDrop<'_> {
    fn drop(&mut self) {
        self.0.write(self.1);
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Amount {
    pub(crate) n: usize,
}

// Values.

#[op]
pub(crate) async fn numerals(#[params] amount: &Amount) -> Vec<usize> {
    (0..amount.n).collect()
}

#[op(deps = [numerals], each = numerals)]
pub(crate) fn squared(numerals: &usize, #[context] cx: &Context) -> usize {
    assert_eq!(cx.item(), Some(*numerals));
    numerals * numerals
}

#[op(deps = [squared], each = squared)]
pub(crate) async fn spelled(squared: &usize) -> String {
    squared.to_string()
}

#[op(deps = [numerals, spelled])]
pub(crate) async fn recited(numerals: Arc<Vec<usize>>, spelled: Vec<String>) -> String {
    format!("{}: {}", numerals.len(), spelled.join(" "))
}

#[op]
pub(crate) fn bulk(#[params] amount: &Amount) -> String {
    "0123456789".repeat(amount.n / 10)
}

#[op(deps = [bulk])]
pub(crate) fn bulk_sum(bulk: &str) -> u64 {
    bulk.bytes().map(|digit| u64::from(digit - b'0')).sum()
}

#[op(deps = [bulk])]
pub(crate) fn bulk_copy(bulk: String) -> String {
    bulk
}

#[op(deps = [bulk, bulk_copy])]
pub(crate) fn bulk_twice(bulk: &str, bulk_copy: &str) -> bool {
    bulk == bulk_copy
}

#[op(deps = [numerals], each = numerals)]
pub(crate) async fn padded(numerals: &usize) -> String {
    format!("{numerals:>20000}")
}

// Concurrency.

#[op]
pub(crate) async fn hare(#[resource] diary: &Diary) {
    diary.write("hare");
}

#[op(deps = [hare])]
pub(crate) async fn after_hare(#[resource] diary: &Diary) {
    diary.write("after hare");
}

#[op]
pub(crate) async fn tortoise(#[resource] diary: &Diary) {
    diary.until("after hare", 1).await;
}

/// The first item ends last.
#[op(deps = [numerals], each = numerals, concurrency = 2)]
pub(crate) async fn overtaken(numerals: &usize, #[resource] diary: &Diary) -> usize {
    diary.until("overtook", if *numerals == 0 { 4 } else { 0 }).await;
    diary.write("overtook");
    *numerals
}

/// Items go through the door in pairs.
#[op(deps = [numerals], each = numerals, pool = "door", concurrency = 9)]
pub(crate) async fn in_pairs(numerals: &usize, #[resource] diary: &Diary) {
    diary.write("door in");
    diary.until("door in", numerals / 2 * 2 + 2).await;
    diary.write("door out");
}

/// Holds its slot until the test says `go`.
#[op(deps = [numerals], each = numerals)]
pub(crate) async fn held(numerals: &usize, #[resource] diary: &Diary) -> usize {
    diary.write(format_args!("held {}", diary.name));
    diary.until("go", 1).await;
    *numerals
}

#[op(deps = [held])]
pub(crate) async fn held_sum(held: &[usize], #[resource] diary: &Diary) -> usize {
    diary.write("summed");
    held.iter().sum()
}

#[op(deps = [numerals], each = numerals, timeout = "2s")]
pub(crate) async fn napping(#[params] amount: &Amount) {
    tokio::time::sleep(Duration::from_millis(amount.n as u64)).await;
}

// Failures.

#[op]
pub(crate) async fn sour() -> Result<u8> {
    Err(std::io::Error::other("disk on fire")).context("cannot load")
}

#[op(deps = [sour])]
pub(crate) async fn after_sour(sour: &u8) -> u8 {
    *sour
}

#[op(deps = [after_sour])]
pub(crate) async fn long_after_sour() {}

#[op(retries = 2, min_backoff = "1ms")]
pub(crate) fn explosive() -> u8 {
    std::panic::resume_unwind(Box::new("boom"))
}

#[op(deps = [after_sour, explosive])]
pub(crate) async fn coroner(
    after_sour: Result<&u8, &Failure>,
    explosive: Result<&u8, &Failure>,
) -> Vec<String> {
    [after_sour, explosive].map(Result::unwrap_err).map(|f| format!("{}: {f:#}", f.kind())).into()
}

#[op(retries = 5, min_backoff = "1ms", retry_if = |error: &anyhow::Error| error.to_string() == "busy")]
pub(crate) async fn fickle(#[context] cx: &Context, #[resource] diary: &Diary) -> Result<()> {
    diary.write(format_args!("key {}", cx.idempotency_key()));
    bail!(if cx.attempt() < 3 { "busy" } else { "gone" })
}

#[op(retries = 2, min_backoff = "1ms")]
pub(crate) async fn steady(#[context] cx: &Context) -> u32 {
    cx.attempt()
}

#[op(retries = 1, min_backoff = "1h")]
pub(crate) async fn sulking() -> Result<()> {
    bail!("not now")
}

#[op(deps = [numerals], each = numerals, max_failed_items = 2)]
pub(crate) async fn picky(numerals: &usize) -> Result<usize> {
    ensure!(numerals % 3 != 1, "{numerals} is bad");
    Ok(*numerals)
}

#[op(deps = [picky], each = picky)]
pub(crate) async fn after_picky(picky: &usize) -> usize {
    picky * 10
}

#[op(deps = [after_picky])]
pub(crate) async fn picked(after_picky: &Items<usize>) -> Vec<String> {
    after_picky.iter().map(|item| item.map_or_else(Failure::to_string, usize::to_string)).collect()
}

#[op(deps = [numerals], each = numerals, concurrency = 1)]
pub(crate) async fn trips_once(numerals: &usize, #[resource] diary: &Diary) -> Result<usize> {
    diary.write(format_args!("item {numerals}"));
    ensure!(diary.lines("item 2") != ["item 2"] || *numerals != 2, "tripped");
    Ok(*numerals)
}

#[op(deps = [numerals], each = numerals, concurrency = 1, retries = 1, min_backoff = "1h", retry_if = |item: &String| item == "0")]
pub(crate) async fn hopeless_second(numerals: &usize) -> Result<(), String> {
    Err(numerals.to_string())
}

// Branches and cleanup.

#[op]
pub(crate) async fn heads(#[params] amount: &Amount) -> bool {
    amount.n == 1
}

#[op(when = heads)]
pub(crate) async fn on_heads() -> String {
    "heads".into()
}

#[op(deps = [on_heads])]
pub(crate) async fn after_heads() {}

#[op(unless = heads)]
pub(crate) async fn on_tails() -> String {
    "tails".into()
}

#[op(deps = [on_heads, on_tails])]
pub(crate) async fn tossed(on_heads: Option<&str>, on_tails: Option<&str>) -> String {
    format!("{on_heads:?} {on_tails:?}")
}

#[op]
pub(crate) async fn mint() {}

#[op(deps = [mint], when = heads)]
pub(crate) async fn stake() {}

#[op(deps = [stake])]
pub(crate) async fn settle_up(stake: Option<&()>, #[resource] diary: &Diary) {
    diary.write(format!("settled {stake:?}"));
}

#[op]
pub(crate) async fn rent(#[resource] diary: &Diary) -> String {
    diary.write("lease taken");
    "room".into()
}

#[op(deps = [rent])]
pub(crate) async fn furnish(rent: &str, #[resource] diary: &Diary) -> String {
    diary.write("lease furnished");
    format!("a desk in the {rent}")
}

#[op(deps = [rent, furnish])]
pub(crate) async fn write_at_desk() {}

/// Fails if its param says so, and else never ends.
#[op(deps = [rent])]
pub(crate) async fn occupy(#[params] amount: &Amount, #[resource] diary: &Diary) -> Result<()> {
    let _end = OnDrop(diary, "lease idle");
    diary.write("lease used");
    ensure!(amount.n == 0, "evicted");
    std::future::pending().await
}

#[op(deps = [rent, occupy], always)]
pub(crate) async fn vacate(rent: &str, #[resource] diary: &Diary) {
    diary.write(format_args!("lease of {rent} ended"));
}

#[op(deps = [hare])]
pub(crate) async fn spoiler(#[resource] diary: &Diary) -> Result<()> {
    diary.until("lease used", 1).await;
    bail!("spoilt")
}

// Timeouts.

#[op(timeout = "200ms", retries = 1, min_backoff = "1ms")]
pub(crate) async fn dawdler(#[resource] diary: &Diary) {
    let _end = OnDrop(diary, "dawdler dropped");
    std::future::pending::<()>().await;
}

#[op]
pub(crate) async fn unending() {
    std::future::pending::<()>().await;
}

#[op(timeout = "300ms", retries = 1, min_backoff = "1ms")]
pub(crate) fn stubborn(#[context] cx: &Context, #[resource] diary: &Diary) -> u32 {
    diary.write("stubborn began");
    while cx.attempt() == 1 && !cx.is_cancelled() {
        std::thread::sleep(POLL);
    }
    if cx.attempt() == 1 {
        std::thread::sleep(Duration::from_millis(300));
    }
    diary.write("stubborn ended");
    cx.attempt()
}

#[op(timeout = "100ms", retries = 3, min_backoff = "1ms")]
pub(crate) fn deaf() {
    loop {
        std::thread::park();
    }
}

// What is special about Temporal.

#[op]
pub(crate) async fn gossip(#[context] cx: &Context) {
    cx.set("rumour", 1);
}

#[derive(Default)]
pub(crate) struct Opaque;

#[op]
pub(crate) async fn opaque_output() -> Opaque {
    Opaque
}

#[op]
pub(crate) async fn opaque_params(#[params] _params: &Opaque) {}

/// The test binary and the program that it starts differ in these two.
#[cfg(test)]
#[op]
pub(crate) async fn drifted() -> String {
    "new".into()
}

#[cfg(not(test))]
#[op]
pub(crate) async fn drifted() -> String {
    "old".into()
}

#[cfg_attr(test, op(version = "2"))]
#[cfg_attr(not(test), op(version = "1"))]
pub(crate) async fn bumped() {}
