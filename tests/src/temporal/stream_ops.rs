//! The ops of the Temporal tests of streams, costs and large runs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use opweave::{Context, Failure, Reader, Workflow, op};
use serde::{Deserialize, Serialize};

use super::ops::{Amount, Diary, numerals};

/// Text that does not compress, and is the same for the same seed.
pub(crate) fn noise(seed: usize, length: usize) -> String {
    let mut state = seed as u64;
    let mut text = String::with_capacity(length + 8);
    while text.len() < length {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bits = (state ^ state >> 29) & 0x3f3f_3f3f_3f3f_3f3f;
        text.push_str(str::from_utf8(&(bits + 0x3030_3030_3030_3030).to_le_bytes()).unwrap());
    }
    text.truncate(length);
    text
}

// Every option of streams at once.

#[op(stream, max_failed_items = 1)]
pub(crate) fn verse(#[params] amount: &Amount) -> impl Iterator<Item = Result<String, String>> {
    (0..amount.n).map(|line| match line {
        2 => Err("torn".to_owned()),
        _ => Ok(Vec::from_iter((0..line % 4).map(|word| format!("w{line}.{word}"))).join(" ")),
    })
}

#[op(deps = [verse], each = verse, flatten)]
pub(crate) fn syllable(verse: &str) -> Vec<String> {
    verse.split_whitespace().map(str::to_owned).collect()
}

/// Long enough to go into a pack.
#[op(deps = [syllable], each = syllable, max_failed_items = 1)]
pub(crate) async fn shouted(syllable: &str) -> Result<String> {
    ensure!(syllable != "w3.1", "hoarse");
    Ok(format!("{:<200}", syllable.to_uppercase()))
}

#[op(deps = [syllable, shouted], each = [syllable, shouted], flatten)]
pub(crate) fn echoed(syllable: &str, shouted: &str) -> Option<String> {
    (syllable != "w1.0").then(|| format!("{syllable}={}", shouted.trim()))
}

#[op(deps = [echoed], each = echoed, batch = 8, batch_wait = "10ms")]
pub(crate) async fn bracketed(echoed: &[&String]) -> Vec<String> {
    echoed.iter().map(|echo| format!("<{echo}>")).collect()
}

#[op(deps = [verse, bracketed], each = verse, gather = bracketed)]
pub(crate) fn stanza(verse: &str, bracketed: &[&String]) -> String {
    format!("{}:{}", verse.len(), String::from_iter(bracketed.iter().map(|it| it.as_str())))
}

#[op(deps = [stanza])]
pub(crate) async fn anthology(mut stanza: Reader<String>) -> Result<Vec<String>, Failure> {
    let mut all = Vec::new();
    while let Some(stanza) = stanza.next().await? {
        all.push(String::clone(&stanza));
    }
    Ok(all)
}

// The same over whole lists.

#[op(deps = [numerals], each = numerals, flatten)]
pub(crate) fn repeated(numerals: &usize) -> Vec<usize> {
    vec![*numerals; *numerals]
}

#[op(deps = [repeated], each = repeated, batch = 4, max_failed_items = 1)]
pub(crate) fn tenfold(repeated: &[&usize]) -> Result<Vec<usize>> {
    ensure!(!repeated.contains(&&1), "one is too few");
    Ok(repeated.iter().map(|number| *number * 10).collect())
}

#[op(deps = [numerals, tenfold], each = [numerals, tenfold])]
pub(crate) fn rejoined(numerals: &usize, tenfold: &usize) -> usize {
    numerals + tenfold
}

