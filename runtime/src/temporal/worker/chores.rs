//! The jobs that run no op: opening and gathering a fan-out, and moving values to the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};

use super::bench::{Bench, Errand};
use crate::data::failure::Failure;
use crate::data::topology::EdgeKind;
use crate::op::FanType;
use crate::temporal::portable::Portable;
use crate::temporal::store::Shelf;
use crate::temporal::values::{decode, guarded};
use crate::temporal::wire::{Blob, Done, Harvest, MAX_MESSAGE, Page, Reply, Work, size_of};

const READS_AT_ONCE: usize = 16;

impl Bench {
    pub(super) async fn chore(&self, errand: Errand, work: Work) -> Reply {
        let done = self.try_chore(&errand, work).await.unwrap_or_else(Done::Failed);
        Reply::Done(if size_of(&done) < MAX_MESSAGE {
            done
        } else {
            Done::Failed(Portable::error("its list has too many failed positions for Temporal"))
        })
    }

    async fn try_chore(&self, errand: &Errand, work: Work) -> Result<Done, Portable> {
        let values = self.values(&errand.run)?;
        let shelf = values.shelf();
        match (work, errand.op.fan) {
            (Work::Open(earlier), Some(fan)) => self.open(errand, fan, shelf, earlier).await,
            (Work::Close(harvest), Some(fan)) => {
                let (total, as_items) = (harvest.total, errand.op.link.gives_items());
                let (mut blobs, mut failures) = (Vec::new(), BTreeMap::new());
                for (item, outcome) in outcomes(shelf, harvest).await? {
                    match outcome {
                        Ok(blob) => blobs.push((item, blob)),
                        Err(failure) => drop(failures.insert(item, Failure::from(&failure))),
                    }
                }
                let reads = stream::iter(blobs).map(|(item, blob)| async move {
                    shelf.get(&blob).await.map(|bytes| (item, bytes))
                });
                let outputs: Vec<_> =
                    reads.buffered(READS_AT_ONCE).try_collect().await.map_err(Portable::error)?;
                let gather = move || {
                    let mut items = vec![None; total];
                    for (item, bytes) in outputs.into_iter().filter(|&(item, _)| item < total) {
                        items[item] = Some(decode(&bytes, fan.item_type, "an item's output")?);
                    }
                    (fan.gather)(items, failures, as_items)
                        .ok_or_else(|| Portable::error("an item is lost"))
                };
                let output = guarded(self.runtime(), gather).await?;
                values
                    .write(output, errand.op.output, errand.threshold, "its output")
                    .await
                    .map(Done::Made)
            }
            (Work::Stash(page), _) => put_page(shelf, &page, 0).await.map(Done::Made),
            (Work::Shelve(blob), _) => {
                let bytes = shelf.get(&blob).await.map_err(Portable::error)?;
                shelf.put(bytes, 0).await.map(Done::Made).map_err(Portable::error)
            }
            _ => Err(Portable::error("the worker's op does not fan out")),
        }
    }

    async fn open(
        &self,
        errand: &Errand,
        fan: FanType,
        shelf: &Shelf,
        earlier: Harvest,
    ) -> Result<Done, Portable> {
        let mut inputs = errand.op.inputs.iter().zip(&self.decoded(errand).await?.inputs);
        let list = inputs
            .find(|(def, _)| def.kind == EdgeKind::Each)
            .and_then(|(_, list)| list.as_ref().ok());
        let list = list.ok_or_else(|| Portable::error("its list is lost"))?;
        let total = (fan.length)(list);
        let failed = |item| Some((item, Err(Portable::from((fan.element)(list, item)?.err()?))));
        let carried: Page =
            if fan.over_items { (0..total).filter_map(failed).collect() } else { Vec::new() };
        let finished =
            outcomes(shelf, earlier).await?.into_iter().filter(|(_, outcome)| outcome.is_ok());
        let reused: BTreeSet<_> = finished.map(|(item, _)| item).collect();
        let page = if carried.is_empty() {
            None
        } else {
            Some(put_page(shelf, &carried, errand.threshold).await?)
        };
        Ok(Done::Opened {
            total,
            reused: runs(reused),
            carried: runs(carried.iter().map(|&(item, _)| item)),
            page,
        })
    }
}

async fn put_page(shelf: &Shelf, page: &Page, threshold: usize) -> Result<Blob, Portable> {
    let bytes = serde_json::to_vec(page).map_err(Portable::error)?;
    shelf.put(bytes, threshold).await.map_err(Portable::error)
}

/// After a restart an item may appear twice, and its success counts.
async fn outcomes(shelf: &Shelf, harvest: Harvest) -> Result<Page, Portable> {
    let mut all = Page::new();
    for page in &harvest.pages {
        let bytes = shelf.get(page).await.map_err(Portable::error)?;
        all.extend(serde_json::from_slice::<Page>(&bytes).map_err(Portable::error)?);
    }
    all.extend(harvest.tail);
    Ok(all)
}

/// Ascending numbers, as ranges.
fn runs(numbers: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => runs.push(number..number + 1),
        }
    }
    runs
}
