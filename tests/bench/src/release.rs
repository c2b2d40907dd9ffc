//! Today's opweave beside the last release: one program, `bin/case.rs`, is built against each.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Target, heading, ratio};
use crate::usage::Usage;

const RELEASE: &str = "3433919";
const ROUNDS: usize = 21;

fn succeed(command: &mut Command) {
    assert!(command.status().expect("it starts").success(), "{command:?}");
}

/// Gives the program as built against the release, and against today's crates.
fn build() -> [PathBuf; 2] {
    let (bench, own) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), std::env::current_exe().expect("a path"));
    let programs = own.parent().expect("a folder");
    let target = programs.parent().expect("cargo's folder");
    let project = target.join("released");
    if !project.join("Cargo.toml").exists() {
        fs::create_dir_all(&project).expect("a project");
        let archive = target.join("released.tar");
        succeed(
            Command::new("git")
                .current_dir(bench.join("../.."))
                .args(["archive", RELEASE, "-o"])
                .arg(&archive),
        );
        succeed(Command::new("tar").current_dir(&project).arg("-xf").arg(archive));
    }
    let manifest = format!(
        "[package]\nname = \"released-case\"\nedition = \"2024\"\n[workspace]\n\
         [[bin]]\nname = \"released-case\"\npath = {:?}\n[dependencies]\n\
         opweave = {{ path = \"../runtime\", features = [\"full\"] }}\n\
         tempfile = \"3\"\ntokio = {{ version = \"1\", features = [\"full\"] }}\n",
        bench.join("src/bin/case.rs")
    );
    fs::create_dir_all(project.join("case")).expect("a project");
    fs::write(project.join("case/Cargo.toml"), manifest).expect("a manifest");
    fs::copy(bench.join("Cargo.lock"), project.join("case/Cargo.lock")).expect("the same versions");
    [(&*project.join("case"), "released-case"), (bench, "case")].map(|(folder, name)| {
        let build = ["build", "--quiet", "--release", "--bin", name, "--target-dir"];
        succeed(Command::new(env!("CARGO")).current_dir(folder).args(build).arg(target));
        programs.join(name)
    })
}

/// Each program's round with the median time.
fn compare(programs: &[PathBuf; 2], case: &str) -> [Usage; 2] {
    let rounds =
        [(); ROUNDS].map(|()| programs.each_ref().map(|it| Usage::printed_by(it, &[case])));
    [0, 1].map(|program| {
        let mut own = rounds.map(|round| round[program]);
        own.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        own[ROUNDS / 2]
    })
}

pub fn run() {
    let programs = &build();
    heading("Beside the last release");
    let time = |case: &str, most: f64| {
        let [then, now] = compare(programs, case);
        ratio(
            &format!("{case}: today / then"),
            now.seconds * 1e3,
            then.seconds * 1e3,
            "ms",
            Target::AtMost(most),
        );
        now
    };
    time("watched", 1.0);
    let chain = time("chain", 1.25);
    for case in ["fan", "grid", "diamond", "fan-out", "blocking"] {
        time(case, 1.25);
    }
    ratio(
        "chain: CPU time / wall time",
        chain.cpu_seconds * 1e3,
        chain.seconds * 1e3,
        "ms",
        Target::AtMost(1.1),
    );
    for (case, outputs, most) in [
        ("large", "30,000 outputs of 10 kB", Target::AtMost(1.3)),
        ("watched", "100,000 outputs of 100 bytes", Target::None),
    ] {
        let [with, without] =
            [case, &format!("{case}-unjournalled")].map(|case| compare(programs, case));
        for (at, when, target) in [(0, "then", Target::None), (1, "today", most)] {
            let measure = format!("{outputs}, {when}: with a journal / without");
            ratio(&measure, with[at].peak_mib, without[at].peak_mib, "MiB at the peak", target);
        }
    }
}
