//! The jobs that run no op: opening and gathering a fan-out, and moving values to the store.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};

use super::runner::{JobSetup, Runner};
use crate::model::failure::Failure;
use crate::model::topology::EdgeKind;
use crate::op::FanType;
use crate::temporal::portable::Portable;
use crate::temporal::store::RunStore;
use crate::temporal::values::{decode, guarded};
use crate::temporal::wire::{Blob, Done, ItemResults, MAX_MESSAGE, Page, Reply, Work, size_of};

const READS_AT_ONCE: usize = 16;

impl Runner {
    pub(super) async fn chore(&self, setup: JobSetup, work: Work) -> Reply {
        let done = self.try_chore(&setup, work).await.unwrap_or_else(Done::Failed);
        Reply::Done(if size_of(&done) < MAX_MESSAGE {
            done
        } else {
            Done::Failed(Portable::error("its list has too many failed positions for Temporal"))
        })
    }

    async fn try_chore(&self, setup: &JobSetup, work: Work) -> Result<Done, Portable> {
        let values = self.values(&setup.run)?;
        let run_store = values.run_store();
        match (work, setup.op.fan) {
            (Work::Open(earlier), Some(fan)) => self.open(setup, fan, run_store, earlier).await,
            (Work::Close(results), Some(fan)) => {
                let (total, as_items) = (results.total, setup.op.link.gives_items());
                let (mut blobs, mut failures) = (Vec::new(), BTreeMap::new());
                for (item, outcome) in outcomes(run_store, results).await? {
                    match outcome {
                        Ok(blob) => blobs.push((item, blob)),
                        Err(failure) => drop(failures.insert(item, Failure::from(&failure))),
                    }
                }
                let reads = stream::iter(blobs).map(|(item, blob)| async move {
                    run_store.get(&blob).await.map(|bytes| (item, bytes))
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
                    .write(output, setup.op.output, setup.threshold, "its output")
                    .await
                    .map(Done::Made)
            }
            (Work::StorePage(page), _) => put_page(run_store, &page, 0).await.map(Done::Made),
            (Work::StoreValue(blob), _) => {
                let bytes = run_store.get(&blob).await.map_err(Portable::error)?;
                run_store.put(bytes, 0).await.map(Done::Made).map_err(Portable::error)
            }
            _ => Err(Portable::error("the worker's op does not fan out")),
        }
    }

    async fn open(
        &self,
        setup: &JobSetup,
        fan: FanType,
        run_store: &RunStore,
        earlier: ItemResults,
    ) -> Result<Done, Portable> {
        let mut inputs = setup.op.inputs.iter().zip(&self.decoded(setup).await?.inputs);
        let list = inputs
            .find(|(def, _)| def.kind == EdgeKind::Each)
            .and_then(|(_, list)| list.as_ref().ok());
        let list = list.ok_or_else(|| Portable::error("its list is lost"))?;
        let total = (fan.length)(list);
        let failed = |item| Some((item, Err(Portable::from((fan.element)(list, item)?.err()?))));
        let carried: Page =
            if fan.over_items { (0..total).filter_map(failed).collect() } else { Vec::new() };
        let finished =
            outcomes(run_store, earlier).await?.into_iter().filter(|(_, outcome)| outcome.is_ok());
        let reused: BTreeSet<_> = finished.map(|(item, _)| item).collect();
        let page = if carried.is_empty() {
            None
        } else {
            Some(put_page(run_store, &carried, setup.threshold).await?)
        };
        Ok(Done::Opened {
            total,
            reused: runs(reused),
            carried: runs(carried.iter().map(|&(item, _)| item)),
            page,
        })
    }
}

async fn put_page(run_store: &RunStore, page: &Page, threshold: usize) -> Result<Blob, Portable> {
    let bytes = serde_json::to_vec(page).map_err(Portable::error)?;
    run_store.put(bytes, threshold).await.map_err(Portable::error)
}

/// After a restart an item may appear twice, and its success counts.
async fn outcomes(run_store: &RunStore, results: ItemResults) -> Result<Page, Portable> {
    let mut all = Page::new();
    for page in &results.pages {
        let bytes = run_store.get(page).await.map_err(Portable::error)?;
        all.extend(serde_json::from_slice::<Page>(&bytes).map_err(Portable::error)?);
    }
    all.extend(results.tail);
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
