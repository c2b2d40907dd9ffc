//! The jobs that run no op: opening and gathering a fan-out, and moving values to the store.

use futures::{StreamExt, TryStreamExt, stream};

use super::runner::{JobSetup, Runner};
use crate::engine::{ListFacts, Made, Results};
use crate::exec::{facts_of, gather};
use crate::model::edges::EdgeKind;
use crate::model::portable::Portable;
use crate::op::FanType;
use crate::temporal::store::RunStore;
use crate::temporal::values::{decode, guarded};
use crate::temporal::wire::{Blob, Done, MAX_MESSAGE, Page, Reply, Work, size_of};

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
            (Work::Open, Some(fan)) => self.open(setup, fan, run_store).await,
            (Work::Close(results), Some(fan)) => {
                let reads = stream::iter(outcomes(run_store, results).await?).map(
                    |(item, outcome)| async move {
                        Ok::<_, Portable>(match outcome {
                            Ok(made) => (
                                item,
                                Ok(run_store
                                    .get(&made.values()[0])
                                    .await
                                    .map_err(Portable::error)?),
                            ),
                            Err(failure) => (item, Err(failure)),
                        })
                    },
                );
                let outcomes: Vec<_> = reads.buffered(READS_AT_ONCE).try_collect().await?;
                let as_items = setup.op.link.gives_items();
                let output = guarded(self.runtime(), move || {
                    let mut items = Vec::new();
                    for (item, outcome) in outcomes {
                        let decoded =
                            outcome.map(|bytes| decode(&bytes, fan.item_type, "an item's output"));
                        items.push((
                            item,
                            match decoded {
                                Ok(value) => Ok(Made::One(value?)),
                                Err(failure) => Err(failure),
                            },
                        ));
                    }
                    Ok(gather(fan.output, as_items, false, items)
                        .map_err(|failure| Portable::of(&failure))?
                        .0)
                })
                .await?;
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
    ) -> Result<Done, Portable> {
        let mut inputs = setup.op.inputs.iter().zip(&self.decoded(setup).await?.inputs);
        let list = inputs
            .find(|(def, _)| def.kind == EdgeKind::Each)
            .and_then(|(_, list)| list.as_ref().ok());
        let list = list.ok_or_else(|| Portable::error("its list is lost"))?;
        let ListFacts { length: total, failed } = facts_of(fan.list, list);
        let carried = failed
            .iter()
            .filter_map(|(at, failure)| Some((at.start, Err(Portable::of(failure.as_ref()?)))));
        let carried: Page = carried.collect();
        let page = if carried.is_empty() {
            None
        } else {
            Some(put_page(run_store, &carried, setup.threshold).await?)
        };
        Ok(Done::Opened { total, carried: failed.into_iter().map(|(at, _)| at).collect(), page })
    }
}

async fn put_page(run_store: &RunStore, page: &Page, threshold: usize) -> Result<Blob, Portable> {
    let bytes = serde_json::to_vec(page).map_err(Portable::error)?;
    run_store.put(bytes, threshold).await.map_err(Portable::error)
}

async fn outcomes(run_store: &RunStore, results: Results<Blob>) -> Result<Page, Portable> {
    let mut all = Page::new();
    for page in &results.pages {
        let bytes = run_store.get(page).await.map_err(Portable::error)?;
        all.extend(serde_json::from_slice::<Page>(&bytes).map_err(Portable::error)?);
    }
    all.extend(results.tail);
    Ok(all)
}
