//! The files that the examples write: whole, never over an input, and where the path leads.

use crate::support::Example;

const RHINE: &str = "The Rhine flows into the North Sea.";

fn kgqa() -> Example {
    let kgqa = Example::new(env!("CARGO_BIN_EXE_kgqa"));
    kgqa.write("docs/a.txt", RHINE);
    kgqa
}

#[test]
fn an_output_never_replaces_an_input() {
    let kgqa = kgqa();
    let pipeline = include_str!("../../pipelines/atomic.yaml");
    kgqa.write("p.yaml", pipeline);
    for args in [
        "--set read.input_file=docs/a.txt --set generate.output=docs/../docs/a.txt",
        "--set read.input_file=docs --set generate.output=docs/a.txt --journal runs.db",
        "--set read.input_file=docs --set generate.output=docs/a.txt --journal runs.db --resume",
        "--pipeline=p.yaml --set generate.output=./p.yaml",
    ] {
        kgqa.run(args, 1).says("an input of this run");
    }
    for args in [
        "--journal runs.db --set generate.output=runs.db",
        "--set read.input_file=docs/a.txt --report docs/a.txt",
        "--pipeline p.yaml --trace qa.jsonl",
    ] {
        kgqa.run(args, 2).says("give each its own");
    }
    assert_eq!(kgqa.take("docs/a.txt").unwrap(), RHINE);
    assert_eq!(kgqa.take("p.yaml").unwrap(), pipeline);

    let crossval = Example::new(env!("CARGO_BIN_EXE_crossval"));
    let table = include_str!("../../src/bin/crossval/pumps.csv");
    crossval.write("t.csv", table);
    let args = "--set load.input_file=t.csv --set publish.output=t.csv";
    crossval.run(args, 1).says("is an input of this run");
    assert_eq!(crossval.take("t.csv").unwrap(), table);
}

#[test]
#[cfg(unix)]
fn a_tilde_is_the_home_folder_in_flags_and_params() {
    let kgqa = kgqa();
    kgqa.write("home/in.txt", RHINE);
    kgqa.write("home/p.yaml", include_str!("../../pipelines/atomic.yaml"));
    let flags = "--pipeline ~/p.yaml --journal=~/runs.db --report ~/r.html --trace ~/t.json";
    kgqa.run(&format!("{flags} --set read.input_file=~/in.txt --set generate.output=~/qa"), 0);
    assert!(kgqa.call(&["runs", "--journal", "~/runs.db"]).stdout.contains("succeeded"));
    for name in ["home/r.html", "home/t.json", "home/qa"] {
        assert!(kgqa.take(name).is_some(), "{name}");
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::{self, File, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::kgqa;
    use crate::support::command;

    /// The arguments that write each kind of file, and text that it then has.
    const WRITERS: [(&str, &str); 3] =
        [("--set generate.output=", "Rhine"), ("--report ", "</html>"), ("--trace ", "otherData")];

    #[test]
    fn a_write_that_fails_half_way_leaves_the_old_file() {
        for (flag, _) in WRITERS {
            let kgqa = kgqa();
            kgqa.write("out/file", "old");
            // No file may grow beyond one block.
            let script = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" run {flag}out/file");
            let mut shell = command("sh");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_kgqa")]).current_dir(&kgqa.folder);
            let said = String::from_utf8(shell.output().unwrap().stderr).unwrap();
            assert!(said.contains("out/file") && said.contains("File too large"), "{said}");
            assert_eq!(kgqa.take("out/file").unwrap(), "old");
            assert_eq!(fs::read_dir(kgqa.folder.path().join("out")).unwrap().count(), 0);
        }
    }

    #[test]
    fn links_and_permissions_stay() {
        for (flag, text) in WRITERS {
            let kgqa = kgqa();
            let at = |name| kgqa.folder.path().join(name);
            let mode = |name| fs::metadata(at(name)).unwrap().permissions().mode() & 0o777;
            symlink("docs/real", at("link")).unwrap();
            kgqa.run(&format!("{flag}link"), 0);
            assert_eq!(mode("docs/real"), mode("docs/a.txt"), "a new file is like any other");

            kgqa.write("docs/real", "old");
            fs::set_permissions(at("docs/real"), Permissions::from_mode(0o640)).unwrap();
            kgqa.run(&format!("{flag}link"), 0);
            assert!(at("link").is_symlink());
            assert_eq!(mode("docs/real"), 0o640);
            assert!(kgqa.take("docs/real").unwrap().contains(text));
        }
    }

    #[test]
    fn standard_output_may_be_named_as_a_file() {
        for (flag, text) in WRITERS {
            let kgqa = kgqa();
            let args = format!("run {flag}/dev/stdout");
            let args = Vec::from_iter(args.split(' '));
            assert!(kgqa.call(&args).stdout.contains(text), "{flag}");

            kgqa.write("log", "earlier\n");
            let log = File::options().append(true).open(kgqa.folder.path().join("log")).unwrap();
            let mut program = command(env!("CARGO_BIN_EXE_kgqa"));
            program.args(args).current_dir(&kgqa.folder).stdout(log).output().unwrap();
            let log = kgqa.take("log").unwrap();
            assert!(log.starts_with("earlier\n") && log.contains(text), "{flag}");
        }
    }
}
