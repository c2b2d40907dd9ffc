use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::{Tree, from_tree, to_tree};

fn parse(text: &str) -> Result<Tree, Vec<String>> {
    let mut problems = Vec::new();
    match Tree::parse(text, "f", &mut problems) {
        Ok(tree) if problems.is_empty() => Ok(tree),
        other => Err(problems.iter().chain(other.as_ref().err()).map(|e| e.to_string()).collect()),
    }
}

fn read<T: DeserializeOwned>(text: &str) -> Result<T, Vec<String>> {
    from_tree(&parse(text)?).map_err(|errors| errors.iter().map(|e| e.to_string()).collect())
}

#[track_caller]
fn refuses<T: DeserializeOwned + Debug>(text: &str, expected: &[&str]) {
    assert_eq!(read::<T>(text).unwrap_err(), expected);
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Inner {
    label: String,
    size: u8,
    count: u8,
    strict: bool,
    wait: Option<Duration>,
    tags: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Outer {
    path: String,
    #[serde(default, alias = "nested")]
    inner: Vec<Inner>,
    method: Option<Method>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    Dfs,
    Leiden { depth: u8 },
    Pair(f32, i128),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    name: String,
    #[serde(flatten)]
    inner: Inner,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Internal {
    Off,
    Full(Inner),
    Sized { limit: u32 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "with", rename_all = "snake_case")]
enum Adjacent {
    Full(Inner),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Versioned { version: String },
    Timed { every: Duration },
}

const LOOSE: &str = "label: 1.10, size: 007, strict: yes, wait: 1m 30s, tags: [no, 10:30, 007, 7]";

fn loose() -> Inner {
    let tags = ["no", "10:30", "007", "7"].map(String::from).into();
    let wait = Some(Duration::from_secs(90));
    Inner { label: "1.10".into(), size: 7, count: 0, strict: true, wait, tags }
}

#[test]
fn the_type_decides_what_a_scalar_is() {
    assert_eq!(read(&format!("{{{LOOSE}}}")), Ok(loose()));
    assert_eq!(read("1.5"), Ok(Duration::from_millis(1500)));
    assert_eq!(read("[1_000, 0x10, 1e3, '4', -0]"), Ok([1000, 16, 1000, 4, 0]));
    assert_eq!(read("{1: a}"), Ok(BTreeMap::from([(1_u8, 'a')])));
    assert!(read::<u32>("1.000").is_err() && read::<u32>("1.5").is_err());
}

#[test]
fn a_tag_decides_a_scalars_type_whatever_its_quotes() {
    assert_eq!(read("[!!null \"null\", !!str null]"), Ok([None, Some("null".to_owned())]));
    let tagged = parse("[!!int '0x10', !!float 1, !!bool 'yes', !!str 1]").unwrap();
    assert_eq!(tagged.to_string(), "[16, 1.0, true, \"1\"]");
}

#[test]
fn a_number_that_may_be_octal_is_refused() {
    let fix = "found `0644`; a leading zero may mean octal, so write `644` or `0o644`";
    for errors in [
        read::<u32>("0644").err(),
        read::<f64>("0644").err(),
        read::<Duration>("0644").err(),
        read::<Internal>("{kind: sized, limit: 0644}").err(),
    ] {
        assert!(errors.as_ref().is_some_and(|errors| errors[0].ends_with(fix)), "{errors:?}");
    }
    assert_eq!(read("[0o644, 644, 007, 09, 0]"), Ok([420, 644, 7, 9, 0]));
    assert_eq!(read("0644"), Ok("0644".to_owned()));
}

#[test]
fn buffered_scalars_are_read_like_typed_ones() {
    assert_eq!(
        read(&format!("{{name: 1, {LOOSE}}}")),
        Ok(Flat { name: "1".into(), inner: loose() })
    );
    assert_eq!(read(&format!("{{{LOOSE}, kind: full}}")), Ok(Internal::Full(loose())));
    assert_eq!(read(&format!("{{with: {{{LOOSE}}}, kind: full}}")), Ok(Adjacent::Full(loose())));
    assert_eq!(read("version: 1.10"), Ok(Untagged::Versioned { version: "1.10".into() }));
    assert_eq!(read("every: 2s"), Ok(Untagged::Timed { every: Duration::from_secs(2) }));
}

#[test]
fn independent_problems_come_together() {
    refuses::<Outer>(
        "pth: a\nnested:\n- {size: 300, lable: x, wait: soon}\n- {tags: a}\nmethod: dsf",
        &[
            "f:1:1: unknown key `pth`; did you mean `path`?",
            "f:3:10: `nested[0].size`: expected a whole number from 0 to 255, found `300`",
            "f:3:15: `nested[0]`: unknown key `lable`; did you mean `label`?",
            "f:3:31: `nested[0].wait`: expected a duration like `30s`, `500ms` or `1m 30s`, found `soon`",
            "f:4:10: `nested[1].tags`: expected a list, found `a`; put it in brackets",
            "f:5:9: `method`: `dsf` is not one of `dfs`, `leiden`, `pair`; did you mean `dfs`?",
        ],
    );
    refuses::<Outer>("method: dfs", &["f:1:1: the key `path` is missing; add it"]);
    refuses::<Outer>(
        "path: [a]",
        &["f:1:7: `path`: expected text, found a list; if it is meant as text, put it in quotes"],
    );
}

#[test]
fn problems_in_buffered_maps_have_places() {
    refuses::<Flat>(
        "name: a\nsize: 1\ncount: many\nstrcit: true\nzzz: 1",
        &[
            "f:3:8: `count`: expected a whole number from 0 to 255, found `many`",
            "f:4:1: unknown key `strcit`; nothing reads it, so respell or remove it",
            "f:5:1: unknown key `zzz`; nothing reads it, so respell or remove it",
        ],
    );
    refuses::<Internal>(
        "kind: sized\nlimt: 1",
        &["f:2:1: unknown key `limt`; did you mean `limit`?"],
    );
    refuses::<Internal>(
        "kind: off\na: 1",
        &["f:2:1: unknown key `a`; nothing reads it, so respell or remove it"],
    );
    refuses::<Adjacent>(
        "with: {siz: 1}\nkind: full",
        &["f:1:8: `with`: unknown key `siz`; nothing reads it, so respell or remove it"],
    );
    refuses::<Untagged>(
        "version: a\nb: 1",
        &["f:2:1: unknown key `b`; nothing reads it, so respell or remove it"],
    );
}

#[test]
fn keys_that_something_reads_are_not_unknown() {
    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(untagged)]
    enum Fallback {
        Exact { size: u8 },
        Loose { other: Option<u8> },
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Open {
        #[serde(flatten)]
        rest: BTreeMap<String, Fallback>,
    }
    let rest = BTreeMap::from([("any".to_owned(), Fallback::Exact { size: 1 })]);
    assert_eq!(read("any: {size: 1}"), Ok(Open { rest }));
}

#[test]
fn a_field_may_ignore_its_value() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Tolerant {
        legacy: IgnoredAny,
    }
    assert_eq!(read("legacy: {a: 1}"), Ok(Tolerant { legacy: IgnoredAny }));
}

#[test]
fn a_large_open_map_does_not_use_up_the_search_for_unknown_keys() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Mixed {
        #[serde(flatten)]
        open: BTreeMap<String, u8>,
        last: Flat,
    }
    let open: String = (0..3000).map(|n| format!("k{n}: 1\n")).collect();
    refuses::<Mixed>(
        &format!("{open}last: {{name: a, siz: 1}}"),
        &["f:3001:17: `last`: unknown key `siz`; nothing reads it, so respell or remove it"],
    );
}

#[test]
fn values_from_code_survive_a_tree_and_its_text() {
    fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
        let tree = to_tree(&value).unwrap();
        assert_eq!(from_tree::<T>(&tree).unwrap(), value);
        assert_eq!(read::<T>(&tree.to_string()).unwrap(), value, "{tree}");
    }
    for method in [Method::Dfs, Method::Leiden { depth: 1 }, Method::Pair(0.1, i128::MIN)] {
        check(Outer { path: "null".into(), inner: vec![loose()], method: Some(method) });
    }
    check(Flat { name: "a: \"b\"\n\u{1b} #".into(), inner: loose() });
    check(Internal::Full(loose()));
    check(Untagged::Timed { every: Duration::new(100_000_000, 1_001) });
}

