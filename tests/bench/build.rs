//! Writes the grid of ops that `graphs` runs.

#[path = "src/source.rs"]
#[expect(dead_code, reason = "the benchmark uses the rest")]
mod source;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=src/source.rs");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(folder.join("ops.rs"), source::grid(30))
}
