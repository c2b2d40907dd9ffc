//! The ops of the Temporal tests of the journal.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use opweave::{Context, Failure, Reader, op};
use serde::{Deserialize, Serialize};

use super::ops::{Amount, Diary};

#[op(stream, window = 4)]
pub(crate) fn parcel(#[params] amount: &Amount) -> impl Iterator<Item = usize> {
    0..amount.n
}

#[op]
pub(crate) fn van(#[context] cx: &Context, #[resource] diary: &Diary) -> String {
    diary.write(format_args!("hired {}", cx.idempotency_key()));
    cx.idempotency_key()
}

#[op(deps = [parcel, van], each = parcel, pool = "till", cost(coins = 3), max_failed_items = 1)]
pub(crate) async fn stamped(
    parcel: usize,
    van: &str,
    #[context] cx: &Context,
    #[resource] diary: &Diary,
) -> Result<usize> {
    ensure!(parcel != 13, "unlucky");
    ensure!(
        diary.lines(&format!("returned {van}")).iter().all(|line| !line.ends_with(van)),
        "no van"
    );
    cx.spent("coins", 2);
    Ok(parcel * 10)
}

#[op(deps = [parcel], each = parcel, pool = "till", cost(coins = 3))]
pub(crate) async fn franked(
    parcel: usize,
    #[context] cx: &Context,
    #[resource] diary: &Diary,
) -> usize {
    diary.write(format_args!("franked {parcel}."));
    cx.spent("coins", 2);
    parcel + 1
}

/// After the parcel of its param it waits until the test says `go`.
#[op(deps = [franked])]
pub(crate) async fn manifest(
    mut franked: Reader<usize>,
    #[params] pause: &Amount,
    #[resource] diary: &Diary,
) -> Result<usize, Failure> {
    let mut total = 0;
    while let Some(weight) = franked.next().await? {
        total += *weight;
        if *weight == pause.n {
            diary.write("paused");
            diary.until("go", 1).await;
        }
    }
    Ok(total)
}

#[op(deps = [stamped, manifest, van])]
pub(crate) fn delivered(
    stamped: Reader<usize>,
    manifest: usize,
    van: &str,
    #[resource] diary: &Diary,
) {
    diary.write(format_args!("delivered {} of {manifest} in {van}", stamped.into_iter().count()));
}

#[op(deps = [van, delivered], always)]
pub(crate) fn van_returned(van: &str, #[resource] diary: &Diary) {
    diary.write(format_args!("returned {van}"));
}

#[op]
pub(crate) fn addresses() -> Vec<String>;

#[op(deps = [addresses], each = addresses)]
pub(crate) fn posted(
    addresses: &str,
    #[context] cx: &Context,
    #[resource] diary: &Diary,
) -> Result<()> {
    diary.write(format_args!("posted {addresses} {}", cx.idempotency_key()));
    ensure!(!diary.lines("go").is_empty(), "closed");
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Label {
    pub(crate) path: PathBuf,
}

#[op(cache)]
pub(crate) fn label_text(#[params] label: &Label) -> std::io::Result<String> {
    std::fs::read_to_string(&label.path)
}

/// Blocks until the test says `go`.
#[op]
pub(crate) fn sealed(#[resource] diary: &Diary) -> u32 {
    diary.write("sealing");
    while diary.lines("go").is_empty() {
        std::thread::sleep(super::ops::POLL);
    }
    7
}

/// Says `go` when it is stopped, having spent more than its estimate.
#[op(pool = "till", cost(coins = 1))]
pub(crate) async fn courier(#[context] cx: &Context, #[resource] diary: &Diary) {
    if diary.lines("go").is_empty() {
        cx.spent("coins", 30);
        let _stopped = super::ops::OnDrop(diary, "go");
        diary.write("riding");
        std::future::pending::<()>().await;
    }
}

#[op(deps = [parcel], each = parcel, flatten)]
pub(crate) fn beads(parcel: usize) -> Vec<usize> {
    vec![parcel; 1_000]
}

#[op(deps = [parcel, beads], each = parcel, gather = beads)]
pub(crate) async fn necklace(parcel: usize, beads: &[&usize]) -> usize {
    parcel + beads.len()
}
