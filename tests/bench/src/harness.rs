//! Interleaved timing, and the table.

use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// What every benchmark runs on: two worker threads, whatever the machine has.
pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("a runtime")
}

/// How long `work` takes, with the drop of all that it made.
pub fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

/// The median time of each contestant in seconds, over `rounds` in which they take turns, after one
/// round to warm up. A contestant checks its own result, and returns the time that counts.
pub fn medians<const N: usize>(
    rounds: usize,
    contestants: [&mut dyn FnMut() -> Duration; N],
) -> [f64; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for turn in 0..N {
            let at = (round + turn) % N;
            let took = contestants[at]();
            times[at].extend((round > 0).then_some(took));
        }
    }
    times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64()
    })
}

/// What a ratio should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

pub fn heading(title: &str) {
    println!("\n### {title}\n\n| Measure | Ratio | Target | From |\n|---|--:|---|---|");
}

/// Prints `over / under`. `unit` follows both in the last column.
pub fn ratio(measure: &str, over: f64, under: f64, unit: &str, target: Target) {
    let ratio = over / under;
    let verdict = |met| if met { "met" } else { "**missed**" };
    let target = match target {
        Target::AtLeast(least) => format!("≥ {least}: {}", verdict(ratio >= least)),
        Target::AtMost(most) => format!("≤ {most}: {}", verdict(ratio <= most)),
        Target::None => String::new(),
    };
    let shown = |amount: f64| {
        format!("{amount:.*}", if amount < 100.0 { 1 + usize::from(amount < 10.0) } else { 0 })
    };
    println!("| {measure} | {ratio:.2} | {target} | {} / {} {unit} |", shown(over), shown(under));
}

pub const TOKIO: &str = "tokio by hand";
pub const SERIAL: &str = "a serial loop";

/// Prints the times of tokio by hand, operese-dagx, dagx, dagrs and a serial loop over opweave's.
pub fn against_others(
    shape: &str,
    own: f64,
    others: [f64; 5],
    unit: &str,
    target: fn(&str) -> Target,
) {
    for (other, time) in [TOKIO, "operese-dagx", "dagx", "dagrs", SERIAL].into_iter().zip(others) {
        ratio(&format!("{shape}: {other} / opweave"), time, own, unit, target(other));
    }
}
