//! A diamond.
use opweave::*;
#[op]
async fn a() -> Result<Vec<String>, std::io::Error> {
    Ok(vec!["x".into(), "yy".into()])
}
#[op(deps = [a], each = a, retries = 2, timeout = "1s", max_failed_items = "50%")]
fn b(a: &str, #[context] cx: &Context) -> anyhow::Result<usize> {
    anyhow::ensure!(cx.item() == Some(0), "no");
    Ok(a.len())
}
#[op(deps = [a, b])]
async fn c(a: std::sync::Arc<Vec<String>>, b: &Items<usize>) -> usize {
    a.len() + b.len()
}
fn main() -> std::process::ExitCode {
    cli::main(Workflow::all())
}