#[op(deps = [numerals, rejoined], each = numerals, gather = rejoined)]
pub(crate) fn regathered(numerals: &usize, rejoined: &[&usize]) -> String {
    format!("{numerals}{rejoined:?}")
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Original(usize);

#[op(deps = [numerals], each = numerals)]
pub(crate) fn original(numerals: &usize) -> Original {
    Original(*numerals)
}

#[op(deps = [original])]
pub(crate) fn originals_sum(original: Reader<Original>) -> Result<usize, Failure> {
    original.into_iter().map(|it| Ok(it?.0)).sum()
}

// Readers.

#[op(stream, window = 6)]
pub(crate) fn naturals(#[resource] diary: &Diary) -> impl Iterator<Item = usize> {
    (0..).inspect(|_| diary.write("natural"))
}

#[op(deps = [naturals])]
pub(crate) fn first_twenty(naturals: Reader<usize>) -> Result<usize, Failure> {
    naturals.into_iter().take(20).map(|number| Ok(*number?)).sum()
}

#[op(deps = [naturals], each = naturals)]
pub(crate) async fn below_nine(naturals: &usize) -> Result<usize> {
    ensure!(*naturals != 9, "nine");
    Ok(*naturals)
}

#[op(deps = [below_nine])]
pub(crate) async fn carefree(mut below_nine: Reader<usize>, #[resource] diary: &Diary) {
    loop {
        match below_nine.next().await {
            Ok(Some(_)) => {}
            Ok(None) => return diary.write("clean end"),
            Err(_) => return,
        }
    }
}

#[op(stream, window = 2)]
pub(crate) fn halves(#[params] amount: &Amount) -> impl Iterator<Item = usize> {
    (0..amount.n).map(|number| number / 2)
}

#[op(deps = [halves], stream, window = 2)]
pub(crate) fn distinct(halves: Reader<usize>) -> impl Iterator<Item = Result<usize, Failure>> {
    let mut seen = BTreeSet::new();
    let numbers = halves.into_iter().map(|number| Ok(*number?));
    numbers.filter(move |number| number.as_ref().map_or(true, |&number| seen.insert(number)))
}

#[op(deps = [distinct], each = distinct)]
pub(crate) fn distinct_doubled(distinct: &usize) -> usize {
    distinct * 2
}

/// Fails once before it has read anything.
#[op(deps = [halves], retries = 1, min_backoff = "1ms", pool = "door")]
pub(crate) fn slow_starter(halves: Reader<usize>, #[context] cx: &Context) -> Result<usize> {
    ensure!(cx.attempt() > 1, "not ready");
    Ok(halves.into_iter().count())
}

#[op(stream, window = 3)]
pub(crate) fn locker(#[resource] diary: &Diary) -> impl Iterator<Item = usize> {
    (0..).inspect(|locker| diary.write(format_args!("took {locker}")))
}

#[op(deps = [locker], each = locker)]
pub(crate) async fn rummage(locker: &usize) -> Result<()> {
    ensure!(*locker != 5, "jammed");
    Ok(())
}

#[op(deps = [locker, rummage], each = locker, always)]
pub(crate) async fn lock_up(locker: &usize, #[resource] diary: &Diary) {
    diary.write(format_args!("gave {locker}"));
}

#[op(stream)]
pub(crate) fn dripping(#[params] amount: &Amount) -> impl Iterator<Item = usize> {
    (0..12).inspect(|_| std::thread::sleep(Duration::from_millis(amount.n as u64)))
}

#[op(deps = [dripping])]
pub(crate) fn drips(dripping: Reader<usize>) -> Result<usize, Failure> {
    dripping.into_iter().map(|drip| drip.map(|_| 1)).sum()
}

// Inputs and children.

#[op]
pub(crate) fn guest_name() -> String;

#[op(deps = [guest_name])]
pub(crate) async fn welcomed(guest_name: &str, #[resource] diary: &Diary) -> String {
    diary.write("welcomed");
    format!("welcome, {guest_name}")
}

#[op(deps = [guest_name])]
pub(crate) async fn usher(guest_name: &str, #[context] cx: &Context) -> Result<String> {
    let child = Workflow::of::<welcomed>().provide::<guest_name>(guest_name.to_uppercase());
    Ok(cx.run("door", &child).await?.output::<welcomed>()?.clone())
}

#[op]
pub(crate) async fn spendthrift(#[context] cx: &Context) -> Result<()> {
    Ok(cx.run("spree", &Workflow::of::<rebuffed>()).await.map(drop)?)
}

// Costs.

#[op(deps = [numerals], each = numerals, pool = "till", concurrency = 1, cost(coins = numerals + 10))]
pub(crate) async fn bought(numerals: &usize, #[context] cx: &Context, #[resource] diary: &Diary) {
    diary.write(format_args!("bought {numerals}"));
    cx.spent("coins", 10);
}

/// The first item of the even key lasts until all odd ones are done.
#[op(deps = [numerals], each = numerals, pool = "till", key = numerals % 2)]
pub(crate) async fn keyed(numerals: &usize, #[resource] diary: &Diary) {
    diary.until("key 1", if *numerals == 0 { 3 } else { 0 }).await;
    diary.write(format_args!("key {}", numerals % 2));
}

#[op(pool = "till")]
pub(crate) async fn rebuffed(#[context] cx: &Context) -> Result<u32> {
    if cx.attempt() < 3 {
        cx.throttled(Some(Duration::from_millis(20)));
        bail!("too many");
    }
    Ok(cx.attempt())
}

// Large runs.

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cargo {
    pub(crate) items: usize,
    pub(crate) bytes: usize,
    /// Each process gives other items.
    pub(crate) is_fickle: bool,
}

#[op(stream)]
pub(crate) fn bale(
    #[params] cargo: &Cargo,
    #[resource] diary: &Diary,
) -> impl Iterator<Item = String> {
    diary.write(format_args!("source on {}", diary.name));
    let first = if cargo.is_fickle { std::process::id() as usize } else { 0 };
    let filler = noise(first, cargo.bytes);
    (0..cargo.items).map(move |item| format!("{item} {filler}"))
}

#[op(deps = [bale], each = bale, concurrency = 1024)]
pub(crate) async fn carded(bale: &str) -> String {
    format!("{bale}c")
}

#[op(deps = [carded], each = carded, concurrency = 1024)]
pub(crate) async fn spun(carded: &str) -> String {
    format!("{carded}s")
}

#[op(deps = [spun], each = spun, concurrency = 1024)]
pub(crate) async fn felted(spun: &str) -> String {
    format!("{spun}w")
}

/// Checks the order of what it reads, and gives the number of its bytes. Before the item of its param it
/// waits until the test says `go`.
#[op(deps = [felted])]
pub(crate) async fn roll(
    mut felted: Reader<String>,
    #[params] pause: &Amount,
    #[resource] diary: &Diary,
) -> Result<usize> {
    let (mut items, mut bytes) = (0, 0);
    while let Some(cloth) = felted.next().await? {
        ensure!(
            cloth.starts_with(&format!("{items} ")) && cloth.ends_with("csw"),
            "item {items} is wrong"
        );
        (items, bytes) = (items + 1, bytes + cloth.len());
        if items == pause.n {
            diary.write(format_args!("paused on {}", diary.name));
            diary.until("go", 1).await;
        }
    }
    diary.write(format_args!("read {items} items, {bytes} bytes"));
    Ok(bytes)
}

#[op(deps = [carded])]
pub(crate) fn carded_count(carded: Reader<String>) -> usize {
    carded.into_iter().count()
}

#[op(deps = [numerals], each = numerals, concurrency = 1024)]
pub(crate) async fn noisy(numerals: &usize, #[params] bytes: &Amount) -> String {
    format!("{numerals} {}", noise(0, bytes.n))
}

#[op(deps = [noisy])]
pub(crate) fn noisy_total(noisy: &[String]) -> usize {
    noisy.iter().map(String::len).sum()
}

#[op]
pub(crate) fn din(#[params] bytes: &Amount) -> String {
    noise(1, bytes.n)
}

#[op]
pub(crate) async fn vigil() {
    std::future::pending::<()>().await;
}

#[op(deps = [vigil], always)]
pub(crate) async fn swept(#[resource] diary: &Diary) {
    diary.write("swept");
}

/// Waits until the test says `go`.
#[op(deps = [din])]
pub(crate) async fn din_heard(din: &str, #[resource] diary: &Diary) -> usize {
    diary.write("din made");
    diary.until("go", 1).await;
    din.len()
}

/// Returns when the test says `store is down`.
#[op]
pub(crate) fn freight(#[params] amount: &Amount, #[resource] diary: &Diary) -> String {
    diary.write("freight made");
    while diary.lines("store is down").is_empty() {
        std::thread::sleep(super::ops::POLL);
    }
    noise(2, 1000).repeat(amount.n / 1000)
}

#[op(deps = [freight])]
pub(crate) fn freight_checked(freight: &str, #[resource] diary: &Diary) {
    let part = noise(2, 1000);
    let whole = freight.as_bytes().chunks(1000).filter(|it| *it == part.as_bytes()).count();
    diary.write(format_args!("arrived {whole}"));
}

// Secrets.

#[op(store = false)]
#[expect(clippy::ptr_arg, reason = "params are taken by their own type")]
pub(crate) fn password(#[params] stem: &String) -> Vec<String> {
    [1, 20, 5_000].map(|times| stem.repeat(times)).into()
}

#[op(deps = [password], each = password)]
pub(crate) fn password_copy(password: &str) -> String {
    password.to_owned()
}