#[test]
fn settings_merge_maps_and_replace_lists() {
    let mut tree = parse("{a: {b: 1, c: [1, 2]}, d: x}").unwrap();
    for (key, value) in [("a.c", "[3]"), ("a.e.f", "#fff"), ("d", "'007'")] {
        tree.merge(Tree::from_setting(key, value, "--set").unwrap());
    }
    assert_eq!(tree.to_string(), r##"{a: {b: 1, c: [3], e: {f: "#fff"}}, d: 007}"##);

    let mut tree = parse("leiden: {depth: 1}").unwrap();
    tree.merge(Tree::from_setting("pair", "[1, 2]", "--set").unwrap());
    assert_eq!(from_tree(&tree), Ok(Method::Pair(1.0, 2)));
    assert!(Tree::from_setting("a..b", "1", "--set").is_err());
}

#[test]
fn own_keys_win_over_merged_ones() {
    let tree = parse("- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {x: 3, <<: [*a, *b]}").unwrap();
    assert_eq!(tree.items().unwrap()[2].to_string(), "{y: 1, z: 2, x: 3}");
}

#[test]
fn doubtful_yaml_is_refused() {
    for (text, expected) in [
        ("a: 1\na: 2", "f:2:1: duplicate key `a`, first given at f:1:1"),
        ("a: !include b", "the tag `!include` is not supported"),
        ("a: !!int many", "f:1:10: the tag `!!int` does not fit this value"),
        ("a: !!null x", "does not fit"),
        ("a: !!str [b]", "does not fit"),
        ("- &a {x: 1}\n- <<: *a\n  <<: *a", "f:3:3: `<<` is also given at f:2:3"),
        ("a: 1\n---\nb: 2", "f:3:1: a second document"),
        ("a: *.txt", "f:1:4: no anchor `&.txt`"),
        ("a:\n\tb: 1", "indent with spaces"),
        ("a:\u{a0}1\nb: 2", "no-break or wide space"),
        ("a: b: c", "put text that holds `: ` in quotes"),
        ("// note\n{\n  \"a\": 1\n}", "a comment starts with `#`"),
        ("a: \"C:\\data\"", "in single quotes"),
        ("&a [*a]", "inside the value that it refers to"),
        (&("[".repeat(100) + &"]".repeat(100)), "nested more than 64 levels"),
    ] {
        let errors = parse(text).unwrap_err();
        assert!(errors[0].contains(expected), "{text}: {errors:?}");
    }
}
