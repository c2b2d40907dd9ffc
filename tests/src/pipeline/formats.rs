//! Files as people save them, limits, and files that are damaged at random.

use opweave::Workflow;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::{output, pf_count, pf_read, problems};

const CLEAN: &str = "\
pipeline:
  - name: pf_read
    params:
      text: é 10:30 no
  - name: pf_split
  - name: pf_count
";

const RICH: &str = "\
%YAML 1.2
---
# Every feature at once.
x-base: &base {retries: 2, timeout: 1m 30s, pool: llm}
pools: {llm: {size: 2, rate: 100, per: 1}}
pipeline:
- <<: *base
  name: pf_read   # the source
  deps:
  params:
    text: >-
      é 10:30
      no
- {<<: [*base], name: \"pf_split\", deps: pf_read, params: , jitter: true}
- name: 'pf_count'
  inputs: {words: pf_split}
  params: {}
...
";

fn load(bytes: &[u8]) -> Result<Workflow, opweave::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    Workflow::from_yaml_file(file.path())
}

#[tokio::test]
async fn every_spelling_gives_the_same_result() {
    let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let json = "{\n\t\"pipeline\":[{\"name\":\"pf_read\",\"params\":{\"text\":\"\\u00e9 10:30 no\"}},\n\
                \t{\"name\":\"pf_split\",\"params\":null},{\"name\":\"pf_count\"}]\n}";
    let files: [Vec<u8>; 8] = [
        CLEAN.into(),
        RICH.into(),
        json.into(),
        CLEAN.replace('\n', "\r").into(),
        format!("---\n{CLEAN}---\n").into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        windows.into(),
    ];
    for (index, file) in files.iter().enumerate() {
        let run = load(file).unwrap().keep::<pf_read>().run().await.unwrap();
        assert_eq!(run.output::<pf_read>().unwrap(), "é 10:30 no", "file {index}");
        assert_eq!(run.output::<pf_count>().unwrap(), &3, "file {index}");
    }
}

#[tokio::test]
async fn text_stays_text() {
    for text in ["10:30", "no", "007", "1.10", "1e3", "true", "2024-01-02", "0x1F"] {
        let yaml = format!("pipeline:\n- name: pf_read\n  params:\n    text: {text}");
        assert_eq!(output::<String>(&yaml, "pf_read").await, text);
    }
}

#[test]
fn another_encoding_is_refused_at_its_first_letter() {
    let error = load(b"pipeline:\n- name: caf\xe9\n").unwrap_err().to_string();
    assert!(error.ends_with(":2:12: this is not UTF-8 text; save the file as UTF-8"), "{error}");
    let unmarked_utf16 = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf32 =
        format!("\u{feff}{CLEAN}").chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    for bytes in [unmarked_utf16, utf32] as [Vec<u8>; 2] {
        assert!(load(&bytes).unwrap_err().to_string().ends_with("save the file as UTF-8"));
    }
}

#[test]
fn alias_bombs_are_refused() {
    let bomb = |seed: &str, level: fn(String) -> String| {
        let levels = (1..40).map(|n| format!("x-{n}: &a{n} {}\n", level(format!("*a{}", n - 1))));
        problems(&format!("x-0: &a0 {seed}\n{}{CLEAN}", levels.collect::<String>())).concat()
    };
    assert!(
        bomb("lol", |a| format!("[{a}, {a}, {a}]")).contains("more than 500000 keys and values")
    );
    assert!(bomb("{k: v}", |a| format!("{{<<: [{a}, {a}]}}")).contains("more than 500000"));
    assert!(bomb(&"l".repeat(9999), |a| format!("[{a}, {a}]")).contains("more than 32 MiB"));
    assert!(bomb("lol", |a| format!("[[{a}]]")).contains("more than 64 levels"));
}

#[test]
fn aliases_do_not_multiply_problems_without_end() {
    let stages: String =
        (0..300).map(|n| format!("- {{name: s{n}, op: pf_no, deps: *a}}\n")).collect();
    let deps: String = (0..300).map(|n| format!("absent{n},")).collect();
    let found = problems(&format!("x-a: &a [{deps}]\npipeline:\n{stages}"));
    assert_eq!(found[200..], ["there may be more problems; fix these first"]);
}

#[tokio::test]
async fn ten_thousand_stages_load_and_run() {
    // Each reads `pf_read` as an ancestor, up to 10,000 stages away.
    let stages = (1..10_000).map(|n| format!("- {{name: s{n}, op: pf_split, deps: s{}}}\n", n - 1));
    let yaml = "pipeline:\n- name: pf_read\n- {name: s0, op: pf_split}\n".to_owned();
    let words: Vec<String> = output(&(yaml + &stages.collect::<String>()), "s9999").await;
    assert_eq!(words, ["warp", "weft"]);
}

#[derive(Debug, Clone)]
enum Damage {
    Insert(Index, &'static str),
    Byte(Index, u8),
    Cut(Index, usize),
    Copy(Index, Index, usize),
}

fn damage() -> impl Strategy<Value = Damage> {
    const PIECES: &[&str] = &[
        "\n",
        "  ",
        "\t",
        "- ",
        ": ",
        "[",
        "]",
        "{",
        "}",
        ",",
        "\"",
        "'",
        "&base ",
        "*base",
        "<<: ",
        "!!str ",
        "? ",
        "#",
        "---\n",
        "|",
        "~",
        "-1",
        "1e999",
        ".nan",
        "99999999999999999999",
        "\u{feff}",
        "é",
        "::",
        "pf_read",
        "pf_join",
        "pf_guarded",
        "\n  deps: [pf_count]",
        "\n  op: pf_shout",
        "\n  when: pf_read",
        "\n  max_failed_items: 5%",
        "\n- name: pf_join",
    ];
    let at = any::<Index>;
    prop_oneof![
        3 => (at(), select(PIECES)).prop_map(|(at, piece)| Damage::Insert(at, piece)),
        1 => (at(), any::<u8>()).prop_map(|(at, byte)| Damage::Byte(at, byte)),
        2 => (at(), 1..20_usize).prop_map(|(at, length)| Damage::Cut(at, length)),
        1 => (at(), at(), 1..40_usize).prop_map(|(to, from, length)| Damage::Copy(to, from, length)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_loads_or_is_refused_with_a_place(
        sample in select(&[CLEAN, RICH][..]),
        damages in prop::collection::vec(damage(), 1..4),
    ) {
        let mut bytes = sample.as_bytes().to_vec();
        for damage in damages {
            let end = bytes.len();
            let span = |at: Index, length: usize| at.index(end)..end.min(at.index(end) + length);
            let (replaced, with) = match damage {
                Damage::Insert(at, piece) => (span(at, 0), piece.into()),
                Damage::Byte(at, byte) => (span(at, 1), vec![byte]),
                Damage::Cut(at, length) => (span(at, length), vec![]),
                Damage::Copy(to, from, length) => (span(to, 0), bytes[span(from, length)].to_vec()),
            };
            bytes.splice(replaced, with);
        }
        match Workflow::from_yaml(String::from_utf8_lossy(&bytes)) {
            Ok(workflow) => drop(workflow.check()),
            Err(error) => {
                prop_assert!(!error.problems().is_empty());
                for problem in error.problems().iter().map(ToString::to_string) {
                    prop_assert!(problem.starts_with("<pipeline>:"), "{problem}");
                    prop_assert!(!problem.contains("panicked"), "{problem}");
                }
            }
        }
    }
}
