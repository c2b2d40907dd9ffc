//! A streaming job on its second day, in real processes.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

struct Quiz(TempDir);

impl Quiz {
    fn new() -> Quiz {
        Quiz(TempDir::new().unwrap())
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quiz"));
        command.args(args.split_whitespace()).current_dir(&self.0);
        command.args(["--journal", "runs.db"].into_iter().filter(|_| !args.starts_with("check")));
        command
    }

    /// What it printed, and what it said.
    fn ends(&self, status: i32, args: &str) -> (String, String) {
        let output = self.command(args).output().unwrap();
        let [printed, said] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{args}\n{said}");
        (printed, said)
    }

    fn prints(&self, args: &str) -> String {
        self.ends(0, args).0
    }

    /// Kills it once it has printed a line of which `is_last` says so. Gives all that it had asked.
    fn kill(&self, args: &str, hang: &str, mut is_last: impl FnMut(&str) -> bool) -> Vec<String> {
        let mut command = self.command(args);
        let mut child = command
            .env("QUIZ_HANG", hang)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let asked = Vec::from_iter(lines.inspect(|line| _ = is_last(line).then(|| child.kill())));
        assert_eq!(child.wait().unwrap().code(), None, "it was not killed");
        asked
    }

    fn written(&self) -> String {
        std::fs::read_to_string(self.0.path().join("out.txt")).unwrap()
    }
}

#[test]
fn try_a_few_look_inside_change_the_prompt_kill_resume_and_redo_one_step() {
    let quiz = Quiz::new();
    quiz.prints(
        "run --limit 3 --input count=60 --set write.path=out.txt --set answer.prompt=secret",
    );
    assert_eq!(quiz.prints("show answer"), "\"secret1.0\"\n\"secret2.0\"\n\"secret2.1\"\n");
    assert_eq!(quiz.prints("show answer --item 2"), "\"secret2.1\"\n");

    let changed = "run --resume --set answer.prompt=Q --set answer.refuse=4.0";
    let (table, json) = (
        quiz.prints(&format!("{changed} --dry-run")),
        quiz.prints(&format!("{changed} --dry-run --json")),
    );
    let row = table.lines().find(|row| row.starts_with("answer")).unwrap();
    let cells = Vec::from_iter(row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()));
    assert_eq!(
        cells,
        ["answer", "would run", "3 items last time", "30 tokens", "its params changed"]
    );
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["nodes"][3]["cost"]["tokens"], 30.0);

    quiz.kill(changed, "58.0", |line| line == "asked 58.0");
    let (asked, said) = quiz.ends(0, "run --resume");
    assert!(asked.contains("58.0") && !asked.contains("asked 1.0"), "{asked}");
    assert!(
        said.contains("answer tolerated 1 failed item:\n  item 3 (\"4.0\"): no ")
            && !said.contains('\u{1b}'),
        "{said}"
    );
    assert!(
        quiz.written().starts_with("0: []\n1: [4]\n2: [4, 4]\n3: []\n4: []\n")
            && quiz.written().lines().count() == 60
    );

    let failed = r#"{"position":3,"element":"4.0","attempts":1,"error":"no \u001b[31mcomment"}"#;
    assert_eq!(quiz.prints("show answer --failed").trim(), failed);
    assert!(
        quiz.prints("runs")
            .contains("1 failed item, which `show answer --failed` lists:\n  item 3 (\"4.0\")")
    );

    let printed = quiz.prints("run --resume --rerun judge --json");
    let (asked, json) = printed.split_once('\n').unwrap();
    let nodes = serde_json::from_str::<Value>(json).unwrap()["nodes"].take();
    let reused = Vec::from_iter(
        nodes.as_array().unwrap()[2..6]
            .iter()
            .map(|node| node["items"]["reused"].as_u64().unwrap()),
    );
    assert_eq!((asked, reused), ("asked 4.0", vec![60, 59, 0, 60]));
}

#[test]
fn a_resume_that_is_cut_short_hides_nothing_that_it_repeats_and_shows_nothing_that_it_replaces() {
    let quiz = Quiz::new();
    quiz.prints("run --input count=200 --set write.path=out.txt --set answer.prompt=A --set answer.refuse=4.0");
    let listed: Value = serde_json::from_str(&quiz.prints("runs --json")).unwrap();
    let id = listed["runs"][0]["run_id"].as_str().unwrap();
    let look = || {
        let mut run: Value =
            serde_json::from_str(&quiz.prints(&format!("runs {id} --json"))).unwrap();
        let answer = run["nodes"][3].take();
        let counts =
            [&answer["items"], &answer["failed_count"], &run["failed_count"]].map(Value::as_u64);
        (quiz.prints("show answer"), quiz.prints("show answer --failed"), counts)
    };
    let whole = look();
    assert_eq!((whole.0.lines().count(), whole.2), (198, [Some(198), Some(1), Some(1)]));

    // The failed item is tried again and hangs, so the stream gets no further than its window.
    let cut_short = |prompt: &str| {
        quiz.kill(&format!("run --resume {id} --set answer.prompt={prompt}"), "4.0", |line| {
            line == "asked 4.0"
        })
    };
    for _ in 0..2 {
        cut_short("A");
        assert_eq!(look(), whole);
    }
    assert!(quiz.prints(&format!("runs {id}")).contains("pool llm: 2010 tokens spent"));
    assert!(quiz.ends(2, "show answer --item 3").1.contains("failed on item 3: no "));
    let table = quiz.prints("run --resume --dry-run");
    assert!(table.contains("what is new; 198 items last time  10 tokens each"), "{table}");
    assert!(
        table.ends_with("what may run would cost 1980 tokens if none of it were reused\n"),
        "{table}"
    );

    cut_short("B");
    assert!(!look().0.contains('A'));
    quiz.prints("run --resume");
    cut_short("A");
    assert!(!look().0.contains('B'));
}

