//! Streams in a journal: each stage reuses its own items, wherever they stand.

use std::path::PathBuf;
use std::time::Duration;

use opweave::journal::Journal;
use opweave::{Failure, FaultPlan, Reader, Report, Verdict, Workflow, op};
use serde::{Deserialize, Serialize};

use super::{Calls, Desk, Dice};

#[op(stream)]
async fn line(#[params] path: &PathBuf, #[resource] calls: &Calls) -> std::io::Result<Vec<String>> {
    calls.note("line");
    Ok(std::fs::read_to_string(path)?.lines().map(str::to_owned).collect())
}

/// Longer lines take longer, so that later ones overtake them.
#[op(deps = [line], each = line, flatten)]
async fn word(line: &str, #[resource] calls: &Calls) -> Vec<String> {
    calls.note(format!("word({line})"));
    tokio::time::sleep(Duration::from_secs(line.len() as u64)).await;
    line.split_whitespace().map(str::to_owned).collect()
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct Tone(String);

#[op(deps = [word as words], each = words, batch = 2, max_failed_items = 9)]
async fn shout(
    words: &[&str],
    #[params] tone: &Tone,
    #[resource] calls: &Calls,
) -> Result<Vec<String>, &'static str> {
    if words.contains(&"bad") {
        return Err("a bad word");
    }
    words.iter().for_each(|word| calls.note(format!("shout({word})")));
    Ok(words.iter().map(|word| word.to_uppercase() + &tone.0).collect())
}

#[op(deps = [line, shout], each = line, gather = shout)]
async fn sentence(line: &str, shout: &[&str], #[resource] calls: &Calls) -> String {
    calls.note(format!("sentence({line})"));
    shout.join(" ")
}

#[op(deps = [sentence])]
async fn speech(
    mut sentence: Reader<String>,
    #[resource] calls: &Calls,
) -> Result<String, Failure> {
    calls.note("speech");
    let mut all = String::new();
    while let Some(next) = sentence.next().await? {
        all += &format!("{next}.");
    }
    Ok(all)
}

#[op(deps = [speech])]
async fn applause(speech: &str) -> String {
    speech.to_owned()
}

fn speaking(desk: &Desk, text: &str) -> Workflow {
    Workflow::of::<applause>().params::<line>(desk.write("lines.txt", text))
}

fn said(report: &Report) -> &str {
    report.output::<applause>().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_whole_run_reads_no_source_and_an_edit_repeats_only_its_items() {
    let desk = Desk::new();
    desk.fail_at("applause", speaking(&desk, "a b c\n\nd")).await;
    let (report, calls) = desk.resume(speaking(&desk, "a b c\n\nd")).await;
    assert_eq!((said(&report), &*calls), ("A B C..D.", ""));

    let again = speaking(&desk, "d\ne a\n\na b c").resume(report.run_id());
    let (report, calls) = desk.run(again).await;
    assert_eq!(said(&report), "D.E A..A B C.");
    assert_eq!(calls, "line sentence(e a) shout(a) shout(e) speech word(e a)");
}

#[tokio::test(start_paused = true)]
async fn items_that_overtook_others_are_stored_in_the_order_of_their_list() {
    let desk = Desk::new();
    let (report, _) = desk.run(speaking(&desk, "slow bad line\nz")).await;
    for report in [
        report.clone(),
        desk.run(speaking(&desk, "slow bad line\nz").resume(report.run_id())).await.0,
    ] {
        let shouts = Journal::open(desk.path()).unwrap().output::<shout>(report.run_id()).unwrap();
        let shouts = Vec::from_iter(
            shouts.iter().map(|it| it.map_or_else(ToString::to_string, Clone::clone)),
        );
        assert_eq!(shouts, ["SLOW", "a bad word", "LINE", "Z"]);
    }
    let words = Journal::open(desk.path()).unwrap().output::<word>(report.run_id()).unwrap();
    assert_eq!(words, ["slow", "bad", "line", "z"]);
}

#[tokio::test(start_paused = true)]
async fn a_limited_stream_is_built_on() {
    let desk = Desk::new();
    let (report, _) = desk.run(speaking(&desk, "a\nb\nc").limit(2)).await;
    assert_eq!(said(&report), "A.B.");
    let (report, calls) = desk.resume(speaking(&desk, "a\nb\nc")).await;
    assert_eq!((said(&report), &*calls), ("A.B.C.", "line sentence(c) shout(c) speech word(c)"));
}

#[tokio::test(start_paused = true)]
async fn any_history_ends_with_a_fresh_runs_output_as_its_dry_run_said() {
    for seed in 0..25 {
        let (desk, mut dice) = (Desk::new(), Dice(seed));
        let (mut lines, mut tone, mut id) =
            (vec!["a b", "c", "a b"], Tone::default(), None::<String>);
        for _ in 0..6 {
            match dice.below(5) {
                0 => lines.insert(
                    dice.below(lines.len() + 1),
                    ["", "c", "bad c", "d e f", "a"][dice.below(5)],
                ),
                1 if lines.len() > 1 => drop(lines.remove(dice.below(lines.len()))),
                2 => tone.0 = ["", "!"][dice.below(2)].to_owned(),
                _ => {}
            }
            let mut plain = speaking(&desk, &lines.join("\n")).params::<shout>(tone.clone());
            if dice.below(4) == 0 {
                plain = plain.limit(2);
            }
            let node = ["line", "word", "shout", "sentence", "speech", "applause"][dice.below(6)];
            let workflow = id.iter().fold(plain.clone(), Workflow::resume);
            let (workflow, fails) = match dice.below(4) {
                0 => (workflow.faults(FaultPlan::new().fail(node, 1)), true),
                1 => (workflow.rerun([node]), false),
                _ => (workflow, false),
            };
            let dry_run = desk.set_up(workflow.clone()).dry_run().await.unwrap();
            assert_eq!(desk.calls.take(), "");
            let (report, _) = desk.run(workflow).await;
            id = Some(report.run_id().to_owned());
            if fails {
                continue;
            }
            let fresh = Desk::new().run(plain).await.0;
            assert_eq!(
                report.output::<applause>().ok(),
                fresh.output::<applause>().ok(),
                "seed {seed}"
            );
            for node in report.nodes().iter().filter(|_| report.is_ok()) {
                let has_work = node.items().is_none_or(|items| items.total > 0);
                match dry_run.node(node.id()).unwrap().verdict() {
                    Verdict::Reused => {
                        assert_eq!(node.attempts(), 0, "seed {seed}\n{dry_run}\n{report}")
                    }
                    Verdict::Runs => assert!(
                        node.attempts() > 0 || !has_work,
                        "seed {seed}\n{dry_run}\n{report}"
                    ),
                    _ => {}
                }
            }
        }
    }
}

#[op(stream)]
async fn question() -> Vec<String> {
    vec!["same".to_owned(); 4]
}

#[op(deps = [question], each = question, cache, concurrency = 1, uses = [])]
async fn sampled(_question: &str, #[resource] draws: &std::sync::atomic::AtomicU32) -> u32 {
    draws.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

#[tokio::test]
async fn equal_elements_of_a_stream_keep_their_own_cached_results() {
    let desk = Desk::new();
    for first_draw in [0, 100] {
        let (report, _) = desk
            .run(Workflow::of::<sampled>().resource(std::sync::atomic::AtomicU32::new(first_draw)))
            .await;
        assert_eq!(report.output::<sampled>().unwrap(), &[0, 1, 2, 3]);
    }
}
