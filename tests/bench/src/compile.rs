//! What ops cost the compiler.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Target, heading, medians, ratio, timed};
use crate::source::{Order, large_crate, ops};

pub fn run() {
    let bench = Path::new(env!("CARGO_MANIFEST_DIR"));
    let project = bench.join("target/compile");
    let manifest = format!(
        "[package]\nname = \"ops\"\nedition = \"2024\"\n[workspace]\n[dependencies]\nopweave = {{ path = {:?} }}\n",
        bench.join("../../runtime")
    );
    fs::create_dir_all(project.join("src"))
        .and_then(|()| fs::write(project.join("Cargo.toml"), manifest))
        .expect("a project");
    let cargo = |args: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        let output = command
            .args(args)
            .current_dir(&project)
            .env("CARGO_INCREMENTAL", "0")
            .output()
            .expect("cargo starts");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    };
    let check = |count, deps, order| {
        fs::write(project.join("src/lib.rs"), ops(count, deps, order)).expect("the source");
        timed(|| drop(cargo(&["check", "--quiet"])))
    };

    heading("Compile time");
    let [down_100, down_1000, up_100, up_1000] = medians(
        3,
        [
            &mut || check(100, 5, Order::TopDown),
            &mut || check(1000, 5, Order::TopDown),
            &mut || check(100, 5, Order::BottomUp),
            &mut || check(1000, 5, Order::BottomUp),
        ],
    );
    let shuffled = check(1000, 5, Order::Shuffled).as_secs_f64();
    ratio(
        "`cargo check`, top-down: 1,000 ops of 5 deps / 100",
        down_1000,
        down_100,
        "s",
        Target::AtMost(12.0),
    );
    ratio(
        "`cargo check`, bottom-up: 1,000 ops of 5 deps / 100",
        up_1000,
        up_100,
        "s",
        Target::AtMost(12.0),
    );
    ratio("`cargo check` of 1,000 ops: shuffled / bottom-up", shuffled, up_1000, "s", Target::None);

    // The library stays built both ways, so only the user's crate is checked.
    let large = |features: &str| {
        fs::write(project.join("src/lib.rs"), large_crate(35_000, 50)).expect("the source");
        timed(|| drop(cargo(&["check", "--quiet", "--features", features])))
    };
    let [plain, hashed] = medians(5, [&mut || large(""), &mut || large("opweave/journal")]);
    ratio(
        "what the hash of code adds to `cargo check` of 35,000 lines with 50 ops / 0.5 s",
        hashed - plain,
        0.5,
        "s",
        Target::AtMost(1.0),
    );

    let tree = cargo(&["tree", "--edges", "normal,build", "--prefix", "none", "--format", "{p}"]);
    let crates: std::collections::BTreeSet<&str> =
        tree.lines().skip(1).map(|line| line.trim_end_matches(" (*)")).collect();
    ratio(
        "crates in the default build, opweave's two included / 20",
        crates.len() as f64,
        20.0,
        "crates",
        Target::AtMost(1.0),
    );
}