#[test]
fn a_spent_budget_is_named_afterwards_and_a_part_does_not_pass_for_the_whole() {
    let quiz = Quiz::new();
    let mut run = quiz.command("run --input count=1000 --set write.path=out.txt");
    let said = String::from_utf8(run.env("QUIZ_BUDGET", "50").output().unwrap().stderr).unwrap();
    let source = said.lines().find(|row| row.starts_with("question ")).unwrap();
    assert!(source.ends_with("items so far"), "{said}");
    assert!(quiz.prints("runs").contains("has used up its budget"));

    quiz.prints("run --resume --limit 20");
    assert!(!quiz.prints("runs").contains("budget"));
    let listed: Value = serde_json::from_str(&quiz.prints("runs --json")).unwrap();
    let run =
        quiz.prints(&format!("runs --json {}", listed["runs"][0]["run_id"].as_str().unwrap()));
    let write = serde_json::from_str::<Value>(&run).unwrap()["nodes"][6].take();
    assert_eq!((write["state"].as_str(), write["seconds"].as_f64()), (Some("succeeded"), None));
}

#[test]
fn a_new_run_says_that_the_last_one_is_unfinished() {
    let quiz = Quiz::new();
    quiz.prints("run --limit 1 --input count=3 --set write.path=out.txt");
    let said = quiz.ends(0, "run --input count=3 --set write.path=out.txt").1;
    assert!(
        said.contains("the last one is unfinished; to reuse its work, add `--resume "),
        "{said}"
    );
}

#[test]
fn a_resume_without_a_run_says_that_and_not_which_flags_it_lacks() {
    let quiz = Quiz::new();
    let said = quiz.ends(2, "run --resume").1;
    assert!(said.contains("runs.db") && !said.contains("count"), "{said}");
    let ran = quiz.prints("run --input count=1 --set write.path=out.txt --json");
    let id = serde_json::from_str::<Value>(&ran).unwrap()["run_id"].take();
    let said = quiz.ends(2, "run --resume").1;
    assert!(said.contains(&format!("such as the latest, `{}`", id.as_str().unwrap())), "{said}");
    assert!(quiz.ends(2, "run --resume 0").1.contains("no run `0`"));
}

#[test]
fn two_hundred_kills_change_no_output_and_repeat_no_committed_item() {
    let flags = "--input count=150 --set write.path=out.txt";
    let (undisturbed, mut kills) = (Quiz::new(), 0);
    undisturbed.prints(&format!("run {flags}"));
    while kills < 200 {
        let (quiz, mut committed) = (Quiz::new(), BTreeSet::<String>::new());
        while committed.len() < 100 && kills < 200 {
            let mut left = 1 + kills * 7 % 30;
            let asked = quiz.kill(&format!("run --continue {flags}"), "149.1", |_| {
                (left -= usize::from(left > 0), left == 0).1
            });
            assert!(
                asked.iter().all(|line| !committed.contains(&line[6..])),
                "a committed item ran again"
            );
            committed.extend(
                quiz.prints("show answer").lines().map(|line| line.trim_matches('"').to_owned()),
            );
            kills += 1;
        }
        assert!(quiz.prints("run --continue").lines().all(|line| !committed.contains(&line[6..])));
        assert_eq!(quiz.written(), undisturbed.written());
    }
}

#[test]
fn show_has_a_form_for_what_json_lacks_and_says_what_there_is() {
    let quiz = Quiz::new();
    quiz.prints("run oddities longest --input count=3");
    let line = r#"["NaN",[1,2],{"[1,true]":"340282366920938463463374607431768211455"},-5,null,["Point",{"Circle":{"radius":0.1}}],"\u001b\u009b\n"]"#;
    assert_eq!(quiz.prints("show oddities").trim(), line);
    for (args, cause) in [
        ("show answr", "no node `answr`; did you mean `answer`?"),
        ("show answer --run 0", "no run `0`"),
        ("show answer --item 3", "no result for item 3; it has 3 stored items"),
        ("show oddities --item 0", "does not fan out"),
        ("show question", "has no stored value"),
        ("run", "`count` is an input, and was not given"),
        ("run --input cont=1", "no input `cont`; did you mean `count`?"),
        ("run --input count=many", "in the input `count`"),
    ] {
        let said = quiz.ends(2, args).1;
        assert!(said.contains(cause), "{said}");
    }
    let mut closed =
        quiz.command("show answer").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    closed.stdout.take();
    let output = closed.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}

#[test]
fn a_recorded_value_that_no_longer_fits_is_not_printed() {
    let quiz = Quiz::new();
    quiz.prints("run longest --limit 2 --input count=3 --set answer.prompt=hunter2");
    let text =
        "UPDATE runs SET flags = CAST(replace(flags, 'answer.prompt', 'answer.prompx') AS BLOB)";
    rusqlite::Connection::open(quiz.0.path().join("runs.db")).unwrap().execute(text, []).unwrap();
    let said = quiz.ends(2, "run --resume").1;
    assert!(said.contains("answer.prompx") && !said.contains("hunter2"), "{said}");
}

#[test]
fn check_names_the_lists_that_are_held_whole_and_the_caches_that_cannot_hit() {
    let printed = Quiz::new().prints("check longest afterwards --input count=1");
    for note in [
        "`answer` is held whole, because `longest` takes it as one list",
        "the `cache` of `afterwards` can never hit in a new run, because it runs after `oddities`",
    ] {
        assert!(printed.contains(note), "{printed}");
    }
    assert_eq!(printed.matches("held whole").count(), 1);
}
