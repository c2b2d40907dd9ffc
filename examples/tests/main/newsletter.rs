//! The example of children.

use std::process::Command;

#[test]
fn drafts_are_made_until_one_is_short_enough() {
    let run = |flags: &[&str]| {
        let output =
            Command::new(env!("CARGO_BIN_EXE_newsletter")).arg("run").args(flags).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let [printed, said] = run(&[]);
    assert_eq!(printed, "We sold 54 apples, 21 pears, 18 plums this week.\n");
    assert!(
        said.contains("newsletter round 3/draft succeeded")
            && said.contains("\n  [1] pears/total "),
        "{said}"
    );
    assert!(run(&["--input", "max_words=99"])[0].starts_with("We really sold 54 crates of apples"));
    assert!(
        run(&["--input", "max_words=2"])[1].contains("five drafts were all longer than 2 words")
    );
}
