//! Writes the thousand ops that `graphs` runs.

#[path = "src/source.rs"]
#[expect(dead_code, reason = "the benchmark uses the other orders")]
mod source;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src/source.rs");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(folder.join("ops.rs"), source::ops(1000, 1, source::Order::BottomUp))
}
